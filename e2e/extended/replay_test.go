package extended

import (
	"fmt"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// A replay imitates one tool: its driver's requests, and its query shapes on the star schema.
type replay struct {
	name string
	// objects are what the report's author has added to the database.
	objects []string
	// scratch: its queries fill temporary tables or table variables.
	scratch bool
	connect func(*player)
	refresh func(*player)
	// Of a refresh's repeatable queries, so many hit under each rule set.
	queries, fabricHits, extendedHits int
}

// player sends a replay's requests, and counts the hits among its queries.
type player struct {
	*twins
	round, queries, hits int
}

// setUp sends batches that are not a report's queries.
func (p *player) setUp(batches ...string) {
	p.t.Helper()
	for _, text := range batches {
		p.succeed(batch(text))
	}
}

func (p *player) query(r request) {
	p.t.Helper()
	if p.queries++; isHit(p.succeed(r)) {
		p.hits++
	}
}

// unrepeatable sends a query whose text or answer changes with the clock.
func (p *player) unrepeatable(r request) {
	p.t.Helper()
	equal(p.t, "a hit on "+r.text, isHit(p.succeed(r)), false)
}

func TestReplays(t *testing.T) {
	for _, tool := range []replay{powerBI, metabase, tableau, grafana, superset, ssrs, efCore} {
		t.Run(tool.name, func(t *testing.T) {
			if tool.extendedHits*10 < tool.queries*9 {
				t.Errorf("%d of %d is under 90%%", tool.extendedHits, tool.queries)
			}
			b := newStar(t)
			b.Exec(t, tool.objects...)
			t.Run("fabric", func(t *testing.T) { tool.play(t, b, fabric, tool.fabricHits) })
			t.Run("extended", func(t *testing.T) { tool.play(t, b, extended, tool.extendedHits) })
		})
	}
}

func (tool replay) play(t *testing.T, b *testbed.Backend, rules string, want int) {
	source := testbed.Auto
	if tool.scratch {
		source = scratchSource(b)
	}
	if source == testbed.Traffic && rules == fabric {
		want = 0 // each call of a procedure voids everything
	}
	p := &player{twins: newTwins(t, b.Bed(t, rules, source.Flag()))}
	if tool.connect != nil {
		tool.connect(p)
	}
	must(t, b.Quietly(func() error {
		for round := range 3 {
			p.round, p.queries, p.hits = p.round+1, 0, 0
			if tool.refresh(p); round > 0 && (p.hits != want || p.queries != tool.queries) {
				return fmt.Errorf("round %d: %d of %d queries hit, want %d of %d\n%s", round+1, p.hits, p.queries, want, tool.queries, p.reasons())
			}
		}
		return nil
	}))
}
