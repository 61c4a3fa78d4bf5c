package request

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/operator/insights"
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

func TestOnlyAPlainSelectSharesItsProperties(t *testing.T) {
	m, _ := newMemo(t)
	for text, plain := range map[string]bool{
		"SELECT b, SUM(c) FROM dbo.u WHERE d = 1 GROUP BY b;": true,
		"SELECT a INTO u FROM t":                              false,
		"SELECT @@ROWCOUNT FROM t":                            false,
		"SELECT a FROM t OPTION (LABEL = 'l')":                false,
		"SELECT a FROM t; SELECT a FROM t":                    false,
		"SELECT * FROM queryinsights.exec_requests_history":   false,
	} {
		if shared := m.Text(text, "").properties == plainSelect; shared != plain {
			t.Errorf("%s: shared = %v", text, shared)
		}
	}
	if m.Text("SELECT a FROM t", "@p int").properties == plainSelect {
		t.Error("a text with parameters shares the properties of one without")
	}
}

func TestALongQueryWeighsWhatItKeeps(t *testing.T) {
	const queries, memoBytes = 20, 1 << 20
	literal := func(n int) string { return fmt.Sprint("c = '", strings.Repeat("x", 100_000), n, "'") }
	repeated := func(format string) func(int) string {
		return func(n int) string {
			terms := make([]string, 1000)
			for i := range terms {
				terms[i] = fmt.Sprintf(format, strings.Repeat("x", 80), n, i)
			}
			return strings.Join(terms, " and ")
		}
	}
	for name, c := range map[string]struct {
		filter         func(int) string
		dropped, light bool
	}{
		"a long literal":          {filter: literal, light: true},
		"a row that history lost": {filter: literal, dropped: true},
		"many columns":            {filter: repeated("%s_%d_%d = 1")},
		"many tables":             {filter: repeated("exists (select 1 from %s_%d_%d)")},
		"many casts":              {filter: repeated("cast(@%s_%d_%d as date) = b")},
	} {
		t.Run(name, func(t *testing.T) {
			m, history := newMemo(t)
			session := history.OpenSession(insights.SessionInfo{})
			lookUp := func(n int) *Request {
				return m.Lookup(tds.PacketBatch, tds.AppendText(nil, "select a from t where "+c.filter(n)), tds.Dialect{})
			}
			before := liveBytes()
			for n := range queries {
				text := lookUp(n).Calls[0].Text
				if text.Query(true); !c.dropped {
					session.Record(insights.Request{Statement: text.History})
				}
				history.Snapshot()
				lookUp(n)
				m.requests.Size() // applies the weights
			}
			kept, _ := m.requests.Size()
			if live := liveBytes() - before; live > memoBytes*3/2 || (kept == queries) != c.light {
				t.Errorf("%d queries are kept, in %d bytes", kept, live)
			}
			runtime.KeepAlive(m)
		})
	}
}

func TestALongStatementWithParametersBecomesLighter(t *testing.T) {
	m, history := newMemo(t)
	long := fmt.Sprint("select a from t where b = @p and c = '", strings.Repeat("x", 50_000), "'")
	text := m.Text(long, "@p int")
	text.Query(true)
	history.OpenSession(insights.SessionInfo{}).Record(insights.Request{Statement: text.History})
	history.Snapshot()
	again := m.Text(long, "@p int")
	if _, weight := m.texts.Size(); again != text || weight > 10_000 {
		t.Errorf("analyzed again: %v; weight %d", again != text, weight)
	}
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // interned strings go a cycle later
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
