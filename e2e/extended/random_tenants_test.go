package extended

import (
	"fmt"
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// tenancy is the part of the random traffic whose answers depend on who asks, for whom, and on which day.
type tenancy struct {
	policy    *rowPolicy // on dbo.orders
	neighbour string     // a second database, in which caching is on
	day       int
}

const (
	firstTenantUser, tenantUsers = 2, 3 // the sessions of ann, bob and ann again

	byAnything = byTenant + " OR (" + byShare + ") OR IS_MEMBER('auditors') = 1"
)

func (g *traffic) addTenancy() {
	b, admin := g.bed.Backend, g.writers[0]
	admin.Exec(contracts...)
	admin.Exec("CREATE ROLE auditors", "CREATE ROLE seniors", "ALTER ROLE auditors ADD MEMBER seniors",
		`CREATE TABLE dbo.orders (id int PRIMARY KEY, tenant int NOT NULL, amount int NOT NULL); CREATE TABLE dbo.shares (tenant int, shared int);
		INSERT INTO dbo.orders SELECT n, n % 3 + 1, n * n FROM GENERATE_SERIES(1, 12) AS g(n); INSERT INTO dbo.shares VALUES (1, 2);
		CREATE TABLE dbo.staff (id int PRIMARY KEY, pay int, bonus int); INSERT INTO dbo.staff VALUES (1, 70, 7)`,
		"CREATE VIEW dbo.large_orders AS SELECT * FROM dbo.orders WHERE amount > 9",
		"CREATE VIEW dbo.wages (id, wage, extra) AS SELECT * FROM dbo.staff",
		"CREATE PROCEDURE dbo.enter @n int AS EXEC sp_set_session_context N'tenant', @n",
		createEntering,
		"CREATE PROCEDURE dbo.enter_and_read @n int AS EXEC dbo.enter @n; SELECT SUM(amount) FROM dbo.orders",
		"CREATE PROCEDURE dbo.order_total"+map[bool]string{true: " WITH EXECUTE AS OWNER"}[b.Has(testbed.ExecuteAs)]+" AS SELECT SUM(amount), ORIGINAL_LOGIN() FROM dbo.orders")
	g.tenancy = &tenancy{policy: protect(g.t, b, "orders", "tenant", byAnything), neighbour: b.NewDatabase(g.t)}
	if g.source == testbed.Traffic {
		g.policy.admin = admin
	}
	there := b.Connect(g.t, g.bed.Through, testbed.With("database", g.neighbour))
	there.Exec("CREATE TABLE dbo.targets (id int PRIMARY KEY, goal int NOT NULL); INSERT INTO dbo.targets VALUES (1, 10), (2, 20), (3, 40)",
		"ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON")
	for _, login := range g.logins {
		there.Exec("CREATE USER "+login.User+" FOR LOGIN "+login.Name, "GRANT SELECT ON dbo.targets TO "+login.User)
		for _, object := range []string{"orders", "shares", "large_orders", "staff", "wages", "contracts", "running"} {
			admin.Exec("GRANT SELECT ON dbo." + object + " TO " + login.User)
		}
		for _, object := range []string{"enter", "entering", "enter_and_read", "order_total"} {
			admin.Exec("GRANT EXECUTE ON dbo." + object + " TO " + login.User)
		}
	}
	ann, stranger := g.users[firstTenantUser], len(g.users)-1
	g.users, g.sessions = slices.Insert(g.users, stranger, ann), slices.Insert(g.sessions, stranger, newTwins(g.t, g.bed, ann))
	g.choose(g.tenancyScenarios())
}

func (g *traffic) tenancyScenarios() []scenario {
	list := []scenario{
		{"tenants", (*traffic).playTenants}, {"identities", (*traffic).playIdentities}, {"contexts", (*traffic).playContextInfo},
		{"roles", (*traffic).playRoles}, {"databases", (*traffic).playNeighbour},
	}
	add := func(possible bool, name string, play func(*traffic)) {
		if possible {
			list = append(list, scenario{name, play})
		}
	}
	babelfish := g.bed.Platform == testbed.Babelfish
	// A PostgreSQL policy is changed around the proxy, which then has to ask the backend.
	add(!babelfish || g.source != testbed.Traffic, "policies", (*traffic).playPolicies)
	add(!babelfish || g.source == scratchSource(g.bed.Backend), "temporary", (*traffic).playTemporaryTables)
	add(g.bed.Has(testbed.Masks), "masks", (*traffic).playMasks)
	add(g.bed.Warehouse != nil, "days", (*traffic).playDays)
	return list
}

func (g *traffic) tenantSession() int { return firstTenantUser + g.IntN(tenantUsers) }

func (g *traffic) ordersQuery() request {
	const total = "SELECT SUM(amount) FROM dbo.orders"
	return pick(g, batch(total), batch(total), executeSQL(total+" WHERE id > @n", integer("@n", 1)), prepared(1, total),
		batch("SELECT COUNT(*), MAX(id) FROM dbo.large_orders"), procedure("dbo.order_total"))
}

func (g *traffic) goalsQuery() request {
	return batch(fmt.Sprintf(pick(g, "SELECT SUM(goal) FROM %s.dbo.targets", "SELECT SUM(goal * amount) FROM dbo.orders o JOIN %s.dbo.targets t ON t.id = o.tenant"), g.neighbour))
}

func (g *traffic) identityQuery() request {
	return batch(beside(inTurn(g, "identities", "USER_NAME()", "SUSER_SNAME()", "ORIGINAL_LOGIN()", "IS_MEMBER('auditors')", "CURRENT_USER")))
}

// tenancyQuery joins the ordinary steps' queries, and so meets their settings, transactions and impersonation.
func (g *traffic) tenancyQuery() request {
	return pick(g, g.ordersQuery(), g.ordersQuery(), g.goalsQuery(), g.identityQuery(), batch("SELECT * FROM dbo.wages"), batch(beside("CONTEXT_INFO()")))
}

func (g *traffic) tenantChange() request { return pick(g, tenantChanges(1+g.IntN(3))...) }

// askTenants has each user's session, and an administrator's, ask for a tenant, much as an application's pool does.
func (g *traffic) askTenants(r request, tenant int) {
	for _, session := range g.Perm(firstTenantUser + tenantUsers)[1:] {
		if g.IntN(4) > 0 {
			g.send(session, pooled(batch(setTenant(tenant))))
		}
		g.ask(session, r)
	}
}

// administerAlone first ends the sessions' transactions, which on Babelfish would block a change of definition.
func (g *traffic) administerAlone(what string, change func()) {
	for session := range g.sessions {
		if g.bed.Platform == testbed.Babelfish {
			g.send(session, batch(endTransaction))
		}
	}
	g.note("the administrator", what)
	change()
}

func (g *traffic) playTenants() {
	r, session := g.ordersQuery(), g.tenantSession()
	g.askTenants(r, 1+g.IntN(3))
	for range 3 {
		g.send(session, g.tenantChange())
		g.ask(session, r)
	}
	g.ask(session, pooled(r))
	if g.IntN(2) == 0 {
		g.exec(pick(g, g.writers...), pick(g, "UPDATE dbo.shares SET shared = shared % 3 + 1", "UPDATE dbo.orders SET amount = (amount + 1) % 1000"))
	}
	g.askTenants(r, 1)
}

func (g *traffic) playIdentities() {
	r := g.identityQuery()
	g.askTenants(r, 1)
	if g.bed.Has(testbed.ExecuteAs) {
		for _, as := range []string{"USER = 'ann'", "USER = 'bob'"} {
			session := g.IntN(firstTenantUser)
			g.send(session, pooled(batch("EXECUTE AS "+as)))
			g.ask(session, r)
			g.send(session, batch("REVERT"))
			g.ask(session, r)
		}
	}
	g.askTenants(r, 1)
}

func (g *traffic) playContextInfo() {
	r := batch(beside("CONTEXT_INFO()"))
	for range 4 {
		session := g.tenantSession()
		g.send(session, pooled(batch("SET CONTEXT_INFO "+pick(g, "0x01", "0x02"))))
		g.ask(session, r)
		g.ask(session, pick(g, r, pooled(r)))
	}
}

func (g *traffic) playRoles() {
	r, membership := pick(g, g.ordersQuery(), batch(beside("IS_MEMBER('auditors')"))), pick(g, "auditors", "seniors")+" %s MEMBER "+pick(g, "ann", "bob")
	for _, verb := range []string{"ADD", "DROP"} {
		g.exec(pick(g, g.writers...), "ALTER ROLE "+fmt.Sprintf(membership, verb))
		g.askTenants(r, 2)
	}
}

func (g *traffic) playPolicies() {
	r, c := g.ordersQuery(), inTurn(g, "conditions", byTenant, byRole, byUser, byShare, byAnything, "")
	g.askTenants(r, 1)
	g.administerAlone("changes the policy to "+string(c), func() {
		if g.policy.turn(c != ""); c != "" {
			g.policy.change(c)
		}
	})
	g.askTenants(r, 1)
	if c == "" {
		g.administerAlone("turns the policy on", func() { g.policy.turn(true) })
	}
}

func (g *traffic) playMasks() {
	r := batch(pick(g, "SELECT pay FROM dbo.staff", "SELECT * FROM dbo.wages", "SELECT SUM(wage + extra) FROM dbo.wages"))
	right, user, writer := "UNMASK"+pick(g, "", " ON dbo.staff", " ON dbo.staff (pay)"), pick(g, "ann", "bob"), pick(g, g.writers...)
	const masked = "ADD MASKED WITH (FUNCTION = 'default()')"
	for _, change := range []string{
		"ALTER TABLE dbo.staff ALTER COLUMN pay " + masked + "; GRANT " + right + " TO " + user,
		pick(g, "ALTER TABLE dbo.staff ALTER COLUMN bonus "+masked, "ALTER TABLE dbo.staff ALTER COLUMN bonus int"),
		"REVOKE " + right + " FROM " + user,
	} {
		g.exec(writer, change)
		g.askTenants(r, 1)
	}
}

func (g *traffic) playNeighbour() {
	r, user, writer := g.goalsQuery(), pick(g, "ann", "bob"), pick(g, g.writers...)
	there := func(text string) { g.exec(writer, "USE "+g.neighbour, text, "USE "+g.bed.Database) }
	g.askTenants(r, 3)
	switch inTurn(g, "changes next door", "from there", "from here", "rights") {
	case "from there":
		there("UPDATE dbo.targets SET goal = (goal + 1) % 1000")
	case "from here":
		g.exec(writer, "UPDATE "+g.neighbour+".dbo.targets SET goal = (goal + 1) % 1000")
	default:
		there("REVOKE SELECT ON dbo.targets FROM " + user)
		g.askTenants(r, 3)
		there("GRANT SELECT ON dbo.targets TO " + user)
	}
	g.askTenants(r, 3)
}

func (g *traffic) playTemporaryTables() {
	r, session := batch(pick(g, ownTemp, guardedTemp)), g.tenantSession()
	// On the embedded warehouse, a temporary table in an open transaction would block the twin's.
	for each := range g.sessions {
		g.send(each, pooled(batch(endTransaction)))
	}
	g.askTenants(r, 1)
	g.send(session, pooled(batch("CREATE TABLE "+pick(g, "#t", "#T", "#u")+" (total int)")))
	g.ask(session, r)
	g.send(session, batch(tempExists))
	g.ask(session, pooled(r))
}

func (g *traffic) playDays() {
	r := batch(pick(g, slices.Concat(dateComparisons, []string{countContracts("moment >= GETDATE()")})...))
	for _, at := range []time.Duration{0, 9 * time.Hour, 15 * time.Hour} {
		g.note("the clock", mayDay(2+g.day%8, at).String())
		g.bed.Warehouse.StopClock(mayDay(2+g.day%8, at))
		g.askTenants(r, 1)
	}
	g.day++
}
