package planner

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/resultcache"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a planner whose monitor reads the demo's catalog, and takes it for a backend with the given traits.
type fixture struct {
	*Planner
	t       *testing.T
	backend *testbed.Backend
	history *insights.Store
}

type noTiers struct{}

func (noTiers) Find(fleet.Want, *resultcache.Entry) (found, outdated *resultcache.Entry) {
	return nil, nil
}
func (noTiers) Store(fleet.Place, *resultcache.Entry, *fleet.Lease) bool { return false }

func newBackend(t *testing.T) *testbed.Backend {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	b.Exec(t, "CREATE FUNCTION dbo.f () RETURNS int AS BEGIN RETURN 1 END")
	return b
}

func newFixture(t *testing.T, b *testbed.Backend, traits catalog.Traits) *fixture {
	address, err := dsn.Parse(b.DSN())
	must(t, err)
	monitor := catalog.Open(address)
	t.Cleanup(monitor.Close)
	_, err = monitor.Platform(t.Context())
	must(t, err)
	switches, err := commands.OpenSettings(t.TempDir(), "backend")
	must(t, err)
	must(t, switches.Set(b.Database, true, ""))
	cache, err := resultcache.New(resultcache.Options{MemoryBytes: 1 << 20})
	must(t, err)
	history, err := insights.Open("", insights.Options{})
	must(t, err)
	t.Cleanup(func() { history.Close() })
	p := New(t.Context(), Options{
		Monitor: monitor, Switches: switches, Cache: cache, Tiers: noTiers{}, Logger: slog.New(slog.DiscardHandler), Now: time.Now,
		Settings: Settings{Caching: Caching{Policy: eligibility.Policy{Rules: eligibility.Extended}}},
	})
	p.traitsOf = func(catalog.Platform) *catalog.Traits { return &traits }
	return &fixture{p, t, b, history}
}

// fakeSession answers for a user who may read everything, without a connection.
type fakeSession struct {
	*fixture
	client Client
	facts  catalog.SessionFacts
	probes int
	err    error
}

func (f *fixture) session(login string) *fakeSession {
	reading, err := f.Database(f.backend.Database).scopes.Tracker.Probe()
	must(f.t, err)
	const usualOptions = 5432
	return &fakeSession{
		fixture: f, client: Client{State: session.New(f.backend.Database), Login: login},
		facts: catalog.SessionFacts{
			Options: usualOptions, Database: f.backend.Database, Login: login, User: login, Server: reading.Server(),
			Language: "us_english", DateFormat: "mdy", DateFirst: 7, Isolation: int(eligibility.ReadCommitted),
		},
	}
}

func (s *fakeSession) Probe(ctx context.Context, platform catalog.Platform, names []string, withFacts bool) (catalog.Answer, error) {
	s.probes++
	answer, err := monitorSession{s.options.Monitor.Database(s.facts.Database)}.Probe(ctx, platform, names, false)
	if withFacts {
		answer.Session = new(s.facts)
	}
	return answer, errors.Join(s.err, err)
}

func (s *fakeSession) Clock(context.Context) (local, utc time.Time, err error) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	return noon, noon, nil
}

func (f *fixture) analyze(sql string) *request.Text {
	text := request.Analyze(sql, "")
	text.History = f.history.NewStatement(sql)
	return text
}

func newRequest(text *request.Text) *Request {
	call := Call{Call: &request.Call{Kind: request.Batch, ClockWord: cacheable}, Text: text}
	return &Request{Calls: []Call{call}, Arrived: time.Now(), Unread: cacheable, Obstacle: cacheable, MayWait: true}
}

func (s *fakeSession) decide(r *Request) Outcome {
	s.t.Helper()
	outcome, err := s.Decide(s.t.Context(), s, &s.client, r)
	must(s.t, err)
	return outcome
}

// send stands in for the proxy. The backend's answer is the session's login, so a hit shows whose result it is.
func (s *fakeSession) send(sql string) Outcome {
	s.t.Helper()
	r := newRequest(s.analyze(sql))
	outcome := s.decide(r)
	if outcome.Action == Hit {
		return outcome
	}
	effects := outcome.Effects
	s.client.State.Ran(session.Outcome{
		Effect: &r.Calls[0].Text.Effect, Lasting: true, Harmless: effects.Harmless, MayRunCode: effects.MayRunCode,
		MayWrite: effects.MayWrite || effects.MayRunCode && s.Traits().FunctionsWrite, Unannounced: s.Traits().UnannouncedTransactions,
		ReadsHoldLocks: s.Traits().ReadsHoldLocks,
	})
	if outcome.Action == StartFill {
		outcome.Fill.Start()
		outcome.Fill.Capture([]byte(s.client.Login), 1)
		outcome.Fill.Ended(Reply{Rows: 1})
		outcome.Fill.Finish(Reply{Rows: 1}, &insights.Request{Statement: s.history.NewStatement(sql)})
	}
	return outcome
}

// result spells an outcome as a hit with its answer, a fill, or a refusal's rule.
func result(o Outcome) string {
	switch o.Action {
	case Hit:
		return "hit " + string(o.Entry.Reply)
	case StartFill:
		return "fill"
	case Wait:
		return "wait"
	}
	return o.Verdict.Rule.String()
}

const count = "SELECT COUNT(*) FROM dbo.sales"

// The traits that only the wire or the catalog acts on, such as PrepareDescribes and PostgreSQLNames, are tested on Babelfish itself.
func TestEachTrait(t *testing.T) {
	b := newBackend(t)
	for _, c := range []struct {
		name          string
		traits        catalog.Traits
		run           func(ann, bob *fakeSession) string
		without, with string
	}{
		{"HiddenRowFilters", catalog.Traits{HiddenRowFilters: true}, func(ann, bob *fakeSession) string {
			ann.send(count)
			bob.send(count)
			return result(bob.send(count))
		}, "hit ann", "hit bob"},

		{"LayoutMatters", catalog.Traits{LayoutMatters: true}, func(ann, bob *fakeSession) string {
			ann.send("SELECT s . id FROM dbo.sales s")
			return result(bob.send("SELECT s.id FROM dbo.sales s"))
		}, "hit ann", "fill"},

		{"PostgreSQLValues", catalog.Traits{PostgreSQLValues: true}, func(ann, _ *fakeSession) string {
			return result(ann.send(count + " WHERE sold < 'now'"))
		}, "fill", "clock_word"},

		{"SessionsKeepPlans", catalog.Traits{SessionsKeepPlans: true}, func(ann, bob *fakeSession) string {
			const call = "SELECT dbo.f() FROM dbo.sales"
			ann.send("SET ANSI_NULLS OFF; SELECT dbo.f(); SET ANSI_NULLS ON")
			ann.send(call)
			return result(ann.send(call)) + ", " + result(bob.send(call))
		}, "hit ann, hit ann", "hit ann, fill"},

		{"QueryFixesIsolation", catalog.Traits{QueryFixesIsolation: true}, func(ann, _ *fakeSession) string {
			ann.send("BEGIN TRAN")
			ann.send("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; " + count)
			return map[bool]string{true: "probed", false: "not probed"}[ann.probes > 0]
		}, "probed", "not probed"},

		{"UnannouncedTransactions", catalog.Traits{UnannouncedTransactions: true}, func(ann, _ *fakeSession) string {
			ann.send(testbed.Raise)
			ann.facts.TranCount = 1
			return result(ann.send(count))
		}, "fill", "unsafe_transaction"},

		{"FunctionsWrite", catalog.Traits{FunctionsWrite: true}, func(ann, _ *fakeSession) string {
			return map[bool]string{true: "may write", false: "reads"}[ann.send("SELECT dbo.f(), NEWID()").Effects.MayRunCode]
		}, "reads", "may write"},

		{"ReadsHoldLocks", catalog.Traits{ReadsHoldLocks: true}, func(ann, bob *fakeSession) string {
			bob.facts.TranCount = 1
			bob.send(count + " WHERE id > 1")
			lead := ann.decide(newRequest(ann.analyze(count)))
			defer lead.Fill.Abandon()
			return result(bob.decide(newRequest(bob.analyze(count))))
		}, "wait", "fill"},

		{"ReloadsSettings", catalog.Traits{ReloadsSettings: true}, func(ann, _ *fakeSession) string {
			ann.send(count)
			ann.facts.DateFirst = 1
			b.NewLogin(ann.t, "user"+rand.Text()) // On the demo, a new login is what moves Tokens.Grants.
			return result(ann.send(count))
		}, "hit ann", "fill"},

		{"NoDirtyReads", catalog.Traits{NoDirtyReads: true}, func(ann, bob *fakeSession) string {
			ann.send(count + " WITH (NOLOCK)")
			writer := b.Connect(t)
			writer.Exec("BEGIN TRAN", testbed.Raise, "ROLLBACK")
			return result(bob.send(count + " WITH (NOLOCK)"))
		}, "fill", "hit ann"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for want, traits := range map[string]catalog.Traits{c.without: {}, c.with: c.traits} {
				f := newFixture(t, b, traits)
				if got := c.run(f.session("ann"), f.session("bob")); got != want {
					t.Errorf("with %+v: %s, want %s", traits, got, want)
				}
			}
		})
	}
}

func TestFabricKeepsEachUsersResultsApart(t *testing.T) {
	if !catalog.Fabric.Traits().HiddenRowFilters || catalog.SQLServer.Traits().HiddenRowFilters {
		t.Error("only Fabric filters rows unseen")
	}
}

func TestOneSessionFillsAndTheOthersWait(t *testing.T) {
	f := newFixture(t, newBackend(t), catalog.Traits{})
	ann, bob, text := f.session("ann"), f.session("bob"), f.analyze(count)
	lead := ann.decide(newRequest(text))
	waiting := bob.decide(newRequest(text))
	if got := []string{result(lead), result(waiting)}; !slices.Equal(got, []string{"fill", "wait"}) {
		t.Fatalf("got %q", got)
	}
	lead.Fill.Abandon()
	<-waiting.OtherFill.Done()
	if got := result(bob.send(count)) + ", " + result(ann.send(count)); got != "fill, hit bob" {
		t.Errorf("after the leader gave up: %s", got)
	}
}

func TestWhatIsRememberedEndsWithItsSettings(t *testing.T) {
	f := newFixture(t, newBackend(t), catalog.Traits{})
	f.ChangeSettings(func(s *Settings) { s.Caching.MaxStaleness = time.Hour })
	ann := f.session("ann")
	ann.send(count)
	r := newRequest(f.analyze(count))
	again := func() string { return result(ann.decide(new(*r))) }
	for _, c := range []struct {
		change func(*Settings)
		want   string
	}{
		{func(*Settings) {}, "hit ann"},
		{func(s *Settings) { s.Bypass = true }, "bypass_switch"},
		{func(s *Settings) { s.Bypass = false }, "hit ann"},
		{func(s *Settings) { s.Caching.Policy.ExcludedTables = []string{"sales"} }, "excluded"},
		{func(s *Settings) { s.Caching.Policy.ExcludedTables = nil }, "hit ann"},
		{func(s *Settings) { s.ExcludedLogins = []string{"ANN"} }, "excluded"},
	} {
		f.ChangeSettings(c.change)
		if got := again(); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestAnUnusedDatabaseIsFreed(t *testing.T) {
	f := newFixture(t, newBackend(t), catalog.Traits{})
	ann := f.session("ann")
	ann.send(count)
	probes := f.Stats().Probes
	if f.FreeUnused(); len(f.Databases()) != 1 {
		t.Fatal("a database in use was freed")
	}
	if f.FreeUnused(); len(f.Databases()) != 0 || f.Stats().Probes != probes {
		t.Fatalf("%d databases and %d probes are left of %d", len(f.Databases()), f.Stats().Probes, probes)
	}
	if got := result(ann.send(count)); got != "hit ann" {
		t.Errorf("after it came back: %s", got)
	}
}

func TestOnlyASessionsEndIsAnError(t *testing.T) {
	f := newFixture(t, newBackend(t), catalog.Traits{})
	ann := f.session("ann")
	ann.err = errors.New("a bad answer")
	if got := result(ann.send(count)); got != "probe_failed" {
		t.Errorf("after a bad answer: %s", got)
	}
	hungUp := errors.New("hung up")
	ann.err = &SessionError{hungUp}
	if _, err := f.Decide(t.Context(), ann, &ann.client, newRequest(f.analyze(count))); !errors.Is(err, hungUp) {
		t.Errorf("after a hang-up: %v", err)
	}
}
