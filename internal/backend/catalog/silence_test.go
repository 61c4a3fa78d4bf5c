package catalog

import (
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/backend/cost"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestSilentConnectionsAreReplaced(t *testing.T) {
	f := newFixture(t)
	shim := testbed.NewShim(t, f.Addr())
	m := f.monitor(shim.Route)
	d := m.Database(f.Database)
	d.probes.silenceLimit, d.facts.silenceLimit = time.Millisecond, time.Millisecond
	all := func(*testbed.Request) bool { return true }

	before := get(d.Tokens(t.Context()))(t)
	shim.HoldRequest(t, all)
	equal(t, "incarnation", get(d.Tokens(t.Context()))(t).Incarnation, before.Incarnation)

	// One read inside another leaves two connections idle.
	births := get(with(t.Context(), d.facts, func(*conn) (map[string]string, error) { return d.Births(t.Context()) }))(t)
	old := d.facts.open[0].opened
	shim.HoldRequest(t, all)
	equal(t, "the birth", get(d.Births(t.Context()))(t)[f.Database], births[f.Database])
	if open := d.facts.open; len(open) != 1 || !open[0].opened.After(old) {
		t.Errorf("%d connections are open, want only a new one", len(open))
	}
	equal(t, "logins", m.Cost().Totals()[cost.Login].Requests, 5)
}

func TestASlowQueryFinishesAndIsNotCutOffAgain(t *testing.T) {
	const slow = "SELECT 'slow'"
	f := newFixture(t)
	shim := testbed.NewShim(t, f.Addr())
	d := f.monitor(shim.Route).Database(f.Database)
	get(d.Births(t.Context()))(t)
	d.facts.silenceLimit = time.Millisecond
	isSlow := func(r *testbed.Request) bool { return r.Contains(slow) }
	sent := shim.Count(isSlow)
	shim.OnRequest(func(r *testbed.Request) {
		if isSlow(r) {
			time.Sleep(4 * watchdogInterval)
		}
	})
	for _, want := range []int64{2, 3} {
		sets := get(with(t.Context(), d.facts, func(c *conn) ([][]Row, error) { return c.Query(t.Context(), slow) }))(t)
		equal(t, "answer", sets[0][0][0].String, "slow")
		equal(t, "times sent", sent.Load(), want)
	}
}
