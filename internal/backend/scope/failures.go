package scope

import (
	"sync"
	"time"

	"github.com/tdscache/tdscache/invalidation"
)

const (
	// The pause doubles with each failure in a row. The first is not followed by one, since a lock or a lost connection may have passed.
	firstSourcePause, longestSourcePause = 50 * time.Millisecond, 30 * time.Second

	warningInterval = time.Minute
)

// sourceFailures keeps a source that fails from being asked by every request, at the cost of a
// login each time. It goes by table, so that one locked table does not take the source from the others.
type sourceFailures struct {
	mu       sync.Mutex
	byTable  map[sourceOfTable]sourceFailure
	warnedAt time.Time
}

type sourceOfTable struct {
	source invalidation.Source
	table  int64
}

type sourceFailure struct {
	message   string
	nextPause time.Duration
	retryAt   time.Time
}

// pausing returns the last failure if the source is not to be asked about the table yet.
func (f *sourceFailures) pausing(source invalidation.Source, table invalidation.Table) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if failure, failed := f.byTable[sourceOfTable{source, table.ID}]; failed && time.Now().Before(failure.retryAt) {
		return failure.message
	}
	return ""
}

func (f *sourceFailures) failed(source invalidation.Source, tables []invalidation.Table, message string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byTable == nil || len(f.byTable) >= maxListedTables {
		f.byTable = map[sourceOfTable]sourceFailure{}
	}
	for _, table := range tables {
		key := sourceOfTable{source, table.ID}
		pause := f.byTable[key].nextPause
		f.byTable[key] = sourceFailure{message: message, retryAt: time.Now().Add(pause), nextPause: min(max(2*pause, firstSourcePause), longestSourcePause)}
	}
}

func (f *sourceFailures) succeeded(source invalidation.Source, tables []invalidation.Table) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, table := range tables {
		delete(f.byTable, sourceOfTable{source, table.ID})
	}
}

// warningIsDue is true at most once in each warningInterval.
func (f *sourceFailures) warningIsDue() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.warnedAt) < warningInterval {
		return false
	}
	f.warnedAt = time.Now()
	return true
}
