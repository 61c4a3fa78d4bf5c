package main

import "testing"

func TestTheMemoryLimitSettles(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct{ live, stacks, gaps, start, want int64 }{
		"a full cache":       {live: 160, start: 100, want: 184},
		"half-empty spans":   {live: 160, gaps: 50, start: 190, want: 234},
		"many sessions":      {live: 16, stacks: 400, start: 100, want: 422},
		"after a large fill": {live: 160, start: 900, want: 184},
		"an idle proxy":      {live: 2, start: 20, want: 36},
	} {
		h, limit := heap{live: c.live * mib, stacks: c.stacks * mib}, c.start*mib
		for range 200 {
			// As the runtime sets it: twice what is live, unless the limit leaves less.
			h.goal = min(2*h.live, max(h.live, limit-h.stacks-c.gaps*mib))
			limit = h.leastLimit(limit)
		}
		if limit != c.want*mib {
			t.Errorf("%s: %d MiB, want %d", name, limit/mib, c.want)
		}
	}
}
