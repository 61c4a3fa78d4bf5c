package proxy

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/storage/budget"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/resultcache"
	"github.com/tdscache/tdscache/tds"
)

func TestAnEntryCountsOnceWhileAnyoneReadsIt(t *testing.T) {
	var p pins
	memory := budget.New(3 << 20)
	first, second := &resultcache.Entry{Reply: make([]byte, 2<<20)}, &resultcache.Entry{Reply: make([]byte, 2<<20)}
	for range 3 {
		if !p.add(first, memory) {
			t.Fatal("another reader of the same entry was refused")
		}
	}
	for range 3 {
		if p.add(second, memory) {
			t.Fatal("the budget was exceeded")
		}
		p.remove(first)
	}
	if memory.Used() != 0 || !p.add(second, memory) {
		t.Errorf("%d bytes are in use after the last reader", memory.Used())
	}
}

func TestALastCountDoesNotKeepItsEntry(t *testing.T) {
	columns := []tds.Column{{Type: tds.MustType("int")}}
	row, err := tds.AppendRow(nil, columns, []tds.Value{tds.Int(1)})
	if err != nil {
		t.Fatal(err)
	}
	result := func(rows int) []byte {
		return slices.Concat(tds.AppendColumns(nil, tds.Dialect{}, columns), slices.Repeat(row, rows), tdstest.Done(0))
	}
	var counts lastCounts
	e := &resultcache.Entry{Reply: append(result(5), result(3)...)}
	if first, second := counts.of(e, tds.Dialect{}), counts.of(e, tds.Dialect{}); first != 3 || second != 3 {
		t.Errorf("got %d and %d rows, want 3", first, second)
	}
	testbed.Eventually(t, "the count to be forgotten", func() bool {
		runtime.GC()
		counts.mu.Lock()
		defer counts.mu.Unlock()
		return len(counts.rows) == 0
	})
}

func TestASpoolIsBoundedAndLosesNothing(t *testing.T) {
	reader, writer := io.Pipe()
	memory := budget.New(1 << 20)
	out, sent := outlet{client: writer, memory: memory.Claim()}, []byte{}
	for spooled := true; spooled; spooled = out.spool() {
		if len(sent) > 1<<20 {
			t.Fatal("the budget was exceeded")
		}
		packets := bytes.Repeat([]byte{byte(len(sent) >> 15)}, 32<<10)
		out.add(packets)
		sent = append(sent, packets...)
	}
	go func() {
		out.flush()
		writer.Close()
	}()
	if got, _ := io.ReadAll(reader); !bytes.Equal(got, sent) || memory.Used() != 0 {
		t.Errorf("got %d of %d bytes, and %d are still claimed", len(got), len(sent), memory.Used())
	}
}

func TestWithoutMemoryOnlyLargeResultsAreForwarded(t *testing.T) {
	config := DefaultConfig()
	config.Caching.Policy.MinTableRows = 0
	server, c, direct := embedServer(t, config)
	const (
		stored = "SELECT id, REPLICATE('x', 4000) AS wide FROM dbo.sales ORDER BY id"
		other  = stored + " DESC"
		small  = "SELECT COUNT(*) FROM dbo.sales"
	)
	expect := func(query string, hit bool, reason string) {
		t.Helper()
		if got := c.Exec(query); got.Text() != direct.Exec(query).Text() || got.HasMessage(hitMessage) != hit {
			t.Fatalf("%s: want the backend's answer, with hit = %t", query, hit)
		}
		const last = "SELECT TOP 1 result_cache_reason FROM queryinsights.exec_requests_history ORDER BY submit_time DESC"
		if got := c.Exec(last).Text(); !strings.HasPrefix(got, reason) {
			t.Errorf("%s: the reason is %q, want %s", query, got, reason)
		}
	}
	expect(stored, false, "first_run")
	others := server.memory.ClaimWith(0)
	others.Set(config.workingBytes())
	expect(stored, false, "cache_full")
	expect(other, false, "cache_full")
	expect(small, false, "first_run")
	expect(small, true, "")

	others.Release()
	expect(stored, true, "")
	expect(other, false, "first_run")
	expect(other, true, "")
	c.Batch(strings.Replace(other, "'x'", "CAST(1 / (id - 1) AS char(1))", 1)) // It fails at its last row.
	testbed.Eventually(t, "every claim to be released", func() bool { return server.memory.Used() == 0 })
}
