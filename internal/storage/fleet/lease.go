package fleet

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// leaseLife is how long a node that has died or stalled keeps the others waiting.
const leaseLife = time.Second

// Claim is the answer to a node that would run a query.
type Claim int64

// The claims, by the numbers of claimScript.
const (
	Unclaimed Claim = iota // run it without a lease: Redis is down, or the result is not one that gets stored
	Granted
	Taken  // another node is running it
	Stored // the result is there by now
)

var (
	claimScript = redis.NewScript(isWanted + `if wanted then return 3 end
if redis.call('SET', KEYS[2], ARGV[3], 'NX', 'PX', ARGV[4]) then return 1 end
if redis.call('GET', KEYS[2]) == 'refused' then return 0 end
return 2`)
	// holderScript sets the value and life of a lease that is still the caller's. No life at all ends it.
	holderScript = redis.NewScript(`if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
if ARGV[3] == '0' then return redis.call('DEL', KEYS[1]) end
return redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])`)
)

// Lease is the duty to run one query for the fleet. It only saves work: two holders do no harm.
// Its methods do not wait, the first call decides, and a nil Lease has them too.
type Lease struct {
	once    sync.Once
	ended   chan struct{}
	refused bool
}

// Claim asks for the lease on a result. One for other table versions is another lease.
func (f *Fleet) Claim(w Want) (Claim, *Lease) {
	result, stamp, token := f.keyOf(w.Place), f.stampName(w.Stamp), rand.Text()
	key := result + ":lease:" + stamp
	var claim int64
	_ = f.do(requestTimeout, func(ctx context.Context) (err error) {
		claim, err = claimScript.Run(ctx, f.client, []string{result, key}, stamp, w.FilledAfter.UnixMilli(), token, leaseLife.Milliseconds()).Int64()
		return err
	})
	if Claim(claim) != Granted {
		return Claim(claim), nil
	}
	lease := &Lease{ended: make(chan struct{})}
	f.running.Go(func() { f.hold(lease, key, token) })
	return Granted, lease
}

func (f *Fleet) hold(lease *Lease, key, token string) {
	set := func(value string, life time.Duration) {
		_ = f.do(callTimeout, func(ctx context.Context) error {
			return holderScript.Run(ctx, f.client, []string{key}, token, value, life.Milliseconds()).Err()
		})
	}
	renew := time.NewTicker(leaseLife / 4)
	defer renew.Stop()
	for {
		select {
		case <-renew.C:
			set(token, leaseLife)
		case <-lease.ended:
			if lease.refused {
				set("refused", leaseLife)
			} else {
				set("", 0)
			}
			return
		case <-f.ctx.Done():
			return
		}
	}
}

// Release lets the waiting nodes find the result, or one of them take over.
func (l *Lease) Release() { l.end(false) }

// Refuse tells the waiting nodes to run the query side by side, since its result will not be stored.
func (l *Lease) Refuse() { l.end(true) }

func (l *Lease) end(refused bool) {
	if l != nil {
		l.once.Do(func() {
			l.refused = refused
			close(l.ended)
		})
	}
}
