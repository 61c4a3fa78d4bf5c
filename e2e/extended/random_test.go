package extended

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

var (
	steps = flag.Int("steps", 500, "steps in each run of TestRandomTraffic")
	seed  = flag.Uint64("seed", 1, "seed of TestRandomTraffic")
)

// TestRandomTraffic compares every reply with a direct connection's, while sessions
// of several users query, change their settings and write.
func TestRandomTraffic(t *testing.T) {
	for _, run := range []struct {
		name, rules string
		leastShare  int // percent of the queries that must hit
	}{{"fabric", fabric, 5}, {"extended", extended, 25}} {
		for _, source := range []testbed.Source{testbed.Auto, testbed.Traffic} {
			t.Run(run.name+"/"+string(source), func(t *testing.T) {
				g := newTraffic(t, run.rules, source)
				for range *steps {
					g.step()
				}
				t.Logf("%d steps: %d of %d queries hit, and %d failed alike: %v", *steps, g.hits, g.queries, g.failures, g.errors)
				if g.hits*100 < g.queries*run.leastShare || g.failures*3 > g.queries {
					t.Errorf("want at least %d%% of hits, and under a third of failures", run.leastShare)
				}
			})
		}
	}
}

type traffic struct {
	*rand.Rand
	bed      *testbed.Bed
	sessions []*twins
	writers  []*testbed.Conn
	open     *testbed.Conn // the writer whose transaction has not ended
	recent   []request     // what a dashboard would ask again
	restore  []string      // grants what was last revoked
	trail    []string      // the latest steps

	queries, hits, failures int
	errors                  map[string]int
}

func newTraffic(t *testing.T, rules string, source testbed.Source) *traffic {
	b := newStar(t)
	ann, bob := b.NewLogin(t, "ann"), b.NewLogin(t, "bob")
	b.Exec(t, "CREATE SCHEMA east", "SELECT id, name, region INTO east.stores FROM dbo.stores WHERE id < 5",
		"ALTER USER bob WITH DEFAULT_SCHEMA = east", "GRANT SELECT ON east.stores TO bob")
	for _, object := range modules {
		b.Exec(t, "CREATE "+object.definition(1))
	}
	for _, right := range rights() {
		b.Exec(t, "GRANT "+right+" TO ann", "GRANT "+right+" TO bob")
	}
	if source == testbed.Auto && b.Platform != testbed.Babelfish {
		b.Install(t, testbed.Tracking, "sales", "stores") // the other tables go by the log
	}
	g := &traffic{Rand: rand.New(rand.NewPCG(*seed, 0)), errors: map[string]int{}, bed: b.Bed(t, rules, source.Flag())}
	for _, user := range []testbed.Option{nil, nil, testbed.As(ann), testbed.As(bob)} {
		g.sessions = append(g.sessions, newTwins(t, g.bed, user))
	}
	if g.writers = []*testbed.Conn{b.Connect(t, g.bed.Through)}; source != testbed.Traffic {
		g.writers = append(g.writers, b.Connect(t))
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the last steps with -seed %d:\n%s", *seed, strings.Join(g.trail, "\n"))
		}
	})
	return g
}

func pick[T any](g *traffic, from ...T) T { return from[g.IntN(len(from))] }

func (g *traffic) step() {
	session := g.IntN(len(g.sessions))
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
	default:
		reply := g.send(session, g.query())
		if g.queries++; isHit(reply) {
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

func (g *traffic) note(who, text string) {
	g.trail = append(g.trail[max(0, len(g.trail)-14):], fmt.Sprintf("%s: %.200s", who, text))
}

func (g *traffic) send(session int, r request) tdstest.Reply {
	g.note(fmt.Sprint("session ", session), r.text)
	return g.sessions[session].same(r)
}

func (g *traffic) exec(writer *testbed.Conn, batches ...string) {
	g.note(fmt.Sprint("writer ", slices.Index(g.writers, writer)), strings.Join(batches, "; "))
	writer.Exec(batches...)
}

func (g *traffic) query() request {
	const remembered = 5
	if len(g.recent) < remembered || g.IntN(25) == 0 {
		g.recent = append(g.recent[max(0, len(g.recent)-remembered+1):], g.newQuery())
	}
	r := pick(g, g.recent...)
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
	change, query := g.change(), pick(g, append(g.recent, batch("SELECT SUM(amount) FROM dbo.sales"))...)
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
