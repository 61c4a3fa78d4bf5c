package tdstest

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/tdscache/tdscache/tds"
)

func TestClientAndServerAgreeInEveryMode(t *testing.T) {
	long := strings.Repeat("x", 20_000)
	for name, o := range map[string]Options{
		"plain":         {PacketSize: 512},
		"login-only":    {Encryption: tds.TLSLoginOnly, Features: tds.Features{{ID: tds.FeatureFedAuth, Data: make([]byte, 9000)}}},
		"full":          {Encryption: tds.TLSFull, PacketSize: 8000},
		"strict":        {Strict: true, Version: tds.Version80},
		"MARS":          {MARS: true},
		"MARS over TLS": {MARS: true, Encryption: tds.TLSFull},
	} {
		t.Run(name, func(t *testing.T) {
			login := Steps(ReadLogin(Offer{Encryption: tds.TLSLoginOnly, MARS: true}), GrantLogin(nil))
			if o.MARS {
				login = Steps(login, AcceptStream())
			}
			server := Serve(t, login,
				ExpectBatch(long), Respond(Rows([]tds.Value{tds.Int(1), tds.Text(long)})),
				ExpectRPC(tds.ProcExecuteSQL), Respond(Error(208, "no such table")))
			c := Dial(t, server.Addr(), o)
			if got := c.Reset().Batch(long).Text(); got != "1|"+long {
				t.Errorf("got %.20s", got)
			}
			if r := c.RPC(ExecuteSQL("select @a", Param("@a", tds.Int(1)))); r.Err() == nil || !r.HasMessage("no such table") {
				t.Errorf("got %+v", r.Messages)
			}
			seen := server.Requests()
			if seen[0].Status != tds.StatusReset || seen[1].Status != 0 || seen[1].Calls[0].Params[1].Value != tds.Text("@a int") {
				t.Errorf("the server saw %v, then %+v", seen[0].Header, seen[1].Calls)
			}
		})
	}
}

func TestCancelReadsUpToTheAcknowledgement(t *testing.T) {
	begin := tds.EnvChange{Type: tds.EnvBeginTransaction, Transaction: 9}.Append(nil)
	server := Serve(t, AcceptLogin(), ExpectBatch("q"), RespondPart(begin),
		Expect(tds.PacketAttention), Respond(Done(0)), Respond(Done(tds.DoneAttention)))
	c := Dial(t, server.Addr(), Options{})
	if err := c.SendBatch(0, "q"); err != nil {
		t.Fatal(err)
	}
	if replies := c.Cancel(); len(replies) != 2 || !replies[0].HasEnvChange(tds.EnvBeginTransaction) || c.Transaction != 9 {
		t.Errorf("%d replies, transaction %d", len(replies), c.Transaction)
	}
}

func TestARefusedLoginIsAMessage(t *testing.T) {
	_, err := Connect(Serve(t, ReadLogin(Offer{}), RefuseLogin()).Addr(), Options{User: "ann"})
	if m, ok := errors.AsType[tds.Message](err); !ok || m.Number != 18456 {
		t.Errorf("got %v", err)
	}
}

// failures stands in for a test that is meant to fail.
type failures struct {
	testing.TB
	mu   sync.Mutex
	text string
}

func (f *failures) Errorf(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.text += fmt.Sprintf(format, args...)
}

func TestLeavingTheScriptFailsTheTest(t *testing.T) {
	for want, batches := range map[string][]string{
		`got batch "b", want batch "a"`:        {"b"},
		`got batch "a" after the script's end`: {"a", "a"},
		`waiting for batch "a"`:                {},
	} {
		var f failures
		t.Run(want, func(t *testing.T) {
			f.TB = t
			c := Dial(t, Serve(&f, AcceptLogin(), ExpectBatch("a"), Respond(Done(0))).Addr(), Options{})
			for _, text := range batches {
				_ = c.SendBatch(0, text)
				_, _ = c.Receive() // returns once the server has judged the batch
			}
		})
		if !strings.Contains(f.text, want) {
			t.Errorf("reported %q, want %q", f.text, want)
		}
	}
}

func TestStreamsAreAnsweredSeparately(t *testing.T) {
	echo := Answer(func(r Request) []byte { return Rows([]tds.Value{tds.Text(r.Text)}) })
	server := Serve(t, ReadLogin(Offer{MARS: true}), GrantLogin(nil), OnEachStream(echo))
	first, long := Dial(t, server.Addr(), Options{MARS: true}), strings.Repeat("x", 50_000)
	if err := first.SendBatch(0, long); err != nil {
		t.Fatal(err)
	}
	if got := first.Stream().Batch("second").Text(); got != "second" || first.Read().Text() != long {
		t.Errorf("the second stream got %.20q, or the first lost its reply", got)
	}
}
