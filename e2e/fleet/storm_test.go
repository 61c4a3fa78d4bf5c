//go:build unix

package fleet

import (
	"strconv"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// storm reads through three nodes, of which two get killed, while the troubles follow one another.
func storm(t *testing.T, url string, staleness time.Duration, troubles ...func()) {
	b := testbed.NewBackend(t)
	s := testbed.Storm{Seed: 7, Reads: 2000, Source: testbed.Auto, MaxStaleness: staleness}
	f := fleetOf(t, b, url, 3, s.Prepare(t, b)...)
	s.Mortals = []*testbed.Mortal{testbed.NewMortal(f.nodes[1]), testbed.NewMortal(f.nodes[2])}
	for _, m := range s.Mortals {
		troubles = append(troubles, func() { m.Kill(); m.Revive(t) }, func() { lasting(pause(t, m.PID())) })
	}
	rounds := 1
	if *long {
		rounds = 4
		troubles = append(troubles, func() { // until its leases have lapsed, and the others take it for gone
			defer pause(t, s.Mortals[0].PID())()
			time.Sleep(6 * time.Second)
		})
	}
	s.Meanwhile = func() {
		for range rounds {
			for _, trouble := range troubles {
				time.Sleep(200 * time.Millisecond)
				trouble()
				f.awaitWhole(t)
			}
		}
	}
	s.Run(t, f.nodes[0])
	if hits, _ := strconv.Atoi(sum(f.nodes[0].Session(t), "redis_hits")); hits == 0 {
		t.Error("no result came from Redis")
	}
}

// lasting lets a trouble outlast the timeout of a request to Redis.
func lasting(end func()) {
	time.Sleep(400 * time.Millisecond)
	end()
}

func TestNoStaleReadWhileRedisAndNodesFail(t *testing.T) {
	for _, staleness := range []time.Duration{0, 20 * time.Millisecond} {
		t.Run(staleness.String(), func(t *testing.T) {
			r := newRedis(t)
			storm(t, r.url(), staleness,
				func() { r.do("SAVE") },
				func() { r.do("FLUSHALL") },
				func() { lasting(r.pause()) },
				func() { r.kill(); lasting(r.start) }, // rolled back to what was saved
				func() {
					r.do("CONFIG", "SET", "maxmemory-policy", "allkeys-random", "maxmemory", "500000")
					lasting(func() { r.do("CONFIG", "SET", "maxmemory", "0") })
				})
		})
	}
}
