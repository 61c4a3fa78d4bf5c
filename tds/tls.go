package tds

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"sync"
)

const (
	recordHandshake  = 0x16
	recordData       = 0x17
	recordHeaderSize = 5
	alpnStrict       = "tds/8.0"
)

// ServerTLS runs the server's half of the TLS handshake that follows PRELOGIN,
// and returns the connection to use from then on. It behaves as mode says: with
// TLSLoginOnly it decrypts one packet and is plain after it, and with TLSNone it
// is conn itself. The handshake obeys conn's deadline, and is capped at TLS 1.2.
//
// A Write of whole packets, or of whole MARS frames, starts a TLS record for
// each and reaches the socket at once. Close sends no alert, as on SQL Server.
func ServerTLS(conn net.Conn, config *tls.Config, mode TLSMode) (net.Conn, error) {
	return handshakeInPrelogin(conn, config, mode, true)
}

// ClientTLS is the client's counterpart of [ServerTLS].
func ClientTLS(conn net.Conn, config *tls.Config, mode TLSMode) (net.Conn, error) {
	return handshakeInPrelogin(conn, config, mode, false)
}

// SniffStrict waits for a client's first byte and reports whether it starts
// TDS 8.0, where TLS comes before PRELOGIN. The connection returned yields that
// byte again.
func SniffStrict(conn net.Conn) (_ net.Conn, strict bool, err error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil {
		return nil, false, err
	}
	return &sniffedConn{conn, first}, first[0] == recordHandshake, nil
}

// ServerStrictTLS runs the server's half of a TDS 8.0 handshake. PRELOGIN
// follows on the result, which writes and closes like that of [ServerTLS].
func ServerStrictTLS(conn net.Conn, config *tls.Config) (net.Conn, error) {
	return handshakeStrict(conn, config, true)
}

// ClientStrictTLS is the client's counterpart of [ServerStrictTLS].
func ClientStrictTLS(conn net.Conn, config *tls.Config) (net.Conn, error) {
	return handshakeStrict(conn, config, false)
}

func handshakeStrict(conn net.Conn, config *tls.Config, server bool) (net.Conn, error) {
	config = config.Clone()
	config.NextProtos = []string{alpnStrict}
	wire := &recordWire{Conn: conn}
	secure, err := handshake(wire, config, server)
	if err != nil {
		return nil, err
	}
	return &fullConn{Conn: conn, secure: secure, wire: wire}, nil
}

func handshakeInPrelogin(conn net.Conn, config *tls.Config, mode TLSMode, server bool) (net.Conn, error) {
	if mode == TLSNone {
		return conn, nil
	}
	config = config.Clone()
	// TLS 1.3 and resumption both change who speaks last, so the peers would
	// disagree about where the wrapping ends.
	config.MaxVersion = tls.VersionTLS12
	config.SessionTicketsDisabled = true
	config.NextProtos = nil
	wire := &recordWire{Conn: conn, wrapped: true, exact: mode == TLSLoginOnly}
	secure, err := handshake(wire, config, server)
	if err != nil {
		return nil, err
	}
	wire.wrapped = false
	if mode == TLSFull {
		return &fullConn{Conn: conn, secure: secure, wire: wire}, nil
	}
	if !server {
		return &loginOnlyClient{conn, secure}, nil
	}
	return &loginOnlyServer{Conn: conn, secure: secure}, nil
}

func handshake(wire *recordWire, config *tls.Config, server bool) (*tls.Conn, error) {
	config.DynamicRecordSizingDisabled = true // it would split packets across records
	role := tls.Client
	if server {
		role = tls.Server
	}
	secure := role(wire, config)
	err := secure.Handshake()
	// What is left is the last flight, or the alert that tells the peer why.
	if flushErr := wire.sendFlight(); err == nil {
		err = flushErr
	}
	if err != nil {
		return nil, fmt.Errorf("tds: TLS handshake: %w", err)
	}
	return secure, nil
}

type sniffedConn struct {
	net.Conn
	unread []byte
}

func (c *sniffedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// fullConn encrypts everything.
type fullConn struct {
	net.Conn
	secure *tls.Conn
	wire   *recordWire
	writes sync.Mutex // keeps one Write's records together
}

func (c *fullConn) Read(p []byte) (int, error) { return c.secure.Read(p) }

func (c *fullConn) Write(p []byte) (int, error) {
	c.writes.Lock()
	defer c.writes.Unlock()
	if n := unitLength(p); n == len(p) && n <= maxRecordPayload {
		return c.secure.Write(p)
	}
	written := 0
	for written < len(p) {
		n, err := c.writeGathered(p[written:])
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

const (
	maxRecordPayload = 16 << 10
	gatherSize       = 128 << 10 // a Write goes out in pieces of about this size
)

var gatherBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// writeGathered encrypts the first units of p and sends them in one write.
func (c *fullConn) writeGathered(p []byte) (n int, err error) {
	records := gatherBuffers.Get().(*bytes.Buffer)
	defer gatherBuffers.Put(records)
	records.Reset()
	c.wire.gather(records)
	for n < len(p) && n < gatherSize && err == nil {
		unit := min(unitLength(p[n:]), gatherSize)
		_, err = c.secure.Write(p[n : n+unit])
		n += unit
	}
	if sendErr := c.wire.sendGathered(); err == nil {
		err = sendErr
	}
	return n, err
}

// unitLength returns the length of the packet or MARS frame that starts p, or
// else all of p. A wrong guess moves a record boundary and harms nothing more.
func unitLength(p []byte) int {
	const marsMark, marsHeaderSize = 0x53, 16
	if packet, _, err := CutPacket(p); err == nil {
		return len(packet)
	}
	if len(p) >= marsHeaderSize && p[0] == marsMark {
		if n := int(le.Uint32(p[4:])); n >= marsHeaderSize && n <= len(p) {
			return n
		}
	}
	return len(p)
}

// loginOnlyClient encrypts the first packet written.
type loginOnlyClient struct {
	net.Conn
	secure *tls.Conn // nil once used
}

func (c *loginOnlyClient) Write(p []byte) (int, error) {
	if c.secure == nil {
		return c.Conn.Write(p)
	}
	first, rest, err := CutPacket(p)
	if err != nil {
		return 0, err
	}
	n, err := c.secure.Write(first)
	c.secure = nil
	if err != nil || len(rest) == 0 {
		return n, err
	}
	more, err := c.Conn.Write(rest)
	return n + more, err
}

// loginOnlyServer decrypts the first packet read.
type loginOnlyServer struct {
	net.Conn
	secure *tls.Conn // nil once used
	first  unitReader
}

func (c *loginOnlyServer) Read(p []byte) (int, error) {
	if c.secure == nil {
		return c.Conn.Read(p)
	}
	n, err := c.first.read(c.secure, p, HeaderSize, packetLength)
	if n > 0 && c.first.done() {
		c.secure = nil
	}
	return n, err
}
