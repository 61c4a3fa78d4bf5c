package wire

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// exchange is a request, and what the server says to it.
type exchange struct {
	name        string
	kind        tds.PacketType
	body, reply []byte
}

func relayedExchanges(t *testing.T) []exchange {
	d := tds.Dialect{}
	calls := func(calls ...tds.Call) []byte {
		body, err := tds.AppendRPC(nil, d, calls...)
		must(t, err)
		return body
	}
	returned, err := tds.ReturnValue{Name: "@out", Type: tds.MustType("nvarchar", tds.Max), Value: tds.Text(strings.Repeat("o", 70_000))}.Append(nil, d)
	must(t, err)
	rows, done := tdstest.Rows([]tds.Value{tds.Int(1)}), tds.Done{Type: tds.TokenDoneProc}.Append(nil, d)
	table := tds.Param{Name: "@ids", Type: tds.TypeInfo{ID: tds.TypeTable, Name: tds.TypeName{Schema: "dbo", Name: "ids"}},
		Table: &tds.Table{Columns: []tds.Column{{Type: tds.MustType("int")}}, Rows: slices.Repeat([][]tds.Value{{tds.Int(7)}}, 3000)}}
	transaction := func(op tds.TransactionOp, change tds.EnvChange) exchange {
		return exchange{"a distributed transaction", tds.PacketTransaction, tds.TransactionRequest{Op: op, Data: []byte("cookie")}.Append(nil), append(change.Append(nil), tdstest.Done(0)...)}
	}
	return []exchange{
		{"a table-valued parameter", tds.PacketRPC, calls(call(tds.ProcExecuteSQL, text(testbed.Total), text("@ids dbo.ids READONLY"), table)), rows},
		{"a cursor", tds.PacketRPC, calls(call(tds.ProcCursorOpen, newHandle, text(testbed.Total))), rows},
		{"a fetch", tds.PacketRPC, calls(call(tds.ProcCursorFetch, number(1))), rows},
		{"batched calls", tds.PacketRPC, calls(tdstest.ExecuteSQL(testbed.Total), tdstest.ExecuteSQL(testbed.Total)), slices.Concat(rows, rows)},
		{"an output parameter", tds.PacketRPC, calls(tds.Call{Name: "dbo.p", Params: []tds.Param{output(text(""))}}), slices.Concat(returned, done)},
		{"a bulk load's start", tds.PacketBatch, tds.AppendText(nil, "INSERT BULK dbo.sales (id int)"), tdstest.Done(0)},
		{"a bulk load's rows", tds.PacketBulk, tdstest.Rows([]tds.Value{tds.Text(strings.Repeat("b", 100_000))}), tdstest.Done(tds.DoneCount)},
		transaction(tds.TransactionPropagate, tds.EnvChange{Type: tds.EnvEnlistTransaction, Transaction: 5}),
		transaction(tds.TransactionPromote, tds.EnvChange{Type: tds.EnvPromoteTransaction, NewBytes: []byte("token")}),
		{"a query in it", tds.PacketBatch, tds.AppendText(nil, testbed.Total), rows},
		transaction(tds.TransactionPropagate, tds.EnvChange{Type: tds.EnvDefectTransaction, Transaction: 5}),
	}
}

func TestRelayedIntact(t *testing.T) {
	type due struct {
		exchange
		payload []byte
	}
	next := make(chan due, 1)
	p := facade{answer: func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		if len(next) == 0 {
			return pass()
		}
		e := <-next
		if r.Type != e.kind || !bytes.Equal(r.Payload, e.payload) {
			t.Errorf("%s: the server got %v", e.name, r)
		}
		return e.reply
	}}.site(t).pair(t, tdstest.Options{PacketSize: 8000})
	p.warm(total)
	p.miss(batch("SELECT @@ROWCOUNT")) // which the hit had left owing
	for _, e := range slices.Repeat(relayedExchanges(t), 2) {
		payload := e.body
		if e.kind != tds.PacketBulk {
			payload = append(tds.AppendHeaders(nil, e.kind, p.Dialect, p.Transaction), e.body...)
		}
		next <- due{e, payload}
		must(t, p.Send(tds.Header{Type: e.kind}, payload))
		if got := p.Read(); !bytes.Equal(got.Raw, e.reply) {
			t.Fatalf("%s: the client got %.100x", e.name, got.Raw)
		}
	}
	p.hitAfter(total, total)
}

func TestWritesInOtherRequestsAreSeen(t *testing.T) {
	p := plainSite(t, testbed.Traffic.Flag()).pair(t, tdstest.Options{})
	stores := batch(testbed.Stores)
	p.warm(stores)
	must(t, p.RPC(tdstest.ExecuteSQL(testbed.Total), tdstest.ExecuteSQL("UPDATE dbo.stores SET region = 'West' WHERE id = 1")).Err())
	p.warm(stores)

	columns := []tds.Column{{Name: "id", Type: tds.MustType("int"), Flags: tds.ColumnNullable}, {Name: "region", Type: tds.MustType("varchar", 20)}}
	rows, err := tds.AppendRow(tds.AppendColumns(nil, p.Dialect, columns), columns, []tds.Value{tds.Int(4), tds.Text("Bulk")})
	must(t, err)
	p.Exec("INSERT BULK dbo.stores (id int, region varchar(20))")
	must(t, p.Send(tds.Header{Type: tds.PacketBulk}, rows, tdstest.Done(0)))
	must(t, p.Read().Err())
	if got := p.warm(stores); !strings.Contains(got.Text(), "4|Bulk") {
		t.Errorf("got %s", got.Text())
	}
}

func TestBulkDataCannotClaimAReset(t *testing.T) {
	p := facade{answer: func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		if r.Type == tds.PacketBulk {
			return tdstest.Done(0) // a server that overlooks the bit
		}
		return pass()
	}}.site(t).pair(t, tdstest.Options{})
	p.Exec("SET ROWCOUNT 1")
	p.Exec("INSERT BULK dbo.stores (id int)")
	must(t, p.Send(tds.Header{Type: tds.PacketBulk, Status: tds.StatusReset}, tdstest.Rows([]tds.Value{tds.Int(4)})))
	p.Read()
	p.Exec(testbed.Stores)
	p.site.pair(t, tdstest.Options{}).warm(batch(testbed.Stores))
}

func TestOutputParametersAreRight(t *testing.T) {
	p := plainSite(t).pair(t, tdstest.Options{})
	count := rpc(tdstest.ExecuteSQL("SELECT @n = COUNT(*) FROM dbo.sales", output(tdstest.Param("@n", tds.Null()))))
	for _, want := range []int64{20, 19} {
		for range 2 {
			if got := p.miss(count).ReturnValues[0].Value.Int(); got != want {
				t.Errorf("got %d, want %d", got, want)
			}
		}
		p.site.Exec(t, "DELETE FROM dbo.sales WHERE id = 1")
	}
}

func TestUnknownTokenEndsCachingAndNotTheSession(t *testing.T) {
	strange := slices.Concat([]byte{0x42, 1, 2, 3}, tdstest.Done(0))
	p := facade{answer: func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		if r.Text == "strange" {
			return strange
		}
		return pass()
	}}.site(t).pair(t, tdstest.Options{})
	p.warm(total)
	must(t, p.SendBatch(0, "strange"))
	if got, err := p.ReceiveRaw(); err != nil || !bytes.Equal(got, strange) {
		t.Fatalf("got %x, %v", got, err)
	}
	p.miss(total)
}

func TestOneEntryServesEveryPacketSize(t *testing.T) {
	s, wide := plainSite(t), batch("SELECT id, CAST(REPLICATE(note, 400) AS nvarchar(2000)) AS padding FROM dbo.sales ORDER BY id")
	filler := s.pair(t, tdstest.Options{})
	for _, size := range []int{512, 8000, 32767} {
		s.pair(t, tdstest.Options{PacketSize: size}).hitAfter(func(c *tdstest.Client) tdstest.Reply { return wide(filler.Client) }, wide)
	}
}
