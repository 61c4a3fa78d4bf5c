package catalog

import (
	"context"
	"errors"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/invalidation"
)

// counted reads the counters of the table t as the proxy does, after a probe.
func (f *fixture) counted(db *Database) invalidation.Version {
	f.t.Helper()
	get(db.Tokens(f.t.Context()))(f.t)
	id := f.ids("t")[0]
	return get(db.CounterVersions(f.t.Context(), []Table{{ID: id}}))(f.t)[id].Version
}

func TestCountersAreProvenWithTheMonitorsGrantsAlone(t *testing.T) {
	f := newFixture(t, createT)
	f.Need(t, testbed.Counters)
	db := f.monitor(testbed.As(f.NewLogin(t, "watcher"))).Database(f.Database)
	f.exec(get(db.Survey(t.Context(), 0))(t).MissingGrants...)
	f.Exec(t, get(db.Tokens(t.Context()))(t).MissingGrant)
	before := f.tokens()
	for _, kind := range []TableKind{Heap, Clustered} {
		equal(t, string(kind), db.ProveCounters(t.Context(), kind, TemporaryProofTable), nil)
	}
	equal(t, "tokens after the proof", f.tokens(), before)
	equal(t, "the version that the monitor sees", f.counted(db), f.counted(f.db))
}

func TestProofFailsWhereACounterIsBlind(t *testing.T) {
	for step, blind := range map[string][2]string{
		"UPDATE":           {"u.database_id = 2", "u.database_id = 0"},
		"TRUNCATE":         {"p.rows", "''    "},
		"lock was not":     {"resource_database_id = 2", "resource_database_id = 0"},
		"were not counted": {"x.index_id < 2", "x.index_id < 0"},
	} {
		f := fixtureOn(t, testbed.NewEmbedded(t))
		shim := testbed.NewShim(t, f.Addr())
		shim.OnRequest(func(r *testbed.Request) { r.Replace(blind[0], blind[1]) })
		err := f.monitor(shim.Route).Database(f.Database).ProveCounters(t.Context(), Heap, TemporaryProofTable)
		if mentions(t, err, step); !errors.Is(err, ErrUncounted) || !ProofIsConclusive(err) {
			t.Errorf("%s: error = %v", step, err)
		}
	}
}

func TestLeafCountsThatClimbBackDoNotRepeatAVersion(t *testing.T) {
	f := fixtureOn(t, testbed.NewEmbedded(t), createT, "INSERT INTO dbo.t (id) VALUES (1)")
	seen := map[invalidation.Version]bool{f.counted(f.db): true}
	for _, write := range []string{"UPDATE dbo.t SET a = 1", "UPDATE dbo.t SET a = 2", "TRUNCATE TABLE dbo.t; INSERT INTO dbo.t (id) VALUES (1)"} {
		f.Warehouse.EvictMetadata()
		f.exec(write)
		version := f.counted(f.db)
		equal(t, write+" repeats a version", seen[version], false)
		seen[version] = true
	}
}

func TestClearedUsageDoesNotRepeatAVersion(t *testing.T) {
	f := fixtureOn(t, testbed.NewEmbedded(t), createT, createU, "INSERT INTO dbo.t (id) VALUES (1)")
	shim := testbed.NewShim(t, f.Addr())
	db := f.monitor(shim.Route, testbed.With("app name", "tdscache monitor")).Database(f.Database)
	f.Warehouse.ClearUsage()
	f.exec("INSERT INTO dbo.u (id) VALUES (1)")
	neverUpdated := f.counted(db)

	shim.CutMonitors()
	equal(t, "the version on new connections", f.counted(db), neverUpdated)
	f.exec("INSERT INTO dbo.u (id) VALUES (2)")
	equal(t, "the version after a write elsewhere", f.counted(db), neverUpdated)
	db.facts.idle[0].hangUp()
	f.exec("INSERT INTO dbo.u (id) VALUES (3)")
	equal(t, "the version while one connection has lasted", f.counted(db), neverUpdated)

	f.exec("UPDATE dbo.t SET a = 1")
	shim.CutMonitors()
	f.Warehouse.ClearUsage()
	if f.counted(db) == neverUpdated {
		t.Error("an update was lost with the usage statistics")
	}
}

func TestAStatementThatHasNotWrittenYetMakesItsTableBusy(t *testing.T) {
	f := fixtureOn(t, testbed.NewEmbedded(t), createT)
	ctx, cancel := context.WithCancel(t.Context())
	writer, ended := f.session(), make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = writer.Query(ctx, "INSERT INTO dbo.t (id) SELECT MAX(a.value % 7 + b.value % 5) FROM GENERATE_SERIES(1, 1000000) a, GENERATE_SERIES(1, 1000000) b")
	}()
	testbed.Eventually(t, "a busy table", func() bool { return f.counted(f.db).Busy })
	cancel()
	<-ended
}
