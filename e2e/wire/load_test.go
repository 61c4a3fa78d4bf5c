package wire

import (
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

var (
	streamMB     = flag.Int("stream-mb", 200, "size of the streamed result and bulk load; 1024 proves the stated figure")
	idleSessions = flag.Int("sessions", 400, "number of idle sessions; 2000 proves the stated figure")
	underRace    bool
)

// memory reads VmRSS or VmHWM of the proxy, in KB.
func (s site) memory(t *testing.T, field string) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	if err != nil || underRace {
		t.Skip("memory is measured on Linux, without the race detector")
	}
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]))
	must(t, err)
	return kilobytes
}

// stream writes one message of rows, in packets of 4,096 bytes, and returns its payload's checksum.
func stream(kind tds.PacketType, write func([]byte) (int, error)) (uint32, error) {
	columns := []tds.Column{{Name: "c", Type: tds.MustType("varbinary", 8000)}}
	row, err := tds.AppendRow(nil, columns, []tds.Value{tds.Bytes([]byte(strings.Repeat("0123456789", 800)))})
	if err != nil {
		return 0, err
	}
	const payloadSize = tds.DefaultPacketSize - tds.HeaderSize
	pending, sum := tds.AppendColumns(nil, tds.Dialect{}, columns), crc32.NewIEEE()
	var packets []byte
	for left := *streamMB << 20; left > 0 && err == nil; left -= len(row) {
		pending, packets = append(pending, row...), packets[:0]
		for ; len(pending) >= payloadSize; pending = append(pending[:0], pending[payloadSize:]...) {
			sum.Write(pending[:payloadSize])
			packets = tds.AppendMessage(packets, tds.Header{Type: kind}, tds.DefaultPacketSize, pending[:payloadSize])
			tds.Packet(packets[len(packets)-tds.DefaultPacketSize:]).SetStatus(0)
		}
		_, err = write(packets)
	}
	if pending = append(pending, tdstest.Done(0)...); err == nil {
		sum.Write(pending)
		_, err = write(tds.AppendMessage(nil, tds.Header{Type: kind}, tds.DefaultPacketSize, pending))
	}
	return sum.Sum32(), err
}

// checksum reads one message without keeping it.
func checksum(next func() (tds.Packet, error)) (uint32, error) {
	for sum := crc32.NewIEEE(); ; {
		packet, err := next()
		if err != nil {
			return 0, err
		}
		if sum.Write(packet.Payload()); packet.EOM() {
			return sum.Sum32(), nil
		}
	}
}

func TestHugeResultAndBulkLoadStream(t *testing.T) {
	const bulk, limitMB = "INSERT BULK dbo.sales (c varbinary(8000))", 100
	sums, stalled := make(chan uint32, 1), make(chan struct{})
	s := facade{answer: func(p *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		var sum uint32 // stays wrong after an error
		defer func() {
			if r.Text == testbed.Total || r.Text == bulk {
				sums <- sum
			}
		}()
		switch r.Text {
		case testbed.Total: // cacheable, so the proxy starts by keeping it
			sent, stall := 0, sync.OnceFunc(func() { close(stalled) })
			sum, _ = stream(tds.PacketReply, func(packets []byte) (int, error) {
				if sent += len(packets); sent > 16<<20 {
					stall()
				}
				return p.Write(packets)
			})
			return nil
		case bulk:
			_ = p.Send(tdstest.Done(0))
			sum, _ = checksum(p.NextPacket)
			return tdstest.Done(tds.DoneCount)
		}
		return pass()
	}}.site(t)
	s.memory(t, "VmHWM")
	c := tdstest.Dial(t, s.Listen, s.options(tdstest.Options{}))

	must(t, c.SendBatch(0, testbed.Total))
	<-stalled // the worst case: all that the fill has taken is still queued for the client
	if got, err := checksum(c.NextPacket); err != nil || got != <-sums {
		t.Fatalf("the result was changed: %v", err)
	}
	if reason := s.history(t)[0]; !strings.HasPrefix(reason, "too_many") {
		t.Errorf("got %q", reason)
	}
	afterResult := s.memory(t, "VmHWM") >> 10

	c.Exec(bulk)
	if sent, err := stream(tds.PacketBulk, c.Write); err != nil || sent != <-sums {
		t.Fatalf("the load was changed: %v", err)
	}
	must(t, c.Read().Err())
	peak := s.memory(t, "VmHWM") >> 10
	if t.Logf("%d MB each way: a peak of %d MB after the result, %d MB after the load", *streamMB, afterResult, peak); peak >= limitMB {
		t.Errorf("want under %d MB", limitMB)
	}
}

func TestClientThatStopsReadingHoldsUpNobody(t *testing.T) {
	s := plainSite(t)
	filler, replayed, other := s.pair(t, tdstest.Options{}), s.pair(t, tdstest.Options{}), s.pair(t, tdstest.Options{})
	finishFill := openLarge(t, filler.Client)
	want := visible(other.hitAfter(batch(large), batch(large)))
	finishReplay := openLarge(t, replayed.Client)
	s.Exec(t, "UPDATE dbo.sales SET note = N'other' WHERE id = 1")
	other.warm(batch(large))
	if visible(finishFill()) != want || visible(finishReplay()) != want {
		t.Error("a slow client got another answer")
	}
}

func TestIdleSessionsAreSmall(t *testing.T) {
	const limitKB = 100
	sessions := *idleSessions
	s := newSite(t, testbed.NewEmbedded(t), nil)
	wide := "SELECT id, REPLICATE(note, 400) AS padding FROM dbo.sales ORDER BY id"
	want := s.pair(t, tdstest.Options{}).warm(batch(wide)).Text()
	before := s.memory(t, "VmRSS")
	for range sessions {
		// TLS on both legs, and buffers that have carried many packets.
		c := tdstest.Dial(t, s.Listen, s.options(tdstest.Options{Encryption: tds.TLSFull}))
		c.Exec("SELECT REPLICATE('x', 8000), REPLICATE('y', 8000)")
		if got := c.Reset().Batch(wide); !isHit(got) || got.Text() != want {
			t.Fatalf("want a hit, got %.200s", visible(got))
		}
	}
	each := (s.memory(t, "VmRSS") - before) / sessions
	if t.Logf("%d KB for each of %d sessions", each, sessions); each >= limitKB {
		t.Errorf("want under %d KB", limitKB)
	}
}
