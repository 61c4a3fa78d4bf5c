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

// expectInStep fails if an acknowledgement too many, or the rest of a reply, is still to come.
func expectInStep(t *testing.T, c *tdstest.Client) {
	t.Helper()
	if got := c.Batch("SELECT 42"); got.Text() != "42" || got.AcknowledgesAttention() {
		t.Errorf("out of step: got %x", got.Raw)
	}
}

// expectEndThenAcknowledgement wants what servers send, and Microsoft's JDBC driver waits for: the request's end in a message of its own.
func expectEndThenAcknowledgement(t *testing.T, replies []tdstest.Reply) {
	t.Helper()
	if len(replies) != 2 || len(replies[0].Tokens) != 1 || replies[0].Dones[0].Status != tds.DoneError ||
		len(replies[1].Tokens) != 1 || replies[1].Dones[0].Status != tds.DoneAttention {
		t.Errorf("got %d messages, the first %x", len(replies), replies[0].Raw)
	}
}

// cancelMidway cancels a reply that has been read in part, and so cannot be decoded.
func cancelMidway(t *testing.T, c *tdstest.Client) {
	t.Helper()
	must(t, c.SendAttention())
	for doneSize := len(tdstest.Done(0)); ; {
		rest, err := c.ReceiveRaw()
		must(t, err)
		if done, err := tds.ParseDone(rest[max(0, len(rest)-doneSize):]); err == nil && done.Status&tds.DoneAttention != 0 {
			return
		}
	}
}

func TestCancelAtTheBackendDiscardsTheFill(t *testing.T) {
	ack := tdstest.Done(tds.DoneAttention)
	for name, send := range map[string]func(p *tdstest.Peer, rows []byte) []byte{
		"acknowledged alone":             func(*tdstest.Peer, []byte) []byte { return ack },
		"acknowledged after the rows":    func(_ *tdstest.Peer, rows []byte) []byte { return slices.Concat(rows, ack) },
		"acknowledged in a next message": func(p *tdstest.Peer, rows []byte) []byte { _ = p.Send(rows); return ack },
	} {
		t.Run(name, func(t *testing.T) {
			var withheld []byte
			arrived := make(chan struct{})
			p := facade{answer: func(p *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
				switch {
				case r.Type == tds.PacketAttention:
					return send(p, withheld)
				case r.Text == testbed.Total && withheld == nil:
					withheld = pass()
					close(arrived)
					return nil
				}
				return pass()
			}}.site(t).pair(t, tdstest.Options{})
			must(t, p.SendBatch(0, testbed.Total))
			<-arrived
			p.Cancel()
			expectInStep(t, p.Client)
			p.warm(total)
		})
	}
}

// Babelfish loses an attention that it reads together with a request that resets the session.
func TestCancelStraightAfterAReset(t *testing.T) {
	p := plainSite(t).pair(t, tdstest.Options{})
	p.warm(total)
	for _, sql := range []string{"SELECT 1", testbed.Stores, "SELECT 2", testbed.Total + " WHERE id > 1"} {
		request := tds.AppendMessage(nil, tds.Header{Type: tds.PacketBatch, Status: tds.StatusReset}, tds.DefaultPacketSize, tds.AppendBatch(nil, p.Dialect, 0, sql))
		_, err := p.Write(tds.AppendMessage(request, tds.Header{Type: tds.PacketAttention}, tds.DefaultPacketSize))
		must(t, err)
		for acknowledged := false; !acknowledged; {
			acknowledged = p.Read().AcknowledgesAttention()
		}
		expectInStep(t, p.Client)
	}
}

func TestAWriteWhoseCancelIsLostEndsWithItsReply(t *testing.T) {
	for _, clientCancels := range []bool{false, true} {
		arrived := make(chan struct{})
		s := facade{answer: func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
			switch {
			case r.Text == testbed.Raise:
				close(arrived)
				return nil
			case r.Type == tds.PacketAttention:
				return tdstest.Done(0) // This is the write's reply, and no acknowledgement follows.
			}
			return pass()
		}}.site(t, "--changes", "proxy")
		p, writer := s.pair(t, tdstest.Options{}), s.client(t)
		p.warm(total)
		must(t, writer.SendBatch(0, testbed.Raise))
		<-arrived
		if clientCancels {
			must(t, writer.SendAttention())
			writer.Read()
		}
		writer.Close()
		testbed.Eventually(t, "a hit", func() bool { return isHit(p.same(total)) })
	}
}

func TestCancelStopsARunningQuery(t *testing.T) {
	p := newSite(t, testbed.NewEmbedded(t), nil).pair(t, tdstest.Options{})
	p.Exec("SET XACT_ABORT ON; BEGIN TRAN")
	must(t, p.SendBatch(0, "WAITFOR DELAY '00:10:00'"))
	p.Cancel()
	// The rollback came with the acknowledgement, and caching depends on its being seen.
	p.direct.Exec("SET XACT_ABORT ON")
	p.warm(total)
}

// pyodbc and python-tds cancel after queries that have ended.
func TestCancelAfterTheReply(t *testing.T) {
	p := plainSite(t).pair(t, tdstest.Options{})
	for _, r := range []request{total, total, pooled(total), pooled(total), batch("SELECT 1"), batch("SET RESULT_SET_CACHING ON")} {
		must(t, r(p.Client).Err())
		for range 2 {
			if replies := p.Cancel(); len(replies) != 1 || len(replies[0].Tokens) != 1 {
				t.Fatalf("got %d messages, the first %x", len(replies), replies[0].Raw)
			}
		}
	}
	expectInStep(t, p.Client)
	p.hitAfter(total, total)
}

func TestCancelDuringAReplay(t *testing.T) {
	p := plainSite(t, "--rules", "extended").pair(t, tdstest.Options{})
	want := p.warm(batch(large))
	must(t, p.SendBatch(0, large))
	first, err := p.NextPacket()
	if must(t, err); !bytes.HasPrefix(want.Raw, first.Payload()) {
		t.Fatalf("want the start of a hit, got %x", first)
	}
	cancelMidway(t, p.Client)
	expectInStep(t, p.Client)
	p.hitAfter(batch(large), batch(large))
}

func TestCancelWhileWaitingForAnotherFill(t *testing.T) {
	s, shim := shimmedSite(t)
	leader, waiter := s.pair(t, tdstest.Options{}), s.pair(t, tdstest.Options{})
	waiter.miss(batch("SELECT COUNT(*) FROM dbo.sales")) // so that it needs no probe of its own
	runs, hold := shim.Count(testbed.Marked("AS total")), shim.HoldReply(t, testbed.Marked("AS total"))
	must(t, leader.SendBatch(0, testbed.Total))
	hold.Wait()
	must(t, waiter.SendBatch(0, testbed.Total))
	expectEndThenAcknowledgement(t, waiter.Cancel())
	if runs.Load() != 1 {
		t.Errorf("the query ran %d times", runs.Load())
	}
	hold.Release()
	must(t, leader.Read().Err())
	expectInStep(t, waiter.Client)
	waiter.hitAfter(batch("SELECT 1"), total)
}

func TestCancelDuringASessionProbe(t *testing.T) {
	s, shim := shimmedSite(t)
	p := s.pair(t, tdstest.Options{})
	p.same(batch("SET NOCOUNT ON"))
	hold := shim.HoldReply(t, func(r *testbed.Request) bool { return !r.Monitor })
	must(t, p.SendBatch(tds.StatusReset, testbed.Total))
	hold.Wait()
	must(t, p.SendAttention())
	hold.Release()
	// The cancel may lose the race, but none of the probe's rows may reach the client.
	want := p.direct.Reset().Batch(testbed.Total).Text()
	for acknowledged := false; !acknowledged; {
		got := p.Read()
		if acknowledged = got.AcknowledgesAttention(); got.Text() != "" && got.Text() != want {
			t.Errorf("got %s", got.Text())
		}
	}
	expectInStep(t, p.Client)
	p.hitAfter(total, total)
}

func TestCancelWhileTheMonitorIsStuck(t *testing.T) {
	s, shim := shimmedSite(t)
	p := s.pair(t, tdstest.Options{})
	p.warm(total)
	hold := shim.HoldRequest(t, testbed.FromMonitor)
	must(t, p.SendBatch(0, testbed.Total))
	hold.Wait()
	if replies := p.Cancel(); isHit(replies[0]) {
		t.Error("a hit that no probe confirmed")
	}
	expectInStep(t, p.Client)
}

func TestHalfSentRequestNeverRuns(t *testing.T) {
	p := newSite(t, testbed.NewEmbedded(t), nil).pair(t, tdstest.Options{})
	padding := strings.Repeat(" ", 5000)
	want := p.warm(batch(testbed.Total + padding))
	for _, sql := range []string{testbed.Total, testbed.Raise, "ALTER DATABASE CURRENT SET RESULT_SET_CACHING OFF"} {
		got := p.same(func(c *tdstest.Client) tdstest.Reply {
			must(t, c.SendBatch(tds.StatusIgnore, sql+padding))
			return c.Read()
		})
		if len(got.Tokens) != 1 || got.Dones[0].Status != tds.DoneError {
			t.Errorf("%s: got %x", sql, got.Raw)
		}
	}
	if got := p.same(total); got.Text() != want.Text() || !isHit(got) {
		t.Errorf("got %s, hit %t", got.Text(), isHit(got))
	}
}

// A server may ignore the reset along with the request, and the proxy would then misjudge the session.
func TestHalfSentRequestKeepsItsReset(t *testing.T) {
	s, stores := newSite(t, testbed.NewEmbedded(t), nil), batch(testbed.Stores)
	p := s.pair(t, tdstest.Options{})
	p.Exec("SET ROWCOUNT 1")
	must(t, p.SendBatch(tds.StatusReset|tds.StatusIgnore, testbed.Stores+strings.Repeat(" ", 5000)))
	if got := p.Read(); len(got.Dones) != 1 || got.Dones[0].Status != tds.DoneError {
		t.Errorf("got %x", got.Raw)
	}
	p.Exec(testbed.Stores)
	if got := s.pair(t, tdstest.Options{}).same(stores); !isHit(got) {
		t.Error("want a hit on what the reset session has stored")
	}
}
