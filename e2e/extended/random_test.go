package extended

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

var (
	steps = flag.Int("steps", 500, "steps in each run of TestRandomTraffic")
	seed  = flag.Uint64("seed", 1, "seed of TestRandomTraffic")
	kinds = flag.String("kinds", "", "play only the scenarios of TestRandomTraffic whose names match this pattern")
)

// scenario is a short random sequence of requests on one subject. A wrong answer often
// needs three or four related requests in a row, which independent steps would rarely give.
type scenario struct {
	name string
	play func(*traffic)
}

var scenarios = []scenario{
	{"builtins", (*traffic).playBuiltInNamesake},
	{"ctes", (*traffic).playCTENamesake},
	{"names", (*traffic).playSpellings},
	{"spacing", (*traffic).playSpacing},
	{"settings", (*traffic).playSettingRestored},
	{"transactions", (*traffic).playTransactionElsewhere},
}

// TestRandomTraffic compares every reply with a direct connection's, while sessions
// of several users query, change their settings and write, and between those steps
// play the scenarios. The run named tenants has scenarios and queries of its own.
func TestRandomTraffic(t *testing.T) {
	for _, run := range []struct {
		name, rules string
		leastShare  int // percent of the queries that must hit
		tenants     bool
	}{{"fabric", fabric, 5, false}, {"extended", extended, 25, false}, {"tenants", extended, 15, true}} {
		for _, source := range []testbed.Source{testbed.Auto, testbed.Traffic} {
			t.Run(run.name+"/"+string(source), func(t *testing.T) {
				g := newTraffic(t, run.rules, source)
				if run.tenants {
					g.addTenancy()
				}
				for range *steps {
					g.step()
				}
				t.Logf("%d steps: %d of %d queries hit, and %d failed alike", *steps, g.hits, g.queries, g.failures)
				if g.hits*100 < g.queries*run.leastShare || g.failures*3 > g.queries {
					t.Errorf("want at least %d%% of hits, and under a third of failures, which were %v", run.leastShare, g.errors)
				}
				for _, s := range g.scenarios {
					played := g.played[s.name]
					t.Logf("%s: %+v", s.name, played)
					if played.hits == 0 {
						t.Errorf("the scenario %q never hit, so it has not tested the cache", s.name)
					}
				}
			})
		}
	}
}

type traffic struct {
	*rand.Rand
	*tenancy // nil in a run without tenants
	t        *testing.T
	bed      *testbed.Bed
	source   testbed.Source
	other    string           // a second database, in which caching is off
	users    []testbed.Option // of the sessions; the last has no grant
	logins   []testbed.Login  // of the users who have grants
	sessions []*twins
	writers  []*testbed.Conn
	loader   *testbed.Conn   // goes around the proxy
	roamer   *tdstest.Client // writes through the proxy from other databases
	open     *testbed.Conn   // the writer whose transaction has not ended
	recent   []request       // what a dashboard would ask again
	restore  []string        // grants what was last revoked
	trail    []string        // the latest steps

	queries, hits, failures int
	errors                  map[string]int

	scenarios []scenario
	playing   string // the name of the latest scenario
	played    map[string]tally
	turns     map[string][]int // for each list of inTurn, the choices that are still to come
}

// tally counts the queries of one scenario.
type tally struct{ queries, hits, failures int }

func newTraffic(t *testing.T, rules string, source testbed.Source, flags ...string) *traffic {
	b := newStar(t)
	ann, bob, eve := b.NewLogin(t, "ann"), b.NewLogin(t, "bob"), b.NewLogin(t, "eve")
	b.Exec(t, "CREATE SCHEMA east", "SELECT id, name, region INTO east.stores FROM dbo.stores WHERE id < 5",
		"ALTER USER bob WITH DEFAULT_SCHEMA = east", "GRANT SELECT ON east.stores TO bob")
	for _, object := range modules {
		b.Exec(t, "CREATE "+object.definition(1))
	}
	for _, right := range rights() {
		b.Exec(t, "GRANT "+right+" TO ann", "GRANT "+right+" TO bob")
	}
	createNamesakes(t, b)
	createSpacedTable(t, b)
	createSettingReaders(t, b)
	other := b.NewDatabase(t)
	if source == testbed.Auto && b.Platform != testbed.Babelfish {
		b.Install(t, testbed.Tracking, "sales", "stores") // the other tables go by the log
	}
	g := &traffic{
		Rand: rand.New(rand.NewPCG(*seed, 0)), t: t, bed: b.Bed(t, append(flags, rules, source.Flag())...), source: source, other: other,
		users: []testbed.Option{nil, nil, testbed.As(ann), testbed.As(bob), testbed.As(eve)}, logins: []testbed.Login{ann, bob},
		errors: map[string]int{}, played: map[string]tally{}, turns: map[string][]int{},
	}
	g.choose(scenarios)
	for _, user := range g.users {
		g.sessions = append(g.sessions, newTwins(t, g.bed, user))
	}
	g.loader, g.roamer = b.Connect(t), dialRaw(t, b.Target(g.bed.Through))
	g.writers = []*testbed.Conn{b.Connect(t, g.bed.Through)}
	if source != testbed.Traffic {
		g.writers = append(g.writers, g.loader)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the last steps with -seed %d:\n%s", *seed, strings.Join(g.trail, "\n"))
		}
	})
	return g
}

// choose takes the scenarios that -kinds allows.
func (g *traffic) choose(from []scenario) {
	wanted, err := regexp.Compile(*kinds)
	must(g.t, err)
	g.scenarios = slices.DeleteFunc(slices.Clone(from), func(s scenario) bool { return !wanted.MatchString(s.name) })
}

func pick[T any](g *traffic, from ...T) T { return from[g.IntN(len(from))] }

// inTurn is pick without repeats: it goes through a named list in a random order before it
// starts again. A short run therefore meets every choice.
func inTurn[T any](g *traffic, list string, from ...T) T {
	if len(g.turns[list]) == 0 {
		g.turns[list] = g.Perm(len(from))
	}
	next := g.turns[list][0]
	g.turns[list] = g.turns[list][1:]
	return from[next]
}

func (g *traffic) step() {
	session := g.anySession()
	switch roll := g.IntN(1000); {
	case roll < 10 || g.open != nil && roll < 200:
		g.write()
	case roll < 14:
		g.administer()
	case roll < 18 && g.open == nil:
		g.send(session, g.ownWrite())
	case roll < 110:
		g.send(session, batch(g.setting()))
	case roll < 140:
		g.send(session, batch("SELECT @@TRANCOUNT, @@DATEFIRST, @@OPTIONS, USER_NAME()"))
	case roll < 240 && len(g.scenarios) > 0:
		g.play(inTurn(g, "scenarios", g.scenarios...))
	case roll < 300 && g.tenancy != nil:
		g.send(session, g.tenantChange())
	default:
		reply := g.send(session, g.query())
		g.queries++
		if isHit(reply) {
			g.hits++
		} else if reply.Err() != nil {
			g.failures++
			g.errors[reply.Err().Error()]++
		}
		// On Babelfish an error leaves @@ROWCOUNT as it was, which shows the count of the proxy's probe.
		if g.IntN(20) == 0 && (reply.Err() == nil || g.bed.Platform != testbed.Babelfish) {
			g.send(session, batch("SELECT @@ROWCOUNT, @@ERROR"))
		}
	}
}

// anySession rarely picks the user with no grant, whose every query fails.
func (g *traffic) anySession() int {
	stranger := len(g.sessions) - 1
	if g.IntN(16) == 0 {
		return stranger
	}
	return g.IntN(stranger)
}

func (g *traffic) play(s scenario) {
	if g.open != nil { // The embedded warehouse has one writer at a time, and scenarios write.
		g.write()
	}
	g.playing = s.name
	g.note("scenario", s.name)
	s.play(g)
}

// ask sends a scenario's query on one session.
func (g *traffic) ask(session int, r request) {
	reply, count := g.send(session, r), g.played[g.playing]
	count.queries++
	if isHit(reply) {
		count.hits++
	} else if reply.Err() != nil {
		count.failures++
	}
	g.played[g.playing] = count
}

// askAround sends each query on an administrator's session, which can fill the
// entry, and then on two sessions of any user. Most are reset first, because the settings
// that other steps leave behind would keep them from sharing an entry.
func (g *traffic) askAround(queries ...request) {
	for _, r := range queries {
		for _, session := range []int{g.IntN(2), g.IntN(len(g.sessions)), g.IntN(len(g.sessions))} {
			g.ask(session, pick(g, pooled(r), pooled(r), r))
		}
	}
}

func (g *traffic) note(who, text string) {
	g.trail = append(g.trail[max(0, len(g.trail)-24):], fmt.Sprintf("%s: %.400q", who, text))
}

func (g *traffic) send(session int, r request) tdstest.Reply {
	c := g.sessions[session]
	// Babelfish 4.2 does not put @@TRANCOUNT back when a reset ends a transaction. The session then
	// counts one that does not exist, and its next SET or write stays uncommitted, with or without a proxy.
	if c.mayBeInTransaction && strings.HasPrefix(r.text, resetMark) && g.bed.Platform == testbed.Babelfish {
		c.mayBeInTransaction = false
		g.send(session, batch(endTransaction))
	}
	c.mayBeInTransaction = c.mayBeInTransaction || strings.Contains(r.text, "IMPLICIT_TRANSACTIONS") || strings.Contains(r.text, "begin") ||
		strings.Contains(r.text, "BEGIN TRAN") || strings.Contains(r.text, "ANSI_DEFAULTS")
	g.note(fmt.Sprint("session ", session), r.text)
	return c.same(r)
}

func (g *traffic) exec(writer *testbed.Conn, batches ...string) {
	g.note(fmt.Sprint("writer ", slices.Index(g.writers, writer)), strings.Join(batches, "; "))
	writer.Exec(batches...)
}

var plainTotal = batch("SELECT SUM(amount) FROM dbo.sales")

func (g *traffic) query() request {
	const remembered = 5
	if len(g.recent) < remembered || g.IntN(25) == 0 {
		g.recent = append(g.recent[max(0, len(g.recent)-remembered+1):], g.newQuery())
	}
	// Fabric's rules refuse most random queries, so some seeds would hardly hit without the plain one.
	r := pick(g, append(g.recent, plainTotal)...)
	if g.IntN(4) == 0 {
		return pooled(r)
	}
	return r
}

// write commits at once, or leaves a transaction open until a later call.
func (g *traffic) write() {
	switch writer := pick(g, g.writers...); {
	case g.open != nil:
		g.exec(g.open, pick(g, "COMMIT", "ROLLBACK"))
		g.open = nil
	case g.IntN(3) == 0:
		g.exec(writer, "BEGIN TRAN", g.change())
		g.open = writer
	default:
		g.exec(writer, g.change())
	}
}

// ownWrite reads what the same transaction has written. The twins take turns, so neither waits for the other's locks.
func (g *traffic) ownWrite() request {
	change, query := g.change(), pick(g, append(g.recent, plainTotal)...)
	return request{"in one transaction: " + change + "; " + query.text, func(c *tdstest.Client) tdstest.Reply {
		defer c.Batch(endTransaction)
		c.Batch("BEGIN TRAN")
		c.Batch(change)
		return query.send(c)
	}}
}

const endTransaction = "IF @@TRANCOUNT > 0 ROLLBACK"

// administer redefines a module, or withdraws a right and gives back the one before.
func (g *traffic) administer() {
	writer := pick(g, g.writers...)
	if g.IntN(2) == 0 {
		right, user := pick(g, rights()...), pick(g, "ann", "bob")
		g.exec(writer, append(g.restore, "REVOKE "+right+" FROM "+user)...)
		g.restore = []string{"GRANT " + right + " TO " + user}
		return
	}
	object := pick(g, modules...)
	definition := object.definition(1 + g.IntN(3))
	if g.bed.Platform != testbed.Babelfish {
		g.exec(writer, "ALTER "+definition)
		return
	}
	for session := range g.sessions { // there, a reader's open transaction blocks a DROP
		g.send(session, batch(endTransaction))
	}
	g.exec(writer, "DROP "+object.kind+" "+object.name, "CREATE "+definition, "GRANT "+object.right()+" TO ann", "GRANT "+object.right()+" TO bob")
}
