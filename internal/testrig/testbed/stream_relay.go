package testbed

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
)

// StreamStarted is what a proxy logs each time that its change stream has started.
const StreamStarted = "the change stream has started"

// StreamRelay stands between a change stream and PostgreSQL, to hold it up or cut it.
type StreamRelay struct {
	// URL leads through the relay.
	URL string

	server string
	// flow is locked for writing while the changes are held up.
	flow sync.RWMutex

	mu    sync.Mutex
	links context.Context // of the connections that the next Cut ends
	cut   context.CancelFunc
}

// NewStreamRelay listens on a loopback port until the test ends.
func NewStreamRelay(t testing.TB, postgres string) *StreamRelay {
	t.Helper()
	address, err := url.Parse(postgres)
	if err != nil {
		t.Fatal("the address of PostgreSQL is not a URL") // the error would repeat the password
	}
	listener, err := net.Listen("tcp", anyPort)
	must(t, err)
	r := &StreamRelay{server: address.Host}
	r.links, r.cut = context.WithCancel(context.Background())
	address.Host, address.RawQuery = listener.Addr().String(), "sslmode=disable"
	r.URL = address.String()
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(front)
		}
	}()
	t.Cleanup(func() {
		listener.Close()
		r.Cut()
	})
	return r
}

// StreamRelay leads to Babelfish's PostgreSQL port. Without one the test is skipped.
func (b *Backend) StreamRelay(t testing.TB) *StreamRelay {
	t.Helper()
	return NewStreamRelay(t, b.PostgresURL(t))
}

// AwaitStream waits until the proxy's change stream has started so many times.
func (p *Process) AwaitStream(t testing.TB, starts int) {
	t.Helper()
	Eventually(t, "the change stream to start", func() bool { return strings.Count(p.Log(), StreamStarted) >= starts })
}

// Flag gives a proxy this change stream.
func (r *StreamRelay) Flag() string { return "--change-stream=" + r.URL }

// Cut drops the connections that are open.
func (r *StreamRelay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
	r.links, r.cut = context.WithCancel(context.Background())
}

// Hold keeps back what the server sends on replication connections, until release is called.
func (r *StreamRelay) Hold() (release func()) {
	r.flow.Lock()
	return sync.OnceFunc(r.flow.Unlock)
}

func (r *StreamRelay) serve(front net.Conn) {
	defer front.Close()
	back, err := net.Dial("tcp", r.server)
	if err != nil {
		return
	}
	defer back.Close()
	r.mu.Lock()
	links := r.links
	r.mu.Unlock()
	defer context.AfterFunc(links, func() { front.Close(); back.Close() })()

	// pgx sends its startup message in one write.
	startup := make([]byte, 4096)
	n, _ := front.Read(startup)
	go func() {
		defer back.Close()
		_, _ = io.Copy(back, io.MultiReader(bytes.NewReader(startup[:n]), front))
	}()
	var replies io.Writer = front
	if bytes.Contains(startup[:n], []byte("\x00replication\x00")) {
		replies = heldWriter{&r.flow, front}
	}
	_, _ = io.Copy(replies, back)
}

type heldWriter struct {
	flow *sync.RWMutex
	to   io.Writer
}

func (w heldWriter) Write(p []byte) (int, error) {
	w.flow.RLock()
	defer w.flow.RUnlock()
	return w.to.Write(p)
}
