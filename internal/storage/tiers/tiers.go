// Package tiers keeps results in the tiers slower than memory: on this node's disk, and in
// Redis for the fleet. Like memory, they hold each result with its stamp, and a
// result is served only to a caller that has made the same stamp anew.
package tiers

import (
	"iter"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/tdscache/tdscache/internal/storage/disk"
	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/internal/storage/seal"
	"github.com/tdscache/tdscache/resultcache"
)

// Options configure the tiers. With no size there is no disk tier.
type Options struct {
	Memory     *resultcache.Cache
	Key        *seal.Key
	DataDir    string
	DiskBytes  int64
	DiskShare  float64
	IdleExpiry time.Duration
	Fleet      *fleet.Fleet // or nil
	// Generation is the mark of a database's last invalidation.
	Generation func(database string) int64
	Logger     *slog.Logger
	Now        func() time.Time
}

// Tiers is safe for concurrent use, but for Sweep and Close.
type Tiers struct {
	options Options
	disk    *diskTier // or nil
	swept   time.Time
	finding singleflight.Group

	sending      sync.WaitGroup
	senders      chan struct{} // a semaphore, which leaves connections to Redis for the requests
	redisBacklog atomic.Int64

	diskHits, redisHits atomic.Int64
}

// Open returns at once; the disk's files are listed in the background.
func Open(options Options) *Tiers {
	t := &Tiers{options: options, senders: make(chan struct{}, 4)}
	if options.DiskBytes > 0 || options.DiskShare > 0 {
		t.disk = openDisk(disk.Options{
			DataDir: options.DataDir, Bytes: options.DiskBytes, Share: options.DiskShare, IdleExpiry: options.IdleExpiry,
			UsedElsewhere: func(key [32]byte) time.Time { return lastHit(options.Memory.Peek(key)) },
			Logger:        options.Logger, Now: options.Now,
		}, options.Key)
	}
	return t
}

// lastHit is the end of the second that memory has on record, or zero.
func lastHit(e *resultcache.Entry) time.Time {
	if e == nil || e.Hits() == 0 {
		return time.Time{}
	}
	return e.LastUsed().Add(time.Second - 1)
}

// Find returns the wanted result, which it puts in memory in place of seen. Failing
// that, outdated is what the disk has for the key, to tell why it is a miss.
// Callers that want the same share one read, and so one copy of a large result.
func (t *Tiers) Find(w fleet.Want, seen *resultcache.Entry) (found, outdated *resultcache.Entry) {
	// A read that had begun before this call may have missed what has been stored since, so it takes a second.
	for tries, own := 0, false; tries < 2 && !own && found == nil; tries++ {
		shared, _, _ := t.finding.Do(string(w.Key[:])+string(w.Stamp[:]), func() (any, error) {
			own = true
			found, outdated := t.find(w, seen)
			return [2]*resultcache.Entry{found, outdated}, nil
		})
		pair := shared.([2]*resultcache.Entry)
		found, outdated = pair[0], pair[1]
		if !wanted(found, w) {
			found = nil
		}
	}
	return found, outdated
}

func wanted(e *resultcache.Entry, w fleet.Want) bool {
	return e != nil && e.Stamp == w.Stamp && e.Filled.After(w.FilledAfter)
}

func (t *Tiers) find(w fleet.Want, seen *resultcache.Entry) (found, outdated *resultcache.Entry) {
	if adopted := t.options.Memory.Peek(w.Key); wanted(adopted, w) { // by a read that has just ended
		return adopted, nil
	}
	now, name := t.options.Now(), nameOf(w.Key, w.Database)
	// Whatever goes to disk replaces the entry in memory, so the disk has nothing later than seen.
	if t.disk != nil && seen == nil {
		outdated = t.disk.find(name)
		if wanted(outdated, w) {
			t.diskHits.Add(1)
			t.disk.store.Touch(name, now)
			t.options.Memory.Adopt(w.Key, outdated, seen, now)
			return outdated, nil
		}
	}
	if t.options.Fleet == nil {
		return nil, outdated
	}
	found = decode(t.options.Fleet.Get(w))
	if !wanted(found, w) {
		return nil, outdated
	}
	t.redisHits.Add(1)
	if t.disk != nil {
		t.disk.put(name, found)
	}
	t.options.Memory.Adopt(w.Key, found, seen, now)
	return found, nil
}

// Store does not wait, and reports whether a tier has taken the entry. The lease, which
// may be nil, is held until the other nodes can find the entry.
func (t *Tiers) Store(p fleet.Place, e *resultcache.Entry, lease *fleet.Lease) bool {
	onDisk := t.disk != nil && t.disk.put(nameOf(p.Key, p.Database), e)
	if t.options.Fleet == nil || !t.options.Fleet.Admits(int(e.Size())) || t.redisBacklog.Load() >= maxBacklog {
		lease.Refuse()
		return onDisk
	}
	t.redisBacklog.Add(e.Size())
	t.sending.Go(func() {
		t.senders <- struct{}{}
		t.options.Fleet.Put(p, e.Stamp, e.Filled, encode(e))
		lease.Release()
		<-t.senders
		t.redisBacklog.Add(-e.Size())
	})
	return true
}

// Drop frees a database's results on this node's disk, in the background.
func (t *Tiers) Drop(database string) {
	if t.disk != nil {
		t.disk.drop(groupOf(database))
	}
}

// NoteUse passes an entry's last hit in memory on to its file.
func (t *Tiers) NoteUse(key resultcache.Key, e *resultcache.Entry) {
	if used := lastHit(e); t.disk != nil && !used.IsZero() {
		t.disk.store.Touch(nameOf(key, e.Database), used)
	}
}

// Sweep counts the hits in memory as uses of the slower tiers, and has the disk tidied.
func (t *Tiers) Sweep() {
	t.noteUses()
	if t.disk != nil {
		t.disk.order(func() { t.disk.sweep = true })
	}
}

func (t *Tiers) noteUses() {
	const batch = 1000
	since := t.swept
	t.swept = t.options.Now()
	var used []fleet.Place
	for key, e := range t.options.Memory.All() {
		if !lastHit(e).After(since) {
			continue
		}
		if t.NoteUse(key, e); t.options.Fleet != nil {
			used = append(used, fleet.Place{Key: key, Database: strings.ToLower(e.Database), Generation: t.options.Generation(e.Database)})
		}
	}
	for places := range slices.Chunk(used, batch) {
		t.options.Fleet.Touch(places)
	}
}

// Close writes what is still queued.
func (t *Tiers) Close() {
	t.sending.Wait()
	if t.noteUses(); t.disk != nil {
		t.disk.close()
	}
}

// Usage describes the tiers since the process started.
type Usage struct {
	Disk                disk.Usage
	DiskHits, RedisHits int64
}

// Usage counts the disk's files only as far as they have been listed.
func (t *Tiers) Usage() Usage {
	usage := Usage{DiskHits: t.diskHits.Load(), RedisHits: t.redisHits.Load()}
	if t.disk != nil {
		usage.Disk = t.disk.store.Usage()
	}
	return usage
}

// Each file that OnDiskOnly yields must be read whole, so it stops at these bounds.
const maxListed, maxListedBytes = 10_000, 64 << 20

// OnDiskOnly yields the entries that memory lacks, with their last uses, the latest first.
func (t *Tiers) OnDiskOnly() iter.Seq2[*resultcache.Entry, time.Time] {
	return func(yield func(*resultcache.Entry, time.Time) bool) {
		if t.disk == nil {
			return
		}
		var listed, bytes int
		for name, used := range t.disk.store.Recent {
			if t.options.Memory.Peek(name.Key) != nil {
				continue
			}
			if e := t.disk.find(name); e != nil {
				listed, bytes = listed+1, bytes+len(e.Reply)
				if !yield(e, used) || listed >= maxListed || bytes >= maxListedBytes {
					return
				}
			}
		}
	}
}
