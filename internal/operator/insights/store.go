// Package insights keeps the history of requests and sessions, and serves it as the queryinsights views.
//
// Sessions append requests to buffers of their own. A collector drains those, a few times a second
// and before every query, into compact append-only segments, which a background writer saves.
package insights

import (
	"cmp"
	"errors"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/storage/budget"
)

// Defaults of Options.
const (
	DefaultRetention = 30 * 24 * time.Hour
	DefaultMaxBytes  = 256 << 20
)

const (
	minMaxBytes    = 64 << 10
	maxMemoryBytes = 16 << 20 // the size limit of a history that has no folder
	saveInterval   = 250 * time.Millisecond
)

// Options configure a Store. The zero value is usable.
type Options struct {
	Node       string        // this proxy's name in the views
	Retention  time.Duration // DefaultRetention if 0
	MaxBytes   int64         // DefaultMaxBytes if 0
	NoLiterals bool          // store no literals, comments or labels
	Logger     *slog.Logger
	Now        func() time.Time
	// Entries and Stats are called while a query runs or a Snapshot is taken, with no lock held.
	Entries iter.Seq[Entry]
	Stats   func() Stats
	Peers   Peers // nil outside a fleet
	// InForce is called like Stats, and tells the advice what has been done already. It may be nil.
	InForce func(database string) InForce
	// Memory bounds what the queries take together. It may be nil.
	Memory *budget.Budget
	// BeforeRead returns once the requests whose replies have been sent are recorded. It may be nil.
	BeforeRead func()
}

// Store is one node's history. Its methods are safe for concurrent use.
type Store struct {
	opts   Options
	limits limits
	inbox  inbox
	folder *folder // nil if history is in memory only
	turns  turns
	// These are when the store was opened and the settings were last read, in Unix microseconds.
	started  int64
	reloaded atomic.Int64

	// mu guards the fields below. It is never held during I/O, and never taken by a session.
	mu       sync.Mutex
	log      segmentLog
	sessions map[*Session]sessionState // the open ones
	meter    meter

	saving    sync.Mutex // makes saves take turns
	failing   bool       // guarded by saving: the last write failed
	stop      chan struct{}
	writer    sync.WaitGroup
	closeOnce sync.Once
}

// Open opens or creates the history in dir, a folder of its own. If dir is empty, or holds a history
// that cannot be read, rows are kept in memory instead. The only errors are those of bad options.
func Open(dir string, opts Options) (*Store, error) {
	st, err := newStore(dir, opts)
	if err != nil {
		return nil, err
	}
	st.writer.Go(st.saveUntilStopped)
	return st, nil
}

func newStore(dir string, opts Options) (*Store, error) {
	opts.Retention = cmp.Or(opts.Retention, DefaultRetention)
	opts.MaxBytes = cmp.Or(opts.MaxBytes, DefaultMaxBytes)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.BeforeRead == nil {
		opts.BeforeRead = func() {}
	}
	if opts.InForce == nil {
		opts.InForce = func(string) InForce { return InForce{Terms: func(Asker) Terms { return Terms{} }} }
	}
	if opts.Retention < 0 {
		return nil, errors.New("history: the retention must not be negative")
	}
	if opts.MaxBytes < minMaxBytes {
		return nil, errors.New("history: the size limit must be at least 64 KiB")
	}
	st := &Store{
		opts:     opts,
		started:  opts.Now().UnixMicro(),
		limits:   defaultLimits,
		sessions: map[*Session]sessionState{},
		meter:    newMeter(opts.Now()),
		stop:     make(chan struct{}),
	}
	st.NoteReload()
	var stored []*segment
	if dir != "" {
		var err error
		if st.folder, stored, err = openFolder(dir); err != nil {
			opts.Logger.Warn("history cannot be opened; it is left as it is, and new rows are kept in memory only", "error", err)
		}
	}
	limit := opts.MaxBytes
	if st.folder == nil {
		limit = min(limit, maxMemoryBytes)
	}
	st.log = newSegmentLog(stored, opts.Node, limit)
	return st, nil
}

// Close saves what has been recorded and stops the writer. Close the sessions first.
func (st *Store) Close() error {
	var err error
	st.closeOnce.Do(func() {
		close(st.stop)
		st.writer.Wait()
		st.mu.Lock()
		st.collect()
		st.log.seal()
		st.mu.Unlock()
		err = st.save()
	})
	return err
}
