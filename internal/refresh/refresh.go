// Package refresh decides which cached queries to run again, and when. It knows no socket: a
// Backend polls the entries' tables and runs the recipes.
//
// Nothing here can make an answer wrong. A refresh is an ordinary fill by another session, and
// every hit on its entry is checked like any other.
package refresh

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/storage/bounded"
	"github.com/tdscache/tdscache/internal/storage/seal"
	"github.com/tdscache/tdscache/internal/wire/login"
	"github.com/tdscache/tdscache/tds"
)

// Recipe is all that it takes to run a client's request again. It holds parameter values, and no credentials.
type Recipe struct {
	planner.Recipe
	Options login.Options `json:"login_options"`
	// Kind and Body are the request without its headers. It names no prepared statement's handle.
	Kind tds.PacketType `json:"kind"`
	Body []byte         `json:"body"`
}

// Backend is the proxy, as refreshing needs it.
type Backend interface {
	// Poll answers each watch, in order.
	Poll(watches []*planner.Watch) []planner.Sighting
	// NewRunner does no I/O.
	NewRunner() Runner
}

// Runner runs one recipe at a time, on connections that it keeps until Close.
type Runner interface {
	// Run fills the recipe's entry, unless the cache has one that will outlast the margin.
	Run(ctx context.Context, recipe *Recipe, margin time.Duration) Result
	// Close leaves the runner usable.
	Close()
}

// Outcome is how a run ended.
type Outcome uint8

// The outcomes.
const (
	Failed    Outcome = iota // The query ended in an error, or took too long.
	Stored                   // It has filled the entry.
	Current                  // There was no need to run it.
	Elsewhere                // A client or another node is running it, so it needs another look in a moment.
	GaveWay                  // It met a writer.
	Refused                  // The rules or the refresh login do not allow it, so another try would not help.
	NoLogin                  // The refresh login cannot enter the database.
)

// Result is a run's end.
type Result struct {
	Outcome Outcome
	// Watch follows the entry that was Stored or Current.
	Watch *planner.Watch
	// Problem explains any other outcome.
	Problem string
}

// Options configure a Refresher.
type Options struct {
	Backend Backend
	// Concurrency is how many queries run at once.
	Concurrency int
	// Share is the part of the time, up to 1, that each of those places may be in use.
	Share float64
	// Within is how long after its last hit an entry is still worth refreshing.
	Within time.Duration
	// File keeps the recipes across a restart, sealed with Key. It is empty if nothing does.
	File   string
	Key    *seal.Key
	Logger *slog.Logger
}

// Refresher is safe for concurrent use.
type Refresher struct {
	options Options
	items   bounded.Map[*item] // by the entry's key
	unsaved atomic.Bool
	used    atomic.Int64

	// mu guards what follows and the items' schedules, and orders the changes of items.
	mu      sync.Mutex
	changed chan struct{} // closed and replaced when an item may have become ready
	runs    allowance
	lockout map[string]*backoff // by database, while logins to it fail
	calls   map[string]*call
	warned  map[string]time.Time
	stats   Stats
}

const (
	// maxRecipeBytes bounds the recipes together, and MaxRequestBytes the request of one.
	maxRecipeBytes  = 32 << 20
	MaxRequestBytes = 1 << 20
	// shareWindow is the time over which the share is kept, so that a load's queries can run back to back.
	shareWindow = 10 * time.Minute
)

// New reads the recipes that an earlier process has left.
func New(options Options) *Refresher {
	r := &Refresher{
		options: options, items: bounded.New(maxRecipeBytes, (*item).weight, nil), changed: make(chan struct{}),
		runs:    newAllowance(options.Share*float64(options.Concurrency), shareWindow),
		lockout: map[string]*backoff{}, calls: map[string]*call{}, warned: map[string]time.Time{},
	}
	r.load()
	return r
}

// Run refreshes until ctx ends, and then saves the recipes.
func (r *Refresher) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { r.keepPolling(ctx) })
	running.Go(func() { r.keepSaving(ctx) })
	for range r.options.Concurrency {
		running.Go(func() { r.work(ctx) })
	}
	running.Wait()
	r.save()
}

// Stats counts since the start.
type Stats struct {
	// Watched is the number of entries that would be refreshed now.
	Watched int64 `json:"watched"`
	// Stored counts the entries that refreshes have filled, and Used those of them that have since hit on this node.
	Stored int64 `json:"stored"`
	Used   int64 `json:"used"`
	// The other runs have met a writer, were not allowed, or failed.
	GaveWay int64 `json:"gave_way"`
	Refused int64 `json:"refused"`
	Failed  int64 `json:"failed"`
	// MS is the time that their queries took. The Backend measures it.
	MS float64 `json:"backend_time_ms"`
	// Problem is why the last run was refused or failed, if it was.
	Problem string `json:"problem,omitempty"`
}

// Stats returns the counts.
func (r *Refresher) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	stats.Used = r.used.Load()
	for _, it := range r.items.All() {
		if it.isWorthwhile() {
			stats.Watched++
		}
	}
	return stats
}

// announce wakes the workers and the callers that wait. r.mu must be held.
func (r *Refresher) announce() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// sleep reports whether ctx has outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
