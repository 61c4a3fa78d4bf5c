package session

import (
	"slices"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/tds"
)

var usual = catalog.SessionFacts{Options: usualOptions, Database: "d", Login: "ann", User: "ann", Language: "us_english", DateFormat: "mdy", DateFirst: 7, Isolation: 2}

// run notes a batch that the backend answered.
func run(t *testing.T, s *State, text string, failed bool) {
	t.Helper()
	batch, err := tsql.Parse(text, tsql.Options{})
	if err != nil {
		t.Fatal(err)
	}
	effect := tsql.Effects(batch)
	s.Ran(Outcome{Effect: &effect, MayWrite: effect.Opaque || len(effect.Writes) > 0, Lasting: true, Failed: failed})
}

func trusted(s *State) bool {
	_, trusted := s.Facts()
	return trusted
}

func TestResetIsDeferredOnlyAfterAProbeThatFollowedOne(t *testing.T) {
	s := New("d")
	s.Learn(usual, nil, 1)
	if s.Reset(false); trusted(s) {
		t.Fatal("the first reset is taken to restore the login's state")
	}
	s.Learn(usual, nil, 1)
	s.Ran(Outcome{Harmless: true})
	if s.Reset(false); !trusted(s) {
		t.Fatal("a reset after nothing but cacheable queries needs a probe")
	}
	run(t, s, "CREATE TABLE #t (a int)", false)
	s.Learn(usual, nil, 1)
	if s.Reset(false); trusted(s) {
		t.Fatal("a reset that has a temporary table to drop would be deferred")
	}
}

func TestResetMayOrMayNotLeaveTheDatabase(t *testing.T) {
	s := New("d")
	s.Apply(tds.EnvChange{Type: tds.EnvDatabase, New: "other"})
	if s.Reset(false); s.Database != "other" || s.OtherDatabase() != "d" {
		t.Fatalf("in %q or %q", s.Database, s.OtherDatabase())
	}
	if s.Learn(usual, nil, 1); s.Database != "d" || s.OtherDatabase() != "" {
		t.Fatalf("after the probe, in %q or %q", s.Database, s.OtherDatabase())
	}
}

func TestOptionsThatNoProbeReads(t *testing.T) {
	type batch struct {
		text   string
		failed bool
	}
	for _, c := range []struct {
		batches  []batch
		rowCount int64
		modes    []string
	}{
		{[]batch{{"SET ROWCOUNT 5", false}}, 5, nil},
		{[]batch{{"SET ROWCOUNT 5", false}, {"SET ROWCOUNT 0", false}}, 0, nil},
		{[]batch{{"SET ROWCOUNT 5", false}, {"IF 1 = 0 SET ROWCOUNT 0", false}}, -1, nil},
		{[]batch{{"SET ROWCOUNT 5", false}, {"SELECT 1/0 SET ROWCOUNT 0", true}}, -1, nil},
		{[]batch{{"DECLARE @n int = 5 SET ROWCOUNT @n", false}}, -1, nil},
		{[]batch{{"SET FMTONLY ON SELECT 1 SET FMTONLY OFF", false}}, 0, nil},
		{[]batch{{"IF 1 = 0 SET STATISTICS IO ON", false}}, 0, []string{"STATISTICS IO"}},
		{[]batch{{"SET ROWCOUNT 5 SET NOEXEC ON", false}, {"SET ROWCOUNT 0", false}, {"SET NOEXEC OFF", false}}, -1, nil},
		{[]batch{{"SET ROWCOUNT 0 SET TEXTSIZE 2147483647 SET LOCK_TIMEOUT -1 SET QUERY_GOVERNOR_COST_LIMIT 0 SET DEADLOCK_PRIORITY NORMAL", false}}, 0, nil},
	} {
		s := New("d")
		for _, b := range c.batches {
			run(t, s, b.text, b.failed)
		}
		if got := s.ForRules(); got.RowCount != c.rowCount || !slices.Equal(got.Modes, c.modes) {
			t.Errorf("%v: ROWCOUNT %d and modes %v, want %d and %v", c.batches, got.RowCount, got.Modes, c.rowCount, c.modes)
		}
	}
}

func TestSettingsAreKeyedAndIdentityIsNot(t *testing.T) {
	digest := func(change func(*catalog.SessionFacts)) [32]byte {
		facts, s := usual, New("d")
		change(&facts)
		s.Learn(facts, nil, 1)
		return s.facts.Settings
	}
	base := digest(func(*catalog.SessionFacts) {})
	for name, change := range map[string]func(*catalog.SessionFacts){
		"NOCOUNT":   func(f *catalog.SessionFacts) { f.Options |= 512 },
		"DATEFIRST": func(f *catalog.SessionFacts) { f.DateFirst = 1 },
		"TEXTSIZE":  func(f *catalog.SessionFacts) { f.TextSize = 10 },
		"database":  func(f *catalog.SessionFacts) { f.Database = "D" },
		"time zone": func(f *catalog.SessionFacts) { f.Extra = "UTC+1" },
	} {
		if digest(change) == base {
			t.Errorf("%s is not in the key", name)
		}
	}
	if digest(func(f *catalog.SessionFacts) { f.Login, f.Options = "bob", f.Options|tsql.XactAbortBit }) != base {
		t.Error("users cannot share entries")
	}
}

func TestConfirmedAccessEnds(t *testing.T) {
	s := New("d")
	s.Learn(usual, nil, 1)
	s.Confirm("[t]", &Access{Asked: invalidation.Now()})
	now := time.Now()
	if s.Access("[t]", now.Add(59*time.Second)) == nil || s.Access("[t]", now.Add(60*time.Second)) != nil {
		t.Error("a confirmation must last for 60 seconds, and no longer")
	}
	s.Ran(Outcome{Effect: &tsql.Effect{ReadOnly: true}, MayRunCode: true})
	if s.Access("[t]", now) != nil {
		t.Error("a confirmation outlives a request that was not proven harmless")
	}
}

func TestTransactionRemembersItsWrites(t *testing.T) {
	s := New("d")
	s.Apply(tds.EnvChange{Type: tds.EnvBeginTransaction, Transaction: 7})
	if run(t, s, "BEGIN TRAN", false); !s.ForRules().OnlyRead || s.Descriptor() != 7 {
		t.Fatalf("a new transaction: %+v", s.transaction)
	}
	run(t, s, "UPDATE t SET a = 1", false)
	if run(t, s, "SELECT 1", false); !s.Wrote() || s.ForRules().OnlyRead {
		t.Fatal("the write is forgotten before the commit")
	}
	if s.Apply(tds.EnvChange{Type: tds.EnvCommitTransaction}); s.Wrote() || s.InTransaction() {
		t.Fatal("the write outlives the commit")
	}
}

func TestPreparedStatementKeepsItsSettings(t *testing.T) {
	s, text := New("d"), &request.Text{}
	s.Prepare(1, text)
	run(t, s, "SET ROWCOUNT 10", false)
	if p, unchanged := s.Prepared(1); p.Text != text || !unchanged {
		t.Error("JDBC's setMaxRows outdates a handle")
	}
	run(t, s, "SET ANSI_NULLS OFF", false)
	if _, unchanged := s.Prepared(1); unchanged {
		t.Error("a handle is taken to follow ANSI_NULLS")
	}
	if s.Reset(false); s.Handles() != 0 {
		t.Error("a handle outlives a reset")
	}
}

func TestRefusalsPauseProbing(t *testing.T) {
	now, s := time.Now(), New("d")
	small := eligibility.Verdict{Rule: eligibility.SmallTables}
	for range refusalsBeforePause {
		if s.Paused("[t]", now) != nil {
			t.Fatal("paused too early")
		}
		s.Judged("[t]", small, nil, now)
	}
	if paused := s.Paused("[t]", now); paused == nil || paused.Verdict != small {
		t.Fatalf("Paused = %v", paused)
	}
	if s.Paused("[t]", now.Add(refusalPause)) != nil {
		t.Fatal("a table that has grown is never looked at again")
	}
}

func TestDoubtMakesOptionsUnknownOnlyWhereSomeWereSet(t *testing.T) {
	s := New("d")
	s.Learn(usual, nil, 1)
	if s.Doubt(); trusted(s) || s.ForRules().RowCount != 0 {
		t.Fatalf("trusted %v, ROWCOUNT %d", trusted(s), s.ForRules().RowCount)
	}
	run(t, s, "SET ROWCOUNT 5", false)
	s.Reset(false)
	if s.Doubt(); s.ForRules().RowCount >= 0 {
		t.Fatal("a reset that may not have happened is taken to have cleared ROWCOUNT")
	}
}
