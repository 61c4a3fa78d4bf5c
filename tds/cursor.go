package tds

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var (
	// ErrMalformed is wrapped by every error about bytes that break the protocol.
	ErrMalformed = errors.New("tds: malformed data")
	// ErrTruncated reports input that ends inside a field. It wraps ErrMalformed.
	ErrTruncated = fmt.Errorf("%w: it ends too early", ErrMalformed)
	// ErrTooLarge is wrapped by every error about a size limit.
	ErrTooLarge = errors.New("tds: too large")
)

var (
	le = binary.LittleEndian
	be = binary.BigEndian
)

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// cursor reads fields off a slice. It keeps the first error and yields zeros
// after it, so a decoder checks once.
type cursor struct {
	rest []byte
	err  error
	skim bool // pass over strings without allocating them
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.rest = nil
}

// finish names the structure being read in the error, if there is one.
func (c *cursor) finish(what string) error {
	if c.err != nil {
		return fmt.Errorf("%w (in %s)", c.err, what)
	}
	return nil
}

func (c *cursor) take(n int) []byte {
	if n < 0 || n > len(c.rest) {
		c.fail(ErrTruncated)
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

// since returns what was read after mark, an earlier value of c.rest.
func (c *cursor) since(mark []byte) []byte {
	n := len(mark) - len(c.rest)
	return mark[:n:n]
}

func littleEndian(b []byte) (n uint64) {
	for i, x := range b {
		n |= uint64(x) << (8 * i)
	}
	return n
}

func appendLittleEndian(dst []byte, n uint64, width int) []byte {
	for i := range width {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}

func (c *cursor) uint(width int) uint64 { return littleEndian(c.take(width)) }
func (c *cursor) u8() byte              { return byte(c.uint(1)) }
func (c *cursor) u16() uint16           { return uint16(c.uint(2)) }
func (c *cursor) u32() uint32           { return uint32(c.uint(4)) }
func (c *cursor) u64() uint64           { return c.uint(8) }

// bytes reads a byte count of the given width, then the bytes.
func (c *cursor) bytes(width int) []byte { return c.take(int(c.uint(width))) }

// text reads a character count of the given width, then the UTF-16 text.
func (c *cursor) text(width int) string { return c.chars(int(c.uint(width))) }

func (c *cursor) chars(n int) string {
	b := c.take(2 * n)
	if c.skim {
		return ""
	}
	s, _ := DecodeText(b)
	return s
}

// repeat counts to n, and stops at the first error so that a false count costs nothing.
func (c *cursor) repeat(n int, read func()) {
	for ; n > 0 && c.err == nil; n-- {
		read()
	}
}

func appendBytes(dst, b []byte, width int) []byte {
	return append(appendLittleEndian(dst, uint64(len(b)), width), b...)
}

// appendCountedText is the inverse of cursor.text. It cuts s at limit characters.
func appendCountedText(dst []byte, s string, width, limit int) []byte {
	start := len(dst) + width
	dst = AppendText(appendLittleEndian(dst, 0, width), s)
	n := min((len(dst)-start)/2, limit)
	appendLittleEndian(dst[:start-width], uint64(n), width)
	return dst[:start+2*n]
}

// appendName appends a B_VARCHAR.
func appendName(dst []byte, s string) []byte { return appendCountedText(dst, s, 1, 0xFF) }
