package wire

import (
	"sync"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// large returns 8,000 rows of about 1 KB: more than any window or socket buffer holds.
const large = `SELECT a.id, b.id AS b, c.id AS c, REPLICATE(a.note, 100) AS padding
	FROM dbo.sales AS a CROSS JOIN dbo.sales AS b CROSS JOIN dbo.sales AS c ORDER BY 1, 2, 3`

func marsPair(t *testing.T, flags ...string) pair {
	t.Helper()
	backend := testbed.NewBackend(t)
	if backend.Platform == testbed.Babelfish {
		t.Skip("Babelfish has no MARS")
	}
	return newSite(t, backend, nil, flags...).pair(t, tdstest.Options{MARS: true, Encryption: tds.TLSFull})
}

func (p pair) stream() pair { return pair{p.Stream(), p.direct.Stream(), p.t, p.site} }

// openLarge sends large and reads one packet. The function that it returns reads the rest.
func openLarge(t *testing.T, c *tdstest.Client) (finish func() tdstest.Reply) {
	t.Helper()
	must(t, c.SendBatch(0, large))
	first, err := c.NextPacket()
	must(t, err)
	start := append([]byte(nil), first.Payload()...)
	return func() tdstest.Reply {
		t.Helper()
		rest, err := c.ReceiveRaw()
		must(t, err)
		reply, err := tds.DecodeReply(append(start, rest...), c.Dialect)
		must(t, err)
		return tdstest.Reply{Reply: reply}
	}
}

func TestMARSHitsBesideAnOpenReader(t *testing.T) {
	p := marsPair(t)
	second, want := p.stream(), visible(p.direct.Batch(large))
	for _, hit := range []bool{false, true} {
		finish := openLarge(t, p.Client)
		second.hitAfter(total, total)
		if got := finish(); visible(got) != want || isHit(got) != hit {
			t.Errorf("the open reader: hit %t, want %t; %d bytes, want %d", isHit(got), hit, len(visible(got)), len(want))
		}
	}
	second.hitAfter(pooled(total), pooled(total))
	p.miss(batch("SELECT @@ROWCOUNT"))
}

func TestMARSWritesAreSeen(t *testing.T) {
	p := marsPair(t, testbed.Traffic.Flag())
	writer, outsider := p.Stream(), p.site.pair(t, tdstest.Options{})
	p.warm(total)
	writer.Exec(testbed.Raise)
	p.warm(total)
	writer.Exec(testbed.Raise)
	outsider.warm(total)
}

func TestMARSStreamsShareTheirSession(t *testing.T) {
	p, stores := marsPair(t), batch(testbed.Stores)
	second := p.stream()
	p.warm(stores)
	second.same(batch("SET ROWCOUNT 1"))
	if got := p.miss(stores); len(got.Results[0].Rows) != 1 {
		t.Errorf("got %s", got.Text())
	}
}

func TestMARSStreamsRunTogether(t *testing.T) {
	p := marsPair(t)
	want := p.warm(total).Text()
	var streams sync.WaitGroup
	for range 8 {
		c := p.Stream()
		streams.Go(func() {
			defer c.Close()
			for range 50 {
				_ = c.SendBatch(0, testbed.Total) // Receive reports a failure
				if got, err := c.Receive(); err != nil || got.Text() != want {
					t.Errorf("got %s, %v; want %s", got.Text(), err, want)
					return
				}
			}
		})
	}
	streams.Wait()
	p.stream().hitAfter(total, total)
}

func TestMARSStreamClosedInTheMiddleOfAReply(t *testing.T) {
	p := marsPair(t)
	dropped := p.Stream()
	openLarge(t, dropped)
	must(t, dropped.Close())
	p.warm(total)
	if got := p.stream().same(batch(large)); len(got.Results[0].Rows) != 8000 {
		t.Errorf("got %d rows", len(got.Results[0].Rows))
	}
}

func TestMARSCancel(t *testing.T) {
	p := marsPair(t)
	reader := p.Stream()
	openLarge(t, reader)
	cancelMidway(t, reader)
	p.warm(total)
	expectInStep(t, reader)
}
