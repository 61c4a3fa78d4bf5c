package e2e

import (
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// borrower returns a new session that would need no probe of its own for the query.
func (b *busy) borrower(as testbed.Option, query string, setUp ...string) *testbed.Conn {
	b.t.Helper()
	connect := func() *testbed.Conn {
		c := b.Connect(b.t, as, b.Through)
		c.Exec(setUp...)
		return c
	}
	testbed.Eventually(b.t, "a new session that is asked nothing", func() bool {
		c := connect()
		defer c.Close()
		requests, result := b.sent(c, query)
		return result.Hit && requests == "monitor"
	})
	return connect()
}

func TestAWithdrawnRightEndsWhatSessionsShare(t *testing.T) {
	b := newBusy(t, testbed.Auto)
	ann := reader(t, b.Backend, "ann")
	b.Exec(t, "CREATE ROLE readers", "GRANT SELECT ON dbo.sales TO readers")
	for grant, withdraw := range map[string]string{
		"GRANT SELECT ON dbo.sales TO ann":  "REVOKE SELECT ON dbo.sales FROM ann",
		"ALTER ROLE readers ADD MEMBER ann": "ALTER ROLE readers DROP MEMBER ann",
	} {
		b.Exec(t, grant)
		used, unused := b.borrower(ann, total), b.Connect(t, ann, b.Through)
		b.takes(used, total, "monitor")
		b.Exec(t, withdraw)
		for _, c := range []*testbed.Conn{unused, used, b.Connect(t, ann, b.Through)} {
			if got := c.Run(total); got.Hit || got.ServerError().Number == 0 {
				t.Fatalf("after %s: %v", withdraw, got)
			}
		}
	}
}

func TestOnlyTheSameSetUpIsShared(t *testing.T) {
	const weekday = "SELECT DATEPART(weekday, sold) AS day FROM dbo.sales WHERE id = 1"
	b := newBusy(t, testbed.Auto, "--rules=extended")
	b.takes(b.borrower(nil, weekday, "SET DATEFIRST 7", "BEGIN TRAN"), weekday, "monitor")
	b.Exec(t, "CREATE TABLE dbo.first (day int)", "INSERT INTO dbo.first VALUES (7)")
	fromTable := "DECLARE @day int = (SELECT day FROM dbo.first); SET DATEFIRST @day"
	for range 3 {
		c := b.Connect(t, b.Through)
		c.Exec(fromTable)
		b.warm(c, weekday, "monitor")
	}
	b.Exec(t, "UPDATE dbo.first SET day = 3")
	for _, setUp := range []string{"SET DATEFIRST 1", fromTable} {
		s := b.Session(t, testbed.With("app name", b.Target().Params.Get("app name")))
		s.Both(setUp)
		s.Warm(weekday)
	}
}

func TestATransactionAfterAnotherNeedsNoProbe(t *testing.T) {
	b := newBusy(t, testbed.Auto, "--rules=extended")
	c := b.Connect(t, b.Through)
	c.Exec("BEGIN TRAN")
	testbed.Eventually(t, "a transaction that is asked nothing", func() bool {
		c.Exec("COMMIT", "BEGIN TRAN")
		requests, result := b.sent(c, total)
		return result.Hit && requests == "monitor"
	})
	before := c.Query(total)
	c.Exec(raise)
	if got := c.Query(total); got.Hit || got.Same(before) {
		t.Fatalf("after its own write: %v", got)
	}
	c.Exec("ROLLBACK", "BEGIN TRAN")
	b.warm(c, total, "monitor")
}

// A remembered refusal says that a query is harmless, when its table has become a view that changes the session.
func TestARememberedRefusalHidesNoChangeOfSettings(t *testing.T) {
	const nulls, tiny = "SELECT COUNT(*) AS n FROM dbo.sales WHERE store_id + NULL = NULL", "SELECT n FROM dbo.tiny"
	b := newBusy(t, testbed.Auto, "--min-table-rows=10")
	onlyOnBabelfish(t, b.Backend)
	b.Exec(t, "CREATE TABLE dbo.tiny (n int)")
	c := b.Connect(t, b.Through)
	b.warm(c, total, "monitor")
	b.warm(c, tiny, "query")
	b.Exec(t, "DROP TABLE dbo.tiny", "CREATE VIEW dbo.tiny AS SELECT set_config('transform_null_equals', 'on', false) AS n")
	c.Query(tiny)
	equal(t, "in the changed session", c.Value(nulls), "20")
	equal(t, "in another", b.Session(t).Warm(nulls).Value(), "0")
}
