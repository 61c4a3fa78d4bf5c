package demo

import (
	"fmt"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/tdscache/tdscache/internal/wire/smp"
	"github.com/tdscache/tdscache/tds"
)

// peer is a client that says exactly what a test tells it to.
type peer struct {
	t  *testing.T
	in *tds.Reader
	io.ReadWriteCloser
}

func newPeer(t *testing.T, conn io.ReadWriteCloser) peer { return peer{t, tds.NewReader(conn), conn} }

func dial(t *testing.T, srv *Server, mars byte) peer {
	t.Helper()
	conn, err := net.Dial("tcp", srv.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	p := newPeer(t, conn)
	offer := tds.Prelogin{}.With(tds.PreloginVersion, 0, 0, 0, 0, 0, 0).With(tds.PreloginEncryption, byte(tds.EncryptNotSupported)).With(tds.PreloginMARS, mars)
	p.send(tds.Header{Type: tds.PacketPrelogin}, offer.Append(nil))
	p.payload()
	p.send(tds.Header{Type: tds.PacketLogin7}, tds.Login7{Version: tds.Version74, User: adminLogin, Password: adminPassword, Database: demoDatabase}.Append(nil))
	if reply := p.reply(); reply.LoginAck == nil {
		t.Fatal(reply.Err())
	}
	return p
}

func (p peer) send(header tds.Header, payload []byte) {
	p.t.Helper()
	if _, err := p.Write(tds.AppendMessage(nil, header, tds.DefaultPacketSize, payload)); err != nil {
		p.t.Fatal(err)
	}
}

func (p peer) batch(status tds.Status, text string) {
	p.send(tds.Header{Type: tds.PacketBatch, Status: status}, tds.AppendBatch(nil, tds.Dialect{}, 0, text))
}

func (p peer) payload() []byte {
	p.t.Helper()
	_, payload, err := p.in.ReadMessage(nil, 1<<30)
	if err != nil {
		p.t.Fatal(err)
	}
	return payload
}

func (p peer) reply() tds.Reply {
	p.t.Helper()
	reply, err := tds.DecodeReply(p.payload(), tds.Dialect{})
	if err != nil {
		p.t.Fatal(err)
	}
	return reply
}

func (p peer) call(calls ...tds.Call) tds.Reply {
	p.t.Helper()
	payload, err := tds.AppendRPC(tds.AppendHeaders(nil, tds.PacketRPC, tds.Dialect{}, 0), tds.Dialect{}, calls...)
	if err != nil {
		p.t.Fatal(err)
	}
	p.send(tds.Header{Type: tds.PacketRPC}, payload)
	return p.reply()
}

func (p peer) wantRows(reply tds.Reply, want string) {
	p.t.Helper()
	var rows [][]tds.Value
	for _, result := range reply.Results {
		rows = append(rows, result.Rows...)
	}
	if got := fmt.Sprint(rows); got != want || reply.Err() != nil {
		p.t.Errorf("got %s and error %v, want %s", got, reply.Err(), want)
	}
}

func (p peer) wantEnding(reply tds.Reply, want tds.DoneStatus) {
	p.t.Helper()
	if got := reply.Dones[len(reply.Dones)-1].Status; got != want {
		p.t.Errorf("the last DONE has status %#x, want %#x", got, want)
	}
}

func TestPreparedAndBatchedCalls(t *testing.T) {
	p := dial(t, start(t, 0), 0)
	integer := func(v tds.Value) tds.Param { return tds.Param{Type: tds.MustType("int"), Value: v} }
	words := func(s string) tds.Param { return tds.Param{Type: tds.MustType("ntext"), Value: tds.Text(s)} }
	newHandle := tds.Param{Type: tds.MustType("int"), Status: tds.ParamOutput}

	reply := p.call(tds.Call{ID: tds.ProcPrepExec, Params: []tds.Param{newHandle, words("@a int"), words("SELECT @a + 1"), integer(tds.Int(1))}})
	p.wantRows(reply, "[[2]]")
	handle := integer(reply.ReturnValues[0].Value)
	execute := tds.Call{Name: "sys.sp_execute", Params: []tds.Param{handle, integer(tds.Int(5))}}
	reply = p.call(execute, tds.Call{ID: tds.ProcUnprepare, Params: []tds.Param{handle}})
	p.wantRows(reply, "[[6]]")
	want := []tds.Done{
		{Type: tds.TokenDoneInProc, Status: tds.DoneMore | tds.DoneCount, Command: tds.CommandSelect, Count: 1},
		{Type: tds.TokenDoneProc, Status: tds.DoneMore | tds.DoneRPCInBatch, Command: tds.CommandExecute},
		{Type: tds.TokenDoneProc, Command: tds.CommandExecute},
	}
	if !slices.Equal(reply.Dones, want) {
		t.Errorf("got %+v, want %+v", reply.Dones, want)
	}
	p.wantEnding(p.call(execute), tds.DoneError)
}

func TestAttention(t *testing.T) {
	p := dial(t, start(t, 0), 0)
	for _, endless := range []string{
		"WAITFOR DELAY '01:00'", "WHILE 1 = 1 SET NOCOUNT OFF", "SELECT a.name FROM customers a, customers b, customers c",
		"SELECT MAX(a.id + b.id + c.id) FROM customers a, customers b, customers c",
		"INSERT notes SELECT MAX(a.id + b.id + c.id), '' FROM customers a, customers b, customers c",
	} {
		p.batch(0, endless)
		p.send(tds.Header{Type: tds.PacketAttention}, nil)
		p.wantEnding(p.reply(), tds.DoneError)
		p.wantEnding(p.reply(), tds.DoneAttention)
	}
	p.batch(0, "SELECT COUNT(*) FROM notes")
	p.wantRows(p.reply(), "[[3]]")
	p.send(tds.Header{Type: tds.PacketAttention}, nil)
	p.wantEnding(p.reply(), tds.DoneAttention)
}

func TestResultsStream(t *testing.T) {
	p := dial(t, start(t, 0), 0)
	p.batch(0, "SELECT a.name FROM customers a, customers b, customers c")
	if packet, err := p.in.Next(); err != nil || packet.EOM() || len(packet) != tds.DefaultPacketSize {
		t.Errorf("the first packet has %d bytes; error %v", len(packet), err)
	}
}

func TestIgnoreAndResetBits(t *testing.T) {
	p := dial(t, start(t, 0), 0)
	p.batch(tds.StatusIgnore, "DELETE notes")
	p.wantEnding(p.reply(), tds.DoneError)
	for _, step := range []struct {
		status tds.Status
		want   string
	}{{tds.StatusResetKeepTransaction, "[[2 1]]"}, {tds.StatusReset, "[[3 0]]"}} {
		p.batch(0, "IF @@TRANCOUNT = 0 BEGIN TRAN; DELETE notes WHERE id = 1")
		p.reply()
		p.batch(step.status, "SELECT COUNT(*), @@TRANCOUNT FROM notes")
		reply := p.reply()
		if p.wantRows(reply, step.want); reply.EnvChanges[0].Type != tds.EnvResetAck {
			t.Errorf("the reply begins with %+v", reply.EnvChanges[0])
		}
	}
}

func TestHangingUpRollsBack(t *testing.T) {
	srv := start(t, 0)
	p, c := dial(t, srv, 0), connect(t, srv)
	p.batch(0, "BEGIN TRAN; DELETE notes; WAITFOR DELAY '01:00'")
	c.awaits(inFlight, "1,1")
	p.Close()
	c.want("UPDATE notes SET body = ''; SELECT @@ROWCOUNT", "3")
}

func TestMARSStreamsShareASession(t *testing.T) {
	streams := smp.NewClient(dial(t, start(t, 0), 1).ReadWriteCloser)
	defer streams.Close()
	var peers [2]peer
	for i := range peers {
		stream, err := streams.Open()
		if err != nil {
			t.Fatal(err)
		}
		peers[i] = newPeer(t, stream)
	}
	peers[0].batch(0, "SET DATEFIRST 3; SELECT name FROM customers")
	if _, err := peers[0].in.Next(); err != nil { // the rest is far more than the window, and stays unread
		t.Fatal(err)
	}
	peers[1].batch(0, "SELECT @@DATEFIRST")
	peers[1].wantRows(peers[1].reply(), "[[3]]")
}

func TestAMalformedRequestEndsOnlyItsConnection(t *testing.T) {
	srv := start(t, 0)
	p := dial(t, srv, 0)
	p.send(tds.Header{Type: tds.PacketRPC}, []byte{1, 2, 3})
	if reply := p.reply(); len(reply.Messages) != 1 || reply.Messages[0].Number != 4002 {
		t.Errorf("got %+v, want error 4002", reply.Messages)
	}
	if _, err := p.in.Next(); err == nil {
		t.Error("the connection is still open")
	}
	connect(t, srv).want("SELECT 1", "1")
}
