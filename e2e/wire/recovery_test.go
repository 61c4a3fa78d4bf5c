package wire

import (
	"slices"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// recovering is a server that restores a session by running the data of its login as a batch.
func recovering() facade {
	return facade{loggedIn: func(l tds.Login7) string {
		data, _ := l.Features.Get(tds.FeatureSessionRecovery)
		return string(data)
	}}
}

func (s site) recoveredPair(t *testing.T, state string) pair {
	t.Helper()
	p := s.pair(t, tdstest.Options{Features: tds.Features{{ID: tds.FeatureSessionRecovery, Data: []byte(state)}}})
	p.direct.Exec(state)
	return p
}

func TestRecoveredSessionsHitAndKeepTheirUnseenOptionsApart(t *testing.T) {
	s, stores := recovering().site(t, "--rules=extended"), batch(testbed.Stores)
	const limited = "SET ROWCOUNT 2" // No probe can read it.
	first, second := s.recoveredPair(t, limited), s.recoveredPair(t, limited)
	first.warm(stores)
	if !isHit(second.same(stores)) {
		t.Errorf("a session with the same state missed: %v", s.history(t))
	}
	s.pair(t, tdstest.Options{}).warm(stores)
	s.recoveredPair(t, "SET ROWCOUNT 1").warm(stores)

	first.same(batch("SET ROWCOUNT 0"))
	first.warm(stores)
	second.hitAfter(stores, stores)
	second.warm(pooled(stores))
}

func TestStatisticsOfARecoveredSessionAreNotReplayed(t *testing.T) {
	server := recovering()
	server.answer = func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		if r.Text != testbed.Total {
			return pass()
		}
		return slices.Concat(tds.Message{Number: 3613, Text: "parse and compile time"}.Append(nil, tds.Dialect{}), pass())
	}
	p := server.site(t).recoveredPair(t, "SET NOCOUNT OFF")
	for range 3 {
		if isHit(p.Exec(testbed.Total)) {
			t.Fatal("a hit, with another run's times")
		}
	}
	p.warm(batch(testbed.Stores))
}

func TestPreparedStatementHitsAfterTheIsolationLevelIsSet(t *testing.T) {
	p, s := plainSite(t, "--rules=extended").pair(t, tdstest.Options{}), statement{}
	execute := s.with(call(tds.ProcExecute, id(3)))
	p.same(s.prepared(prepExec(byID, "@id int", id(3))))
	p.hitAfter(execute, execute)

	p.same(batch("set transaction isolation level  read committed "))
	if !isHit(p.same(execute)) {
		t.Errorf("a miss at the same level: %v", p.site.history(t))
	}
	p.same(batch("set transaction isolation level  read uncommitted "))
	p.warm(execute)
}
