package tds

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/wire/certs"
)

var serverConfig = sync.OnceValue(func() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{must(certs.InMemory())}}
})

// spyConn records writes, and lets a test change them.
type spyConn struct {
	net.Conn
	writes [][]byte
	edit   func([]byte)
	hold   bool // record without sending
}

func (c *spyConn) Write(p []byte) (int, error) {
	p = slices.Clone(p)
	if c.edit != nil {
		c.edit(p)
	}
	if c.writes = append(c.writes, p); c.hold {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func socketPair(t *testing.T) (client, server *spyConn) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	client = &spyConn{Conn: must(net.Dial("tcp", listener.Addr().String()))}
	server = &spyConn{Conn: must(listener.Accept())}
	for _, c := range []net.Conn{client, server} {
		_ = c.SetDeadline(time.Now().Add(30 * time.Second))
		t.Cleanup(func() { _ = c.Close() })
	}
	return client, server
}

func secureBoth(t *testing.T, rawClient, rawServer *spyConn, mode TLSMode) (client, server net.Conn) {
	var serverErr error
	var wg sync.WaitGroup
	wg.Go(func() { server, serverErr = ServerTLS(rawServer, serverConfig(), mode) })
	client, err := ClientTLS(rawClient, &tls.Config{InsecureSkipVerify: true}, mode)
	if wg.Wait(); err != nil || serverErr != nil {
		t.Fatalf("client: %v; server: %v", err, serverErr)
	}
	rawClient.writes, rawServer.writes = nil, nil
	return client, server
}

func TestLoginOnlyEncryptsOnlyTheFirstPacket(t *testing.T) {
	rawClient, rawServer := socketPair(t)
	client, server := secureBoth(t, rawClient, rawServer, TLSLoginOnly)
	login := slices.Concat(bytes.Repeat([]byte("s"), DefaultPacketSize-HeaderSize), []byte("plain tail"))
	// In one segment, a TLS reader that read ahead would swallow the plain packet.
	rawClient.hold = true
	must(client.Write(AppendMessage(nil, Header{Type: PacketLogin7}, DefaultPacketSize, login)))
	wire := slices.Concat(rawClient.writes...)
	must(rawClient.Conn.Write(wire))
	if bytes.Contains(wire, []byte("ssssssss")) || !bytes.HasSuffix(wire, []byte("plain tail")) {
		t.Error("the wrong part of the login is encrypted")
	}
	if _, got, err := NewReader(server).ReadMessage(nil, len(login)); err != nil || !bytes.Equal(got, login) {
		t.Errorf("read %d of %d bytes, %v", len(got), len(login), err)
	}
}

func TestFullTLSSendsARecordForEachPacketInOneWrite(t *testing.T) {
	rawClient, rawServer := socketPair(t)
	client, server := secureBoth(t, rawClient, rawServer, TLSFull)
	message := AppendMessage(nil, Header{Type: PacketReply}, 8000, make([]byte, 3*(8000-HeaderSize)))
	must(server.Write(message))
	if len(rawServer.writes) != 1 {
		t.Fatalf("%d writes, want 1", len(rawServer.writes))
	}
	var records []int
	for wire := rawServer.writes[0]; len(wire) > 0; wire = wire[records[len(records)-1]:] {
		records = append(records, must(recordLength(wire)))
	}
	if len(records) != 3 || slices.Min(records) != slices.Max(records) {
		t.Errorf("records of %v bytes, want three alike", records)
	}
	got := make([]byte, len(message))
	if _, err := io.ReadFull(client, got); err != nil || !bytes.Equal(got, message) {
		t.Errorf("the message did not arrive: %v", err)
	}
}

func TestHandshakeAcceptsFlightsSentAsReplies(t *testing.T) {
	rawClient, rawServer := socketPair(t)
	rawServer.edit = func(p []byte) { p[0] = byte(PacketReply) }
	client, _ := secureBoth(t, rawClient, rawServer, TLSFull)
	if version := client.(*fullConn).secure.ConnectionState().Version; version != tls.VersionTLS12 {
		t.Errorf("TLS version %x, want 1.2", version)
	}
}

func TestFailedHandshakeTellsBothSidesWhy(t *testing.T) {
	rawClient, rawServer := socketPair(t)
	refusal := make(chan error)
	go func() {
		_, err := ServerTLS(rawServer, serverConfig(), TLSFull)
		refusal <- err
	}()
	_, clientErr := ClientTLS(rawClient, &tls.Config{ServerName: "localhost"}, TLSFull)
	for _, err := range []error{clientErr, <-refusal} {
		if err == nil || !strings.Contains(err.Error(), "certificate") {
			t.Errorf("got %v, want an error about the certificate", err)
		}
	}
}
