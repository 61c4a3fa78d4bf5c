package resultcache

import (
	"errors"
	"iter"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/storage/bounded"
)

// Options configure a Cache.
type Options struct {
	MemoryBytes int64
	// Reserve is memory that the caller holds for each entry. It counts against MemoryBytes, and in Usage.
	Reserve    int64
	IdleExpiry time.Duration // zero: entries never expire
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
	memory    bounded.Map[*Entry]
	losses    bounded.Map[Loss]
	evictions atomic.Int64

	mu    sync.Mutex // guards fills, and orders publishing against Drop
	fills map[Key]*Fill
}

// New returns an empty cache.
func New(options Options) (*Cache, error) {
	if options.MemoryBytes <= 0 {
		return nil, errors.New("the cache's memory size must be above zero")
	}
	if options.Reserve < 0 || options.Reserve > math.MaxUint32 {
		return nil, errors.New("the reserve for each entry must be from zero to 4 GiB")
	}
	c := &Cache{
		options: options,
		losses:  bounded.New(rememberedLosses, bounded.One[Loss], nil),
		fills:   map[Key]*Fill{},
	}
	c.memory = bounded.New(options.MemoryBytes, func(e *Entry) uint32 { return uint32(c.weight(e)) }, func(key bounded.Key, e *Entry) {
		c.evictions.Add(1)
		c.losses.Set(key, Evicted)
		if options.OnEviction != nil {
			options.OnEviction(key, e)
		}
	})
	return c, nil
}

// Get returns the entry for key, or nil.
func (c *Cache) Get(key Key, now time.Time) *Entry {
	e := c.memory.Get(key)
	if e == nil {
		return nil
	}
	if c.idle(e, now) {
		c.remove(key, e, Expired)
		return nil
	}
	return e
}

// Peek is Get without expiry, and without counting as a use.
func (c *Cache) Peek(key Key) *Entry { return c.memory.Peek(key) }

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
		c.losses.Delete(key, c.Loss(key))
		c.memory.Set(key, e)
	}
}

// Loss says why Get found nothing.
func (c *Cache) Loss(key Key) Loss { return c.losses.Peek(key) }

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
func (c *Cache) All() iter.Seq2[Key, *Entry] {
	return func(yield func(Key, *Entry) bool) {
		c.memory.All()(func(key bounded.Key, e *Entry) bool { return yield(key, e) })
	}
}

// Usage describes the cache's content.
type Usage struct {
	Entries, Bytes, Capacity, Evictions int64
}

// Usage is exact once the fills in flight have ended.
func (c *Cache) Usage() Usage {
	entries, bytes := c.memory.Size()
	return Usage{
		Entries:   entries,
		Bytes:     bytes,
		Capacity:  c.options.MemoryBytes,
		Evictions: c.evictions.Load(),
	}
}

func (c *Cache) weight(e *Entry) int64 { return e.Size() + c.options.Reserve }

// admits refuses an entry so large that it would flush most of the rest.
func (c *Cache) admits(e *Entry) bool {
	return c.weight(e) <= min(c.options.MemoryBytes/2, math.MaxUint32)
}

func (c *Cache) idle(e *Entry, now time.Time) bool {
	// The last use may have been up to a second later than the second on record.
	return c.options.IdleExpiry > 0 && now.Sub(e.LastUsed()) >= c.options.IdleExpiry+time.Second
}

// remove spares an entry that has replaced e meanwhile.
func (c *Cache) remove(key Key, e *Entry, loss Loss) {
	if c.memory.Delete(key, e) {
		c.losses.Set(key, loss)
	}
}
