package login

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

func (f *front) send(data []byte) net.Conn {
	f.t.Helper()
	conn, err := net.Dial("tcp", f.addr)
	must(f.t, err)
	f.t.Cleanup(func() { conn.Close() })
	_, _ = conn.Write(data) // the relay may hang up before it has read all
	return conn
}

func message(kind tds.PacketType, payload []byte) []byte {
	return tds.AppendMessage(nil, tds.Header{Type: kind}, tds.DefaultPacketSize, payload)
}

// expectError reads a reply that refuses the login.
func expectError(t *testing.T, conn net.Conn, version tds.Version, want string) {
	t.Helper()
	_, payload, err := tds.NewReader(conn).ReadMessage(nil, 4096)
	must(t, err)
	reply, err := tds.DecodeReply(payload, tds.Dialect{Version: version})
	if err != nil || reply.Err() == nil || !strings.Contains(reply.Err().Error(), want) {
		t.Errorf("got %v, %v; want %q", reply.Err(), err, want)
	}
}

func TestTDS70IsToldWhy(t *testing.T) {
	f := newFront(t, tdstest.ServeInOrder(t).Addr())
	conn := f.send(message(tds.PacketLogin7, tdstest.Options{Version: tds.Version70}.Login().Append(nil)))
	expectError(t, conn, tds.Version70, "tds=8.0")
}

func TestStrangersNeverReachTheBackend(t *testing.T) {
	f := newFront(t, tdstest.ServeInOrder(t).Addr())
	for name, greeting := range map[string][]byte{
		"HTTP":              []byte("GET / HTTP/1.1\r\n\r\n"),
		"a typed line":      []byte("hi\n"),
		"a batch":           message(tds.PacketBatch, tds.AppendText(nil, "SELECT 1")),
		"a short length":    {0x12, 1, 0, 4, 0, 0, 0, 0},
		"a broken PRELOGIN": message(tds.PacketPrelogin, []byte{0, 0xFF, 0xFF, 0, 6}),
		"a huge PRELOGIN":   message(tds.PacketPrelogin, ownPrelogin.With(tds.PreloginTraceID, make([]byte, 8000)...).Append(nil)),
	} {
		f.send(greeting)
		if got := <-f.outcomes; got.err == nil || errors.Is(got.err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: %v", name, got.err)
		}
	}
}

func TestLoginTimeLimit(t *testing.T) {
	const limit = 200 * time.Millisecond
	backend := tdstest.ServeAll(t, func(p *tdstest.Peer) error {
		_ = tdstest.ReadLogin(tdstest.Offer{})(p) // and no answer
		return nil
	})
	f := newFront(t, backend.Addr(), func(r *Relay) { r.Timeout = limit })

	if _, err := io.ReadAll(f.send(nil)); err != nil || !errors.Is((<-f.outcomes).err, os.ErrDeadlineExceeded) {
		t.Errorf("a silent client: %v", err)
	}
	c, err := tdstest.Handshake(f.addr, tdstest.Options{})
	must(t, err)
	defer c.Close()
	if err := receive(t, c).Err(); err == nil || !strings.Contains(err.Error(), "--login-timeout") || (<-f.outcomes).err == nil {
		t.Errorf("a client that stops after PRELOGIN: %v", err)
	}
	f.refused(tdstest.Options{}, "--login-timeout")
}

func TestOversizedLoginIsRefused(t *testing.T) {
	backend := tdstest.Serve(t, func(p *tdstest.Peer) error {
		if tdstest.ReadLogin(tdstest.Offer{Encryption: full})(p) == nil {
			t.Error("the login was passed on")
		}
		return nil
	})
	newFront(t, backend.Addr()).refused(windowsLogin(make([]byte, maxUnauthenticated)), "size limit")
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

// challenger is a backend that keeps nothing, and answers every login with an SSPI challenge.
func challenger(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	serve := func(conn net.Conn) {
		defer conn.Close()
		reply := ownPrelogin.With(tds.PreloginEncryption, byte(tds.EncryptNotSupported)).Append(nil)
		for l := newLeg(conn); ; reply = sspiToken("more") {
			if _, _, err := l.Reader.ReadMessage(nil, 1<<20); err != nil || l.send(tds.PacketReply, 0, reply) != nil {
				return
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

// unfinished is a message whose last packet never comes.
func unfinished(kind tds.PacketType, size int) []byte {
	packets := message(kind, make([]byte, size))
	return packets[:len(packets)-1]
}

// secured takes a client through PRELOGIN and TLS.
func secured(t *testing.T, conn net.Conn) Leg {
	l := newLeg(conn)
	must(t, l.send(tds.PacketPrelogin, 0, ownPrelogin.With(tds.PreloginEncryption, byte(tds.EncryptOn)).Append(nil)))
	_, _, err := l.receive()
	must(t, err)
	secure, err := tds.ClientTLS(conn, &tls.Config{InsecureSkipVerify: true}, full)
	must(t, err)
	return newLeg(secure)
}

// helloOnly lets a TLS client send its first flight, and no other.
type helloOnly struct {
	net.Conn
	sent bool
}

func (c *helloOnly) Write(p []byte) (int, error) {
	if c.sent {
		return 0, io.ErrClosedPipe
	}
	c.sent = true
	return c.Conn.Write(p)
}

// Each of these sends about size bytes and stops. Errors are ignored, since a relay that hangs up holds nothing.
var stalledClients = map[string]func(t *testing.T, conn net.Conn, size int){
	"in PRELOGIN": func(_ *testing.T, conn net.Conn, size int) { _, _ = conn.Write(unfinished(tds.PacketPrelogin, size)) },
	"in LOGIN7": func(t *testing.T, conn net.Conn, size int) {
		_, _ = secured(t, conn).Conn.Write(unfinished(tds.PacketLogin7, size))
	},
	"in an SSPI round": func(t *testing.T, conn net.Conn, size int) {
		l := secured(t, conn)
		_ = l.send(tds.PacketLogin7, 0, windowsLogin(make([]byte, min(size/2, 70_000))).Login().Append(nil))
		_, _, _ = l.receive()
		_, _ = l.Conn.Write(unfinished(tds.PacketSSPI, size/2))
	},
	// crypto/tls collects up to 256 KB of a certificate before it sees that none was asked for.
	"in a TLS certificate": func(_ *testing.T, conn net.Conn, size int) {
		_ = tls.Client(&helloOnly{Conn: conn}, &tls.Config{InsecureSkipVerify: true, MaxVersion: tls.VersionTLS12}).Handshake()
		for chunk := range slices.Chunk(append([]byte{11, 0x03, 0xFF, 0xFF}, make([]byte, size)...), 16_000) {
			_, _ = conn.Write(append([]byte{22, 3, 3, byte(len(chunk) >> 8), byte(len(chunk))}, chunk...))
		}
	},
}

func TestWhatAStrangerCanMakeUsHold(t *testing.T) {
	const peers, limit = 20, 256 << 10
	relay := newRelay(t, challenger(t)+"?encrypt=disable")
	for name, stall := range stalledClients {
		var most int64
		for _, size := range []int{70_000, 76_000, 140_000, 260_000} {
			var running sync.WaitGroup
			var clients []net.Conn
			before := liveBytes()
			for range peers {
				// A write to a pipe returns only when the relay has taken all of it.
				near, far := net.Pipe()
				clients = append(clients, near)
				running.Go(func() {
					defer far.Close()
					_, _ = relay.Accept(t.Context(), mute{far})
				})
				stall(t, near, size)
			}
			most = max(most, (liveBytes()-before)/peers)
			for _, client := range clients {
				client.Close()
			}
			running.Wait()
		}
		if t.Logf("stalled %s: %d KB", name, most>>10); most > limit {
			t.Errorf("stalled %s: over %d KB", name, limit>>10)
		}
	}
}

// mute does not wait for a client to read its error, which a pipe would.
type mute struct{ net.Conn }

func (c mute) SetWriteDeadline(time.Time) error { return c.Conn.SetWriteDeadline(time.Now()) }
