package testbed

import (
	"net"
	"testing"
	"time"

	"github.com/tdscache/tdscache/tds"
)

// Wire is an unencrypted TDS connection, for the requests that go-mssqldb does
// not make and the tokens that it hides.
type Wire struct {
	// Login is the server's answer to LOGIN7.
	Login tds.Reply

	t           testing.TB
	socket      net.Conn
	reader      *tds.Reader
	packetSize  int
	transaction uint64
	status      tds.Status // of the next request
}

// Wire logs in as a TDS 7.4 ODBC client would. The edit of its LOGIN7 may be nil.
func (b *Backend) Wire(t testing.TB, edit func(*tds.Login7), options ...Option) *Wire {
	t.Helper()
	const odbcDefaults, encryptionNotSupported = 0x03, 0x02
	target := b.Target(options...)
	socket, err := net.Dial("tcp", target.Addr)
	must(t, err)
	t.Cleanup(func() { socket.Close() })
	w := &Wire{t: t, socket: socket, reader: tds.NewReader(socket), packetSize: tds.DefaultPacketSize}
	w.Send(tds.PacketPrelogin, tds.Prelogin{
		{ID: tds.PreloginVersion, Data: make([]byte, 6)},
		{ID: tds.PreloginEncryption, Data: []byte{encryptionNotSupported}},
	}.Append(nil))
	w.message()
	login := tds.Login7{
		Version: tds.Version74, PacketSize: tds.DefaultPacketSize, OptionFlags1: 0xE0, OptionFlags2: odbcDefaults,
		User: target.User, Password: target.Password, Database: target.Params.Get("database"), App: "testbed", Host: "testbed", Library: "testbed",
	}
	if edit != nil {
		edit(&login)
	}
	w.Send(tds.PacketLogin7, login.Append(nil))
	w.Login.Dialect.Version = login.Version
	w.Login = w.Receive()
	must(t, w.Login.Err())
	return w
}

// Reset puts the reset bit on the next request.
func (w *Wire) Reset() { w.status = tds.StatusReset }

// Batch sends a batch and returns its reply, errors included.
func (w *Wire) Batch(text string) tds.Reply {
	w.t.Helper()
	w.Send(tds.PacketBatch, tds.AppendBatch(nil, w.Login.Dialect, w.transaction, text))
	return w.Receive()
}

// Call calls a well-known procedure and returns its reply, errors included.
func (w *Wire) Call(id tds.ProcID, params ...tds.Param) tds.Reply {
	w.t.Helper()
	d := w.Login.Dialect
	payload, err := tds.AppendRPC(tds.AppendHeaders(nil, tds.PacketRPC, d, w.transaction), d, tds.Call{ID: id, Params: params})
	must(w.t, err)
	w.Send(tds.PacketRPC, payload)
	return w.Receive()
}

// Send writes one message.
func (w *Wire) Send(kind tds.PacketType, payload []byte) {
	w.t.Helper()
	_, err := w.socket.Write(tds.AppendMessage(nil, tds.Header{Type: kind, Status: w.status}, w.packetSize, payload))
	must(w.t, err)
	w.status = 0
}

// Receive reads one reply.
func (w *Wire) Receive() tds.Reply {
	w.t.Helper()
	reply, err := tds.DecodeReply(w.message(), w.Login.Dialect)
	must(w.t, err)
	for _, change := range reply.EnvChanges {
		switch {
		case change.Type == tds.EnvPacketSize:
			w.packetSize, err = change.PacketSize()
			must(w.t, err)
		case change.Type.OpensTransaction():
			w.transaction = change.Transaction
		case change.Type.ClosesTransaction():
			w.transaction = 0
		}
	}
	return reply
}

func (w *Wire) message() (payload []byte) {
	w.t.Helper()
	must(w.t, w.socket.SetReadDeadline(time.Now().Add(WaitLimit)))
	for {
		p, err := w.reader.Next()
		must(w.t, err)
		if len(p) > w.packetSize {
			w.t.Fatalf("got a packet of %d bytes, after agreeing on %d", len(p), w.packetSize)
		}
		payload = append(payload, p.Payload()...)
		if p.EOM() {
			return payload
		}
	}
}
