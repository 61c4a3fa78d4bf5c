package smp

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"sync"
)

// MaxStreams is how many streams one connection may have open. Each buffers at
// most four packets.
const MaxStreams = 256

// ErrTooManyStreams reports a stream past [MaxStreams].
var ErrTooManyStreams = fmt.Errorf("smp: more than %d streams on one connection", MaxStreams)

// conn is what the two roles share. Its reading goroutine never writes and never
// waits for a stream, so a stream that nobody reads holds up no other.
type conn struct {
	transport io.ReadWriteCloser
	accepted  chan *Stream  // nil in a client
	stopped   chan struct{} // closed when the reading goroutine has ended

	// writing is held from numbering a frame until it is written, so that the
	// numbers go out in order. It is taken before mu.
	writing sync.Mutex

	mu      sync.Mutex // guards what follows, and the state of every stream
	streams map[uint16]*Stream
	err     error // why the connection ended
}

func newConn(transport io.ReadWriteCloser, accepted chan *Stream) *conn {
	c := &conn{transport: transport, accepted: accepted, stopped: make(chan struct{}), streams: map[uint16]*Stream{}}
	go c.readFrames()
	return c
}

func (c *conn) readFrames() {
	defer close(c.stopped)
	r := bufio.NewReader(c.transport)
	for {
		f, err := readFrame(r)
		if err == nil {
			err = c.receive(f)
		}
		if err != nil {
			c.fail(err)
			return
		}
	}
}

func (c *conn) receive(f frame) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.streams[f.stream]
	switch {
	case f.kind != kindSYN && s != nil:
		return s.receive(f)
	case f.kind != kindSYN:
		return violation("a frame for stream %d, which is not open", f.stream)
	case s != nil || c.accepted == nil:
		return violation("an unexpected SYN for stream %d", f.stream)
	case len(c.streams) == MaxStreams:
		return ErrTooManyStreams
	}
	s = c.addStream(f.stream)
	s.raiseLimit(f.window)
	c.accepted <- s // never full: a stream stays counted until it is accepted and closed
	return nil
}

func (c *conn) addStream(id uint16) *Stream {
	s := &Stream{conn: c, id: id, sendLimit: window, receiveLimit: window, announced: window}
	s.changed.L = &c.mu
	c.streams[id] = s
	return s
}

// fail ends the connection and all its streams. The first cause is kept.
func (c *conn) fail(err error) {
	c.mu.Lock()
	first := c.err == nil
	if first {
		c.err = err
	}
	for _, s := range c.streams {
		s.changed.Broadcast()
	}
	c.mu.Unlock()
	if first {
		_ = c.transport.Close()
	}
}

var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

// send writes the frames that build appends. It calls build with mu held.
func (c *conn) send(build func(dst []byte) []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	buffer := frameBuffers.Get().(*[]byte)
	defer frameBuffers.Put(buffer)
	c.mu.Lock()
	*buffer = build((*buffer)[:0])
	c.mu.Unlock()
	if len(*buffer) == 0 {
		return nil
	}
	_, err := c.transport.Write(*buffer)
	if err != nil {
		c.fail(err)
	}
	return err
}

// Close closes the transport, and with it every stream.
func (c *conn) Close() error {
	c.fail(net.ErrClosed)
	<-c.stopped
	return nil
}

// Server is the side of a connection that accepts streams.
type Server struct{ *conn }

// NewServer takes over a connection on which the login reply has been sent.
func NewServer(transport io.ReadWriteCloser) *Server {
	return &Server{newConn(transport, make(chan *Stream, MaxStreams))}
}

// Accept waits for the client to open a stream. The error is [io.EOF] if the
// client has hung up.
func (s *Server) Accept() (*Stream, error) {
	select {
	case stream := <-s.accepted:
		return stream, nil
	case <-s.stopped:
		return nil, s.err // set for good before stopped closes
	}
}

// Client is the side of a connection that opens streams.
type Client struct{ *conn }

// NewClient takes over a connection on which the login reply has been read.
func NewClient(transport io.ReadWriteCloser) *Client { return &Client{newConn(transport, nil)} }

// Open starts a stream. The server does not answer, so it can be used at once.
func (c *Client) Open() (*Stream, error) {
	var s *Stream
	var refusal error
	err := c.send(func(dst []byte) []byte {
		refusal = c.err
		if refusal != nil {
			return dst
		}
		for id := range uint16(MaxStreams) {
			if c.streams[id] == nil {
				s = c.addStream(id)
				return s.appendFrame(dst, kindSYN, nil)
			}
		}
		refusal = ErrTooManyStreams
		return dst
	})
	if refusal != nil {
		return nil, refusal
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}
