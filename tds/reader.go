package tds

import (
	"errors"
	"fmt"
	"io"
	"sync"
)

const (
	idleBufferSize   = DefaultPacketSize
	streamBufferSize = 64 << 10
)

var streamBuffers = sync.Pool{New: func() any { return new([streamBufferSize]byte) }}

// Reader cuts a byte stream into packets. It owns 4 KB, and borrows 64 KB
// while traffic streams. It is not safe for concurrent use.
type Reader struct {
	src        io.Reader
	buf        []byte // idle[:] or stream[:]
	start, end int    // the unread part of buf
	midMessage bool
	stream     *[streamBufferSize]byte
	idle       []byte
}

// NewReader returns a Reader of src. It reads ahead, so src is its alone.
func NewReader(src io.Reader) *Reader {
	idle := make([]byte, idleBufferSize)
	return &Reader{src: src, buf: idle, idle: idle}
}

// Reset makes r read from src, as after a TLS handshake. Unread bytes are
// dropped, so nothing sent in the clear can pass for encrypted.
func (r *Reader) Reset(src io.Reader) {
	r.src, r.start, r.end, r.midMessage = src, 0, 0, false
}

// Next lends the next packet, which the caller may modify. The loan lasts until
// Release, or a call of Next that has to read: one made while Buffered is false.
//
// The error is [io.EOF] only between messages. After an error from the source,
// such as a timeout, Next may be called again and loses nothing.
func (r *Reader) Next() (Packet, error) {
	for {
		unread := r.buf[r.start:r.end]
		p, _, err := CutPacket(unread)
		if err == nil {
			r.start += len(p)
			r.midMessage = !p.EOM()
			return p, nil
		}
		if err != ErrTruncated { //nolint:errorlint // never wrapped, and this is the hot path
			return nil, err
		}
		if len(unread) > 0 {
			// A stranger's greeting can be shorter than a header.
			if err := checkPacketType(unread[0]); err != nil {
				return nil, err
			}
		}
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
}

// Buffered reports whether a whole further packet has arrived, so that Next
// will not block.
func (r *Reader) Buffered() bool {
	_, _, err := CutPacket(r.buf[r.start:r.end])
	return err == nil
}

// Empty reports whether nothing has been read ahead.
func (r *Reader) Empty() bool { return r.start == r.end }

// Release ends the loan of all packets and, between messages, gives up the
// large buffer. Next does so itself before it waits; call Release on a Reader
// that will sit unused.
func (r *Reader) Release() {
	if r.stream == nil || r.midMessage || r.start != r.end {
		return
	}
	streamBuffers.Put(r.stream)
	r.stream, r.buf, r.start, r.end = nil, r.idle, 0, 0
}

// fill reads once.
func (r *Reader) fill() error {
	r.Release()
	unread := r.buf[r.start:r.end]
	streaming := r.midMessage || r.end == len(r.buf) && len(unread) > 0
	if streaming && r.stream == nil {
		r.stream = streamBuffers.Get().(*[streamBufferSize]byte)
		r.buf = r.stream[:]
	}
	r.start, r.end = 0, copy(r.buf, unread)
	n, err := io.ReadAtLeast(r.src, r.buf[r.end:], 1)
	r.end += n
	if errors.Is(err, io.EOF) && (r.end > 0 || r.midMessage) {
		return fmt.Errorf("tds: the connection closed inside a message: %w", io.ErrUnexpectedEOF)
	}
	return err
}

// ReadMessage appends the payload of the next message to dst. A payload of more
// than limit bytes gives [ErrTooLarge], and leaves r inside that message.
func (r *Reader) ReadMessage(dst []byte, limit int) (Header, []byte, error) {
	var h Header
	for first := true; ; first = false {
		p, err := r.Next()
		if err != nil {
			return h, dst, err
		}
		if first {
			h = Header{Type: p.Type(), Status: p.Status() & (StatusReset | StatusResetKeepTransaction), SPID: p.SPID()}
		}
		if p.Type() != h.Type {
			return h, dst, malformed("a %s packet inside a %s message", p.Type(), h.Type)
		}
		if len(p.Payload()) > limit {
			return h, dst, fmt.Errorf("%w: the %s message is over its size limit", ErrTooLarge, h.Type)
		}
		limit -= len(p.Payload())
		dst = append(dst, p.Payload()...)
		if p.EOM() {
			h.Status |= p.Status() & StatusIgnore
			r.Release()
			return h, dst, nil
		}
	}
}
