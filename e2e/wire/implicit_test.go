package wire

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// These are the texts of Microsoft's JDBC driver.
var (
	autocommitOff = batch("set implicit_transactions on ")
	autocommitOn  = batch("set implicit_transactions off IF @@TRANCOUNT > 0 COMMIT TRAN ")
	commit        = batch("IF @@TRANCOUNT > 0 COMMIT TRAN")
	rollback      = batch("IF @@TRANCOUNT > 0 ROLLBACK TRAN")
	depth         = batch("SELECT @@TRANCOUNT")
)

// opens runs a transaction's first query, which must leave both connections alike.
func (p pair) opens(r request, wantHit bool) {
	p.t.Helper()
	if got := p.same(r); isHit(got) != wantHit {
		p.t.Fatalf("hit: %t, because of %v", isHit(got), p.site.history(p.t))
	}
	if (p.Transaction != 0) != (p.direct.Transaction != 0) {
		p.t.Fatalf("the client was told of transaction %d, and directly of %d", p.Transaction, p.direct.Transaction)
	}
	if got := p.same(depth).Text(); got != "1" {
		p.t.Fatalf("@@TRANCOUNT is %s", got)
	}
}

func TestFirstQueryOfAnImplicitTransactionHits(t *testing.T) {
	s := plainSite(t, "--rules=extended")
	p, other, handles := s.pair(t, tdstest.Options{}), s.pair(t, tdstest.Options{}), statement{}
	testbed.Eventually(t, "the monitor", func() bool { return isHit(other.same(batch(testbed.Stores))) })
	p.same(autocommitOff)
	p.opens(total, false)
	p.same(commit)
	p.opens(total, true)
	p.same(rollback)
	if got := other.same(total); !isHit(got) || len(got.EnvChanges) > 0 {
		t.Errorf("with autocommit: hit %t, changes %v", isHit(got), got.EnvChanges)
	}

	p.opens(rpc(tdstest.ExecuteSQL(byID, id(3))), false)
	for _, r := range []request{handles.prepared(prepExec(byID, "@id int", id(3))), handles.with(call(tds.ProcExecute, id(3)))} {
		p.same(commit)
		p.opens(r, true)
	}

	s.Exec(t, "CREATE FUNCTION dbo.twice(@n int) RETURNS int AS BEGIN RETURN 2 * @n END")
	for _, wantHit := range []bool{false, true} {
		p.same(commit)
		p.opens(batch("SELECT MAX(dbo.twice(id)) FROM dbo.sales"), wantHit)
	}

	// A write belongs to the transaction that the hit has opened, even once autocommit is back on.
	before := other.hitAfter(total, total).Text()
	p.same(commit)
	p.opens(total, true)
	p.Exec("set implicit_transactions off")
	p.Exec(testbed.Raise)
	if got := p.Exec(testbed.Total); isHit(got) || got.Text() == before {
		t.Errorf("the transaction does not see its own write: %s", got.Text())
	}
	rollback(p.Client)
	if got := other.same(total).Text(); got != before {
		t.Errorf("after the rollback: %s, want %s", got, before)
	}
}

func TestImplicitTransactionCostsOneRequestOfOurs(t *testing.T) {
	bed := testbed.New(t, "--rules=extended")
	s := site{bed.Backend, bed.Proxy}
	var requests atomic.Int32
	bed.Shim.OnRequest(func(r *testbed.Request) {
		if !r.Monitor {
			requests.Add(1)
		}
	})
	for name, round := range map[string][]request{"Spring": {autocommitOff, total, commit, autocommitOn}, "a pool without autocommit": {total, commit}} {
		p := s.pair(t, tdstest.Options{})
		p.same(autocommitOff)
		run := func() (hits int) {
			requests.Store(0)
			for _, r := range round {
				if isHit(p.same(r)) {
					hits++
				}
			}
			return hits
		}
		for range 5 {
			run()
		}
		if hits := run(); hits != 1 || int(requests.Load()) != len(round) {
			t.Errorf("%s: %d hits, and %d requests at the backend for the client's %d", name, hits, requests.Load(), len(round))
		}
	}
}

func TestImplicitTransactionIsLeftToTheBackendWhereItIsInDoubt(t *testing.T) {
	s := plainSite(t, "--rules=extended")
	s.Exec(t, "CREATE FUNCTION dbo.sold() RETURNS int AS BEGIN RETURN (SELECT COUNT(*) FROM dbo.sales) END")
	for _, c := range []struct{ setUp, query, reason string }{
		{"SET NOCOUNT OFF", "DECLARE @n int = 0; IF @n = 1 SELECT COUNT(*) FROM dbo.sales ELSE SELECT 0", "IMPLICIT_TRANSACTIONS"},
		{"SET NOCOUNT OFF", "SELECT dbo.sold()", "IMPLICIT_TRANSACTIONS"},
		{"SET NOCOUNT OFF", "WITH unused AS (SELECT id FROM dbo.sales) SELECT 5", "IMPLICIT_TRANSACTIONS"},
		{"SET TRANSACTION ISOLATION LEVEL SNAPSHOT", testbed.Total, "READ COMMITTED"},
	} {
		p := s.pair(t, tdstest.Options{})
		p.same(batch(c.setUp))
		p.warm(batch(c.query))
		p.same(autocommitOff)
		for range 2 {
			p.miss(batch(c.query))
			if reason := s.history(t)[0]; !strings.Contains(reason, c.reason) {
				t.Errorf("%s: %s", c.query, reason)
			}
			p.same(depth)
			p.same(commit)
		}
	}
}

// A server may end the transaction's start with a DONE of its own, and say that the session can no longer be recovered.
func TestStartOfATransactionIsNotStoredButReachesItsClient(t *testing.T) {
	unrecoverable := []byte{byte(tds.TokenSessionState), 8, 0, 0, 0, 1, 0, 0, 0, 0, 9, 1, 0}
	doneSize := len(tdstest.Done(0))
	s := facade{answer: func(_ *tdstest.Peer, _ tdstest.Request, pass func() []byte) []byte {
		raw := pass()
		reply, _ := tds.DecodeReply(raw, tds.Dialect{})
		if len(reply.EnvChanges) == 0 || reply.EnvChanges[0].Type != tds.EnvBeginTransaction {
			return raw
		}
		begun, last := reply.Tokens[0].End, len(raw)-doneSize
		return slices.Concat(raw[:begun], tdstest.Done(tds.DoneMore), raw[begun:last], unrecoverable, raw[last:])
	}}.site(t, "--rules=extended")
	p := s.pair(t, tdstest.Options{})
	autocommitOff(p.Client)
	for _, wantHit := range []bool{false, true} {
		got := total(p.Client)
		if isHit(got) != wantHit || p.Transaction == 0 || !bytes.HasSuffix(got.Raw[:len(got.Raw)-doneSize], unrecoverable) {
			t.Errorf("hit: %t, transaction %d, reply %x", isHit(got), p.Transaction, got.Raw)
		}
		commit(p.Client)
	}
	if got := s.pair(t, tdstest.Options{}).same(total); !isHit(got) || bytes.Contains(got.Raw, unrecoverable) {
		t.Errorf("with autocommit: hit %t, reply %x", isHit(got), got.Raw)
	}
}
