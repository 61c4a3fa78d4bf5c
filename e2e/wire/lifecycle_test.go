package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	requests "github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

func expectHangUp(t *testing.T, c *tdstest.Client) {
	t.Helper()
	if got, err := c.Receive(); !errors.Is(err, io.EOF) {
		t.Errorf("want a hang-up, got %x, %v", got.Raw, err)
	}
}

func expectRefusal(t *testing.T, addr string, o tdstest.Options, want string) {
	t.Helper()
	if _, err := tdstest.Connect(addr, o); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestBackendRestart(t *testing.T) {
	// A login waits for a backend that is away for half of this.
	s := newSite(t, testbed.NewEmbedded(t), nil, "--login-timeout", "3s")
	plain, mars := s.pair(t, tdstest.Options{}), s.pair(t, tdstest.Options{MARS: true})
	plain.warm(total)
	mars.same(total)
	s.Warehouse.Close()
	expectHangUp(t, plain.Client)
	expectHangUp(t, mars.Client)
	expectRefusal(t, s.Listen, s.options(tdstest.Options{Encryption: tds.TLSFull}), "cannot reach")

	s.Reincarnate(t)
	s.Sample(t)
	s.Exec(t, testbed.Raise)
	p := s.pair(t, tdstest.Options{})
	p.miss(total)
	testbed.Eventually(t, "the monitor to reconnect", func() bool { return isHit(p.same(total)) })
}

func TestLastWordsOfAKilledSessionArrive(t *testing.T) {
	words := tdstest.Error(596, "Cannot continue the execution because the session is in the kill state.")
	_, addr := relayTo(t, nil, tdstest.Expect(tds.PacketBatch), tdstest.Respond(words), tdstest.HangUp())
	c := tdstest.Dial(t, addr, tdstest.Options{})
	if got := c.Batch("SELECT 1"); string(got.Raw) != string(words) {
		t.Errorf("got %x", got.Raw)
	}
	expectHangUp(t, c)
}

func TestSIGTERMLetsRunningRequestsFinish(t *testing.T) {
	s, shim := shimmedSite(t)
	busy, idle := s.pair(t, tdstest.Options{}), s.pair(t, tdstest.Options{})
	hold := shim.HoldRequest(t, testbed.Marked("AS total"))
	must(t, busy.SendBatch(0, testbed.Total))
	hold.Wait()
	s.Terminate(t)
	expectHangUp(t, idle.Client)
	if canConnect(s.Listen, s.options(tdstest.Options{})) || s.Exited() {
		t.Error("want a proxy that still runs, and takes no one new")
	}
	hold.Release()
	if got, want := visible(busy.Read()), visible(total(busy.direct)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	expectHangUp(t, busy.Client)
	if code := s.ExitCode(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestShutdownDoesNotWaitForEver(t *testing.T) {
	running := make(chan struct{})
	process, addr := relayTo(t, []string{"--shutdown-timeout", "50ms"}, tdstest.Expect(tds.PacketBatch), tdstest.Signal(running))
	c := tdstest.Dial(t, addr, tdstest.Options{})
	must(t, c.SendBatch(0, "WAITFOR DELAY '10:00'"))
	<-running
	process.Stop(t)
	expectHangUp(t, c)
}

func TestConnectionAndLoginTimeLimits(t *testing.T) {
	_, addr := relayTo(t, []string{"--max-connections", "2", "--login-timeout", "1s"}, tdstest.Answer(func(tdstest.Request) []byte { return tdstest.Rows([]tds.Value{tds.Int(42)}) }))
	first := tdstest.Dial(t, addr, tdstest.Options{})
	silent, err := net.Dial("tcp", addr)
	must(t, err)
	defer silent.Close()
	expectRefusal(t, addr, tdstest.Options{Encryption: tds.TLSFull}, "the limit of 2 connections is reached (--max-connections)")

	_, err = io.ReadAll(silent)
	must(t, err)
	testbed.Eventually(t, "the silent client's place", func() bool { return canConnect(addr, tdstest.Options{}) })
	expectInStep(t, first) // the time limit ends with the login
}

func TestStatementsPastTheAnalysisLimitsAreForwarded(t *testing.T) {
	// The warehouse has the same limit on nesting, so the facade answers.
	const marker = "SELECT 'deep'"
	rows := tdstest.Rows([]tds.Value{tds.Text("deep")})
	p := facade{answer: func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		if strings.HasPrefix(r.Text, marker) {
			return rows
		}
		return pass()
	}}.site(t, testbed.Traffic.Flag()).pair(t, tdstest.Options{})

	p.warm(batch(testbed.Total + strings.Repeat(" ", requests.MaxAnalyzed/2-10_000)))
	padding := strings.Repeat(" ", requests.MaxAnalyzed/2+5000)
	p.miss(batch(testbed.Total + padding))
	if reason := p.site.history(t)[0]; !strings.HasPrefix(reason, "request_too_large") {
		t.Errorf("got %q", reason)
	}
	// What the request has set is unknown until a reset.
	p.miss(total)
	p.hitAfter(pooled(total), total)
	p.Exec(padding + testbed.Raise)
	p.warm(pooled(total))

	for _, deep := range []string{
		strings.Repeat("(", 200_000) + "1" + strings.Repeat(")", 200_000),
		strings.Repeat("(SELECT ", 50_000) + "1" + strings.Repeat(")", 50_000),
		strings.Repeat("- ", 200_000) + "1",
	} {
		for range 2 {
			if got := p.Exec(marker + ", " + deep + " FROM dbo.sales"); string(got.Raw) != string(rows) {
				t.Errorf("got %x", got.Raw)
			}
		}
	}
}

func TestBrokenRequestEndsOnlyItsSession(t *testing.T) {
	s := newSite(t, testbed.NewEmbedded(t), nil)
	bystander := s.pair(t, tdstest.Options{})
	for _, broken := range [][]byte{
		{0x01, 0x01, 0, 3, 0, 0, 0, 0},                                  // shorter than its header
		{0x63, 0x01, 0, 8, 0, 0, 0, 0},                                  // no such type
		{0x01, 0x00, 0, 9, 0, 0, 0, 0, 1, 0x03, 0x01, 0, 8, 0, 0, 0, 0}, // a batch that turns into an RPC
	} {
		c := tdstest.Dial(t, s.Listen, s.options(tdstest.Options{}))
		_, err := c.Write(broken)
		must(t, err)
		expectHangUp(t, c)
	}
	// Where the packets are sound, it is for the server to say what is wrong.
	truncated := append(tds.AppendHeaders(nil, tds.PacketRPC, tds.Dialect{}, 0), 0xFF, 0xFF, 10, 0, 0, 0, 9)
	got := s.pair(t, tdstest.Options{}).same(func(c *tdstest.Client) tdstest.Reply {
		must(t, c.Send(tds.Header{Type: tds.PacketRPC}, truncated))
		return c.Read()
	})
	if got.Err() == nil {
		t.Errorf("got %x", got.Raw)
	}
	bystander.warm(total)
}

func TestEmptyPacketsCountTowardsTheAnalysisLimit(t *testing.T) {
	_, addr := relayTo(t, nil, tdstest.Expect(tds.PacketBatch), tdstest.Respond(tdstest.Done(0)), func(p *tdstest.Peer) error {
		if _, err := p.NextPacket(); err != nil {
			return err
		}
		_ = p.Send(tdstest.Error(1, "arrived"))
		_, _ = checksum(p.NextPacket) // until the connection ends
		return tdstest.HangUp()(p)
	})
	c := tdstest.Dial(t, addr, tdstest.Options{})
	c.Exec("SELECT 1")
	empty := []byte{byte(tds.PacketBatch), 0, 0, tds.HeaderSize, 0, 0, 0, 0}
	_, err := c.Write(bytes.Repeat(empty, requests.MaxAnalyzed/len(empty)+1))
	must(t, err)
	if got := c.Read(); !got.HasMessage("arrived") {
		t.Errorf("got %x", got.Raw)
	}
}
