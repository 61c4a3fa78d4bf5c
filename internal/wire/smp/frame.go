// Package smp speaks the Session Multiplex Protocol (MC-SMP), which carries the
// streams of a MARS connection, in both roles.
package smp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/tdscache/tdscache/tds"
)

// ErrProtocol is wrapped by the error that ends a connection whose peer broke the protocol.
var ErrProtocol = errors.New("smp: protocol violation")

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

const (
	mark       = 0x53
	headerSize = 16
	// window is how many unread frames a stream may be sent (3.1.3.1).
	window = 4
)

type kind byte

const (
	kindSYN  kind = 0x01
	kindACK  kind = 0x02
	kindFIN  kind = 0x04
	kindDATA kind = 0x08
)

// frame is one SMP packet (2.2.1).
type frame struct {
	kind     kind
	stream   uint16
	sequence uint32 // of this DATA frame, or else of the last one
	window   uint32 // the highest sequence number that its sender accepts
	data     []byte
}

func (f frame) append(dst []byte) []byte {
	le := binary.LittleEndian
	dst = le.AppendUint16(append(dst, mark, byte(f.kind)), f.stream)
	dst = le.AppendUint32(dst, uint32(headerSize+len(f.data)))
	dst = le.AppendUint32(le.AppendUint32(dst, f.sequence), f.window)
	return append(dst, f.data...)
}

func readFrame(r io.Reader) (frame, error) {
	le := binary.LittleEndian
	var h [headerSize]byte
	if _, err := io.ReadFull(r, h[:]); err != nil {
		return frame{}, err
	}
	f := frame{kind: kind(h[1]), stream: le.Uint16(h[2:]), sequence: le.Uint32(h[8:]), window: le.Uint32(h[12:])}
	length := le.Uint32(h[4:])
	switch {
	case h[0] != mark:
		return f, violation("a frame starts with 0x%02X", h[0])
	case f.kind != kindSYN && f.kind != kindACK && f.kind != kindFIN && f.kind != kindDATA:
		return f, violation("unknown flags 0x%02X", h[1])
	case length < headerSize || length > headerSize+tds.MaxPacketSize || f.kind != kindDATA && length != headerSize:
		return f, violation("a frame of %d bytes", length)
	}
	f.data = make([]byte, length-headerSize)
	_, err := io.ReadFull(r, f.data)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return f, err
}

// after compares sequence numbers, which wrap.
func after(a, b uint32) bool { return int32(a-b) > 0 }
