package policies_test

import (
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// A tolerant reader never lowers a strict reader's freshness, although they share entries.
func TestATolerantReaderBesideAStrictOne(t *testing.T) {
	s := newSite(t, tolerantDashboards)
	for name, c := range map[string]struct{ application, query string }{"by policy": {"dashboard", total}, "by comment": {"report", within("1h")}} {
		t.Run(name, func(t *testing.T) {
			p := pair{s, s.Session(t, app(c.application)), s.Session(t), c.query}
			t.Run("the strict one fills", p.strictFills)
			t.Run("the tolerant one fills", p.tolerantFills)
			t.Run("the tolerant one fills during a write", p.tolerantFillsDuringAWrite)
			t.Run("both wait for one run", p.shareARun)
			t.Run("a write overtakes the tolerant one's run", p.tolerantRunIsOvertaken)
			t.Run("a write overtakes the run that the tolerant one waits for", p.strictRunIsOvertaken)
		})
	}
}

type pair struct {
	*site
	tolerant, strict *testbed.Session
	// query is the tolerant reader's spelling of total.
	query string
}

func (p pair) strictFills(t *testing.T) {
	before := p.renew(t, p.strict, total)
	p.tolerant.For(t).Hit(p.query)
	p.strict.Direct.Exec(raise)
	staleHit(t, p.tolerant, before, p.query)
	p.strict.For(t).Warm(total)
	p.tolerant.For(t).Hit(p.query)
}

func (p pair) tolerantFills(t *testing.T) {
	before := p.renew(t, p.tolerant, p.query)
	p.strict.For(t).Hit(total)
	p.strict.Direct.Exec(raise)
	staleHit(t, p.tolerant, before, p.query)
	p.strict.For(t).Warm(total)
}

func (p pair) tolerantFillsDuringAWrite(t *testing.T) {
	p.void(t)
	writer := p.Connect(t)
	writer.Exec("BEGIN TRANSACTION", raise)
	before := p.tolerant.For(t).Warm(p.query)
	writer.Exec("COMMIT")
	staleHit(t, p.tolerant, before, p.query)
	p.strict.For(t).Warm(total)
}

// startBehind starts a query, and gives it time to find the run that is being held. Nothing
// shows that a session waits, and one that comes late must get the same answer.
func startBehind(t *testing.T, reader *testbed.Session, query string) <-chan testbed.Result {
	answer := reader.Go(t.Context(), query)
	time.Sleep(50 * time.Millisecond)
	return answer
}

// hold starts a run that has read the table, and whose reply is held.
func (p pair) hold(t *testing.T, reader *testbed.Session, query string) (*testbed.Hold, <-chan testbed.Result) {
	p.void(t)
	hold := p.Shim.HoldReply(t, testbed.Marked("AS total"))
	answer := reader.Go(t.Context(), query)
	hold.Wait()
	return hold, answer
}

func answered(t *testing.T, who string, answer <-chan testbed.Result, want testbed.Result, hit bool) {
	t.Helper()
	if got := <-answer; !got.Same(want) || got.Hit != hit {
		t.Errorf("%s: got %v, want %v with hit = %t", who, got, want, hit)
	}
}

func (p pair) shareARun(t *testing.T) {
	p.Exec(t, raise)
	want := p.strict.Direct.Query(total)
	hold, first := p.hold(t, p.Session(t, app("dashboard")), total)
	tolerant, strict := startBehind(t, p.tolerant, p.query), startBehind(t, p.strict, total)
	hold.Release()
	answered(t, "the first", first, want, false)
	answered(t, "the tolerant one", tolerant, want, true)
	// Babelfish's snapshot can move by itself, and the strict one must then run the query.
	if got := <-strict; !got.Same(want) || !got.Hit && p.Platform != testbed.Babelfish {
		t.Errorf("the strict one: got %v, want a hit with %v", got, want)
	}
}

func (p pair) tolerantRunIsOvertaken(t *testing.T) {
	before := p.strict.Direct.Query(total)
	hold, tolerant := p.hold(t, p.tolerant, p.query)
	p.strict.Direct.Exec(raise)
	strict := startBehind(t, p.strict, total)
	hold.Release()
	answered(t, "the tolerant one", tolerant, before, false)
	answered(t, "the strict one", strict, p.strict.Direct.Query(total), false)
	p.strict.For(t).Same(total)
}

func (p pair) strictRunIsOvertaken(t *testing.T) {
	before := p.strict.Direct.Query(total)
	hold, first := p.hold(t, p.Session(t), total)
	p.strict.Direct.Exec(raise)
	tolerant := startBehind(t, p.tolerant, p.query)
	strict := startBehind(t, p.strict, total)
	hold.Release()
	after := p.strict.Direct.Query(total)
	answered(t, "the first", first, before, false)
	answered(t, "the strict one", strict, after, false)
	if got := <-tolerant; !got.Hit || !got.Same(before) && !got.Same(after) {
		t.Errorf("the tolerant one: got %v, want a hit on either run", got)
	}
	p.strict.For(t).Same(total)
}
