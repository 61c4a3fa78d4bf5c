package login

import (
	"crypto/tls"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

// front accepts clients for a Relay, as the proxy would.
type front struct {
	t        *testing.T
	addr     string
	outcomes chan outcome
}

type outcome struct {
	session *Session
	err     error
}

// newRelay relays to sqlserver://sa:pw@backend.
func newRelay(t *testing.T, backend string) *Relay {
	t.Helper()
	target, err := dsn.Parse("sqlserver://sa:pw@" + backend)
	must(t, err)
	cert, err := tdstest.Certificate()
	must(t, err)
	return &Relay{Backend: target, TLS: &tls.Config{Certificates: []tls.Certificate{cert}}, Timeout: time.Minute}
}

// newFront starts to accept, after the edits have changed its Relay.
func newFront(t *testing.T, backend string, edits ...func(*Relay)) *front {
	t.Helper()
	relay := newRelay(t, backend)
	for _, edit := range edits {
		edit(relay)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	f := &front{t, listener.Addr().String(), make(chan outcome, 100)}
	var running sync.WaitGroup
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { f.serve(relay, client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return f
}

func (f *front) serve(relay *Relay, client net.Conn) {
	defer client.Close()
	session, err := relay.Accept(f.t.Context(), client)
	f.outcomes <- outcome{session, err}
	if err == nil {
		<-f.t.Context().Done()
		session.Backend.Conn.Close()
	}
}

// logIn expects success, and returns both views of it.
func (f *front) logIn(o tdstest.Options) (*tdstest.Client, *Session) {
	f.t.Helper()
	return tdstest.Dial(f.t, f.addr, o), f.session()
}

func (f *front) session() *Session {
	f.t.Helper()
	got := <-f.outcomes
	must(f.t, got.err)
	return got.session
}

// refused expects the client to get an error that holds the text.
func (f *front) refused(o tdstest.Options, want string) {
	f.t.Helper()
	if _, err := tdstest.Connect(f.addr, o); err == nil || !strings.Contains(err.Error(), want) {
		f.t.Errorf("the client got %v, want %q", err, want)
	}
	if got := <-f.outcomes; got.err == nil {
		f.t.Error("the relay reports a session")
	}
}

// begin sends LOGIN7, for a test that plays the further rounds itself.
func (f *front) begin(o tdstest.Options) *tdstest.Conn {
	f.t.Helper()
	c, err := tdstest.Handshake(f.addr, o)
	must(f.t, err)
	f.t.Cleanup(func() { c.Close() })
	must(f.t, c.Send(tds.Header{Type: tds.PacketLogin7}, o.Login().Append(nil)))
	return c
}

func receive(t *testing.T, c *tdstest.Conn) tdstest.Reply {
	t.Helper()
	reply, err := c.Receive()
	must(t, err)
	return reply
}

// inspect is a step that lets the test look at the server's end.
func inspect(look func(*tdstest.Peer)) tdstest.Step {
	return func(p *tdstest.Peer) error {
		look(p)
		return nil
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// byName is a server's address with a name, which unlike an IP address is sent as SNI.
func byName(s *tdstest.Server) string { return strings.Replace(s.Addr(), "127.0.0.1", "localhost", 1) }

// certificateFile holds what scripted servers present.
func certificateFile(t *testing.T) string {
	t.Helper()
	cert, err := tdstest.Certificate()
	must(t, err)
	path := filepath.Join(t.TempDir(), "backend.pem")
	must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}), 0o600))
	return url.QueryEscape(path)
}
