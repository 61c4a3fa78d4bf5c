package smp

import (
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/tdscache/tdscache/tds"
)

// Stream carries the TDS packets of one MARS session. It is safe for concurrent
// use, and must be closed even after the peer has closed it.
type Stream struct {
	conn   *conn
	id     uint16
	writer sync.Mutex // keeps one Write's packets together

	// conn.mu guards the rest.
	changed      sync.Cond
	sent         uint32 // the last sequence number sent
	sendLimit    uint32
	received     uint32
	receiveLimit uint32
	announced    uint32   // the receiveLimit that the peer knows of
	queue        [][]byte // unread frames
	consumed     int      // of queue[0]
	midMessage   bool     // the last packet read did not end its message
	closed       bool
	finSent      bool
	finReceived  bool
}

// ID returns the stream's number on its connection.
func (s *Stream) ID() uint16 { return s.id }

func (s *Stream) receive(f frame) error {
	switch {
	case s.finReceived:
		return violation("a frame after FIN on stream %d", s.id)
	case f.kind == kindFIN:
		s.finReceived = true
		s.releaseID()
	case f.kind == kindDATA && f.sequence != s.received+1:
		return violation("frame %d follows frame %d on stream %d", f.sequence, s.received, s.id)
	case f.kind == kindDATA && after(f.sequence, s.receiveLimit):
		return violation("frame %d is past the window of stream %d", f.sequence, s.id)
	case f.kind == kindDATA && len(f.data) == 0:
		return violation("an empty DATA frame on stream %d", s.id)
	case f.kind == kindDATA:
		s.received = f.sequence
		if !s.closed {
			s.queue = append(s.queue, f.data)
		}
	}
	s.raiseLimit(f.window)
	s.changed.Broadcast()
	return nil
}

func (s *Stream) raiseLimit(limit uint32) {
	if after(limit, s.sendLimit) {
		s.sendLimit = limit
	}
}

// releaseID frees the id once a FIN has gone each way, so no late frame can reach its next owner.
func (s *Stream) releaseID() {
	if s.finSent && s.finReceived {
		delete(s.conn.streams, s.id)
	}
}

func (s *Stream) appendFrame(dst []byte, k kind, data []byte) []byte {
	if k == kindDATA {
		s.sent++
	}
	s.announced = s.receiveLimit
	return frame{k, s.id, s.sent, s.receiveLimit, data}.append(dst)
}

// ended says why nothing more can pass; atFIN is the error for the peer's FIN.
func (s *Stream) ended(atFIN error) error {
	switch {
	case s.closed:
		return net.ErrClosed
	case s.finReceived:
		return atFIN
	default:
		return s.conn.err
	}
}

// Read returns the bytes of the packets received, and [io.EOF] after the peer's close.
func (s *Stream) Read(p []byte) (int, error) {
	n, acknowledge, err := s.take(p)
	if acknowledge {
		// A failure ends the connection, which the next Read reports.
		_ = s.conn.send(func(dst []byte) []byte {
			if !s.owesACK() {
				return dst
			}
			return s.appendFrame(dst, kindACK, nil)
		})
	}
	return n, err
}

func (s *Stream) take(p []byte) (n int, acknowledge bool, err error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for len(s.queue) == 0 {
		if err := s.ended(io.EOF); err != nil {
			return 0, false, err
		}
		s.changed.Wait()
	}
	for n < len(p) && len(s.queue) > 0 {
		head := s.queue[0]
		copied := copy(p[n:], head[s.consumed:])
		n += copied
		s.consumed += copied
		if s.consumed == len(head) {
			s.midMessage = len(head) < tds.HeaderSize || !tds.Packet(head).EOM()
			s.queue[0] = nil
			s.queue, s.consumed = s.queue[1:], 0
			s.receiveLimit++
		}
	}
	return n, s.owesACK(), nil
}

// owesACK holds back at the end of a message, where the answer will carry the
// window, as SQL Server does. It never leaves the peer with a shut window.
func (s *Stream) owesACK() bool {
	unannounced := s.receiveLimit - s.announced
	return s.ended(io.EOF) == nil && (unannounced >= window || s.midMessage && unannounced >= window/2)
}

// Write sends whole TDS packets, one in each frame. It waits while the peer's window is shut.
func (s *Stream) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		var err error
		if _, rest, err = tds.CutPacket(rest); err != nil {
			return 0, fmt.Errorf("smp: a write must hold whole packets: %w", err)
		}
	}
	s.writer.Lock()
	defer s.writer.Unlock()
	written := 0
	for written < len(p) {
		if err := s.awaitWindow(); err != nil {
			return written, err
		}
		rest := p[written:]
		err := s.conn.send(func(dst []byte) []byte {
			for n := 0; n < window && len(rest) > 0 && s.sent != s.sendLimit && s.ended(io.ErrClosedPipe) == nil; n++ {
				var packet tds.Packet
				packet, rest, _ = tds.CutPacket(rest)
				dst = s.appendFrame(dst, kindDATA, packet)
			}
			return dst
		})
		if err != nil {
			return written, err
		}
		written = len(p) - len(rest)
	}
	return written, nil
}

func (s *Stream) awaitWindow() error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for s.sent == s.sendLimit && s.ended(io.ErrClosedPipe) == nil {
		s.changed.Wait()
	}
	return s.ended(io.ErrClosedPipe)
}

// Close sends FIN, and wakes a waiting Read or Write.
func (s *Stream) Close() error {
	s.conn.mu.Lock()
	s.closed, s.queue = true, nil
	s.changed.Broadcast()
	s.conn.mu.Unlock()
	return s.conn.send(func(dst []byte) []byte {
		if s.finSent || s.conn.err != nil {
			return dst
		}
		s.finSent = true
		s.releaseID()
		return s.appendFrame(dst, kindFIN, nil)
	})
}
