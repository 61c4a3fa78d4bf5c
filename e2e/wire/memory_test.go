package wire

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

var (
	longInserts = flag.Int("inserts", 4, "number of long INSERTs at once; 12 proves the stated figure")
	insertedRow = flag.String("inserted-row", "(1,2)", "their rows; one such as (1,+2), not of literals alone, has to be parsed")
)

// bulky is a query that bulkySite answers with 15 MB.
func bulky(n int) string { return fmt.Sprint("SELECT note AS bulky FROM dbo.sales WHERE id > -", n) }

const bulkyRows = 1875

func bulkySite(t *testing.T, flags ...string) site {
	columns := []tds.Column{{Name: "bulky", Type: tds.MustType("varbinary", 8000)}}
	row, err := tds.AppendRow(nil, columns, []tds.Value{tds.Bytes([]byte(strings.Repeat("0123456789", 800)))})
	must(t, err)
	reply := slices.Concat(tds.AppendColumns(nil, tds.Dialect{}, columns), slices.Repeat(row, bulkyRows), tdstest.Done(0))
	s := facade{answer: func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		switch {
		case strings.Contains(r.Text, "AS bulky"):
			return reply
		case strings.HasPrefix(r.Text, "INSERT"):
			return tdstest.Done(0)
		}
		return pass()
	}}.site(t, flags...)
	s.memory(t, "VmHWM")
	return s
}

func (s site) client(t *testing.T) *tdstest.Client {
	return tdstest.Dial(t, s.Listen, s.options(tdstest.Options{}))
}

// stall sends a query on a new connection, and reads only the first packet of its reply.
func (s site) stall(t *testing.T, query string) (hit bool) {
	t.Helper()
	c := s.client(t)
	must(t, c.SendBatch(0, query))
	first, err := c.NextPacket()
	must(t, err)
	return tds.TokenType(first.Payload()[0]) == tds.TokenInfo
}

func (s site) peakUnder(t *testing.T, limitMB int) {
	t.Helper()
	peak := s.memory(t, "VmHWM") >> 10
	if t.Logf("a peak of %d MB", peak); peak > limitMB {
		t.Errorf("want at most %d MB", limitMB)
	}
}

func TestMemoryOfStalledReadersOfOneHit(t *testing.T) {
	s := bulkySite(t)
	c := s.client(t)
	want := c.Exec(bulky(0))
	if got := c.Exec(bulky(0)); !isHit(got) || !strings.HasSuffix(string(got.Raw), string(want.Raw)) {
		t.Fatal("want a hit with the same rows")
	}
	for range 100 {
		if !s.stall(t, bulky(0)) {
			t.Fatal("want a hit")
		}
	}
	s.peakUnder(t, 200)
}

// The cache has room for four of the results, so most readers would keep an evicted one alive.
func TestMemoryOfStalledReadersOfManyResults(t *testing.T) {
	s := bulkySite(t, "--memory-size", "64MiB")
	c := s.client(t)
	for n := range 30 {
		if n%2 == 0 { // The odd ones stall in a fill.
			must(t, c.SendBatch(0, bulky(n)))
			_, err := c.ReceiveRaw()
			must(t, err)
		}
		s.stall(t, bulky(n))
	}
	if got := c.Exec(bulky(99)); isHit(got) || len(got.Results[0].Rows) != bulkyRows {
		t.Error("want the backend's whole answer")
	}
	if reason := s.history(t)[0]; !strings.HasPrefix(reason, "cache_full") {
		t.Errorf("got %q", reason)
	}
	s.pair(t, tdstest.Options{}).warm(total)
	s.peakUnder(t, 300)
}

func TestMemoryOfLongInserts(t *testing.T) {
	s := bulkySite(t, "--changes", "proxy")
	p := s.pair(t, tdstest.Options{})
	p.warm(total)
	p.warm(batch(testbed.Stores))
	rows := strings.Repeat(","+*insertedRow, 1_900_000/(1+len(*insertedRow)))
	var writers []*tdstest.Client
	for range *longInserts {
		writers = append(writers, s.client(t))
	}
	for n, c := range writers {
		must(t, c.SendBatch(0, fmt.Sprintf("INSERT INTO dbo.sales (id, store_id) VALUES (%d,0)%s", n, rows)))
	}
	for _, c := range writers {
		must(t, c.Read().Err())
	}
	// The backend has not run them, so only what the proxy has noted tells the two tables apart.
	p.miss(total)
	if !isHit(p.same(batch(testbed.Stores))) {
		t.Error("the INSERTs were taken for writes to any table")
	}
	if got := p.Exec("SELECT COUNT(*) FROM queryinsights.exec_requests_history WHERE statement_type = 'INSERT'"); got.Text() != fmt.Sprint(len(writers)) {
		t.Errorf("the history has %s INSERTs", got.Text())
	}
	s.peakUnder(t, 400)
}
