package extended

import (
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

func TestSettingsAreInTheKey(t *testing.T) {
	bed := newBed(t, nil)
	strict := bed.Bed(t)
	for set, query := range map[string]string{
		"SET QUOTED_IDENTIFIER OFF": `SELECT "region" FROM dbo.stores WHERE id = 1`,
		"SET DATEFIRST 3":           "SELECT DATEPART(weekday, sold) FROM dbo.sales WHERE id = 1",
		"SET DATEFIRST 4":           "SELECT @@DATEFIRST FROM dbo.sales WHERE id = 1",
		"SET DATEFORMAT dmy":        "SELECT COUNT(*) FROM dbo.sales WHERE sold < CAST('10/01/2024' AS datetime)",
		"SET LANGUAGE British":      "SELECT COUNT(*) FROM dbo.sales WHERE sold < CAST('11/01/2024' AS datetime)",
		"SET ROWCOUNT 2":            testbed.Stores,
	} {
		t.Run(set, func(t *testing.T) {
			if bed.Platform == testbed.Babelfish && (set == "SET LANGUAGE British" || set == "SET DATEFORMAT dmy") {
				t.Skip("this query is written for SQL Server's reading of dates")
			}
			usual, s, other := bed.Session(t), bed.Session(t), bed.Session(t)
			before := usual.Warm(query)
			s.Both(set)
			equal(t, "the same answer under both settings", s.Warm(query).Same(before), false)
			other.Both(set)
			other.Hit(query)
			usual.Hit(query)
			s.Recycle()
			s.Direct.Recycle()
			s.Same(query)

			refused := strict.Session(t)
			refused.Both(set)
			refused.Uncached(eligibility.SessionSetting, testbed.Total)
		})
	}
}

func TestRowCountThatIsNotKnown(t *testing.T) {
	s := newBed(t, nil).Session(t)
	s.Both("SET ROWCOUNT 0")
	s.Warm(testbed.Stores)
	s.Both("DECLARE @n int = 2; SET ROWCOUNT @n")
	s.Uncached(eligibility.SessionMode, testbed.Stores)
	s.Both("SET ROWCOUNT 0")
	s.Hit(testbed.Stores)
}

func TestEffectiveUserDecides(t *testing.T) {
	bed := newBed(t, nil)
	bed.Need(t, testbed.ExecuteAs)
	bed.Exec(t, "CREATE SCHEMA east", "CREATE TABLE east.stores (id int)",
		"CREATE USER ann WITHOUT LOGIN", "CREATE USER bob WITHOUT LOGIN WITH DEFAULT_SCHEMA = east", "CREATE USER eve WITHOUT LOGIN",
		"GRANT SELECT ON dbo.stores TO ann", "GRANT SELECT ON east.stores TO bob")
	const query = "SELECT COUNT(*) FROM stores"
	s := bed.Session(t)
	s.Warm(query)
	s.Both("EXECUTE AS USER = 'ann'")
	equal(t, "ann's stores", s.Warm(query).Value(), "3")
	s.Both("REVERT", "EXECUTE AS USER = 'bob'")
	equal(t, "bob's stores", s.Warm(query).Value(), "0")
	s.Both("REVERT", "EXECUTE AS USER = 'eve'")
	s.Fails(query)
	s.Both("REVERT")
	s.Hit(query)

	refused := bed.Bed(t).Session(t)
	refused.Both("EXECUTE AS USER = 'ann'")
	refused.Uncached(eligibility.Impersonation, query)
}

func TestOpenTransaction(t *testing.T) {
	bed := newBed(t, []string{createTotals})
	s := bed.Session(t)
	s.Both("BEGIN TRAN")
	s.Warm(testbed.Total)
	s.Warm(callTotals)
	s.Same("SELECT GETDATE() FROM dbo.stores WHERE 1 = 0")
	s.Hit(testbed.Total)
	bed.Exec(t, testbed.Raise)
	equal(t, "total after another's commit", s.Warm(testbed.Total).Value(), "2101.00")
	equal(t, "@@TRANCOUNT", s.Same("SELECT @@TRANCOUNT").Value(), "1")

	s.Exec(testbed.Raise)
	equal(t, "total with its own write", s.Relayed(eligibility.UnsafeTransaction, testbed.Total).Value(), "2102.00")
	s.Both("ROLLBACK", "BEGIN TRAN")
	s.Same(testbed.Total)
	equal(t, "total in the next transaction", s.Hit(testbed.Total).Value(), "2101.00")

	s.Both("COMMIT", "SET TRANSACTION ISOLATION LEVEL SNAPSHOT", "BEGIN TRAN")
	s.Relayed(eligibility.UnsafeTransaction, testbed.Total)

	refused := bed.Bed(t).Session(t)
	refused.Both("BEGIN TRAN")
	refused.Uncached(eligibility.ExplicitTransaction, testbed.Total)
}

// Babelfish announces neither the start nor the end of a transaction that a batch begins.
func TestCommitVoidsWhatWasStoredDuringTheTransaction(t *testing.T) {
	bed := newBed(t, nil, testbed.Traffic.Flag())
	s, writer := bed.Session(t), bed.Connect(t, bed.Through)
	writer.Exec("BEGIN TRAN", testbed.Raise)
	equal(t, "total before the commit", s.Miss(testbed.Total).Value(), "2100.00")
	writer.Exec("COMMIT")
	equal(t, "total after the commit", s.Warm(testbed.Total).Value(), "2101.00")
}

// pyodbc begins a transaction at login, prepares each query, and chains a new transaction to each commit.
func TestDriversOwnTransaction(t *testing.T) {
	c := newTwins(t, newBed(t, nil))
	query := func(id int) request {
		return prepared(0, "SELECT region FROM dbo.stores WHERE id = @P1", integer("@P1", id))
	}
	c.succeed(transact("begin", tds.TransactionRequest{Op: tds.TransactionBegin}))
	equal(t, "region", c.warm(query(2)).Text(), "South")
	c.succeed(batch("SELECT @@ROWCOUNT"))
	c.succeed(transact("commit", tds.TransactionRequest{Op: tds.TransactionCommit, Chain: true}))
	equal(t, "region", c.warm(query(1)).Text(), "North")
}

// The handle that comes with a hit is prepared by the proxy, and must run as the client's own would.
func TestHandleFromAHitRunsOnAMiss(t *testing.T) {
	bed := newBed(t, []string{createTotals})
	for _, text := range []string{"SELECT store_id, SUM(amount) FROM dbo.sales GROUP BY store_id ORDER BY 1 -- by store", callTotals} {
		c := newTwins(t, bed)
		c.warm(prepared(0, text))
		handles := map[*tdstest.Client]tds.Param{}
		prepare := request{text, func(client *tdstest.Client) tdstest.Reply {
			reply := client.RPC(tds.Call{ID: tds.ProcPrepExec, Params: []tds.Param{output(""), nvarchar("", ""), nvarchar("", text)}})
			handles[client], reply.ReturnValues = tdstest.Param("", reply.ReturnValues[0].Value), nil
			return reply
		}}
		equal(t, "a hit on sp_prepexec", isHit(c.succeed(prepare)), true)
		bed.Exec(t, testbed.Raise)
		execute := request{text, func(client *tdstest.Client) tdstest.Reply {
			return client.RPC(tds.Call{ID: tds.ProcExecute, Params: []tds.Param{handles[client]}})
		}}
		equal(t, "a hit after the write", isHit(c.succeed(execute)), false)
		c.succeed(batch("SELECT @@ROWCOUNT"))
	}
}

func TestSelectThatWouldOpenATransactionHits(t *testing.T) {
	s := newBed(t, nil).Session(t)
	s.Warm(testbed.Total)
	s.Both("SET IMPLICIT_TRANSACTIONS ON")
	for range 2 {
		s.Hit(testbed.Total)
		equal(t, "@@TRANCOUNT", s.Same("SELECT @@TRANCOUNT").Value(), "1")
		s.Hit(testbed.Total)
		s.Both("IF @@TRANCOUNT > 0 COMMIT TRAN")
	}
}
