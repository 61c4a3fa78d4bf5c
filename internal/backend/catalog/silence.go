package catalog

import (
	"sync"
	"time"
)

// A failover or a firewall can leave a connection open and silent, and a gateway that still
// acknowledges its packets hides that from TCP. Silence looks like a slow query, so the read
// runs again on a new connection, which is known to be alive and may take its time.
const (
	silenceLimit = 3 * time.Second
	// Closing an anonymous connection for probes voids the database's entries.
	anonymousSilenceLimit = 10 * time.Second

	maxSlowBatches = 64
)

// slowBatches remembers how long the slow ones last took, so that they are not cut off every time.
type slowBatches struct {
	mu   sync.Mutex
	took map[string]time.Duration
}

// timeLimit is how long an old connection may take over the batch.
func (s *slowBatches) timeLimit(batch string, least time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(least, 2*s.took[batch])
}

func (s *slowBatches) note(batch string, took, limit time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if 2*took <= limit {
		delete(s.took, batch)
		return
	}
	if s.took == nil || len(s.took) == maxSlowBatches {
		s.took = map[string]time.Duration{}
	}
	s.took[batch] = took
}

// A watchdog hangs up a connection whose reply is overdue. Its timer outlives each request,
// because setting one for each would wake a thread for each.
type watchdog struct {
	mu       sync.Mutex
	deadline time.Time // zero between requests
	ticking  bool
	fired    bool
}

const watchdogInterval = 250 * time.Millisecond

func (w *watchdog) start(deadline time.Time, hangUp func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline = deadline
	if !w.ticking {
		w.ticking = true
		time.AfterFunc(watchdogInterval, func() { w.tick(hangUp) })
	}
}

// stop reports whether the connection was hung up.
func (w *watchdog) stop() (fired bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline = time.Time{}
	return w.fired
}

func (w *watchdog) tick(hangUp func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.deadline.IsZero():
		w.ticking = false
	case time.Now().Before(w.deadline):
		time.AfterFunc(watchdogInterval, func() { w.tick(hangUp) })
	default:
		w.fired = true
		hangUp()
	}
}
