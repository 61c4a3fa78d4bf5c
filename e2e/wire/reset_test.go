package wire

import (
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

func TestPooledHitIsAcknowledgedFirst(t *testing.T) {
	p := plainSite(t).pair(t, tdstest.Options{})
	for _, r := range []request{total, rpc(tdstest.ExecuteSQL(byID, id(3)))} {
		got := p.warm(pooled(r))
		if got.Tokens[0].Type != tds.TokenEnvChange || !got.HasEnvChange(tds.EnvResetAck) || got.SPID != p.Login.SPID {
			t.Errorf("SPID %d, reply %x", got.SPID, got.Raw)
		}
		// The reset that follows a hit must not be acknowledged twice.
		p.miss(batch("SELECT @@TRANCOUNT"))
	}
}

func TestDeferredResetReachesTheBackendFirst(t *testing.T) {
	seen := make(chan tdstest.Request, 100)
	s := facade{answer: func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		seen <- r
		return pass()
	}}.site(t)
	for name, next := range map[string]request{
		"a batch":        batch("SELECT 1"),
		"another reset":  pooled(batch("SELECT 1")),
		"a miss":         batch(testbed.Stores),
		"the last count": batch("SELECT @@ROWCOUNT"),
		"a pooled count": pooled(batch("SELECT @@ROWCOUNT")),
		"a prepared hit": rpc(prepExec(testbed.Total, "")),
		"a begun request": func(c *tdstest.Client) tdstest.Reply {
			return c.Transact(tds.TransactionRequest{Op: tds.TransactionBegin})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := s.pair(t, tdstest.Options{})
			p.hitAfter(pooled(rpc(tdstest.ExecuteSQL(testbed.Total))), pooled(rpc(tdstest.ExecuteSQL(testbed.Total))))
			p.hitAfter(pooled(total), pooled(total))
			for len(seen) > 0 {
				<-seen
			}
			if !isHit(p.same(pooled(total))) || len(seen) > 0 {
				t.Fatalf("want a hit that costs the session nothing; the backend got %d requests", len(seen))
			}
			p.same(next)
			if first := <-seen; first.Status&tds.StatusReset == 0 {
				t.Errorf("%v came before the reset", first)
			}
		})
	}
}

// Servers differ in what a reset restores, so the twin says what is right.
func TestNothingLeaksBetweenBorrowers(t *testing.T) {
	s := plainSite(t)
	other := s.NewDatabase(t)
	s.Exec(t, "USE "+other, "CREATE TABLE dbo.stores (id int, region varchar(20))", "INSERT INTO dbo.stores VALUES (9, 'Elsewhere')")
	stores, weekday := batch(testbed.Stores), batch("SELECT id, DATEPART(weekday, sold) AS d FROM dbo.sales ORDER BY id")
	for left, check := range map[string]string{
		"SET ROWCOUNT 1":  "SELECT @@ROWCOUNT",
		"SET NOCOUNT ON":  "SELECT @@OPTIONS",
		"SET DATEFIRST 3": "SELECT @@DATEFIRST",
		"SET FMTONLY ON":  "SELECT 1",
		"USE " + other:    "SELECT DB_NAME()",
		"SET TRANSACTION ISOLATION LEVEL SNAPSHOT":         isolation,
		"SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED": isolation,
		"SET IMPLICIT_TRANSACTIONS ON":                     "SELECT @@TRANCOUNT",
		"BEGIN TRAN":                                       "SELECT @@TRANCOUNT",
		"CREATE TABLE #mine (n int)":                       "SELECT CASE WHEN OBJECT_ID('tempdb..#mine') IS NULL THEN 'gone' ELSE 'kept' END",
	} {
		t.Run(left, func(t *testing.T) {
			p := s.pair(t, tdstest.Options{})
			p.hitAfter(pooled(weekday), pooled(weekday))
			p.hitAfter(pooled(stores), pooled(stores))
			p.same(batch(left))
			for _, r := range []request{pooled(stores), weekday, stores, pooled(weekday), pooled(stores), batch(check)} {
				p.same(r)
			}
			// What the borrower left must not have been stored for others either.
			s.pair(t, tdstest.Options{}).hitAfter(stores, stores)
		})
	}
}

const isolation = "SELECT transaction_isolation_level FROM sys.dm_exec_sessions WHERE session_id = @@SPID"

func TestResetOnAHitReleasesLocks(t *testing.T) {
	s := plainSite(t)
	p := s.pair(t, tdstest.Options{})
	before := p.warm(pooled(total))
	p.Exec("BEGIN TRAN; " + testbed.Raise)
	if got := p.Reset().Batch(testbed.Total); got.Text() != before.Text() || p.Transaction != 0 {
		t.Errorf("got %s in transaction %d, want %s", got.Text(), p.Transaction, before.Text())
	}
	// The proxy's client stays idle, and would block this for good.
	s.Exec(t, testbed.Raise)
	p.miss(pooled(total))
}

func TestResetEndsTheSessionsOwnSwitch(t *testing.T) {
	p := plainSite(t).pair(t, tdstest.Options{})
	p.warm(total)
	p.Exec("SET RESULT_SET_CACHING OFF")
	p.miss(total)
	p.hitAfter(pooled(total), total)
}

func TestResetThatKeepsTheTransactionIsForwarded(t *testing.T) {
	p := newSite(t, testbed.NewEmbedded(t), nil).pair(t, tdstest.Options{})
	before := p.warm(total)
	p.Exec("BEGIN TRAN; " + testbed.Raise)
	must(t, p.SendBatch(tds.StatusResetKeepTransaction, testbed.Total))
	if got := p.Read(); isHit(got) || got.Text() == before.Text() || !got.HasEnvChange(tds.EnvResetAck) {
		t.Errorf("want the transaction's own write, got %s", visible(got))
	}
	p.Exec("ROLLBACK")
}
