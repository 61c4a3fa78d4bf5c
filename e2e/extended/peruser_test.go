package extended

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func beside(expression string) string {
	return "SELECT " + expression + " AS who, COUNT(*) AS n FROM dbo.sales"
}

func TestEachUserGetsTheirOwnName(t *testing.T) {
	bed := newBed(t, []string{
		"CREATE ROLE auditors", "CREATE VIEW dbo.mine AS SELECT USER_NAME() AS who FROM dbo.stores WHERE id = 1",
		"CREATE FUNCTION dbo.me () RETURNS nvarchar(128) AS BEGIN RETURN SUSER_SNAME() END",
	})
	annLogin := reader(t, bed.Backend, "ann", "dbo.sales", "dbo.mine")
	ann, bob := bed.Session(t, annLogin), bed.Session(t, reader(t, bed.Backend, "bob", "dbo.sales", "dbo.mine"))
	bed.Exec(t, "ALTER ROLE auditors ADD MEMBER ann", "GRANT EXECUTE ON dbo.me TO ann", "GRANT EXECUTE ON dbo.me TO bob")
	annAgain := bed.Session(t, annLogin)
	for _, who := range []string{
		"SUSER_SNAME()", "SUSER_NAME()", "SYSTEM_USER", "ORIGINAL_LOGIN()", "USER_NAME()", "CURRENT_USER", "SESSION_USER", "USER_ID()",
		"IS_MEMBER('auditors')", "IS_ROLEMEMBER('auditors')", "(SELECT who FROM dbo.mine)", "dbo.me()",
	} {
		if anns, bobs := ann.Warm(beside(who)), bob.Warm(beside(who)); anns.Same(bobs) {
			t.Errorf("%s is %s for both users", who, anns.Value())
		}
		annAgain.Hit(beside(who))
	}
}

func TestImpersonationSeparatesTheThreeNames(t *testing.T) {
	bed := newBed(t, nil)
	bed.Need(t, testbed.ExecuteAs)
	ann := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales"))
	bed.Exec(t, "CREATE USER bob WITHOUT LOGIN; CREATE USER eve WITHOUT LOGIN; GRANT SELECT ON dbo.sales TO bob, eve; GRANT IMPERSONATE ON USER::bob TO ann")
	admin := bed.Session(t)
	ask := func(s *testbed.Session) {
		for _, who := range []string{"USER_NAME()", "SUSER_SNAME()", "ORIGINAL_LOGIN()"} {
			settles(s, beside(who))
		}
	}
	ask(ann)
	for _, user := range []string{"ann", "eve", "bob"} {
		admin.Both("REVERT; EXECUTE AS USER = '" + user + "'")
		ask(admin)
	}
	ann.Both("EXECUTE AS USER = 'bob'")
	ask(ann)
	admin.Both("REVERT")
	ask(admin)
}

func TestRenamedUserGetsTheNewName(t *testing.T) {
	bed := newBed(t, nil)
	s := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales"))
	s.Warm(beside("USER_NAME()"))
	bed.Exec(t, "ALTER USER ann WITH NAME = anne")
	settles(s, beside("USER_NAME()"))
}

func TestContextValuesThatLookAlikeStayApart(t *testing.T) {
	long := strings.Repeat("x", 3999)
	bed := newBed(t, nil)
	s, values := bed.Session(t), [][2]string{
		{"int", "NULL"}, {"nvarchar(9)", "N''"}, {"nvarchar(9)", "N'NULL'"}, {"int", "49"}, {"nvarchar(9)", "N'49'"},
		{"varbinary(9)", "0x3439"}, {"nvarchar(9)", "N'a'"}, {"nvarchar(9)", "N'A'"}, {"nvarchar(9)", "N'a '"}, {"nvarchar(9)", "N'売'"}, {"nvarchar(9)", "N'上'"},
		{"nvarchar(4000)", "N'" + long + "a'"}, {"nvarchar(4000)", "N'" + long + "b'"},
		{"float", "0.1234567e0"}, {"float", "0.1234568e0"}, {"decimal(9, 1)", "1.0"}, {"decimal(9, 2)", "0.10"}, {"money", "1.001"}, {"money", "1.002"},
		{"datetime", "'20240101 10:00:01'"}, {"datetime", "'20240101 10:00:02'"},
	}
	if bed.Platform != testbed.Embedded { // It sends all whole numbers as one type, and all strings as another.
		values = append(values, [2]string{"bigint", "49"}, [2]string{"varchar(9)", "'49'"})
	}
	for _, value := range values {
		s.Both(fmt.Sprintf("DECLARE @v %s = %s; %s", value[0], value[1], setContext("k", "@v")))
		s.Warm(beside("SESSION_CONTEXT(N'k')"))
	}
}

func TestContextKeysStayApart(t *testing.T) {
	s := newBed(t, nil).Session(t)
	pair := beside("SESSION_CONTEXT(N'it''s]'), SESSION_CONTEXT(N'ключ')")
	for _, values := range [][2]string{{"N'a'", "N'bc'"}, {"N'ab'", "N'c'"}, {"N'abc'", "NULL"}, {"NULL", "N'abc'"}} {
		s.Both(setContext("it''s]", values[0]), setContext("ключ", values[1]))
		s.Warm(pair)
	}
	cased := beside("SESSION_CONTEXT(N'key'), SESSION_CONTEXT(N'KEY'), SESSION_CONTEXT(N'key ')")
	for i, key := range []string{"key", "KEY", "key "} {
		s.Both(setContext(key, fmt.Sprint(i)))
		s.Warm(cased)
	}
	// The wrapper sets its value after the proxy has looked.
	for id := range 3 {
		s.Same(correlated(id, beside("SESSION_CONTEXT(N'client_correlation_id')")))
	}
	for value := range 2 {
		s.Both(setContext("key", fmt.Sprint(value+5)))
		s.Miss("DECLARE @k nvarchar(9) = N'key'; " + beside("SESSION_CONTEXT(@k)"))
	}
}

func TestContextInfo(t *testing.T) {
	s, query := newBed(t, nil).Session(t), beside("CONTEXT_INFO()")
	s.Warm(query)
	long := "0x" + strings.Repeat("00", 127)
	for _, value := range []string{"0x01", "0x02", long + "01", long + "02"} {
		s.Both("SET CONTEXT_INFO " + value)
		s.Warm(query)
	}
	s.Both("DECLARE @v varbinary(128) = 0x01; SET CONTEXT_INFO @v")
	s.Hit(query)
	recycle(s)
	s.Hit(query)
}

func TestModuleThatExecutesAsSomeoneElse(t *testing.T) {
	bed := newBed(t, nil)
	bed.Need(t, testbed.ExecuteAs)
	ann, bob := bed.Session(t, reader(t, bed.Backend, "ann")), bed.Session(t, reader(t, bed.Backend, "bob"))
	bed.Exec(t, "CREATE ROLE auditors; CREATE USER clerk WITHOUT LOGIN; CREATE SCHEMA reports AUTHORIZATION bob; GRANT SELECT ON dbo.sales TO clerk",
		"CREATE PROCEDURE dbo.as_owner WITH EXECUTE AS OWNER AS "+beside("USER_NAME(), ORIGINAL_LOGIN(), SESSION_CONTEXT(N'tenant')"),
		"CREATE PROCEDURE reports.as_clerk WITH EXECUTE AS 'clerk' AS "+testbed.Total,
		"CREATE FUNCTION dbo.clerk_audits () RETURNS int WITH EXECUTE AS 'clerk' AS BEGIN RETURN IS_MEMBER('auditors') END",
		"GRANT EXECUTE TO ann, bob; GRANT SELECT ON dbo.stores TO ann")
	ann.Warm("EXEC dbo.as_owner")
	bob.Warm("EXEC dbo.as_owner")
	ann.Both(setTenant(1))
	ann.Warm("EXEC dbo.as_owner")
	bed.Exec(t, "REVOKE EXECUTE FROM bob")
	bob.Fails("EXEC dbo.as_owner")

	// What counts from here on is the clerk's roles and rights, which the caller's session does not show.
	const asClerk, audits = "EXEC reports.as_clerk", "SELECT dbo.clerk_audits() FROM dbo.stores WHERE id = 1"
	protect(t, bed.Backend, "sales", "store_id", byRole)
	for _, step := range [][3]string{{"DROP", tenantTotals[1], "0"}, {"ADD", allTenants, "1"}, {"DROP", tenantTotals[1], "0"}} {
		bed.Exec(t, "ALTER ROLE auditors "+step[0]+" MEMBER clerk")
		equal(t, "the clerk's total", settles(ann, asClerk).Value(), step[1])
		equal(t, "whether the clerk audits", settles(ann, audits).Value(), step[2])
	}
	bed.Exec(t, "REVOKE SELECT ON dbo.sales FROM clerk; GRANT SELECT ON dbo.sales TO ann")
	ann.Fails(asClerk)
}

func TestPerUserFunctionsAreForwardedUnderFabric(t *testing.T) {
	s := newBed(t, nil, fabric).Session(t)
	for _, who := range []string{"USER_NAME()", "SESSION_CONTEXT(N'tenant')"} {
		s.Uncached(eligibility.RuntimeConstant, beside(who))
	}
}
