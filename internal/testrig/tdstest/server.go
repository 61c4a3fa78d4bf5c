package tdstest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tdscache/tdscache/tds"
)

// grace is how long a test's end waits for scripts to finish their last steps.
const grace = 2 * time.Second

// Step is one move of a scripted server. An error fails the test.
type Step func(*Peer) error

// Script is what a server does on one connection.
type Script []Step

// Server listens on loopback and plays scripts. The test fails if a script is
// not played to its end, or if a message or a connection arrives that none expects.
type Server struct {
	t        testing.TB
	listener net.Listener
	ending   chan struct{} // closed when the test ends
	scripts  sync.WaitGroup
	running  sync.WaitGroup

	mu       sync.Mutex // guards the rest
	sockets  []net.Conn
	requests []Request
	logins   []tds.Login7
}

// Serve plays the steps on the first connection.
func Serve(t testing.TB, steps ...Step) *Server {
	t.Helper()
	return ServeInOrder(t, steps)
}

// ServeInOrder plays the first script on the first connection, and so on.
func ServeInOrder(t testing.TB, scripts ...Script) *Server {
	t.Helper()
	return serve(t, scripts, nil)
}

// ServeAll plays the steps on each of any number of connections.
func ServeAll(t testing.TB, steps ...Step) *Server {
	t.Helper()
	return serve(t, nil, steps)
}

func serve(t testing.TB, ordered []Script, others Script) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{t: t, listener: listener, ending: make(chan struct{})}
	s.scripts.Add(len(ordered))
	accepting := make(chan struct{})
	go func() {
		defer close(accepting)
		s.accept(ordered, others)
	}()
	t.Cleanup(func() { s.stop(accepting) })
	return s
}

// Addr returns the host and port to dial.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Requests returns the messages received after login so far, on all connections.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Logins returns the logins received so far.
func (s *Server) Logins() []tds.Login7 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.logins)
}

func (s *Server) accept(ordered []Script, others Script) {
	for n := 0; ; n++ {
		socket, err := s.listener.Accept()
		if err != nil {
			for ; n < len(ordered); n++ {
				s.t.Errorf("scripted server: connection %d never came", n+1)
				s.scripts.Done()
			}
			return
		}
		s.mu.Lock()
		s.sockets = append(s.sockets, socket)
		s.mu.Unlock()
		script, finished := others, func() {}
		if n < len(ordered) {
			script, finished = ordered[n], s.scripts.Done
		}
		s.running.Go(func() {
			defer socket.Close()
			if err := s.play(newPeer(s, socket, n), script, finished); err != nil {
				s.t.Errorf("scripted server, connection %d: %v", n+1, err)
			}
		})
	}
}

// errHungUp ends a script without failing the test.
var errHungUp = errors.New("the script hung up")

func (s *Server) play(p *Peer, script Script, finished func()) error {
	err := Steps(script...)(p)
	finished()
	switch {
	case script == nil:
		return errors.New("no script expects it")
	case errors.Is(err, errHungUp):
		return nil
	case err != nil:
		return err
	}
	return ExpectClose()(p)
}

func (s *Server) stop(accepting <-chan struct{}) {
	close(s.ending)
	played := make(chan struct{})
	go func() {
		defer close(played)
		s.scripts.Wait()
	}()
	select {
	case <-played:
	case <-time.After(grace):
	}
	_ = s.listener.Close()
	<-accepting
	for _, socket := range s.sockets {
		_ = socket.Close()
	}
	s.running.Wait()
	<-played
}

// Request is one message that a scripted server received.
type Request struct {
	tds.Header
	Payload     []byte
	Transaction uint64
	Text        string     // of a batch
	Calls       []tds.Call // of an RPC
}

func (r Request) String() string {
	switch {
	case r.Type == tds.PacketBatch:
		return fmt.Sprintf("batch %q", r.Text)
	case len(r.Calls) > 0 && r.Calls[0].ID != 0:
		return "RPC " + r.Calls[0].ID.String()
	case len(r.Calls) > 0:
		return "RPC " + r.Calls[0].Name
	}
	return r.Type.String()
}

func (r *Request) decode(d tds.Dialect) error {
	if r.Status&tds.StatusIgnore != 0 || r.Type != tds.PacketBatch && r.Type != tds.PacketRPC && r.Type != tds.PacketTransaction {
		return nil
	}
	split, err := tds.SplitRequest(r.Type, r.Payload, d)
	if err != nil {
		return err
	}
	r.Transaction = split.Transaction
	switch r.Type {
	case tds.PacketBatch:
		r.Text, _ = tds.DecodeText(split.Body)
	case tds.PacketRPC:
		r.Calls, err = tds.ParseRPC(split.Body, d)
	}
	return err
}

// Peer is the server's end of one connection, for steps to use.
type Peer struct {
	Prelogin   tds.Prelogin // the client's
	Encryption tds.TLSMode
	Strict     bool
	ServerName string // from TLS (SNI)
	Login      tds.Login7
	Dialect    tds.Dialect
	PacketSize int
	SPID       uint16
	Last       Request // the latest message received

	server *Server
	socket net.Conn
	stream io.ReadWriter
	reader *tds.Reader
}

func newPeer(s *Server, socket net.Conn, n int) *Peer {
	const firstUserSPID = 51
	return &Peer{
		PacketSize: tds.DefaultPacketSize, SPID: uint16(firstUserSPID + n),
		server: s, socket: socket, stream: socket, reader: tds.NewReader(socket),
	}
}

func (p *Peer) use(stream io.ReadWriter, err error) error {
	if err == nil {
		p.stream = stream
		p.reader.Reset(stream)
	}
	return err
}

// Receive reads the next message, and records it.
func (p *Peer) Receive() (Request, error) {
	h, payload, err := p.reader.ReadMessage(nil, messageLimit)
	if err != nil {
		return Request{}, err
	}
	p.Last = Request{Header: h, Payload: payload}
	err = p.Last.decode(p.Dialect)
	if h.Type != tds.PacketPrelogin && h.Type != tds.PacketLogin7 {
		p.server.mu.Lock()
		p.server.requests = append(p.server.requests, p.Last)
		p.server.mu.Unlock()
	}
	return p.Last, err
}

// Send sends the parts as one reply.
func (p *Peer) Send(parts ...[]byte) error {
	_, err := p.Write(p.packets(parts))
	return err
}

func (p *Peer) packets(parts [][]byte) []byte {
	return tds.AppendMessage(nil, tds.Header{Type: tds.PacketReply, SPID: p.SPID}, p.PacketSize, parts...)
}

// Write sends bytes as they are, inside TLS where that is in use.
func (p *Peer) Write(b []byte) (int, error) { return p.stream.Write(b) }

// NextPacket lends the next packet without recording it, for requests that are too large to hold.
func (p *Peer) NextPacket() (tds.Packet, error) { return p.reader.Next() }
