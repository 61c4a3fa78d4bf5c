package scope

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/invalidation"
)

// A fixture has the sample's sales with Change Tracking and its stores without, and a table with text.
type fixture struct {
	*testbed.Backend
	t  *testing.T
	db *Database
}

func newFixture(t *testing.T, options Options) *fixture {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	b.Exec(t, "CREATE TABLE dbo.letters (id int NOT NULL PRIMARY KEY, body text NULL)")
	b.Install(t, testbed.Tracking, "sales", "letters")
	b.Install(t, testbed.VersionTable, "sales", "stores", "letters")
	backend, err := dsn.Parse(b.DSN())
	must(t, err)
	monitor := catalog.Open(backend)
	t.Cleanup(monitor.Close)
	options.ProofWait = time.Minute
	return &fixture{b, t, NewDatabase(t.Context(), monitor.Database(b.Database), options)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) scope(tables ...string) *Scope {
	var ids []int64
	for _, table := range tables {
		id, err := strconv.ParseInt(f.Connect(f.t).Value("SELECT OBJECT_ID('"+table+"')"), 10, 64)
		must(f.t, err)
		ids = append(ids, id)
	}
	return f.db.Scope(ids)
}

func (f *fixture) state(tables ...string) *State {
	f.t.Helper()
	r, err := f.db.Tracker.Probe()
	must(f.t, err)
	state, err := f.scope(tables...).At(r)
	must(f.t, err)
	return state
}

func (f *fixture) wantSources(want string) {
	f.t.Helper()
	state := f.state("stores", "sales", "letters")
	if got := fmt.Sprintf("%v", state.Versions.Sources); got != want {
		f.t.Errorf("sources = %s (%v), want %s", got, state.NoVersions, want)
	}
}

func change(before, after *State) invalidation.Change {
	old, stamp := before.Versions.Stamp(before.Fingerprint, 0, 0), after.Versions.Stamp(after.Fingerprint, 0, 0)
	return stamp.Since(&old)
}

func TestEachTableGetsItsNarrowestSource(t *testing.T) {
	newFixture(t, Options{}).wantSources("[counters change-tracking log]")
	newFixture(t, Options{TrustVersionTable: true}).wantSources("[counters change-tracking version-table]")
	newFixture(t, Options{Source: invalidation.Log}).wantSources("[log log log]")
	newFixture(t, Options{Source: invalidation.ChangeTracking}).wantSources("[]")
}

// oneTableStream covers only dbo.stores.
type oneTableStream struct{ err error }

func (s *oneTableStream) Versions(_ context.Context, _ *invalidation.Reading, tables []invalidation.Table) (map[int64]invalidation.Version, error) {
	i := slices.IndexFunc(tables, func(table invalidation.Table) bool { return table.Name == "stores" })
	return map[int64]invalidation.Version{tables[i].ID: {Token: "1"}}, s.err
}

func TestTablesThatTheStreamLeavesOutFallBack(t *testing.T) {
	stream := &oneTableStream{}
	f := newFixture(t, Options{Stream: stream})
	f.wantSources("[change-stream change-tracking log]")
	stream.err = errors.New("a gap")
	f.Exec(t, testbed.Raise)
	f.wantSources("[counters change-tracking log]")
}

func TestDistrustVoidsWhatRestedOnTheSource(t *testing.T) {
	f := newFixture(t, Options{})
	counted, tracked := f.state("stores"), f.state("sales")
	f.db.Distrust(invalidation.Counters, "a hit differed")
	if f.scope("stores").Last() != nil {
		t.Error("the last state still counts")
	}
	listed := func() (text string) {
		for _, table := range f.db.Tables() {
			text += fmt.Sprintln(table.Note, table.Problem)
		}
		return text
	}
	if !strings.Contains(listed(), "a hit differed") {
		t.Errorf("the list of tables says %s", listed())
	}
	after := f.state("stores")
	if change(counted, after) != invalidation.Voided || after.Versions.Sources[0] != invalidation.Log || !strings.Contains(listed(), "a hit differed") {
		t.Errorf("change %d, to %v; the list of tables says %s", change(counted, after), after.Versions.Sources, listed())
	}
	if change(tracked, f.state("sales")) != invalidation.Unchanged {
		t.Error("a table of another source was voided")
	}
	if _, err := f.scope("sales").Uncommitted(f.state("sales"), f.db.Tracker.Latest()); !errors.Is(err, invalidation.ErrNoSource) {
		t.Errorf("a dirty read still rests on the counters: %v", err)
	}

	f.db.Distrust(invalidation.Log, "so did another")
	if err := f.state("stores").NoVersions; !errors.Is(err, invalidation.ErrNoSource) {
		t.Errorf("error = %v", err)
	}
	if first, second := f.state("sales"), f.state("sales"); first == second {
		t.Error("the log token still confirms a state")
	}
}

func TestAnIdleWriterStopsOnlyItsOwnTables(t *testing.T) {
	for _, source := range []invalidation.Source{invalidation.Log, invalidation.Counters} {
		f := newFixture(t, Options{Source: source})
		writer := f.Connect(t)
		writer.Exec("BEGIN TRAN", testbed.Raise)
		stores := f.state("stores")
		if stores.Versions.Busy || stores.NoVersions != nil || !f.state("sales").Versions.Busy {
			t.Errorf("%s: stores %+v, sales %+v", source, stores.Versions, f.state("sales").Versions)
		}
		if f.state("stores") != stores {
			t.Errorf("%s: the state is read again although nothing has changed", source)
		}
		writer.Exec("ROLLBACK")
		if f.state("sales").Versions.Busy {
			t.Errorf("%s: busy after the rollback", source)
		}
	}
}

func TestCloseEndsTheProbes(t *testing.T) {
	f := newFixture(t, Options{})
	f.state("sales")
	f.db.Close()
	if _, err := f.db.Tracker.Probe(); err == nil {
		t.Error("a closed database was probed")
	}
	sessions := f.Connect(t)
	testbed.Eventually(t, "the monitor's connections to end", func() bool {
		return sessions.Value("SELECT COUNT(*) FROM sys.dm_exec_sessions WHERE lock_timeout = 200") == "0"
	})
}
