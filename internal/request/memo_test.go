package request

import (
	"testing"

	"github.com/tdscache/tdscache/internal/insights"
	"github.com/tdscache/tdscache/tds"
)

func TestABodyWithAnothersHashGetsItsOwnAnalysis(t *testing.T) {
	history, err := insights.Open("", insights.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer history.Close()
	m, read, write := NewMemo(history, 1<<20), tds.AppendText(nil, "SELECT a FROM t"), tds.AppendText(nil, "DELETE FROM t")
	lookUp := func(body []byte) *Request { return m.Lookup(tds.PacketBatch, body, tds.Dialect{}) }
	first := lookUp(read)
	if lookUp(read) != first {
		t.Error("a repeated request was analyzed again")
	}
	key, _ := m.requestKey(tds.PacketBatch, write, tds.Dialect{})
	m.requests.Set(key, first)
	if first.Calls[0].Text.MayWrite() || !lookUp(write).Calls[0].Text.MayWrite() {
		t.Error("the write was taken for the read")
	}
}

// BenchmarkAnalysis is all that a text costs when the memo lacks it, history's part included.
func BenchmarkAnalysis(b *testing.B) {
	history, err := insights.Open("", insights.Options{})
	if err != nil {
		b.Fatal(err)
	}
	defer history.Close()
	m, session := NewMemo(history, 1<<20), history.OpenSession(insights.SessionInfo{})
	body := tds.AppendText(nil, "SELECT id, sale_date, product_id, store_id, quantity, amount FROM dbo.sales WHERE id <= 1020 AND id > 1000 ORDER BY id")
	b.ReportAllocs()
	for b.Loop() {
		text := m.readBatch(body).Calls[0].Text
		text.Query(true)
		session.Record(insights.Request{Statement: text.History})
	}
	history.Snapshot()
}
