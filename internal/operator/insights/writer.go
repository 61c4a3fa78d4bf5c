package insights

import (
	"errors"
	"time"
)

func (st *Store) saveUntilStopped() {
	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	for {
		select {
		case <-st.stop:
			return
		case <-ticker.C:
			_ = st.save() // save has logged and counted what it lost
		}
	}
}

// save collects, removes what has expired, and writes what is new.
func (st *Store) save() error {
	st.saving.Lock()
	defer st.saving.Unlock()

	st.mu.Lock()
	st.collect()
	expired := st.log.expire(st.horizon())
	var unsaved []*segment
	var copies []segment // for use without the lock
	for _, s := range st.log.segments {
		if len(s.data) > s.savedBytes {
			unsaved, copies = append(unsaved, s), append(copies, *s)
		}
	}
	st.mu.Unlock()
	if st.folder == nil {
		return nil
	}

	st.folder.remove(expired)
	var err error
	for i, s := range unsaved {
		err = errors.Join(err, st.saveSegment(s, &copies[i]))
	}
	if err != nil && !st.failing {
		st.opts.Logger.Warn("history cannot be written; rows are dropped until it can", "error", err)
	}
	st.failing = err != nil || st.failing && len(unsaved) == 0
	return err
}

func (st *Store) saveSegment(s, asListed *segment) error {
	err := st.folder.append(asListed)
	st.mu.Lock()
	defer st.mu.Unlock()
	if err != nil {
		st.inbox.dropped.Add(int64(st.log.abandon(s)))
		return err
	}
	s.savedBytes, s.savedRows = len(asListed.data), asListed.rows
	if asListed.sealed {
		st.log.unload(s)
	}
	return nil
}

// horizon is the oldest time that history shows.
func (st *Store) horizon() int64 {
	return st.opts.Now().Add(-st.opts.Retention).UnixMicro()
}
