package extended

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// A condition is a row-security predicate in T-SQL, in which @c stands for one int column of the table.
type condition string

const (
	ownTenant = "CAST(SESSION_CONTEXT(N'tenant') AS int)"

	byTenant condition = "@c = " + ownTenant
	byRole   condition = "@c = 1 OR IS_MEMBER('auditors') = 1"
	byUser   condition = "@c = 1 OR USER_NAME() = 'ann'"
	byShare  condition = "EXISTS (SELECT 1 FROM dbo.shares h WHERE h.shared = @c AND h.tenant = " + ownTenant + ")"
)

// inPostgres spells the condition for a PostgreSQL policy.
func (c condition) inPostgres(column string) string {
	return strings.NewReplacer("@c", column, "SESSION_CONTEXT(N", "sys.session_context(", "IS_MEMBER('auditors')", "sys.is_member('auditors'::sys.sysname)",
		"USER_NAME()", "sys.user_name()", "dbo.", "").Replace(string(c))
}

// rowPolicy filters one table of dbo, around the proxy. Babelfish has no security policies, so there it is one of PostgreSQL's.
type rowPolicy struct {
	table, column string
	admin         *testbed.Conn
	postgres      *testbed.PostgresConn
	functions     int
}

func protect(t *testing.T, b *testbed.Backend, table, column string, c condition) *rowPolicy {
	t.Helper()
	p := &rowPolicy{table: table, column: column, admin: b.Connect(t)}
	if b.Platform == testbed.Babelfish {
		p.postgres = b.Postgres(t)
		p.inPostgres(fmt.Sprintf("CREATE POLICY filter ON %s USING (%s); ALTER TABLE %[1]s ENABLE ROW LEVEL SECURITY", table, c.inPostgres(column)))
	} else {
		p.admin.Exec("CREATE SECURITY POLICY dbo.filter_" + table + " ADD " + p.predicate(c))
	}
	return p
}

func (p *rowPolicy) inPostgres(statements string) {
	p.admin.Write(func() { p.postgres.Exec(statements) })
}

func (p *rowPolicy) predicate(c condition) string {
	p.functions++
	name := fmt.Sprint("dbo.shows_", p.table, p.functions)
	p.admin.Exec("CREATE FUNCTION " + name + " (@c int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS shown WHERE " + string(c))
	return fmt.Sprintf("FILTER PREDICATE %s(%s) ON dbo.%s", name, p.column, p.table)
}

func (p *rowPolicy) change(c condition) {
	if p.postgres != nil {
		p.inPostgres(fmt.Sprintf("ALTER POLICY filter ON %s USING (%s)", p.table, c.inPostgres(p.column)))
	} else {
		p.admin.Exec("ALTER SECURITY POLICY dbo.filter_" + p.table + " ALTER " + p.predicate(c))
	}
}

func (p *rowPolicy) turn(on bool) {
	if p.postgres != nil {
		p.inPostgres("ALTER TABLE " + p.table + map[bool]string{true: " ENABLE", false: " DISABLE"}[on] + " ROW LEVEL SECURITY")
	} else {
		p.admin.Exec("ALTER SECURITY POLICY dbo.filter_" + p.table + map[bool]string{true: " WITH (STATE = ON)", false: " WITH (STATE = OFF)"}[on])
	}
}

func setContext(key, value string) string {
	return "EXEC sp_set_session_context N'" + key + "', " + value
}

func setTenant(tenant int) string { return setContext("tenant", fmt.Sprint(tenant)) }

// reader makes a login that may read the objects.
func reader(t *testing.T, b *testbed.Backend, user string, objects ...string) testbed.Option {
	t.Helper()
	login := b.NewLogin(t, user)
	for _, object := range objects {
		b.Exec(t, "GRANT SELECT ON "+object+" TO "+user)
	}
	return testbed.As(login)
}

// recycle has both connections borrowed anew from their pools.
func recycle(s *testbed.Session) {
	s.Recycle()
	s.Direct.Recycle()
}

// settles checks the answer whether or not an entry was there, and then expects a hit.
func settles(s *testbed.Session, query string) testbed.Result {
	s.Same(query)
	return s.Hit(query)
}

// eventuallyHits is settles for where the proxy may wait for rights to settle. It checks every answer on the way.
func eventuallyHits(t *testing.T, s *testbed.Session, query string) (got testbed.Result) {
	t.Helper()
	testbed.Eventually(t, "a hit on "+query, func() bool {
		got = s.Same(query)
		return got.Hit
	})
	return got
}
