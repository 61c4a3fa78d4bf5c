package testbed

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tdscache/tdscache/tds"
)

// Match picks requests at the shim.
type Match func(*Request) bool

// Marked matches the clients' requests that hold a text, such as a column's alias.
func Marked(text string) Match {
	return func(r *Request) bool { return !r.Monitor && r.Contains(text) }
}

// FromMonitor matches the requests on the proxy's own connections.
func FromMonitor(r *Request) bool { return r.Monitor }

// Count counts the matching requests that reach the backend from now on.
func (s *Shim) Count(match Match) *atomic.Int64 {
	n := new(atomic.Int64)
	s.OnRequest(func(r *Request) {
		if match(r) {
			n.Add(1)
		}
	})
	return n
}

// Hold stops one request or reply until Release, Cut or the end of the test.
type Hold struct {
	t        testing.TB
	request  atomic.Pointer[Request]
	reached  chan struct{}
	released chan struct{}
	// Release lets the traffic go on.
	Release func()
}

// HoldRequest stops the next matching request before the backend sees it.
func (s *Shim) HoldRequest(t testing.TB, match Match) *Hold {
	return s.hold(t, match, func(_ *Request, stop func()) { stop() })
}

// HoldReply lets the backend finish the next matching request, and stops the last packet of its reply.
func (s *Shim) HoldReply(t testing.TB, match Match) *Hold {
	return s.hold(t, match, func(r *Request, stop func()) {
		r.OnReply(func(p tds.Packet) {
			if p.EOM() {
				stop()
			}
		})
	})
}

func (s *Shim) hold(t testing.TB, match Match, arrange func(r *Request, stop func())) *Hold {
	h := &Hold{t: t, reached: make(chan struct{}), released: make(chan struct{})}
	h.Release = sync.OnceFunc(func() { close(h.released) })
	t.Cleanup(h.Release)
	s.OnRequest(func(r *Request) {
		if match(r) && h.request.CompareAndSwap(nil, r) {
			arrange(r, sync.OnceFunc(func() {
				close(h.reached)
				<-h.released
			}))
		}
	})
	return h
}

// Wait returns once something is being held.
func (h *Hold) Wait() {
	h.t.Helper()
	select {
	case <-h.reached:
	case <-time.After(WaitLimit):
		h.t.Fatal("the shim saw nothing to hold")
	}
}

// Cut drops the held connection. Call it after Wait.
func (h *Hold) Cut() {
	h.request.Load().Cut()
	h.Release()
}
