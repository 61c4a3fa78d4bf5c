package resultcache

import (
	"errors"
	"testing"
	"time"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func newCache(t *testing.T, options Options) *Cache {
	t.Helper()
	c, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func keyOf(n int) Key { return Key{byte(n), byte(n >> 8), byte(n >> 16)} }

func entryOf(database string, size int) *Entry {
	return &Entry{Reply: make([]byte, size), Database: database, Filled: noon}
}

func lead(t *testing.T, c *Cache, key Key, database string) *Fill {
	t.Helper()
	fill, leader := c.Begin(key, database, c.Get(key, noon))
	if !leader {
		t.Fatal("not the leader of an idle key")
	}
	return fill
}

func put(t *testing.T, c *Cache, key Key, e *Entry) {
	t.Helper()
	if err := lead(t, c, key, e.Database).Publish(e); err != nil {
		t.Fatal(err)
	}
}

func TestTheReserveCountsAgainstTheLimit(t *testing.T) {
	const reserve, fitting = 10_000, 20
	limit := fitting * (entryOf("d", 100).Size() + reserve)
	c := newCache(t, Options{MemoryBytes: limit, Reserve: reserve})
	for n := range 100 {
		put(t, c, keyOf(n), entryOf("d", 100))
	}
	if usage := c.Usage(); usage.Entries != fitting || usage.Bytes != limit {
		t.Errorf("%+v, want %d entries", usage, fitting)
	}
	if _, err := New(Options{MemoryBytes: limit, Reserve: -1}); err == nil {
		t.Error("a negative reserve was taken")
	}
}

func TestMemoryIsBoundedInBytes(t *testing.T) {
	const limit = 1 << 20
	c := newCache(t, Options{MemoryBytes: limit})
	for n := range 500 {
		put(t, c, keyOf(n), entryOf("d", 10_000))
	}
	usage := c.Usage()
	var held int64
	for _, e := range c.All() {
		held += e.Size()
	}
	if held > limit || held < limit/2 || usage.Bytes != held || usage.Evictions != 500-usage.Entries {
		t.Fatalf("holds %d bytes under a limit of %d; usage %+v", held, limit, usage)
	}
	for n := range 500 {
		if c.Get(keyOf(n), noon) == nil && c.Loss(keyOf(n)) != Evicted {
			t.Fatalf("key %d is gone, with loss %d", n, c.Loss(keyOf(n)))
		}
	}
}

func TestOversizedEntryFlushesNothing(t *testing.T) {
	c := newCache(t, Options{MemoryBytes: 100_000})
	put(t, c, keyOf(1), entryOf("d", 10))
	fill := lead(t, c, keyOf(2), "d")
	if err := fill.Publish(entryOf("d", 90_000)); !errors.Is(err, ErrTooLarge) || fill.Abandoned() {
		t.Fatalf("Publish = %v, abandoned %v", err, fill.Abandoned())
	}
	if c.Get(keyOf(1), noon) == nil || c.Get(keyOf(2), noon) != nil {
		t.Fatal("want the small entry and not the large one")
	}
}

func TestIdleExpiryCountsFromTheLastHit(t *testing.T) {
	c := newCache(t, Options{MemoryBytes: 1 << 20, IdleExpiry: 24 * time.Hour})
	put(t, c, keyOf(1), entryOf("d", 10))
	put(t, c, keyOf(2), entryOf("d", 10))
	c.Get(keyOf(1), noon).Hit(noon.Add(23 * time.Hour))
	c.Sweep(noon.Add(25 * time.Hour))
	if c.Usage().Entries != 1 || c.Get(keyOf(1), noon.Add(46*time.Hour)) == nil {
		t.Fatal("want only the entry that was used")
	}
	if c.Get(keyOf(1), noon.Add(48*time.Hour)) != nil || c.Loss(keyOf(1)) != Expired {
		t.Fatal("an entry idle for 25 hours has not expired")
	}
}

func TestOneLeaderAndTakeover(t *testing.T) {
	c := newCache(t, Options{MemoryBytes: 1 << 20})
	first := lead(t, c, keyOf(1), "d")
	waited, leader := c.Begin(keyOf(1), "d", nil)
	if leader || waited != first {
		t.Fatal("a second caller does not wait for the first")
	}
	first.Abandon()
	<-waited.Done()
	if !waited.Abandoned() {
		t.Fatal("the waiters are not told to take over")
	}
	put(t, c, keyOf(1), entryOf("d", 10))
	if fill, _ := c.Begin(keyOf(1), "d", nil); fill != nil {
		t.Fatal("a caller that missed before the entry was published fills again")
	}
}

func TestDropRevokesOnlyItsDatabase(t *testing.T) {
	c := newCache(t, Options{MemoryBytes: 1 << 20})
	put(t, c, keyOf(1), entryOf("a", 10))
	put(t, c, keyOf(2), entryOf("b", 10))
	inA, inB := lead(t, c, keyOf(3), "a"), lead(t, c, keyOf(4), "b")
	c.Drop("a")
	if err := inA.Publish(entryOf("a", 10)); !errors.Is(err, ErrRevoked) {
		t.Fatalf("a fill that began before Drop: %v", err)
	}
	if err := inB.Publish(entryOf("b", 10)); err != nil {
		t.Fatal(err)
	}
	for n, want := range map[int]bool{1: false, 2: true, 3: false, 4: true} {
		if got := c.Get(keyOf(n), noon) != nil; got != want {
			t.Errorf("key %d present = %v, want %v", n, got, want)
		}
	}
}

func TestAdoptYieldsToALaterFill(t *testing.T) {
	c := newCache(t, Options{MemoryBytes: 100_000, IdleExpiry: time.Hour})
	filled, adopted, later := entryOf("d", 10), entryOf("d", 10), noon.Add(5*time.Hour)
	put(t, c, keyOf(1), filled)
	if c.Adopt(keyOf(1), adopted, nil, later); c.Peek(keyOf(1)) != filled {
		t.Fatal("replaced an entry that the caller has not seen")
	}
	if c.Adopt(keyOf(1), adopted, filled, later); c.Get(keyOf(1), later) != adopted {
		t.Fatal("want the adopted entry, idle only since its adoption")
	}
	if c.Adopt(keyOf(1), entryOf("d", 90_000), adopted, later); c.Peek(keyOf(1)) != nil {
		t.Fatal("an outdated entry hides one that is too large for memory")
	}
}
