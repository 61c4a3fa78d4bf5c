package resultcache

import (
	"errors"
	"iter"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
)

// Options configure a Cache.
type Options struct {
	MemoryBytes int64
	IdleExpiry  time.Duration // zero: entries never expire
	// OnEviction, if set, is told of each entry that loses its place to others. It must not call the cache.
	OnEviction func(Key, *Entry)
}

// Loss says why a key has no entry.
type Loss uint8

// The ways to have no entry.
const (
	NeverStored Loss = iota // or lost too long ago to tell
	Evicted
	Expired
	Dropped
)

// rememberedLosses bounds the keys whose Loss is known.
const rememberedLosses = 16384

// Cache is safe for concurrent use.
type Cache struct {
	options   Options
	memory    *otter.Cache[Key, *Entry]
	losses    *otter.Cache[Key, Loss]
	evictions atomic.Int64

	mu    sync.Mutex // guards fills, and orders publishing against Drop
	fills map[Key]*Fill
}

// New returns an empty cache.
func New(options Options) (*Cache, error) {
	if options.MemoryBytes <= 0 {
		return nil, errors.New("the cache's memory size must be above zero")
	}
	c := &Cache{
		options: options,
		losses:  otter.Must(&otter.Options[Key, Loss]{MaximumSize: rememberedLosses}),
		fills:   map[Key]*Fill{},
	}
	// Otter admits by frequency, so queries that never repeat cannot push out those that do.
	c.memory = otter.Must(&otter.Options[Key, *Entry]{
		MaximumWeight: uint64(options.MemoryBytes),
		Weigher:       func(_ Key, e *Entry) uint32 { return uint32(e.Size()) },
		OnAtomicDeletion: func(event otter.DeletionEvent[Key, *Entry]) {
			if event.WasEvicted() {
				c.evictions.Add(1)
				c.losses.Set(event.Key, Evicted)
				if options.OnEviction != nil {
					options.OnEviction(event.Key, event.Value)
				}
			}
		},
	})
	return c, nil
}

// Close stops the cache's background work.
func (c *Cache) Close() {
	c.memory.StopAllGoroutines()
	c.losses.StopAllGoroutines()
}

// Get returns the entry for key, or nil.
func (c *Cache) Get(key Key, now time.Time) *Entry {
	e, ok := c.memory.GetIfPresent(key)
	if !ok {
		return nil
	}
	if c.idle(e, now) {
		c.remove(key, e, Expired)
		return nil
	}
	return e
}

// Peek is Get without expiry, and without counting as a use.
func (c *Cache) Peek(key Key) *Entry {
	found, _ := c.memory.GetEntryQuietly(key)
	return found.Value
}

// Adopt takes an entry from a slower tier in place of seen, which may be nil. If the
// key holds another by now, that stays. An entry that is too large only displaces seen.
func (c *Cache) Adopt(key Key, e, seen *Entry, now time.Time) {
	if e.lastUsed.Store(now.Unix()); !c.admits(e) {
		c.remove(key, seen, Evicted)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if current := c.Peek(key); current == nil || current == seen {
		c.losses.Invalidate(key)
		c.memory.Set(key, e)
	}
}

// Loss says why Get found nothing.
func (c *Cache) Loss(key Key) Loss {
	loss, _ := c.losses.GetIfPresent(key)
	return loss
}

// Drop removes a database's entries, and revokes its fills in flight.
func (c *Cache) Drop(database string) {
	c.mu.Lock()
	for _, f := range c.fills {
		f.revoked = f.revoked || f.database == database
	}
	c.mu.Unlock()
	for key, e := range c.memory.All() {
		if e.Database == database {
			c.remove(key, e, Dropped)
		}
	}
}

// Sweep frees the entries that have been idle for too long.
func (c *Cache) Sweep(now time.Time) {
	for key, e := range c.memory.All() {
		if c.idle(e, now) {
			c.remove(key, e, Expired)
		}
	}
}

// All yields the entries in memory.
func (c *Cache) All() iter.Seq2[Key, *Entry] { return c.memory.All() }

// Usage describes the cache's content.
type Usage struct {
	Entries, Bytes, Capacity, Evictions int64
}

// Usage is exact once the fills in flight have ended.
func (c *Cache) Usage() Usage {
	c.memory.CleanUp()
	return Usage{
		Entries:   int64(c.memory.EstimatedSize()),
		Bytes:     int64(c.memory.WeightedSize()),
		Capacity:  c.options.MemoryBytes,
		Evictions: c.evictions.Load(),
	}
}

// admits refuses an entry so large that it would flush most of the rest.
func (c *Cache) admits(e *Entry) bool {
	return e.Size() <= min(c.options.MemoryBytes/2, math.MaxUint32)
}

func (c *Cache) idle(e *Entry, now time.Time) bool {
	// The last use may have been up to a second later than the second on record.
	return c.options.IdleExpiry > 0 && now.Sub(e.LastUsed()) >= c.options.IdleExpiry+time.Second
}

// remove spares an entry that has replaced e meanwhile.
func (c *Cache) remove(key Key, e *Entry, loss Loss) {
	c.memory.ComputeIfPresent(key, func(current *Entry) (*Entry, otter.ComputeOp) {
		if current != e {
			return current, otter.CancelOp
		}
		c.losses.Set(key, loss)
		return nil, otter.InvalidateOp
	})
}
