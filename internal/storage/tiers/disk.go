package tiers

import (
	"context"
	"crypto/sha256"
	"maps"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tdscache/tdscache/internal/storage/budget"
	"github.com/tdscache/tdscache/internal/storage/disk"
	"github.com/tdscache/tdscache/internal/storage/seal"
	"github.com/tdscache/tdscache/resultcache"
)

const (
	// maxBacklog bounds the bytes that wait for a tier. Further results are not stored there.
	maxBacklog = 64 << 20
	// maxReading bounds the large files that are being read, each of which takes twice its size until it is opened.
	maxReading = 32 << 20
	// closeTimeout bounds the wait for a disk that hangs.
	closeTimeout = 10 * time.Second
)

// diskTier seals entries into a store, behind the requests' backs.
type diskTier struct {
	store *disk.Store
	key   *seal.Key
	// unreadable is told of a file that is whole and does not open.
	unreadable func()
	reading    *semaphore.Weighted

	mu      sync.Mutex
	queued  map[disk.Name]*resultcache.Entry // each stays until it is written, so that find misses none
	backlog int64
	drops   map[[8]byte]bool
	sweep   bool
	closing bool

	wake, done chan struct{}
}

func openDisk(options disk.Options, key *seal.Key) *diskTier {
	d := &diskTier{
		store: disk.Open(options), key: key, reading: semaphore.NewWeighted(maxReading),
		unreadable: sync.OnceFunc(func() {
			options.Logger.Warn("results on disk were altered, or sealed with another secret; they are removed as they are found")
		}),
		queued: map[disk.Name]*resultcache.Entry{}, drops: map[[8]byte]bool{},
		wake: make(chan struct{}, 1), done: make(chan struct{}),
	}
	go d.work()
	return d
}

func groupOf(database string) [8]byte {
	sum := sha256.Sum256([]byte(strings.ToLower(database)))
	return [8]byte(sum[:])
}

func nameOf(key resultcache.Key, database string) disk.Name {
	return disk.Name{Key: key, Group: groupOf(database)}
}

func labelOf(name disk.Name) string { return "disk " + string(name.Key[:]) }

func (d *diskTier) find(name disk.Name) *resultcache.Entry {
	d.mu.Lock()
	e := d.queued[name]
	d.mu.Unlock()
	if e != nil {
		return e
	}
	if size := min(d.store.Size(name), maxReading); size > budget.Allowance {
		_ = d.reading.Acquire(context.Background(), size) // Only a context that ends makes it fail.
		defer d.reading.Release(size)
	}
	sealed := d.store.Get(name)
	if sealed == nil {
		return nil
	}
	plain, _ := d.key.Open(labelOf(name), sealed)
	e = decode(plain)
	if e == nil {
		d.unreadable()
		d.store.Remove(name)
	}
	return e
}

// order changes the writer's work under the lock.
func (d *diskTier) order(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *diskTier) put(name disk.Name, e *resultcache.Entry) (taken bool) {
	d.order(func() {
		taken = d.backlog < maxBacklog && d.store.Admits(int(e.Size()))
		if taken {
			d.unqueue(name)
			d.queued[name] = e
			d.backlog += e.Size()
		}
	})
	return taken
}

func (d *diskTier) unqueue(name disk.Name) {
	if e := d.queued[name]; e != nil {
		d.backlog -= e.Size()
		delete(d.queued, name)
	}
}

func (d *diskTier) drop(group [8]byte) {
	d.order(func() {
		d.drops[group] = true
		for name := range d.queued {
			if name.Group == group {
				d.unqueue(name)
			}
		}
	})
}

// work does drops before the writes that were queued after them.
func (d *diskTier) work() {
	defer close(d.done)
	d.store.Load()
	for range d.wake {
		d.mu.Lock()
		drops, queued, sweep, closing := d.drops, maps.Clone(d.queued), d.sweep, d.closing
		d.drops, d.sweep = map[[8]byte]bool{}, false
		d.mu.Unlock()
		for group := range drops {
			d.store.Drop(group)
		}
		for name, e := range queued {
			d.write(name, e)
		}
		if closing {
			d.store.SaveTimes()
			return
		}
		if sweep {
			d.store.Sweep()
		}
	}
}

func (d *diskTier) write(name disk.Name, e *resultcache.Entry) {
	d.store.Put(name, d.key.Seal(labelOf(name), encode(e)))
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.queued[name] == e {
		d.unqueue(name)
	}
}

func (d *diskTier) close() {
	d.order(func() { d.closing = true })
	select {
	case <-d.done:
	case <-time.After(closeTimeout):
	}
}
