package fleet

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// largestResult crosses a gigabit network within requestTimeout.
	largestResult = 17 << 20
	// forever is an expiry all the same, so that the volatile-* policies can evict every result.
	forever = 10 * 365 * 24 * time.Hour
	// dropTimeout bounds the walk over Redis's keys.
	dropTimeout = time.Minute
)

// Place is where a result is kept.
type Place struct {
	Key      [32]byte
	Database string // in lower case
	// Generation is the mark of the database's last invalidation.
	Generation int64
}

// Want describes the result that a caller could serve.
type Want struct {
	Place
	Stamp [64]byte
	// FilledAfter is zero, or where a TTL ends.
	FilledAfter time.Time
}

func (f *Fleet) databasePrefix(database string) string {
	return f.prefix + f.options.Key.Name("database " + database)[:12] + ":"
}

func (f *Fleet) generationPrefix(p Place) string {
	return fmt.Sprintf("%s%016x:", f.databasePrefix(p.Database), p.Generation)
}

// keyOf has braces, which put a result and its leases on one server of a Cluster.
func (f *Fleet) keyOf(p Place) string {
	return f.generationPrefix(p) + "{" + f.options.Key.Name(string(p.Key[:])) + "}"
}

func (f *Fleet) lifetime() time.Duration { return cmp.Or(f.options.IdleExpiry, forever) }

// A result is a hash. Its stamp and filled fields only spare sending one that is of no use: the sealed field is what counts.
const isWanted = `local held = redis.call('HMGET', KEYS[1], 'stamp', 'filled')
local wanted = held[1] == ARGV[1] and tonumber(held[2]) > tonumber(ARGV[2])
`

var (
	getScript = redis.NewScript(isWanted + `if not wanted then return false end
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return redis.call('HGET', KEYS[1], 'sealed')`)
	putScript = redis.NewScript(`redis.call('HSET', KEYS[1], 'stamp', ARGV[1], 'filled', ARGV[2], 'sealed', ARGV[4])
return redis.call('PEXPIRE', KEYS[1], ARGV[3])`)
)

func (f *Fleet) stampName(stamp [64]byte) string { return f.options.Key.Name(string(stamp[:])) }

// Get returns a result or nil.
func (f *Fleet) Get(w Want) []byte {
	key := f.keyOf(w.Place)
	var sealed []byte
	if f.do(requestTimeout, func(ctx context.Context) error {
		text, err := getScript.Run(ctx, f.client, []string{key}, f.stampName(w.Stamp), w.FilledAfter.UnixMilli(), f.lifetime().Milliseconds()).Text()
		sealed = []byte(text)
		return err
	}) != nil {
		return nil
	}
	return f.open(key, sealed)
}

// Admits refuses a result so large that it would flush much of the rest, or hold up the others.
func (f *Fleet) Admits(size int) bool { return f.Up() && int64(size) <= f.largest.Load() }

// measure learns Redis's memory limit, where INFO is allowed.
func (f *Fleet) measure(ctx context.Context) {
	limit, _ := strconv.ParseInt(f.client.InfoMap(ctx, "memory").Item("Memory", "maxmemory"), 10, 64)
	f.largest.Store(min(cmp.Or(limit/4, largestResult), largestResult))
}

// Put stores a result in place of the last.
func (f *Fleet) Put(p Place, stamp [64]byte, filled time.Time, content []byte) {
	key := f.keyOf(p)
	sealed := f.options.Key.Seal(key, content)
	_ = f.do(callTimeout, func(ctx context.Context) error {
		return putScript.Run(ctx, f.client, []string{key}, f.stampName(stamp), filled.UnixMilli(), f.lifetime().Milliseconds(), sealed).Err()
	})
}

// Touch puts off the expiry of results that were served from a faster tier.
func (f *Fleet) Touch(places []Place) {
	_ = f.do(callTimeout, func(ctx context.Context) error {
		_, err := f.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, p := range places {
				pipe.PExpire(ctx, f.keyOf(p), f.lifetime())
			}
			return nil
		})
		return err
	})
}

// Drop frees, in the background, a database's results of the generations before this one. Nobody asks for them any more.
func (f *Fleet) Drop(database string, generation int64) {
	pattern, current := f.databasePrefix(database)+"*", f.generationPrefix(Place{Database: database, Generation: generation})
	drop := func(ctx context.Context, server redis.Cmdable) error {
		for cursor, first := uint64(0), true; first || cursor != 0; first = false {
			keys, next, err := server.Scan(ctx, cursor, pattern, 1000).Result()
			if err != nil {
				return err
			}
			pipe := server.Pipeline()
			for _, key := range keys {
				if key < current {
					pipe.Unlink(ctx, key)
				}
			}
			if _, err := pipe.Exec(ctx); err != nil {
				return err
			}
			cursor = next
		}
		return nil
	}
	f.running.Go(func() {
		_ = f.do(dropTimeout, func(ctx context.Context) error {
			if cluster, ok := f.client.(*redis.ClusterClient); ok {
				return cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error { return drop(ctx, master) })
			}
			return drop(ctx, f.client)
		})
	})
}
