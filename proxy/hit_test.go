//go:build !race

package proxy

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

// client reaches the demo through a proxy in this process, where allocations can be counted and profiled.
func client(t testing.TB, staleness time.Duration) *tdstest.Client {
	config := DefaultConfig()
	config.Caching.Policy.MinTableRows, config.Caching.MaxStaleness = 0, staleness
	c, _ := embed(t, config)
	return c
}

const twentyRows = "SELECT id, sale_date, amount FROM dbo.sales WHERE id <= 20"

// wideRows has twenty rows of about so many bytes together.
func wideRows(size int) string {
	return fmt.Sprintf("SELECT id%s FROM dbo.sales WHERE id <= 20", strings.Repeat(", REPLICATE('x', 2500)", size/50_000))
}

// repeater returns a function that sends a request again, and checks that the reply is the hit.
func repeater(t testing.TB, c *tdstest.Client, header tds.Header, payload []byte) func() {
	var hit tdstest.Reply
	for range 2 {
		if err := c.Send(header, payload); err != nil {
			t.Fatal(err)
		}
		hit = c.Read()
	}
	if !hit.HasMessage("Result set cache was used") || len(hit.Results[0].Rows) != 20 {
		t.Fatalf("not a hit of 20 rows: %s", hit.Text())
	}
	want := bytes.Clone(hit.Raw)
	return func() {
		if err := c.Send(header, payload); err != nil {
			t.Fatal(err)
		}
		if got, err := c.ReceiveRaw(); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("another reply than the hit: %v", err)
		}
	}
}

// Parsing a statement or decoding a row would allocate, so this also shows that a hit does neither.
func TestAHitAllocatesNothing(t *testing.T) {
	c := client(t, time.Hour)
	call, err := tds.AppendRPC(tds.AppendHeaders(nil, tds.PacketRPC, c.Dialect, 0), c.Dialect,
		tdstest.ExecuteSQL(twentyRows+" AND id > @after", tdstest.Param("@after", tds.Int(0))))
	if err != nil {
		t.Fatal(err)
	}
	for header, payload := range map[tds.Header][]byte{
		{Type: tds.PacketBatch}:                        tds.AppendBatch(nil, c.Dialect, 0, twentyRows),
		{Type: tds.PacketRPC, Status: tds.StatusReset}: call,
	} {
		if allocations := testing.AllocsPerRun(2000, repeater(t, c, header, payload)); allocations != 0 {
			t.Errorf("a hit on a %s allocates %v times", header.Type, allocations)
		}
	}
}

func TestALargeHitAllocatesNothing(t *testing.T) {
	c := client(t, time.Hour)
	again := repeater(t, c, tds.Header{Type: tds.PacketBatch}, tds.AppendBatch(nil, c.Dialect, 0, wideRows(3*pieceBytes)))
	if allocations := testing.AllocsPerRun(200, again); allocations != 0 {
		t.Errorf("a hit allocates %v times", allocations)
	}
}

// Fills share their buffers.
func TestALaterFillLeavesAnEntryAlone(t *testing.T) {
	c := client(t, time.Hour)
	again := repeater(t, c, tds.Header{Type: tds.PacketBatch}, tds.AppendBatch(nil, c.Dialect, 0, twentyRows))
	for rows := range 10 {
		c.Exec(fmt.Sprint("SELECT amount FROM dbo.sales WHERE id <= ", rows))
		again()
	}
}

func BenchmarkHit(b *testing.B) {
	for _, staleness := range []time.Duration{0, time.Second} {
		b.Run("max-staleness="+staleness.String(), func(b *testing.B) {
			c := client(b, staleness)
			again := repeater(b, c, tds.Header{Type: tds.PacketBatch}, tds.AppendBatch(nil, c.Dialect, 0, twentyRows))
			b.ReportAllocs()
			for b.Loop() {
				again()
			}
		})
	}
}

func BenchmarkLargeHit(b *testing.B) {
	for _, size := range []int{100_000, 500_000, 15_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := client(b, time.Hour)
			again := repeater(b, c, tds.Header{Type: tds.PacketBatch}, tds.AppendBatch(nil, c.Dialect, 0, wideRows(size)))
			b.ReportAllocs()
			for b.Loop() {
				again()
			}
		})
	}
}
