package insights

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"strings"
)

// A segment is the magic, a version byte, and frames. A frame is its payload's length and CRC-32C,
// both little-endian uint32, and the payload: whole records, each a tag and its fields. Requests refer
// to the statements, sessions and causes before them in the same segment, by position. So any
// prefix of whole frames can be read with nothing else at hand.
const (
	magic         = "tdscache history\n"
	oldestVersion = 1
	formatVersion = 2 // adds a request's policy, age and refresh flag
	headerSize    = len(magic) + 1
	frameOverhead = 8
)

const (
	tagOrigin byte = 1 + iota // first: the segment's identity and node
	tagStatement
	tagSession
	tagCause
	tagRequest
	tagSpan // last, alone in its frame and of fixed size, so that opening need not read the rest
)

const spanFrameSize = frameOverhead + 1 + 16

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errTorn    = errors.New("the header was never written")
)

func checkHeader(data []byte) error {
	header := string(data[:min(len(data), headerSize)])
	switch {
	case strings.HasPrefix(magic, header), strings.Trim(header, "\x00") == "":
		return errTorn // a power cut can leave a file of zeros
	case !strings.HasPrefix(header, magic):
		return errors.New("not a history file")
	case header[len(magic)] < oldestVersion || header[len(magic)] > formatVersion:
		return fmt.Errorf("format %d, but this program reads formats %d to %d", header[len(magic)], oldestVersion, formatVersion)
	}
	return nil
}

// finishFrame fills in the length and checksum of the frame that is all of data.
func finishFrame(data []byte) {
	payload := data[frameOverhead:]
	binary.LittleEndian.PutUint32(data, uint32(len(payload)))
	binary.LittleEndian.PutUint32(data[4:], crc32.Checksum(payload, castagnoli))
}

// frames yields payloads up to the first frame that is torn or altered.
func frames(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(data) > frameOverhead {
			size, sum := binary.LittleEndian.Uint32(data), binary.LittleEndian.Uint32(data[4:])
			data = data[frameOverhead:]
			if size == 0 || uint64(size) > uint64(len(data)) {
				return
			}
			if crc32.Checksum(data[:size], castagnoli) != sum || !yield(data[:size]) {
				return
			}
			data = data[size:]
		}
	}
}

// A codec moves fields to or from their stored form, so that each record's layout is written once.
// Numbers are zigzag varints; a string is its length and its bytes.
type codec struct {
	data    []byte // appended to, or consumed
	reading bool
	format1 bool // What is read lacks the fields of later formats.
	broken  bool // a read ran out of bytes or met a value out of range
}

func number[T ~int | ~int32 | ~int64 | ~uint8](c *codec, v *T) {
	if !c.reading {
		c.data = binary.AppendVarint(c.data, int64(*v))
		return
	}
	n, size := binary.Varint(c.data)
	if size <= 0 {
		c.broken = true
		return
	}
	*v, c.data = T(n), c.data[size:]
}

// below moves a number that must lie in [0, limit).
func below[T ~int | ~int32 | ~uint8](c *codec, v *T, limit T) {
	number(c, v)
	if c.reading && (*v < 0 || *v >= limit) {
		*v, c.broken = 0, true
	}
}

func (c *codec) flag(v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	number(c, &n)
	*v = n != 0
}

// fixed moves exactly len(v) bytes.
func (c *codec) fixed(v []byte) {
	switch {
	case !c.reading:
		c.data = append(c.data, v...)
	case len(c.data) < len(v):
		c.broken = true
	default:
		c.data = c.data[copy(v, c.data):]
	}
}

func (c *codec) text(v *string) {
	size := len(*v)
	number(c, &size)
	switch {
	case !c.reading:
		c.data = append(c.data, *v...)
	case size < 0 || size > len(c.data):
		c.broken = true
	default:
		*v, c.data = string(c.data[:size]), c.data[size:]
	}
}
