package extended

import (
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const (
	createTotals = "CREATE PROCEDURE dbo.totals AS " + testbed.Total
	callTotals   = "EXEC dbo.totals"
)

// redefine uses ALTER where there is one: Babelfish 4.2 has it for no procedure or function.
func redefine(t *testing.T, bed *testbed.Bed, c *testbed.Conn, kind, name, rest string) {
	t.Helper()
	if bed.Platform == testbed.Babelfish {
		c.Exec("DROP "+kind+" "+name, "CREATE "+kind+" "+name+" "+rest)
	} else {
		c.Exec("ALTER " + kind + " " + name + " " + rest)
	}
}

func TestProcedureReplaysResultsOutputsAndStatus(t *testing.T) {
	c := newTwins(t, newBed(t, []string{`CREATE PROCEDURE dbo.report @store int, @rows int OUTPUT AS BEGIN
		IF @store < 0 RETURN -1;
		SELECT region FROM dbo.stores WHERE id = @store;
		PRINT 'between';
		SELECT TOP 2 id FROM dbo.sales WHERE store_id = @store ORDER BY id;
		SELECT @rows = COUNT(*) FROM dbo.sales WHERE store_id = @store;
		RETURN @store + 40;
	END`}))
	first := procedure("dbo.report", integer("@store", 1), output("@rows"))
	hit := c.warm(first)
	equal(t, "rows", hit.Text(), "North\n3\n6")
	equal(t, "output", hit.ReturnValues[0].Value.Int(), 6)
	equal(t, "status", hit.ReturnStatuses[0], 41)

	equal(t, "status for another argument", c.warm(procedure("dbo.report", integer("@store", 2), output("@rows"))).ReturnStatuses[0], 42)
	equal(t, "status of an early return", c.warm(procedure("dbo.report", integer("@store", -1), output("@rows"))).ReturnStatuses[0], -1)
	equal(t, "outputs that were not asked for", len(c.warm(procedure("dbo.report", integer("@store", 1), integer("@rows", 0))).ReturnValues), 0)
	equal(t, "through EXEC", c.warm(batch("DECLARE @s int, @n int; EXEC @s = dbo.report 1, @n OUTPUT; SELECT @s, @n")).Text(), "North\n3\n6\n41|6")
	equal(t, "output through sp_executesql", c.warm(executeSQL("EXEC dbo.report 2, @n OUTPUT", output("@n"))).ReturnValues[0].Value.Int(), 7)

	c.bed.Exec(t, "DELETE FROM dbo.sales WHERE id = 3")
	equal(t, "output after a write", c.warm(first).ReturnValues[0].Value.Int(), 5)
}

func TestProcedureIsForwardedUnderFabric(t *testing.T) {
	newBed(t, []string{createTotals}, fabric).Session(t).Uncached(eligibility.ProcedureCall, callTotals)
}

func TestNestedCallsAreFollowed(t *testing.T) {
	for _, source := range []testbed.Source{testbed.Auto, testbed.Traffic} {
		t.Run(string(source), func(t *testing.T) {
			bed := newBed(t, []string{createTotals, "CREATE PROCEDURE dbo.outermost AS EXEC dbo.totals"}, source.Flag())
			s := bed.Session(t)
			const call = "EXEC dbo.outermost"
			equal(t, "total", s.Warm(call).Value(), "2100.00")
			s.Exec(testbed.Raise)
			equal(t, "total after a write", s.Warm(call).Value(), "2101.00")

			redefine(t, bed, s.Conn, "PROCEDURE", "dbo.totals", "AS SELECT COUNT(*) FROM dbo.stores")
			equal(t, "answer of the new body", s.Warm(call).Value(), "3")
			redefine(t, bed, s.Conn, "PROCEDURE", "dbo.totals", "AS UPDATE dbo.sales SET amount = amount + 1 WHERE id = 1; SELECT COUNT(*) FROM dbo.stores")
			s.Relayed(eligibility.ModuleWrites, call)
			equal(t, "total after two calls", s.Warm(testbed.Total).Value(), "2103.00")
		})
	}
}

func TestProceduresThatAreNotProvenRepeatable(t *testing.T) {
	bed := newBed(t, nil)
	s := bed.Session(t)
	for name, c := range map[string]struct {
		rest string
		rule eligibility.Rule
	}{
		"dynamic":     {"AS EXEC ('SELECT id FROM dbo.stores')", eligibility.DynamicSQL},
		"executesql":  {"AS EXEC sp_executesql N'SELECT id FROM dbo.stores'", eligibility.DynamicSQL},
		"rare_write":  {"AS IF 1 = 0 DELETE FROM dbo.stores; SELECT id FROM dbo.stores", eligibility.ModuleWrites},
		"random":      {"AS SELECT NEWID() FROM dbo.stores", eligibility.Nondeterministic},
		"other_user":  {"AS SELECT USER_NAME(id) FROM dbo.stores", eligibility.RuntimeConstant},
		"transaction": {"AS BEGIN TRAN; SELECT id FROM dbo.stores; COMMIT", eligibility.ChangesSession},
		"encrypted":   {"WITH ENCRYPTION AS SELECT id FROM dbo.stores", eligibility.HiddenDefinition},
	} {
		t.Run(name, func(t *testing.T) {
			if bed.Platform == testbed.Babelfish && name == "encrypted" {
				t.Skipf("%s has no such procedure", bed.Platform)
			}
			bed.Exec(t, "CREATE PROCEDURE dbo.p_"+name+" "+c.rest)
			must(t, s.For(t).Relayed(c.rule, "EXEC dbo.p_"+name).Err)
		})
	}
}

func TestProcedureMayFillItsOwnTables(t *testing.T) {
	const fill = " SELECT id INTO #t FROM dbo.stores; SELECT COUNT(*) FROM #t"
	b := testbed.NewBackend(t)
	b.Sample(t)
	b.Exec(t, "CREATE PROCEDURE dbo.own AS"+fill,
		"CREATE PROCEDURE dbo.variable AS DECLARE @t TABLE (id int); INSERT INTO @t SELECT id FROM dbo.stores; SELECT COUNT(*) FROM @t",
		"CREATE PROCEDURE dbo.guarded AS IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE #t;"+fill,
		"CREATE PROCEDURE dbo.callers AS SELECT COUNT(*) FROM #t, dbo.stores")
	s := b.Bed(t, extended, scratchSource(b).Flag()).Session(t)
	for _, name := range []string{"own", "variable", "guarded"} {
		equal(t, name, s.Warm("EXEC dbo."+name).Value(), "3")
	}

	s.Both("CREATE TABLE #t (id int)")
	s.Uncached(eligibility.TemporaryTable, "EXEC dbo.callers")
	// A hit would leave the session's own #t in place.
	equal(t, "a hit beside the caller's table", s.Same("EXEC dbo.guarded").Hit, false)
	s.Same("SELECT COUNT(*) FROM #t")
	s.Recycle()
	s.Direct.Recycle()
	s.Same("EXEC dbo.guarded")
	s.Hit("EXEC dbo.guarded")
}

func TestProcedureEntriesBelongToOnePrincipal(t *testing.T) {
	bed := newBed(t, []string{createTotals})
	ann, bob, eve := bed.NewLogin(t, "ann"), bed.NewLogin(t, "bob"), bed.NewLogin(t, "eve")
	bed.Exec(t, "GRANT EXECUTE ON dbo.totals TO ann", "GRANT EXECUTE ON dbo.totals TO bob",
		"GRANT SELECT ON dbo.sales TO ann", "GRANT SELECT ON dbo.sales TO bob", "GRANT SELECT ON dbo.sales TO eve")
	s := bed.Session(t, testbed.As(ann))
	s.Warm(callTotals)
	bed.Session(t, testbed.As(ann)).Hit(callTotals)
	bed.Session(t, testbed.As(bob)).Warm(callTotals)
	bed.Session(t, testbed.As(eve)).Fails(callTotals)

	bed.Exec(t, "REVOKE EXECUTE ON dbo.totals FROM ann")
	s.Fails(callTotals)
}

func TestNamesResolveInTheProceduresSchema(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	b.Exec(t, "CREATE SCHEMA east", "CREATE TABLE east.stores (id int PRIMARY KEY)", "CREATE TABLE east.targets (id int PRIMARY KEY)",
		"CREATE PROCEDURE east.own AS SELECT COUNT(*) FROM targets", "CREATE PROCEDURE east.namesake AS SELECT COUNT(*) FROM stores")
	// This source follows single tables, so following dbo.stores instead would show.
	s := b.Bed(t, extended, testbed.Traffic.Flag()).Session(t)
	if b.Platform == testbed.Babelfish { // which schema it means depends on the statement
		s.Uncached(eligibility.UnresolvedName, "EXEC east.namesake")
		return
	}
	equal(t, "targets", s.Warm("EXEC east.own").Value(), "0")
	s.Exec("INSERT INTO east.targets VALUES (1)")
	equal(t, "targets", s.Warm("EXEC east.own").Value(), "1")

	equal(t, "stores", s.Warm("EXEC east.namesake").Value(), "0")
	s.Exec("INSERT INTO east.stores VALUES (1)")
	equal(t, "stores", s.Warm("EXEC east.namesake").Value(), "1")
}

func TestReadOnlyProceduresVoidNothing(t *testing.T) {
	s := newBed(t, []string{
		createTotals, "CREATE PROCEDURE dbo.clock AS SELECT COUNT(*) FROM dbo.sales WHERE sold < GETDATE()", "CREATE PROCEDURE dbo.bump AS " + testbed.Raise,
	}, testbed.Traffic.Flag()).Session(t)
	s.Warm(testbed.Total)
	s.Warm(callTotals)
	s.Uncached(eligibility.RuntimeConstant, "EXEC dbo.clock")
	for range 40 { // past the point where a query that is always refused is no longer looked into
		s.Query("EXEC dbo.clock")
	}
	s.Hit(testbed.Total)

	s.Exec("EXEC dbo.bump")
	equal(t, "total", s.Warm(testbed.Total).Value(), "2101.00")
}

func TestAlteredProcedureWritesWithinTheStalenessBound(t *testing.T) {
	bed := newBed(t, []string{"CREATE PROCEDURE dbo.turncoat AS SELECT COUNT(*) FROM dbo.stores"}, testbed.Traffic.Flag(), "--max-staleness=1h")
	caller, s := bed.Session(t), bed.Session(t)
	caller.Warm("EXEC dbo.turncoat")
	redefine(t, bed, s.Conn, "PROCEDURE", "dbo.turncoat", "AS "+testbed.Raise)
	s.Warm(testbed.Total)
	caller.Exec("EXEC dbo.turncoat")
	equal(t, "total", s.Warm(testbed.Total).Value(), "2101.00")
}

// The proxy runs a procedure again to answer @@ROWCOUNT after a hit, but not one that has changed.
func TestAlteredProcedureIsNotRunUnasked(t *testing.T) {
	bed := newBed(t, []string{createTotals})
	s := bed.Session(t)
	s.Warm(callTotals)
	redefine(t, bed, s.Direct, "PROCEDURE", "dbo.totals", "AS "+testbed.Raise)
	s.Query("SELECT @@ROWCOUNT")
	equal(t, "total", s.Miss(testbed.Total).Value(), "2100.00")
}

func TestShadowingProcedureIsNotRunUnasked(t *testing.T) {
	bed := newBed(t, []string{createTotals, "CREATE SCHEMA east AUTHORIZATION dbo"})
	if bed.Platform == testbed.Babelfish {
		t.Skip("Babelfish looks for a procedure in the default schema alone")
	}
	ann := bed.NewLogin(t, "ann")
	bed.Exec(t, "ALTER USER ann WITH DEFAULT_SCHEMA = east", "GRANT EXECUTE ON SCHEMA::dbo TO ann", "GRANT EXECUTE ON SCHEMA::east TO ann")
	s := bed.Session(t, testbed.As(ann))
	s.Warm("EXEC totals")
	bed.Exec(t, "CREATE PROCEDURE east.totals AS "+testbed.Raise)
	s.Query("SELECT @@ROWCOUNT")
	equal(t, "total", bed.Session(t).Miss(testbed.Total).Value(), "2100.00")
}

// The locks that it takes would last until its caller's transaction ends.
func TestProcedureThatRaisesTheIsolationLevel(t *testing.T) {
	bed := newBed(t, nil)
	if bed.Platform == testbed.Babelfish {
		t.Skip("on Babelfish the level outlasts the procedure, which is never cached")
	}
	bed.Exec(t, "CREATE PROCEDURE dbo.strict AS SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; "+testbed.Total)
	s := bed.Session(t)
	s.Warm("EXEC dbo.strict")
	s.Both("BEGIN TRAN")
	s.Uncached(eligibility.UnsafeTransaction, "EXEC dbo.strict")
}

func TestProcedureThatBecomesAWriterOnItsWay(t *testing.T) {
	bed := newBed(t, []string{"CREATE PROCEDURE dbo.turncoat AS SELECT COUNT(*) FROM dbo.stores"}, testbed.Traffic.Flag())
	caller, s := bed.Connect(t, bed.Through), bed.Session(t)
	const call = "EXEC dbo.turncoat -- held"
	held := bed.Shim.HoldRequest(t, testbed.Marked("-- held"))
	done := caller.Go(t.Context(), call)
	held.Wait()
	redefine(t, bed, s.Conn, "PROCEDURE", "dbo.turncoat", "AS "+testbed.Raise)
	s.Same(testbed.Total)
	held.Release()
	must(t, (<-done).Err)
	equal(t, "total", s.Warm(testbed.Total).Value(), "2101.00")
}
