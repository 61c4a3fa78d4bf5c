package extended

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// The sample's stores 1, 2 and 3 stand for tenants. These are their totals, and that of all.
var tenantTotals = map[int]string{1: "630.00", 2: "700.00", 3: "770.00"}

const allTenants = "2100.00"

func TestOneLoginServesManyTenants(t *testing.T) {
	bed := newBed(t, nil)
	app := reader(t, bed.Backend, "app", "dbo.sales", "dbo.stores")
	protect(t, bed.Backend, "sales", "store_id", byTenant)
	first, second := bed.Session(t, app), bed.Session(t, app)
	for tenant := 1; tenant <= 3; tenant++ {
		recycle(first)
		first.Both(setTenant(tenant))
		equal(t, "a tenant's total", first.Warm(testbed.Total).Value(), tenantTotals[tenant])
	}
	first.Warm(testbed.Stores)
	for _, tenant := range []int{2, 1, 3} {
		recycle(second)
		second.Both(setTenant(tenant), setContext("request", fmt.Sprint(tenant*7)))
		equal(t, "the total on another connection", second.Hit(testbed.Total).Value(), tenantTotals[tenant])
		second.Hit(testbed.Stores)
	}
	recycle(second)                        // The query itself carries the reset, and so runs for no tenant.
	if bed.Platform == testbed.Babelfish { // Its reset keeps the context.
		second.Hit(testbed.Total)
	} else {
		equal(t, "the total after a reset", second.Warm(testbed.Total).Value(), "NULL")
	}
	recycle(first)
	first.Hit(testbed.Total)

	first.Both(setTenant(2))
	bed.Exec(t, setTenant(2), testbed.Raise)
	equal(t, "the total after a write", first.Warm(testbed.Total).Value(), "701.00")
}

func TestRowSecurityIsForwardedUnderFabric(t *testing.T) {
	bed := newBed(t, nil, fabric)
	protect(t, bed.Backend, "sales", "store_id", byTenant)
	bed.Session(t, reader(t, bed.Backend, "app", "dbo.sales")).Uncached(eligibility.RowSecurity, testbed.Total)
}

func TestEveryWayToChangeTheTenantIsSeen(t *testing.T) {
	for _, staleness := range []string{"0s", "1h"} {
		t.Run(staleness, func(t *testing.T) {
			bed := newBed(t, []string{
				"CREATE PROCEDURE dbo.enter @n int AS EXEC sp_set_session_context N'tenant', @n",
				"CREATE PROCEDURE dbo.enter_and_read @n int AS EXEC dbo.enter @n; " + testbed.Total,
				createEntering,
			}, "--max-staleness="+staleness)
			app := reader(t, bed.Backend, "app", "dbo.sales")
			bed.Exec(t, "GRANT EXECUTE ON dbo.enter TO app", "GRANT EXECUTE ON dbo.enter_and_read TO app", "GRANT EXECUTE ON dbo.entering TO app")
			protect(t, bed.Backend, "sales", "store_id", byTenant)
			c, total := newTwins(t, bed, app), batch(testbed.Total)
			for tenant := 1; tenant <= 2; tenant++ {
				c.succeed(batch(setTenant(tenant)))
				c.warm(total)
			}
			for way, change := range tenantChanges(1) {
				if bed.Platform == testbed.Babelfish && strings.Contains(change.text, "dbo.entering") {
					continue // Its functions cannot call procedures.
				}
				for _, tenant := range []int{1, 2, 1, 2} {
					change := tenantChanges(tenant)[way]
					c.same(change)
					equal(t, "the total after "+change.text, c.succeed(total).Results[0].Rows[0][0].String(), tenantTotals[tenant])
					c.hit(total)
				}
			}
		})
	}
}

// A function may set the context too, so even a plain SELECT can change the tenant.
const createEntering = "CREATE FUNCTION dbo.entering (@n int) RETURNS int AS BEGIN EXEC sp_set_session_context N'tenant', @n; RETURN @n END"

func tenantChanges(tenant int) []request {
	set := setTenant(tenant)
	return []request{
		batch(set), pooled(batch(set)), batch(set + "; " + testbed.Total), batch(testbed.Total + "; " + set),
		procedure("sp_set_session_context", nvarchar("@key", "tenant"), integer("@value", tenant)),
		executeSQL("EXEC sys.sp_set_session_context N'tenant', @n", integer("@n", tenant)),
		prepared(1, "EXEC sp_set_session_context N'tenant', @P1", integer("@P1", tenant)),
		procedure("dbo.enter", integer("@n", tenant)), batch(fmt.Sprint("EXEC dbo.enter_and_read ", tenant)),
		batch(fmt.Sprintf("DECLARE @sql nvarchar(99) = N'EXEC sp_set_sess' + N'ion_context N''tenant'', %d'; EXEC (@sql)", tenant)),
		batch("BEGIN TRAN; " + set + "; ROLLBACK"), batch(set + "; SELECT 1 / 0"),
		batch(fmt.Sprintf("SELECT dbo.entering(%d)", tenant)), batch(correlated(tenant, set+"; "+testbed.Total)),
	}
}

func TestRoleChangesTakeEffectAtOnce(t *testing.T) {
	bed := newBed(t, []string{"CREATE ROLE auditors", "CREATE ROLE seniors", "ALTER ROLE auditors ADD MEMBER seniors"})
	ann, bob := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales")), bed.Session(t, reader(t, bed.Backend, "bob", "dbo.sales"))
	protect(t, bed.Backend, "sales", "store_id", byRole)
	equal(t, "ann's total", ann.Warm(testbed.Total).Value(), tenantTotals[1])
	for _, role := range []string{"auditors", "seniors"} {
		bed.Exec(t, "ALTER ROLE "+role+" ADD MEMBER ann")
		equal(t, "a member's total", settles(ann, testbed.Total).Value(), allTenants)
		equal(t, "bob's total", settles(bob, testbed.Total).Value(), tenantTotals[1])
		bed.Exec(t, "ALTER ROLE "+role+" DROP MEMBER ann")
		equal(t, "a former member's total", settles(ann, testbed.Total).Value(), tenantTotals[1])
	}
	bed.Exec(t, "ALTER ROLE seniors ADD MEMBER ann")
	settles(ann, testbed.Total)
	bed.Exec(t, "ALTER ROLE auditors DROP MEMBER seniors")
	equal(t, "the total once her role has left", settles(ann, testbed.Total).Value(), tenantTotals[1])
}

// Nobody reads dbo.sales while bob is an auditor, so its description is the same before and after.
func TestRoleSeenByOneQueryIsNotRememberedForAnother(t *testing.T) {
	bed := newBed(t, []string{"CREATE ROLE auditors"})
	ann, bob := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales")), bed.Session(t, reader(t, bed.Backend, "bob", "dbo.sales", "dbo.stores"))
	bed.Exec(t, "ALTER ROLE auditors ADD MEMBER ann")
	protect(t, bed.Backend, "sales", "store_id", byRole)
	equal(t, "an auditor's total", ann.Warm(testbed.Total).Value(), allTenants)
	bed.Exec(t, "ALTER ROLE auditors ADD MEMBER bob")
	bob.Warm("SELECT IS_MEMBER('auditors') FROM dbo.stores WHERE id = 1")
	bed.Exec(t, "ALTER ROLE auditors DROP MEMBER bob")
	equal(t, "a former auditor's total", bob.Warm(testbed.Total).Value(), tenantTotals[1])
}

// The proxy reads that ann is no auditor, and her query then runs while she is one.
func TestRoleGainedDuringAFillPoisonsNobody(t *testing.T) {
	bed := newBed(t, []string{"CREATE ROLE auditors"})
	ann, bob := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales")), bed.Session(t, reader(t, bed.Backend, "bob", "dbo.sales"))
	protect(t, bed.Backend, "sales", "store_id", byRole)
	held := bed.Shim.HoldRequest(t, testbed.Marked("AS total"))
	fill := ann.Go(t.Context(), testbed.Total)
	held.Wait()
	bed.Exec(t, "ALTER ROLE auditors ADD MEMBER ann")
	held.Release()
	equal(t, "what ann read", (<-fill).Value(), allTenants)
	ann.Recorded(testbed.NotApplicable, eligibility.ChangedDuringFill)
	equal(t, "bob's total", bob.Warm(testbed.Total).Value(), tenantTotals[1])
}

func TestPolicyChangesTakeEffectAtOnce(t *testing.T) {
	const viewed = "SELECT SUM(amount) FROM dbo.viewed"
	bed := newBed(t, []string{"CREATE VIEW dbo.viewed AS SELECT amount FROM dbo.sales"})
	ann, bob := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales", "dbo.viewed")), bed.Session(t, reader(t, bed.Backend, "bob", "dbo.sales", "dbo.viewed"))
	admin := bed.Session(t) // On Babelfish, no policy binds the table's owner.
	ann.Both(setTenant(2))
	bob.Both(setTenant(2))
	admin.Both(setTenant(2))
	expect := func(when, anns, bobs string) {
		t.Helper()
		for _, s := range []*testbed.Session{admin, ann, bob} {
			settles(s, viewed)
		}
		settles(admin, testbed.Total)
		equal(t, "ann's total "+when, settles(ann, testbed.Total).Value(), anns)
		equal(t, "bob's total "+when, settles(bob, testbed.Total).Value(), bobs)
	}
	expect("at first", allTenants, allTenants)
	policy := protect(t, bed.Backend, "sales", "store_id", byTenant)
	expect("by tenant", tenantTotals[2], tenantTotals[2])
	policy.change(byUser)
	expect("by user", allTenants, tenantTotals[1])
	policy.turn(false)
	expect("with the policy off", allTenants, allTenants)
	policy.change("@c = 3")
	expect("with it changed while off", allTenants, allTenants)
	policy.turn(true)
	expect("with it on again", tenantTotals[3], tenantTotals[3])
}

func TestTablesThatAPredicateReadsAreDependencies(t *testing.T) {
	for _, source := range []testbed.Source{testbed.Auto, testbed.Traffic} {
		t.Run(string(source), func(t *testing.T) {
			bed := newBed(t, []string{"CREATE TABLE dbo.shares (tenant int, shared int); INSERT INTO dbo.shares VALUES (7, 1)"}, source.Flag())
			readable := []string{"dbo.sales"}
			if bed.Platform == testbed.Babelfish { // A PostgreSQL policy reads with the user's rights.
				readable = append(readable, "dbo.shares")
			}
			s, writer := bed.Session(t, reader(t, bed.Backend, "app", readable...)), bed.Connect(t, bed.Through)
			protect(t, bed.Backend, "sales", "store_id", byShare)
			s.Both(setTenant(7))
			equal(t, "total", s.Warm(testbed.Total).Value(), tenantTotals[1])
			writer.Exec("UPDATE dbo.shares SET shared = 3")
			equal(t, "total after the share has moved", s.Warm(testbed.Total).Value(), tenantTotals[3])

			protect(t, bed.Backend, "shares", "tenant", "@c = CAST(SESSION_CONTEXT(N'inner') AS int)")
			for _, inner := range []string{"7", "8", "7"} {
				s.Both(setContext("inner", inner))
				settles(s, testbed.Total)
			}
		})
	}
}

// Without SCHEMABINDING, the function can change under the policy, and the reader needs rights on it.
func TestPolicyThatIsNotSchemaBound(t *testing.T) {
	const function = " FUNCTION dbo.shows (@c int) RETURNS TABLE AS RETURN SELECT 1 AS shown WHERE "
	bed := newBed(t, nil)
	if bed.Platform == testbed.Babelfish {
		t.Skip("Babelfish has no security policies")
	}
	bed.Exec(t, "CREATE"+function+"@c = 1", "CREATE SECURITY POLICY dbo.p ADD FILTER PREDICATE dbo.shows(store_id) ON dbo.sales WITH (SCHEMABINDING = OFF)")
	ann, bob := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales", "dbo.shows")), bed.Session(t, reader(t, bed.Backend, "bob", "dbo.sales"))
	equal(t, "total", ann.Warm(testbed.Total).Value(), tenantTotals[1])
	bob.Fails(testbed.Total)
	bed.Exec(t, "ALTER"+function+"@c = 2")
	equal(t, "total under the new body", ann.Warm(testbed.Total).Value(), tenantTotals[2])
	bed.Exec(t, "REVOKE SELECT ON dbo.shows FROM ann")
	ann.Fails(testbed.Total)
}

func TestPredicateThatCannotBeProvenIsForwarded(t *testing.T) {
	bed := newBed(t, nil)
	s := bed.Session(t, reader(t, bed.Backend, "app", "dbo.sales"))
	unprovable := []condition{"@c = 1 + 0 * @@SPID", "@c = 1 AND GETDATE() > '20200101'", "@c = 1 OR SESSION_CONTEXT(CAST(@c AS nvarchar(9))) IS NOT NULL"}
	if bed.Platform == testbed.Babelfish {
		unprovable = []condition{"@c = 1 + 0 * pg_backend_pid()", "@c = 1 AND now() > '2020-01-01'", "@c = 1 OR current_setting('app.all', true) = 'yes'"}
	}
	policy := protect(t, bed.Backend, "sales", "store_id", byTenant)
	for _, c := range unprovable {
		policy.change(c)
		s.Miss(testbed.Total)
		s.Miss(testbed.Total)
		s.Recorded(testbed.NotApplicable)
	}
}

// A PostgreSQL setting, unlike the session's context, can end with a transaction.
func TestPostgreSQLPolicyOnASetting(t *testing.T) {
	bed := newBed(t, nil)
	bed.PostgresURL(t)
	app := reader(t, bed.Backend, "app", "dbo.sales")
	protect(t, bed.Backend, "sales", "store_id", "CAST(@c AS text) = current_setting('app.tenant', true)")
	c, total := newTwins(t, bed, app), batch(testbed.Total)
	set := func(tenant int, local bool) request {
		return batch(fmt.Sprintf("SELECT set_config('app.tenant', '%d', %t)", tenant, local))
	}
	for tenant := 1; tenant <= 2; tenant++ {
		c.succeed(set(tenant, false))
		c.hit(total)
	}
	driver := func(op tds.TransactionRequest) request { return transact("(the driver's request)", op) }
	for _, step := range [][3]request{
		{batch("BEGIN TRAN"), set(1, true), batch("COMMIT")},
		{batch("BEGIN TRAN"), set(1, false), batch("ROLLBACK")},
		{driver(tds.TransactionRequest{Op: tds.TransactionBegin}), set(1, true), driver(tds.TransactionRequest{Op: tds.TransactionCommit})},
		{driver(tds.TransactionRequest{Op: tds.TransactionBegin}), set(1, false), driver(tds.TransactionRequest{Op: tds.TransactionRollback})},
	} {
		for _, r := range []request{step[0], step[1], total, step[2], total} {
			c.succeed(r)
		}
		equal(t, "the total after "+step[2].text, c.hit(total).Results[0].Rows[0][0].String(), tenantTotals[2])
	}
}

func TestPostgreSQLPoliciesGoByTheRole(t *testing.T) {
	bed := newBed(t, []string{"CREATE ROLE auditors"})
	superuser := testbed.ConnectPostgres(t, bed.PostgresURL(t))
	ann, bob := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales")), bed.Session(t, reader(t, bed.Backend, "bob", "dbo.sales"))
	admin, policy := bed.Session(t), protect(t, bed.Backend, "sales", "store_id", "@c = 1")
	expect := func(when, anns string) {
		t.Helper()
		settles(admin, testbed.Total)
		equal(t, "ann's total "+when, settles(ann, testbed.Total).Value(), anns)
		equal(t, "bob's total "+when, settles(bob, testbed.Total).Value(), tenantTotals[1])
	}
	expect("at first", tenantTotals[1])
	policy.inPostgres("CREATE POLICY everything ON sales TO " + bed.Database + "_auditors USING (true)")
	bed.Exec(t, "ALTER ROLE auditors ADD MEMBER ann")
	expect("as an auditor", allTenants)
	policy.inPostgres("CREATE POLICY less ON sales AS RESTRICTIVE TO " + bed.Database + "_ann USING (store_id = 3)")
	expect("under a restrictive policy", tenantTotals[3])
	admin.Write(func() { superuser.Exec("ALTER ROLE " + bed.Database + "_ann BYPASSRLS") })
	expect("with BYPASSRLS", allTenants)
	admin.Write(func() { superuser.Exec("ALTER ROLE " + bed.Database + "_ann NOBYPASSRLS") })
	expect("without it", tenantTotals[3])
	policy.inPostgres("DROP POLICY less ON sales; DROP POLICY everything ON sales; ALTER TABLE sales FORCE ROW LEVEL SECURITY")
	expect("once it binds the owner", tenantTotals[1])
}
