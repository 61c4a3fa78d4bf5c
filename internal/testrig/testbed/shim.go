package testbed

import (
	"bytes"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tdscache/tdscache/tds"
)

// monitorApp is how the shim tells the proxy's own connections from its clients'.
const monitorApp = "tdscache monitor"

// Shim relays unencrypted TDS to a backend, and lets a test watch and steer the traffic.
type Shim struct {
	listener net.Listener
	backend  string
	workers  sync.WaitGroup

	mu    sync.Mutex
	links map[*link]bool // nil once closed
	hooks []*func(*Request)
}

// link is one relayed connection.
type link struct {
	front, back net.Conn
	monitor     atomic.Bool
	onReply     atomic.Pointer[func(tds.Packet)]
}

// Request is a batch or an RPC on its way to the backend.
type Request struct {
	// Monitor is set on the proxy's own connections.
	Monitor bool

	payload []byte
	link    *link
}

// NewShim listens on a loopback port until the test ends.
func NewShim(t testing.TB, backend string) *Shim {
	t.Helper()
	listener, err := net.Listen("tcp", anyPort)
	must(t, err)
	s := &Shim{listener: listener, backend: backend, links: map[*link]bool{}}
	s.workers.Go(s.accept)
	t.Cleanup(func() {
		s.Close()
		s.workers.Wait()
	})
	return s
}

// Route is the Option that sends a connection through the shim.
func (s *Shim) Route(target *Target) {
	target.Addr = s.listener.Addr().String()
	target.Params.Set("encrypt", "disable")
}

// Close makes the backend look dead.
func (s *Shim) Close() {
	s.listener.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	for l := range s.links {
		l.cut()
	}
	s.links = nil
}

// CutMonitors drops the proxy's own connections, and returns how many there were.
func (s *Shim) CutMonitors() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for l := range s.links {
		if l.monitor.Load() {
			l.cut()
			n++
		}
	}
	return n
}

// OnRequest calls hook before each request is sent on, until remove is called.
// A hook that blocks holds up that one connection.
func (s *Shim) OnRequest(hook func(*Request)) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks = append(s.hooks, &hook)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hooks = slices.DeleteFunc(slices.Clone(s.hooks), func(other *func(*Request)) bool { return other == &hook })
	}
}

// Contains reports whether the request's statement or parameters hold the text.
func (r *Request) Contains(text string) bool {
	return bytes.Contains(r.payload, tds.AppendText(nil, text))
}

// Replace edits the request. Both texts must have the same length.
func (r *Request) Replace(old, replacement string) {
	copy(r.payload, bytes.ReplaceAll(r.payload, tds.AppendText(nil, old), tds.AppendText(nil, replacement)))
}

// OnReply calls hook before each packet of this request's reply is sent on. It may edit the packet.
func (r *Request) OnReply(hook func(tds.Packet)) { r.link.onReply.Store(&hook) }

// Cut drops the request's connection.
func (r *Request) Cut() { r.link.cut() }

func (l *link) cut() {
	l.front.Close()
	l.back.Close()
}

func (s *Shim) accept() {
	for {
		front, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.workers.Go(func() { s.serve(front) })
	}
}

func (s *Shim) serve(front net.Conn) {
	defer front.Close()
	back, err := net.Dial("tcp", s.backend)
	if err != nil {
		return
	}
	l := &link{front: front, back: back}
	defer l.cut()
	if s.track(l, true) {
		defer s.track(l, false)
		s.workers.Go(l.relayReplies)
		s.relayRequests(l)
	}
}

func (s *Shim) track(l *link, open bool) (running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.links, l); open && s.links != nil {
		s.links[l] = true
	}
	return s.links != nil
}

// relayRequests holds each message until it is whole, so that hooks see all its text.
func (s *Shim) relayRequests(l *link) {
	reader := tds.NewReader(l.front)
	var packets []tds.Packet
	for {
		p, err := reader.Next()
		if err != nil {
			return
		}
		packets = append(packets, slices.Clone(p))
		if !p.EOM() {
			continue
		}
		s.inspect(l, packets)
		if _, err := l.back.Write(slices.Concat(packets...)); err != nil {
			return
		}
		packets = nil
	}
}

func (s *Shim) inspect(l *link, packets []tds.Packet) {
	r := &Request{Monitor: l.monitor.Load(), link: l}
	for _, p := range packets {
		r.payload = append(r.payload, p.Payload()...)
	}
	switch packets[0].Type() {
	case tds.PacketLogin7:
		login, err := tds.ParseLogin7(r.payload)
		l.monitor.Store(err == nil && strings.HasPrefix(login.App, monitorApp))
	case tds.PacketBatch, tds.PacketRPC:
		l.onReply.Store(nil)
		// Logins are looked up on a timer, and no request waits for that. A hook would meet one by chance.
		if r.Monitor && r.Contains("SUSER_NAME(SUSER_ID(") {
			return
		}
		s.mu.Lock()
		hooks := s.hooks
		s.mu.Unlock()
		for _, hook := range hooks {
			(*hook)(r)
		}
		for _, p := range packets {
			r.payload = r.payload[copy(p.Payload(), r.payload):]
		}
	}
}

func (l *link) relayReplies() {
	defer l.cut()
	reader := tds.NewReader(l.back)
	for {
		p, err := reader.Next()
		if err != nil {
			return
		}
		if hook := l.onReply.Load(); hook != nil {
			(*hook)(p)
		}
		if _, err := l.front.Write(p); err != nil {
			return
		}
	}
}
