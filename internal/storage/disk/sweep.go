package disk

import (
	"errors"
	"math/rand/v2"
	"os"
	"time"
)

// Load lists the files, and removes those that a crash left unfinished.
func (s *Store) Load() {
	for shard := range shards {
		s.discover(shard)
	}
	s.mu.Lock()
	for name, used := range s.early {
		if it := s.index.find(name); it != nil {
			s.index.touch(it, used)
		}
	}
	s.loaded, s.early = true, nil
	s.mu.Unlock()
	s.nextShard = rand.N(shards) // or a proxy that restarts often would check only the first
	s.trim()
}

// discover adds the shard's files that the index lacks.
func (s *Store) discover(shard int) {
	files, err := s.folder.list(shard)
	s.report(err)
	for _, file := range files {
		if file.unfinished { // nothing is being written meanwhile
			os.Remove(file.path)
			continue
		}
		s.mu.Lock()
		if s.index.find(file.name) == nil {
			s.index.add(file.name, file.size, file.used.UnixNano())
		}
		s.mu.Unlock()
	}
}

// Sweep removes what is idle or no longer fits, and checks one 256th of the files for damage.
func (s *Store) Sweep() {
	shard := s.nextShard
	s.nextShard = (shard + 1) % shards
	s.discover(shard)
	for _, it := range s.matching(func(it *item) bool { return int(it.name.Key[0]) == shard }) {
		s.read(it.name, s.options.Now()) // which forgets a file that is damaged or gone
	}
	s.trim()
	s.SaveTimes()
}

func (s *Store) trim() {
	now := s.options.Now()
	for s.removeOldest(func(it *item) bool { return s.idle(it.used, now) }) {
	}
	capacity, err := s.measure()
	s.report(err)
	s.shrinkTo(capacity)
}

// SaveTimes gives the files the times of their last accesses, for the next start and for Cleanup.
func (s *Store) SaveTimes() {
	unsaved := s.matching(func(it *item) (was bool) {
		was, it.saved = !it.saved, true
		return was
	})
	for _, it := range unsaved {
		used := time.Unix(0, it.used)
		s.report(unlessGone(os.Chtimes(s.folder.path(it.name), used, used)))
	}
}

// Tally counts files and the space that they take.
type Tally struct{ Files, Bytes int64 }

// Report is what Cleanup did.
type Report struct {
	Unfinished, Damaged, Idle, Kept Tally
	// InUse says that a proxy was running on the folder.
	InUse bool
}

// SweepInterval is how often a proxy sweeps, and so how far the files' times may lag.
const SweepInterval = time.Minute

// Cleanup removes the files that are unfinished or damaged, or were last used over
// retain ago. A proxy that runs meanwhile takes a missing file for a miss, and its
// files of the last minute are left to it.
func Cleanup(dataDir string, retain time.Duration, now time.Time) (report Report, err error) {
	f := folderOf(dataDir)
	if _, err := os.Stat(string(f)); err != nil {
		_, err = os.Stat(dataDir)
		return report, err
	}
	if report.InUse, err = inUse(dataDir); err != nil {
		return report, err
	}
	for shard := range shards {
		files, err := f.list(shard)
		if err != nil {
			return report, err
		}
		for _, file := range files {
			tally := report.classify(f, file, now.Sub(file.used), retain)
			if tally != &report.Kept {
				if err := unlessGone(os.Remove(file.path)); err != nil {
					return report, err
				}
			}
			tally.Files, tally.Bytes = tally.Files+1, tally.Bytes+file.size
		}
	}
	return report, nil
}

func (r *Report) classify(f folder, file listed, age, retain time.Duration) *Tally {
	if r.InUse {
		age -= SweepInterval
	}
	switch {
	case file.unfinished && r.InUse && age < 0:
		return &r.Kept
	case file.unfinished:
		return &r.Unfinished
	case age >= retain:
		return &r.Idle
	}
	if _, err := f.read(file.name); errors.Is(err, errDamaged) {
		return &r.Damaged
	}
	return &r.Kept
}
