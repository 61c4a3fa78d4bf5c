package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestUsersShareEntries(t *testing.T) {
	bed := testbed.New(t)
	ann, bob := reader(t, bed.Backend, "ann", "dbo.sales"), reader(t, bed.Backend, "bob", "dbo.sales")
	bed.Session(t, ann).Miss(total)
	bed.Session(t, bob).Hit(total)
	bed.Session(t).Hit(total)
}

func TestColumnPermissions(t *testing.T) {
	const ids = "SELECT MAX(id) AS top_id FROM dbo.sales"
	bed := testbed.New(t)
	narrow := reader(t, bed.Backend, "narrow")
	admin := bed.Session(t)
	admin.Exec("GRANT SELECT (id) ON dbo.sales TO narrow")
	admin.Warm(total)
	admin.Warm("SELECT * FROM dbo.sales WHERE id = 1")
	admin.Warm(ids + " WHERE amount < 50")
	admin.Warm(ids)
	s := bed.Session(t, narrow)
	if bed.Platform == testbed.Babelfish {
		s.Miss(ids) // it hides the table's id from such a user, so nothing can be confirmed
	} else {
		s.Hit(ids)
	}
	s.Fails(total)
	s.Fails("SELECT * FROM dbo.sales WHERE id = 1")
	s.Fails(ids + " WHERE amount < 50")

	t.Run("DENY on one column", func(t *testing.T) {
		bed.Need(t, testbed.Deny)
		wide := bed.Session(t, reader(t, bed.Backend, "wide", "dbo.sales"))
		wide.Same(total)
		wide.Hit(total)
		bed.Exec(t, "DENY SELECT (amount) ON dbo.sales TO wide")
		admin.For(t).Same(total)
		wide.Fails(total)
	})
}

// withdraws checks that a user who had hits gets the server's error once the right is gone, while the entry is in use.
func withdraws(t *testing.T, admin, user *testbed.Session, query string, withdraw func()) {
	t.Helper()
	user.Same(query)
	user.Hit(query)
	withdraw()
	user.Fails(query)
	admin.Same(query)
	admin.Hit(query)
	user.Fails(query)
}

func TestRightsWithdrawnAroundTheProxy(t *testing.T) {
	sources := []testbed.Source{testbed.Auto, testbed.Tracking, testbed.IndexCounts, testbed.VersionTable}
	eachSource(t, sources, func(t *testing.T, bed *testbed.Bed, _ testbed.Source) {
		admin, ann := bed.Session(t), bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales"))
		withdraws(t, admin, ann, total, func() { admin.Direct.Exec("REVOKE SELECT ON dbo.sales FROM ann") })

		admin.Direct.Exec("CREATE ROLE readers", "GRANT SELECT ON dbo.sales TO readers", "ALTER ROLE readers ADD MEMBER ann")
		withdraws(t, admin, ann, total, func() { admin.Direct.Exec("ALTER ROLE readers DROP MEMBER ann") })
	})
}

func TestOwnershipChain(t *testing.T) {
	const viewed = "SELECT SUM(amount) AS total FROM dbo.v"
	bed := testbed.New(t)
	bed.Exec(t, "CREATE VIEW dbo.v AS SELECT amount FROM dbo.sales")
	admin, ann := bed.Session(t), bed.Session(t, reader(t, bed.Backend, "ann", "dbo.v"))
	admin.Warm(viewed)
	admin.Warm(total)
	ann.Hit(viewed)
	ann.Fails(total)

	t.Run("another owner's table", func(t *testing.T) {
		const foreign = "SELECT COUNT(*) AS n FROM dbo.foreign_view"
		bed.NewLogin(t, "keeper")
		bed.Exec(t, "CREATE SCHEMA kept AUTHORIZATION keeper", "CREATE TABLE kept.t (id int NOT NULL)",
			"CREATE VIEW dbo.foreign_view AS SELECT id FROM kept.t", "GRANT SELECT ON dbo.foreign_view TO ann")
		admin, ann := admin.For(t), ann.For(t)
		admin.Warm(foreign)
		if bed.Platform == testbed.Babelfish {
			ann.Same(foreign) // there a view reads with its owner's rights
			return
		}
		ann.Fails(foreign)
		bed.Exec(t, "GRANT SELECT ON kept.t TO ann")
		ann.Same(foreign)
		bed.Exec(t, "REVOKE SELECT ON kept.t FROM ann")
		admin.Same(foreign)
		admin.Hit(foreign)
		ann.Fails(foreign)
	})
	t.Run("owner changed", func(t *testing.T) {
		bed.Need(t, testbed.Owners)
		bed.NewLogin(t, "stranger")
		withdraws(t, admin.For(t), ann.For(t), viewed, func() { bed.Exec(t, "ALTER AUTHORIZATION ON dbo.v TO stranger") })
	})
}

func TestPooledConnections(t *testing.T) {
	bed := testbed.New(t)
	s := bed.Session(t)
	recycle := func() {
		s.Write(s.Recycle)
		s.Direct.Recycle()
	}
	s.Warm(stores)
	for range 3 {
		recycle()
		s.Hit(stores)
	}

	s.Both("SET ROWCOUNT 1")
	equal(t, "rows", len(s.Miss(stores).Rows()), 1)
	recycle()
	s.Same(stores)
	s.Hit(stores)

	// A hit must not swallow the reset.
	s.Both("CREATE TABLE #left_behind (id int)")
	s.Same(stores)
	recycle()
	s.Same(stores)
	s.Fails("SELECT id FROM #left_behind")

	// Whether a reset returns to the login's database is for the server to say.
	other := bed.NewDatabase(t)
	bed.Connect(t, testbed.With("database", other)).Exec("CREATE TABLE dbo.stores (id int NOT NULL, region varchar(20) NOT NULL)")
	s.Exec("ALTER DATABASE " + other + " SET RESULT_SET_CACHING ON")
	s.Same(stores)
	s.Both("USE " + other)
	s.Warm(stores)
	recycle()
	s.Same(stores)
	s.Hit(stores)
}

func TestMonitorThatCannotSeePolicies(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Need(t, testbed.MonitorGrants)
	b.Sample(t)
	monitor := b.NewLogin(t, "monitor")
	b.Connect(t, testbed.With("database", "master")).Exec("GRANT VIEW SERVER STATE TO " + monitor.Name)
	b.Exec(t, "GRANT SELECT ON dbo.sales TO monitor", "GRANT SELECT ON sys.sql_expression_dependencies TO monitor")
	p := b.Serve(t, testbed.As(monitor), "--min-table-rows", "0")
	p.Enable(t)
	s := p.Session(t)
	s.Miss(total)
	s.Miss(total)
	contains(t, s.Recorded(testbed.NotApplicable).Reason, "VIEW DEFINITION")

	b.Exec(t, "GRANT VIEW DEFINITION TO monitor")
	eventuallyHits(t, s, total)
}

func TestNewMaskStopsHits(t *testing.T) {
	bed := testbed.New(t)
	bed.Need(t, testbed.Masks)
	s := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales"))
	s.Warm(total)
	bed.Exec(t, "ALTER TABLE dbo.sales ALTER COLUMN amount ADD MASKED WITH (FUNCTION = 'default()')")
	s.Uncached(eligibility.DataMasking, total)
}

// protectSales shows each session only the rows of the store in its SESSION_CONTEXT,
// around the proxy.
func protectSales(t *testing.T, bed *testbed.Bed) {
	t.Helper()
	switch bed.Platform {
	case testbed.SQLServer, testbed.Embedded:
		bed.Exec(t, `CREATE FUNCTION dbo.own_store(@store int) RETURNS TABLE WITH SCHEMABINDING
			AS RETURN SELECT 1 AS ok WHERE @store = CAST(SESSION_CONTEXT(N'store') AS int)`,
			"CREATE SECURITY POLICY dbo.by_store ADD FILTER PREDICATE dbo.own_store(store_id) ON dbo.sales WITH (STATE = ON)")
	case testbed.Babelfish:
		postgres := os.Getenv("TDSCACHE_TEST_POSTGRES")
		if postgres == "" {
			t.Skip("row security on Babelfish needs TDSCACHE_TEST_POSTGRES, the URL of its PostgreSQL port")
		}
		table := bed.Connect(t).Value("SELECT CAST(n.nspname AS varchar(64)) FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = OBJECT_ID('dbo.sales')") + ".sales"
		script := fmt.Sprintf(`ALTER TABLE %s ENABLE ROW LEVEL SECURITY;
			CREATE POLICY by_store ON %[1]s USING (store_id = CAST(sys.session_context('store') AS int))`, table)
		if output, err := exec.Command(testbed.Tool(t, "psql"), "-c", script, postgres).CombinedOutput(); err != nil {
			t.Fatalf("psql: %v\n%s", err, output)
		}
	}
}
