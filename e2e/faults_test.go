package e2e

// The tests named TestFault01 to TestFault25 each stage a way in which other query caches have failed.

import (
	"database/sql"
	"fmt"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestFault01UserMissingFromTheKey(t *testing.T) {
	bed := testbed.New(t)
	ann, bob := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales")), bed.Session(t, reader(t, bed.Backend, "bob"))
	ann.Warm(total)
	if refusal := firstError(bob.Fails(total)); bed.Platform != testbed.Babelfish { // which has a number of its own
		equal(t, "the error", refusal, 229)
	}
	bob.Recorded(testbed.NotApplicable, eligibility.PermissionNotConfirmed)
	ann.Hit(total)
}

func TestFault02IdentitySwitchInsideASession(t *testing.T) {
	bed := testbed.New(t)
	bed.Need(t, testbed.ExecuteAs)
	bed.NewLogin(t, "clerk")
	s := bed.Session(t)
	s.Warm(total)
	s.Both("EXECUTE AS USER = 'clerk'")
	s.Fails(total)
	s.Both("REVERT;")
	s.Hit(total)
}

func TestFault03RefusedStateChange(t *testing.T) {
	bed := testbed.New(t)
	other := bed.NewDatabase(t)
	bed.Connect(t, testbed.With("database", other)).Exec("CREATE TABLE dbo.sales (amount int NOT NULL)")
	reader(t, bed.Backend, "boss", "dbo.stores")
	clerk := bed.Session(t, reader(t, bed.Backend, "clerk", "dbo.sales"))
	there := bed.Session(t, testbed.With("database", other))
	there.Exec(turnOn)
	there.Warm(total)
	bed.Session(t).Warm(stores)
	clerk.Warm(total)

	clerk.Write(func() { clerk.Fails("USE " + other) })
	clerk.Hit(total)
	clerk.Write(func() { clerk.Fails("EXECUTE AS USER = 'boss'") })
	clerk.Fails(stores)
	clerk.Hit(total)
}

func TestFault04RightsChangeAfterTheFill(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		ann := reader(t, bed.Backend, "ann")
		bed.Exec(t, "CREATE ROLE readers", "GRANT SELECT ON dbo.sales TO readers")
		for _, c := range []struct {
			grant, withdraw string
			needs           testbed.Feature
		}{
			{"GRANT SELECT ON dbo.sales TO ann", "REVOKE SELECT ON dbo.sales FROM ann", ""},
			{"ALTER ROLE readers ADD MEMBER ann", "ALTER ROLE readers DROP MEMBER ann", ""},
			{"ALTER ROLE readers ADD MEMBER ann", "DENY SELECT ON dbo.sales TO ann", testbed.Deny},
		} {
			t.Run(c.withdraw, func(t *testing.T) {
				bed.Need(t, c.needs)
				admin := bed.Session(t)
				admin.Exec(c.grant)
				withdraws(t, admin, bed.Session(t, ann), total, func() { admin.Exec(c.withdraw) })
			})
		}
	})
}

func TestFault05RowSecurityReadsSessionState(t *testing.T) {
	const viewed = "SELECT SUM(amount) AS total FROM dbo.v"
	bed := testbed.New(t)
	bed.Exec(t, "CREATE VIEW dbo.v AS SELECT amount FROM dbo.sales")
	s := bed.Session(t, reader(t, bed.Backend, "app", "dbo.sales", "dbo.stores", "dbo.v"))
	s.Warm(total)
	s.Warm(viewed)
	protectSales(t, bed)
	answers := map[string]bool{}
	for store := range 2 {
		s.Both(fmt.Sprint("EXEC sp_set_session_context 'store', ", store+1))
		s.Uncached(eligibility.RowSecurity, total)
		s.Uncached(eligibility.RowSecurity, viewed)
		answers[s.Miss(total).Value()] = true
	}
	equal(t, "different answers", len(answers), 2)
	s.Warm(stores)
}

func TestFault06SameTextDifferentObject(t *testing.T) {
	const count = "SELECT COUNT(*) AS n FROM sales"
	bed := testbed.New(t)
	other := bed.NewDatabase(t)
	bed.Connect(t, testbed.With("database", other)).Exec("CREATE TABLE dbo.sales (id int NOT NULL)")
	ann := reader(t, bed.Backend, "ann", "dbo.sales")
	s := bed.Session(t)
	s.Exec("ALTER DATABASE "+other+" SET RESULT_SET_CACHING ON", "CREATE SCHEMA own", "CREATE TABLE own.sales (id int NOT NULL)",
		"INSERT INTO own.sales (id) VALUES (1)", "GRANT SELECT ON own.sales TO ann", "ALTER USER ann WITH DEFAULT_SCHEMA = own")

	equal(t, "in dbo", s.Warm(count).Value(), "20")
	equal(t, "in the default schema", bed.Session(t, ann).Warm(count).Value(), "1")
	s.Both("USE " + other)
	equal(t, "in the other database", s.Warm(count).Value(), "0")
	s.Both("USE " + bed.Database)
	s.Hit(count)
}

func TestFault07SessionSettingsMissingFromTheKey(t *testing.T) {
	for _, rules := range []string{"fabric", "extended"} {
		t.Run(rules, func(t *testing.T) {
			bed := testbed.New(t, "--rules", rules)
			for _, c := range []struct{ query, set, undo string }{
				{"SELECT DATEPART(weekday, sold) AS d FROM dbo.sales WHERE id = 1", "SET DATEFIRST 1", "SET DATEFIRST 7"},
				{stores, "SET ROWCOUNT 2", "SET ROWCOUNT 0"},
				{stores, "SET NOCOUNT ON", "SET NOCOUNT OFF"},
			} {
				s := bed.Session(t)
				s.Same(c.query)
				before := s.Hit(c.query)
				s.Both(c.set)
				if s.Miss(c.query).Same(before) && bed.Platform != testbed.Babelfish { // it sends a SELECT's count even under NOCOUNT
					t.Errorf("%s changed nothing", c.set)
				}
				s.Same(c.query)
				s.Both(c.undo)
				s.Hit(c.query)
			}
		})
	}
}

func TestFault08NormalizingReachesIntoLiterals(t *testing.T) {
	s := testbed.New(t).Session(t)
	for _, literal := range []string{"'Far  East'", "'Far East'", "'FAR  EAST'", "N'Far  East'", "'Far /* a */East'", "'Far /* b */East'", "'select'", "'SELECT'"} {
		s.Warm("SELECT " + literal + " AS asked, COUNT(*) AS n FROM dbo.stores WHERE region = " + literal)
	}
}

func TestFault09AmbiguousParameterEncoding(t *testing.T) {
	s := testbed.New(t).Session(t)
	const echo = "SELECT @p1 AS a, @p2 AS b, COUNT(*) AS n FROM dbo.stores"
	all := [][]any{
		{"ab", "c"}, {"a", "bc"}, {"abc", ""}, {"", "abc"}, {"abc", sql.NullString{}},
		{"a", "x"}, {[]byte{'a', 0}, "x"}, {mssql.VarChar("a"), "x"}, {int16('a'), "x"}, {int64('a'), "x"},
	}
	for _, args := range all {
		s.Warm(echo, args...)
	}
}

func TestFault10NondeterminismSlipsPast(t *testing.T) {
	s := testbed.New(t).Session(t)
	s.Exec("CREATE VIEW dbo.until_now AS SELECT id FROM dbo.sales WHERE sold < GETDATE()", "CREATE VIEW dbo.wrapped AS SELECT id FROM dbo.until_now")
	for _, query := range []string{
		"SELECT COUNT(*) AS n FROM dbo.sales WHERE sold < CURRENT_TIMESTAMP",
		"SELECT COUNT(*) AS n FROM dbo.stores UNION ALL SELECT COUNT(*) FROM dbo.sales WHERE sold < GETDATE()",
		"SELECT COUNT(*) AS n FROM dbo.wrapped",
		"SELECT COUNT(*) AS n FROM dbo.sales WHERE id = SCOPE_IDENTITY()",
		"SELECT COUNT(*) AS n FROM dbo.sales WHERE id IN (SELECT id FROM dbo.stores WHERE NEWID() IS NOT NULL)",
	} {
		s.Miss(query)
		s.Miss(query)
		s.Recorded(testbed.NotApplicable, eligibility.RuntimeConstant, eligibility.Nondeterministic)
	}
	s.Warm("SELECT COUNT(*) AS n FROM dbo.sales WHERE sold < '20240110'")
}

func TestFault11BatchThatStartsWithSelectAlsoWrites(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		const first = "SELECT amount FROM dbo.sales WHERE id = 1"
		s := bed.Session(t)
		s.Warm(first)
		s.Relayed(eligibility.NotSelect, first+" "+raise)
		equal(t, "the amount", s.Warm(first).Value(), "12.00")
	})
}

func TestFault12CacheUsedInAWritingTransaction(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		for _, begin := range []string{"BEGIN TRAN", "SET IMPLICIT_TRANSACTIONS ON"} {
			writer, other := bed.Session(t), bed.Session(t)
			writer.Same(total)
			committed := writer.Hit(total)
			writer.Exec(begin, raise)
			for range 2 {
				if got := writer.Query(total); got.Hit || got.Same(committed) {
					t.Fatalf("after %s the writer does not see its own write: %v", begin, got)
				}
				equal(t, "what others see", other.Same(total).Value(), committed.Value())
			}
			writer.Exec("ROLLBACK TRAN")
			other.Same(total)
			equal(t, "after the rollback", other.Hit(total).Value(), committed.Value())
		}
	})
}
