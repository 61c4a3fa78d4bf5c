package resultcache

import "errors"

// Why Publish stored nothing.
var (
	ErrTooLarge = errors.New("the result is too large for the cache")
	ErrRevoked  = errors.New("the cache was emptied while the query ran")
)

// Fill is the duty to produce one key's entry. Its leader ends it with exactly
// one of Publish, Abandon and Refuse.
type Fill struct {
	cache     *Cache
	key       Key
	database  string
	done      chan struct{}
	revoked   bool // guarded by cache.mu
	abandoned bool // written before done is closed
}

// Begin makes the caller the leader of key's fill, or returns the fill that is
// under way. seen is the entry that the caller found wanting, or nil. If the key
// holds another by now, Begin returns no fill, and the caller looks again.
func (c *Cache) Begin(key Key, database string, seen *Entry) (fill *Fill, leader bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.fills[key]; f != nil {
		return f, false
	}
	if current := c.Peek(key); current != nil && current != seen {
		return nil, false
	}
	f := &Fill{cache: c, key: key, database: database, done: make(chan struct{})}
	c.fills[key] = f
	return f, true
}

// Done is closed when the fill has ended, in whichever way.
func (f *Fill) Done() <-chan struct{} { return f.done }

// Abandoned reports, after Done, that the leader never saw the whole result.
func (f *Fill) Abandoned() bool { return f.abandoned }

// Publish stores e, which the cache now owns, and releases the waiters.
func (f *Fill) Publish(e *Entry) error {
	c := f.cache
	if !c.admits(e) {
		c.remove(f.key, c.Peek(f.key), Evicted) // or it would hide e in a slower tier
		f.Refuse()
		return ErrTooLarge
	}
	e.lastUsed.Store(e.Filled.Unix())
	c.mu.Lock()
	defer c.mu.Unlock()
	defer f.end()
	if f.revoked {
		return ErrRevoked
	}
	c.losses.Delete(f.key, c.Loss(f.key))
	c.memory.Set(f.key, e)
	return nil
}

// Abandon releases the waiters, so that one of them takes over.
func (f *Fill) Abandon() {
	f.abandoned = true
	f.Refuse()
}

// Refuse releases the waiters because the result cannot be stored. They had
// better run the query side by side than take turns at it.
func (f *Fill) Refuse() {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.end()
}

func (f *Fill) end() {
	delete(f.cache.fills, f.key)
	close(f.done)
}
