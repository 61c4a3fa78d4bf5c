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
