package request

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/insights"
	"github.com/tdscache/tdscache/internal/tdstest"
	"github.com/tdscache/tdscache/tds"
)

func newMemo(t testing.TB) (*Memo, *insights.Store) {
	history, err := insights.Open("", insights.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { history.Close() })
	return NewMemo(history, 1<<20), history
}

func TestOnlyTheSameRequestSharesAnAnalysis(t *testing.T) {
	m, _ := newMemo(t)
	lookUp := func(kind tds.PacketType, text string) *Request {
		return m.Lookup(kind, tds.AppendText(nil, text), tds.Dialect{})
	}
	first := lookUp(tds.PacketBatch, "SELECT a FROM t")
	if lookUp(tds.PacketBatch, "SELECT a FROM t") != first {
		t.Error("a repeated request was analyzed again")
	}
	if lookUp(tds.PacketRPC, "SELECT a FROM t") == first {
		t.Error("an RPC was taken for the batch of the same bytes")
	}
	if first.Calls[0].Text.MayWrite() || !lookUp(tds.PacketBatch, "DELETE FROM t").Calls[0].Text.MayWrite() {
		t.Error("the write was taken for the read")
	}
}

func TestOnlyAPlainSelectSharesItsTraits(t *testing.T) {
	m, _ := newMemo(t)
	for text, plain := range map[string]bool{
		"SELECT b, SUM(c) FROM dbo.u WHERE d = 1 GROUP BY b;": true,
		"SELECT a INTO u FROM t":                              false,
		"SELECT @@ROWCOUNT FROM t":                            false,
		"SELECT a FROM t OPTION (LABEL = 'l')":                false,
		"SELECT a FROM t; SELECT a FROM t":                    false,
		"SELECT * FROM queryinsights.exec_requests_history":   false,
	} {
		if shared := m.Text(text, "").traits == plainSelect; shared != plain {
			t.Errorf("%s: shared = %v", text, shared)
		}
	}
	if m.Text("SELECT a FROM t", "@p int").traits == plainSelect {
		t.Error("a text with parameters shares the traits of one without")
	}
}

func TestALongQueryWeighsWhatItKeeps(t *testing.T) {
	const queries = 20
	m, history := newMemo(t)
	session := history.OpenSession(insights.SessionInfo{})
	long := func(n int) string {
		return fmt.Sprint("select a from t where b = @p and c = '", strings.Repeat("x", 200_000), n, "'")
	}
	body := func(n int) []byte {
		call, err := tds.AppendRPC(nil, tds.Dialect{}, tdstest.ExecuteSQL(long(n), tdstest.Param("@p", tds.Int(1))))
		if err != nil {
			t.Fatal(err)
		}
		return call
	}
	before := liveBytes()
	var first [queries]*Request
	for n := range first {
		first[n] = m.Lookup(tds.PacketRPC, body(n), tds.Dialect{})
		text := first[n].Calls[0].Text
		text.Query(true)
		session.Record(insights.Request{Statement: text.History})
		m.Lookup(tds.PacketRPC, body(n), tds.Dialect{})
		m.requests.Size() // applies the weights
	}
	history.Snapshot()
	if kept := liveBytes() - before; kept > queries*50_000 {
		t.Errorf("%d bytes are kept for each query", kept/queries)
	}
	for n, r := range first {
		if m.Lookup(tds.PacketRPC, body(n), tds.Dialect{}) != r {
			t.Errorf("query %d has left a memo that has room for it", n)
		}
	}
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// BenchmarkAnalysis is all that a text costs when the memo lacks it, history's part included.
func BenchmarkAnalysis(b *testing.B) {
	m, history := newMemo(b)
	session := history.OpenSession(insights.SessionInfo{})
	body := tds.AppendText(nil, "SELECT id, sale_date, product_id, store_id, quantity, amount FROM dbo.sales WHERE id <= 1020 AND id > 1000 ORDER BY id")
	b.ReportAllocs()
	for b.Loop() {
		text := m.readBatch(body).Calls[0].Text
		text.Query(true)
		session.Record(insights.Request{Statement: text.History})
	}
	history.Snapshot()
}
