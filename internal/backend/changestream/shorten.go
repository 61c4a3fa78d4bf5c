package changestream

import (
	"bufio"
	"encoding/binary"
	"io"
)

// maxChange is how much of a change is read. It holds the names of a TRUNCATE of 500 tables or more.
const maxChange = 64 << 10

// A shortener passes on PostgreSQL's messages, and cuts each CopyData to maxChange bytes.
// test_decoding prints whole rows, of up to 1 GB, and pgx would hold each in memory.
// A read that fails at a deadline can be tried again.
type shortener struct {
	source *bufio.Reader
	header []byte // of the current message, as far as it is still to pass on
	keep   int    // of its body, likewise
	drop   int    // of its body, after that

	buffer [5]byte // a type, and a length that counts its own four bytes
}

func newShortener(source io.Reader) *shortener { return &shortener{source: bufio.NewReader(source)} }

func (s *shortener) Read(p []byte) (int, error) {
	if len(s.header) == 0 && s.keep == 0 {
		if err := s.nextMessage(); err != nil {
			return 0, err
		}
	}
	if len(s.header) > 0 {
		n := copy(p, s.header)
		s.header = s.header[n:]
		return n, nil
	}
	n, err := s.source.Read(p[:min(len(p), s.keep)])
	s.keep -= n
	return n, err
}

func (s *shortener) nextMessage() error {
	dropped, err := s.source.Discard(s.drop)
	s.drop -= dropped
	if err != nil {
		return err
	}
	header, err := s.source.Peek(len(s.buffer))
	if err != nil {
		return err
	}
	s.header = append(s.buffer[:0], header...)
	s.keep = max(int(int32(binary.BigEndian.Uint32(header[1:])))-4, 0)
	if header[0] == 'd' && s.keep > maxChange {
		s.keep, s.drop = maxChange, s.keep-maxChange
		binary.BigEndian.PutUint32(s.header[1:], maxChange+4)
	}
	_, err = s.source.Discard(len(header))
	return err
}
