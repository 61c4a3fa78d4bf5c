package extended

import (
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// neighbour is a second database with a table dbo.targets, which ann may read, as she may dbo.sales in the first.
type neighbour struct {
	*testbed.Conn // the administrator's, in that database and around the proxy
	bed           *testbed.Bed
	name          string
	ann           testbed.Login
	joined        string // a query of both tables
}

func newNeighbour(t *testing.T, flags ...string) *neighbour {
	bed := newBed(t, nil, flags...)
	n := &neighbour{bed: bed, name: bed.NewDatabase(t), ann: bed.NewLogin(t, "ann")}
	n.Conn = bed.Connect(t, testbed.With("database", n.name))
	n.joined = "SELECT SUM(g.goal) AS goals FROM dbo.sales s JOIN " + n.name + ".dbo.targets g ON g.id = s.id"
	n.Exec("CREATE TABLE dbo.targets (id int PRIMARY KEY, goal int NOT NULL); INSERT INTO dbo.targets VALUES (1, 10), (2, 20)",
		"CREATE USER ann FOR LOGIN "+n.ann.Name, "GRANT SELECT ON dbo.targets TO ann")
	bed.Exec(t, "GRANT SELECT ON dbo.sales TO ann")
	n.caching(t, "ON")
	return n
}

func (n *neighbour) caching(t *testing.T, state string) {
	n.bed.Connect(t, n.bed.Through).Exec("ALTER DATABASE " + n.name + " SET RESULT_SET_CACHING " + state)
}

func TestWritesInEitherDatabaseAreSeen(t *testing.T) {
	for _, source := range []testbed.Source{testbed.Auto, testbed.Traffic} {
		t.Run(string(source), func(t *testing.T) {
			n := newNeighbour(t, source.Flag())
			s, here, there := n.bed.Session(t, testbed.As(n.ann)), n.bed.Connect(t, n.bed.Through), n.Conn
			if source == testbed.Traffic {
				there = n.bed.Connect(t, n.bed.Through, testbed.With("database", n.name))
			}
			equal(t, "goals", s.Warm(n.joined).Value(), "30")
			there.Exec("UPDATE dbo.targets SET goal = goal + 1")
			equal(t, "goals after a write there", s.Warm(n.joined).Value(), "32")
			here.Exec("UPDATE " + n.name + ".dbo.targets SET goal = goal + 1")
			equal(t, "goals after a write from here", s.Warm(n.joined).Value(), "34")
			here.Exec("DELETE FROM dbo.sales WHERE id = 1")
			equal(t, "goals after a write here", s.Warm(n.joined).Value(), "22")

			there.Exec("BEGIN TRAN; UPDATE dbo.targets SET goal = 5")
			s.Same(n.joined)
			there.Exec("COMMIT")
			equal(t, "goals after a commit", s.Warm(n.joined).Value(), "5")
			there.Exec("DROP TABLE dbo.targets", "SELECT 2 AS id, 9 AS goal INTO dbo.targets", "GRANT SELECT ON dbo.targets TO ann")
			equal(t, "goals of a new table", s.Warm(n.joined).Value(), "9")
		})
	}
}

func TestCachingMustBeOnInEachDatabase(t *testing.T) {
	n := newNeighbour(t)
	s := n.bed.Session(t)
	s.Warm(n.joined)
	n.caching(t, "OFF")
	s.Miss(n.joined)
	s.Miss(n.joined)
	s.Recorded(testbed.NotApplicable, eligibility.DatabaseOff, eligibility.CrossDatabase)
	n.Exec("UPDATE dbo.targets SET goal = 1")
	n.caching(t, "ON")
	eventuallyHits(t, s, n.joined)
}

func TestOtherDatabaseIsForwardedUnderFabric(t *testing.T) {
	n := newNeighbour(t, fabric)
	n.bed.Session(t).Uncached(eligibility.CrossDatabase, n.joined)
}

func TestRightsInTheOtherDatabaseAreChecked(t *testing.T) {
	n := newNeighbour(t)
	admin, ann := n.bed.Session(t), n.bed.Session(t, testbed.As(n.ann))
	stranger := n.bed.Session(t, reader(t, n.bed.Backend, "bob", "dbo.sales"))
	withdrawals := [][2]string{
		{"REVOKE SELECT ON dbo.targets FROM ann", "GRANT SELECT ON dbo.targets TO ann"},
		{"REVOKE CONNECT FROM ann", "GRANT CONNECT TO ann"},
	}
	if n.bed.Has(testbed.Deny) {
		withdrawals = append(withdrawals, [2]string{"DENY SELECT (goal) ON dbo.targets TO ann", "GRANT SELECT ON dbo.targets TO ann"},
			[2]string{"DROP USER ann", "CREATE USER ann FOR LOGIN " + n.ann.Name + "; GRANT SELECT ON dbo.targets TO ann"})
	}
	for _, w := range withdrawals {
		settles(ann, n.joined)
		stranger.Fails(n.joined)
		n.Exec(w[0])
		ann.Fails(n.joined)
		settles(admin, n.joined)
		ann.Fails(n.joined)
		n.Exec(w[1])
		eventuallyHits(t, ann, n.joined)
	}
	if n.bed.Has(testbed.ExecuteAs) { // An impersonated user is confined to its database.
		admin.Both("EXECUTE AS USER = 'ann'")
		admin.Fails(n.joined)
	}
}

func TestOtherDatabaseThroughViewsAndSynonyms(t *testing.T) {
	n := newNeighbour(t)
	n.bed.Need(t, testbed.Synonyms) // Babelfish has no views across databases either.
	n.Exec("CREATE VIEW dbo.doubled AS SELECT id, goal * 2 AS goal FROM dbo.targets",
		"CREATE VIEW dbo.back AS SELECT id, amount AS goal FROM "+n.bed.Database+".dbo.sales", "GRANT SELECT TO ann")
	n.bed.Exec(t, "CREATE VIEW dbo.viewed AS SELECT goal FROM "+n.name+".dbo.doubled", "CREATE SYNONYM dbo.named FOR "+n.name+".dbo.targets",
		"CREATE PROCEDURE dbo.called AS "+n.joined, "CREATE TABLE dbo.targets (id int, goal int)", "GRANT SELECT, EXECUTE TO ann")
	ann := n.bed.Session(t, testbed.As(n.ann))
	queries := []string{"SELECT SUM(goal) FROM dbo.viewed", "SELECT SUM(goal) FROM dbo.named", "EXEC dbo.called", "SELECT SUM(goal) FROM " + n.name + "..back"}
	for range 2 {
		for _, query := range queries {
			ann.Warm(query)
		}
		n.Exec("UPDATE dbo.targets SET goal = goal + 1; UPDATE " + n.bed.Database + ".dbo.sales SET amount = amount + 1")
	}
	settles(ann, queries[0])
	n.Exec("ALTER VIEW dbo.doubled AS SELECT id, goal * 3 AS goal FROM dbo.targets")
	equal(t, "goals under the new definition", ann.Warm(queries[0]).Value(), "102")

	// No ownership chain crosses from one database to another, in either direction.
	settles(ann, queries[3])
	n.bed.Exec(t, "DENY SELECT ON dbo.sales TO ann")
	ann.Fails(queries[3])
	n.bed.Exec(t, "GRANT SELECT ON dbo.sales TO ann")
	for _, query := range queries {
		ann.Same(query)
	}
	n.Exec("REVOKE SELECT FROM ann; REVOKE SELECT ON dbo.targets FROM ann")
	for _, query := range queries {
		ann.Fails(query)
	}
}

// A name without a schema, a role and a mask all go by the user that the login has in the other database.
func TestUserOfTheOtherDatabaseDecidesWhatItShows(t *testing.T) {
	n := newNeighbour(t)
	n.bed.Need(t, testbed.Masks)
	bobLogin := n.bed.NewLogin(t, "bob")
	n.bed.Exec(t, "CREATE ROLE auditors; GRANT SELECT, UNMASK TO ann, bob")
	n.Exec("CREATE USER bob FOR LOGIN "+bobLogin.Name, "CREATE SCHEMA own", "CREATE ROLE auditors; GRANT SELECT TO ann, bob; SELECT 7 AS goal INTO own.targets",
		"CREATE FUNCTION dbo.shows (@c int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS shown WHERE "+string(byRole))
	ann, bob := n.bed.Session(t, testbed.As(n.ann)), n.bed.Session(t, testbed.As(bobLogin))
	query := "SELECT SUM(goal) FROM " + n.name + "..targets"
	// Which database's role counts in the predicate is not documented, so both change.
	inBoth := func(change string) string {
		return change + "; USE " + n.bed.Database + "; " + change + "; USE " + n.name
	}
	for _, step := range [][3]string{
		{"ALTER USER bob WITH DEFAULT_SCHEMA = own", "30", "7"},
		{"ALTER USER bob WITH DEFAULT_SCHEMA = dbo; CREATE SECURITY POLICY dbo.p ADD FILTER PREDICATE dbo.shows(id) ON dbo.targets", "10", "10"},
		{inBoth("ALTER ROLE auditors ADD MEMBER ann"), "30", "10"},
		{inBoth("ALTER ROLE auditors DROP MEMBER ann"), "10", "10"},
		{"ALTER TABLE dbo.targets ALTER COLUMN goal ADD MASKED WITH (FUNCTION = 'default()'); GRANT UNMASK TO ann", "10", "0"},
		{"REVOKE UNMASK FROM ann", "0", "0"},
	} {
		n.Exec(step[0])
		equal(t, "ann's goals after "+step[0], eventuallyHits(t, ann, query).Value(), step[1])
		equal(t, "bob's goals after "+step[0], eventuallyHits(t, bob, query).Value(), step[2])
	}
}
