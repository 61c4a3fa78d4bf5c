// Package tdstest has a raw TDS client and a scripted TDS server, for tests and
// benchmarks that must control or see the bytes.
package tdstest

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/tdscache/tdscache/internal/wire/smp"
	"github.com/tdscache/tdscache/tds"
)

const (
	// waitLimit turns a hang into a failure.
	waitLimit    = 30 * time.Second
	messageLimit = 1 << 30
)

// Options says how to log in. The zero value is TDS 7.4 as sa, without TLS.
type Options struct {
	User, Password, Database string

	PacketSize int
	Version    tds.Version
	Features   tds.Features
	Encryption tds.TLSMode // what to ask for; the server may insist on more
	Strict     bool        // TDS 8.0
	TLS        *tls.Config // nil accepts any certificate
	MARS       bool        // requests then go over a first stream; see Conn.OpenStream
	// EditLogin changes the LOGIN7 just before it is sent.
	EditLogin func(*tds.Login7)
}

// Reply is one message from the server, raw and decoded.
type Reply struct {
	tds.Reply
	Raw  []byte // the payload
	SPID uint16
}

// Conn is a client connection whose methods return errors, so that any
// goroutine may use it. [Client] is shorter to write tests with.
type Conn struct {
	Prelogin    tds.Prelogin // the server's
	Encryption  tds.TLSMode  // as agreed
	Login       Reply
	Dialect     tds.Dialect
	PacketSize  int
	Transaction uint64 // follows the replies that Receive decodes

	socket  net.Conn
	stream  io.ReadWriteCloser
	mars    *smp.Client
	reader  *tds.Reader
	in, out []byte
	sending sync.Mutex // guards out
}

// Connect dials and logs in. A refusal is a [tds.Message]; the Conn is then
// closed, and returned for its Login.
func Connect(addr string, o Options) (*Conn, error) {
	c, err := Handshake(addr, o)
	if err != nil {
		return nil, err
	}
	if err := c.logIn(o); err != nil {
		_ = c.Close()
		return c, err
	}
	return c, nil
}

// Handshake dials and stops before LOGIN7, for a test that sends its own.
func Handshake(addr string, o Options) (*Conn, error) {
	socket, err := net.DialTimeout("tcp", addr, waitLimit)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket, stream: socket, reader: tds.NewReader(socket), PacketSize: tds.DefaultPacketSize}
	c.Dialect.Version = o.version()
	if err := c.negotiate(o); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return c, nil
}

func (o Options) version() tds.Version { return cmp.Or(o.Version, tds.Version74) }

// Login returns the LOGIN7 that these options send.
func (o Options) Login() tds.Login7 {
	login := tds.Login7{
		Version: o.version(), PacketSize: uint32(cmp.Or(o.PacketSize, tds.DefaultPacketSize)),
		OptionFlags1: 0xE0, OptionFlags2: 0x03, LCID: 0x0409, // as ODBC sends them
		Host: "tdstest", App: "tdstest", Library: "tdstest", Server: "localhost",
		User: cmp.Or(o.User, "sa"), Password: o.Password, Database: o.Database, Features: o.Features,
	}
	if o.EditLogin != nil {
		o.EditLogin(&login)
	}
	return login
}

func newPrelogin(encryption tds.Encryption, mars bool) tds.Prelogin {
	p := tds.Prelogin{}.With(tds.PreloginVersion, 16, 0, 0x03, 0xE8, 0, 0).
		With(tds.PreloginEncryption, byte(encryption)).With(tds.PreloginInstance, 0).With(tds.PreloginMARS, 0)
	if mars {
		return p.With(tds.PreloginMARS, 1)
	}
	return p
}

func (c *Conn) negotiate(o Options) error {
	config := cmp.Or(o.TLS, &tls.Config{InsecureSkipVerify: true})
	_ = c.socket.SetDeadline(time.Now().Add(waitLimit))
	if o.Strict {
		c.Encryption = tds.TLSFull
		if err := c.use(tds.ClientStrictTLS(c.socket, config)); err != nil {
			return err
		}
	}
	asked := [...]tds.Encryption{tds.TLSNone: tds.EncryptNotSupported, tds.TLSLoginOnly: tds.EncryptOff, tds.TLSFull: tds.EncryptOn}[o.Encryption]
	if err := c.Send(tds.Header{Type: tds.PacketPrelogin}, newPrelogin(asked, o.MARS).Append(nil)); err != nil {
		return err
	}
	payload, err := c.ReceiveRaw()
	if err != nil {
		return err
	}
	if c.Prelogin, err = tds.ParsePrelogin(payload); err != nil || o.Strict {
		return err
	}
	if c.Encryption, err = tds.AgreedEncryption(asked, c.Prelogin.Encryption()); err != nil {
		return err
	}
	return c.use(tds.ClientTLS(c.socket, config, c.Encryption))
}

// use moves the connection onto a new layer.
func (c *Conn) use(stream io.ReadWriteCloser, err error) error {
	if err == nil {
		c.stream = stream
		c.reader.Reset(stream)
	}
	return err
}

func (c *Conn) logIn(o Options) (err error) {
	if err := c.Send(tds.Header{Type: tds.PacketLogin7}, o.Login().Append(nil)); err != nil {
		return err
	}
	if c.Login, err = c.Receive(); err != nil {
		return err
	}
	switch {
	case c.Login.LoginAck == nil:
		return cmp.Or(c.Login.Err(), errors.New("the login reply has no LOGINACK"))
	case !o.MARS:
		return nil
	case !c.Prelogin.MARS():
		return errors.New("the server refused MARS")
	}
	c.mars = smp.NewClient(c.stream)
	return c.use(c.mars.Open())
}

// OpenStream opens a further MARS stream. Closing the result closes only that stream.
func (c *Conn) OpenStream() (*Conn, error) {
	if c.mars == nil {
		return nil, errors.New("streams are opened on a connection made with Options.MARS")
	}
	stream, err := c.mars.Open()
	if err != nil {
		return nil, err
	}
	return &Conn{
		Dialect: c.Dialect, PacketSize: c.PacketSize, Transaction: c.Transaction,
		socket: c.socket, stream: stream, reader: tds.NewReader(stream),
	}, nil
}

// Close hangs up.
func (c *Conn) Close() error {
	if c.mars != nil {
		return c.mars.Close()
	}
	return c.stream.Close()
}

// Write sends bytes as they are, inside TLS and MARS where those are in use.
func (c *Conn) Write(p []byte) (int, error) { return c.stream.Write(p) }

// Send sends one message, and allows 30 seconds for it and its reply.
func (c *Conn) Send(h tds.Header, parts ...[]byte) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = c.socket.SetDeadline(time.Now().Add(waitLimit))
	c.out = tds.AppendMessage(c.out[:0], h, c.PacketSize, parts...)
	_, err := c.stream.Write(c.out)
	return err
}

// SendBatch sends a batch; status is 0 or a reset bit.
func (c *Conn) SendBatch(status tds.Status, text string) error {
	return c.Send(tds.Header{Type: tds.PacketBatch, Status: status}, tds.AppendBatch(nil, c.Dialect, c.Transaction, text))
}

// SendRPC sends calls as one message; status is 0 or a reset bit.
func (c *Conn) SendRPC(status tds.Status, calls ...tds.Call) error {
	payload, err := tds.AppendRPC(tds.AppendHeaders(nil, tds.PacketRPC, c.Dialect, c.Transaction), c.Dialect, calls...)
	if err != nil {
		return err
	}
	return c.Send(tds.Header{Type: tds.PacketRPC, Status: status}, payload)
}

// SendTransaction sends a transaction manager request.
func (c *Conn) SendTransaction(r tds.TransactionRequest) error {
	headers := tds.AppendHeaders(nil, tds.PacketTransaction, c.Dialect, c.Transaction)
	return c.Send(tds.Header{Type: tds.PacketTransaction}, r.Append(headers))
}

// SendAttention cancels the running request. It may be called during a Receive.
func (c *Conn) SendAttention() error { return c.Send(tds.Header{Type: tds.PacketAttention}) }

// NextPacket lends the next packet, for replies that are too large to hold or are read in part.
func (c *Conn) NextPacket() (tds.Packet, error) {
	p, err := c.reader.Next()
	if err == nil && len(p) > c.PacketSize {
		err = fmt.Errorf("a packet of %d bytes, where %d were agreed", len(p), c.PacketSize)
	}
	return p, err
}

// ReceiveRaw lends the payload of the next message until the next call. It does not allocate.
func (c *Conn) ReceiveRaw() ([]byte, error) {
	_, err := c.receive()
	return c.in, err
}

func (c *Conn) receive() (spid uint16, err error) {
	c.in = c.in[:0]
	for {
		p, err := c.NextPacket()
		if err != nil {
			return 0, err
		}
		if p.Type() != tds.PacketReply {
			return 0, fmt.Errorf("the server sent a %s packet", p.Type())
		}
		c.in = append(c.in, p.Payload()...)
		if p.EOM() {
			return p.SPID(), nil
		}
	}
}

// Receive reads and decodes the next message, and follows its changes to the session.
func (c *Conn) Receive() (Reply, error) {
	spid, err := c.receive()
	if err != nil {
		return Reply{}, err
	}
	r := Reply{Raw: append([]byte(nil), c.in...), SPID: spid}
	if r.Reply, err = tds.DecodeReply(r.Raw, c.Dialect); err != nil {
		return r, err
	}
	if r.LoginAck != nil {
		c.Dialect = r.Dialect
	}
	for _, change := range r.EnvChanges {
		switch {
		case change.Type.OpensTransaction():
			c.Transaction = change.Transaction
		case change.Type.ClosesTransaction():
			c.Transaction = 0
		case change.Type == tds.EnvPacketSize && r.LoginAck != nil:
			c.PacketSize, err = change.PacketSize()
		}
	}
	return r, err
}
