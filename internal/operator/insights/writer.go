package insights

import (
	"errors"
	"fmt"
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
func (st *Store) save() (err error) {
	st.saving.Lock()
	defer st.saving.Unlock()
	// Collecting reads the texts of users' queries, and a fault there must not end the proxy.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
			st.opts.Logger.Error("history cannot be collected", "error", err)
		}
	}()
	expired, unsaved, copies := st.collectUnsaved()
	if st.folder == nil {
		return nil
	}

	st.folder.remove(expired)
	for i, s := range unsaved {
		err = errors.Join(err, st.saveSegment(s, &copies[i]))
	}
	if err != nil && !st.failing {
		st.opts.Logger.Warn("history cannot be written; rows are dropped until it can", "error", err)
	}
	st.failing = err != nil || st.failing && len(unsaved) == 0
	return err
}

// collectUnsaved also returns copies of the unsaved segments, for use without the lock.
func (st *Store) collectUnsaved() (expired, unsaved []*segment, copies []segment) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.collect()
	expired = st.log.expire(st.horizon())
	for _, s := range st.log.segments {
		if len(s.data) > s.savedBytes {
			unsaved, copies = append(unsaved, s), append(copies, *s)
		}
	}
	return expired, unsaved, copies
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
