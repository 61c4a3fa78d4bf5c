// Package disk keeps opaque values in files, one each, within a size and a share
// of the volume. The value with the oldest last access goes first.
package disk

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// keptFree is the share of the volume that is left to others.
	keptFree = 0.2
	// largestShare of the capacity is the most that one value may take.
	largestShare = 0.25

	readTimeout = time.Second
	// rest is how long a disk that has stalled is left alone.
	rest = 30 * time.Second
	// calm is the time without a failure after which the next is worth another warning.
	calm = time.Hour
)

var errFull = errors.New("less than 20% of the volume is free")

// Volume is the file system under the data folder, in bytes.
type Volume struct{ Size, Free int64 }

// Options configure a Store.
type Options struct {
	DataDir string
	// Bytes bounds the files. If it is zero, Share of the volume does.
	Bytes      int64
	Share      float64
	IdleExpiry time.Duration // zero: never
	// UsedElsewhere gives a value's last use in a faster tier, or a zero time.
	UsedElsewhere func(key [32]byte) time.Time
	Logger        *slog.Logger
	Now           func() time.Time
	// Measure stands in for the operating system, if set.
	Measure func(dir string) (Volume, error)
}

// Store is the results folder. Load, Put, Drop, Sweep and SaveTimes do the slow
// work, and must be called one at a time, Load first. The other methods are safe
// for concurrent use, also before Load has ended.
type Store struct {
	options   Options
	folder    folder
	capacity  atomic.Int64
	evictions atomic.Int64
	restUntil atomic.Int64 // Unix nanoseconds
	failed    atomic.Int64 // likewise
	nextShard int

	mu     sync.Mutex // never held during I/O
	index  index
	loaded bool
	early  map[Name]int64 // accesses before then
}

// Open reads nothing but the volume's size, so that a start does not wait for the files.
func Open(options Options) *Store {
	if options.Measure == nil {
		options.Measure = measureVolume
	}
	s := &Store{options: options, folder: folderOf(options.DataDir), index: index{items: map[uint64]*item{}}, early: map[Name]int64{}}
	_, err := s.measure()
	s.report(err)
	return s
}

// Get returns a value or nil. Touch counts it as used.
func (s *Store) Get(name Name) []byte {
	now := s.options.Now()
	if now.UnixNano() < s.restUntil.Load() || !s.holds(name, now) {
		return nil
	}
	done := make(chan []byte, 1)
	go func() { done <- s.read(name, now) }()
	limit := time.NewTimer(readTimeout)
	defer limit.Stop()
	select {
	case content := <-done:
		return content
	case <-limit.C:
		s.restUntil.Store(now.Add(rest).UnixNano())
		s.report(fmt.Errorf("a read has taken over %v", readTimeout))
		return nil
	}
}

// Size is about the length of a file, or zero if there is none.
func (s *Store) Size(name Name) int64 {
	s.mu.Lock()
	it, loaded := s.index.find(name), s.loaded
	s.mu.Unlock()
	if it == nil && !loaded {
		return unlistedSize
	}
	if it == nil {
		return 0
	}
	return it.size
}

// unlistedSize stands for the size of a file that the index has yet to list. Asking a disk that hangs could take for ever.
const unlistedSize = 4 << 20

func (s *Store) holds(name Name, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	it := s.index.find(name)
	return it == nil && !s.loaded || it != nil && !s.idle(it.used, now)
}

func (s *Store) read(name Name, now time.Time) []byte {
	if !s.Loaded() {
		if info, err := os.Stat(s.folder.path(name)); err != nil || s.idle(info.ModTime().UnixNano(), now) {
			return nil
		}
	} else if !s.holds(name, now) { // The index may have been loaded since Get asked it.
		return nil
	}
	content, err := s.folder.read(name)
	if errors.Is(err, errDamaged) || errors.Is(err, os.ErrNotExist) {
		s.Remove(name)
	} else {
		s.report(err)
	}
	return content
}

func (s *Store) idle(used int64, now time.Time) bool {
	return s.options.IdleExpiry > 0 && now.UnixNano()-used >= int64(s.options.IdleExpiry)
}

// Touch records an access, unless a later one is on record.
func (s *Store) Touch(name Name, used time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if it := s.index.find(name); it != nil {
		s.index.touch(it, used.UnixNano())
	} else if !s.loaded {
		s.early[name] = used.UnixNano()
	}
}

// Admits refuses a value so large that it would flush much of the rest.
func (s *Store) Admits(size int) bool {
	return float64(occupied(int64(size+headerSize))) <= float64(s.capacity.Load())*largestShare
}

// Put stores a value in place of the name's last. A value that cannot be stored is let go.
func (s *Store) Put(name Name, content []byte) {
	s.Remove(name)
	size := occupied(int64(len(content) + headerSize))
	capacity, err := s.measure()
	if err != nil || !s.Admits(len(content)) {
		s.report(err)
		s.shrinkTo(capacity)
		return
	}
	s.shrinkTo(capacity - size)
	now := s.options.Now()
	if err := s.folder.write(name, content, now); err != nil {
		s.report(err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index.add(name, size, now.UnixNano())
}

// measure returns the most that the files may take, as the volume stands.
func (s *Store) measure() (int64, error) {
	volume, err := s.options.Measure(s.options.DataDir)
	if err != nil {
		return s.capacity.Load(), err
	}
	allowed := cmp.Or(s.options.Bytes, int64(s.options.Share*float64(volume.Size)))
	room := s.Usage().Bytes + volume.Free - int64(keptFree*float64(volume.Size))
	capacity := max(0, min(allowed, room))
	if s.capacity.Store(capacity); float64(room)*largestShare < blockSize && s.Loaded() {
		err = errFull
	}
	return capacity, err
}

func (s *Store) shrinkTo(bytes int64) {
	for s.removeOldest(func(*item) bool { return s.index.bytes > bytes }) {
		s.evictions.Add(1)
	}
}

// removeOldest removes the file with the oldest last access if it must go, which is asked under the lock.
func (s *Store) removeOldest(mustGo func(*item) bool) bool {
	for {
		s.mu.Lock()
		if len(s.index.byUse) == 0 || !mustGo(s.index.byUse[0]) {
			s.mu.Unlock()
			return false
		}
		oldest := s.index.byUse[0]
		s.mu.Unlock()
		used := s.options.UsedElsewhere(oldest.name.Key)
		s.mu.Lock()
		spared := s.index.find(oldest.name) != oldest || !used.IsZero() && s.index.touch(oldest, used.UnixNano())
		s.mu.Unlock()
		if !spared {
			s.Remove(oldest.name)
			return true
		}
	}
}

// Remove deletes a value. A file that stays, as one that is open does on Windows, is found again by Sweep.
func (s *Store) Remove(name Name) {
	s.mu.Lock()
	s.index.remove(s.index.find(name))
	s.mu.Unlock()
	os.Remove(s.folder.path(name))
}

// Drop deletes a group's values.
func (s *Store) Drop(group [8]byte) {
	for _, it := range s.matching(func(it *item) bool { return it.name.Group == group }) {
		s.Remove(it.name)
	}
}

// matching copies the items that match, which is asked under the lock.
func (s *Store) matching(match func(*item) bool) (found []item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range s.index.byUse {
		if match(it) {
			found = append(found, *it)
		}
	}
	return found
}

// Recent yields the names and their last accesses, the latest first.
func (s *Store) Recent(yield func(Name, time.Time) bool) {
	items := s.matching(func(*item) bool { return true })
	slices.SortFunc(items, func(a, b item) int { return cmp.Compare(b.used, a.used) })
	for _, it := range items {
		if !yield(it.name, time.Unix(0, it.used)) {
			return
		}
	}
}

// Usage describes the folder's content.
type Usage struct{ Entries, Bytes, Capacity, Evictions int64 }

// Usage counts whole blocks.
func (s *Store) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Usage{int64(len(s.index.items)), s.index.bytes, s.capacity.Load(), s.evictions.Load()}
}

// Loaded reports whether Load has ended.
func (s *Store) Loaded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loaded
}

// report warns once for a spell of failures.
func (s *Store) report(err error) {
	if err == nil {
		return
	}
	if now := s.options.Now().UnixNano(); now-s.failed.Swap(now) > int64(calm) {
		s.options.Logger.Warn("the disk tier is full or failing; results are kept in memory until it recovers", "folder", string(s.folder), "error", err)
	}
}
