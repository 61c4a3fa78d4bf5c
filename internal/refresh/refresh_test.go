package refresh

import (
	"bytes"
	"context"
	"crypto/sha256"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/storage/seal"
	"github.com/tdscache/tdscache/resultcache"
)

// world is a backend of one table and a cache, on synctest's clock. A query is known by its text.
type world struct {
	*Refresher
	t    *testing.T
	stop func()

	mu       sync.Mutex
	version  byte
	entries  map[resultcache.Key]*entry
	polls    int
	runs     []string
	running  int
	mostRuns int
	open     int // runners with a connection
	takes    time.Duration
	bound    time.Duration
	outcome  *Outcome // if set, every run ends so
}

type entry struct {
	version           byte
	filled, confirmed time.Time
	cost              time.Duration
}

func scenario(t *testing.T, adjust func(*Options), test func(*world)) {
	file := filepath.Join(t.TempDir(), "refresh")
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, entries: map[resultcache.Key]*entry{}, takes: 100 * time.Millisecond}
		options := Options{
			Backend: w, Concurrency: 1, Share: 1, Within: 24 * time.Hour,
			File: file, Key: seal.NewKey([]byte("secret"), "backend"), Logger: slog.New(slog.DiscardHandler),
		}
		if adjust != nil {
			adjust(&options)
		}
		w.start(options)
		defer func() { w.stop() }()
		test(w)
	})
}

func (w *world) start(options Options) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w.Refresher, w.stop = New(options), func() { cancel(); running.Wait() }
	running.Go(func() { w.Run(ctx) })
}

func (w *world) change(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) load() { w.change(func() { w.version++ }) }

func keyOf(query string) resultcache.Key { return sha256.Sum256([]byte(query)) }

func (w *world) watch(query string) *planner.Watch {
	e := w.entries[keyOf(query)]
	recipe := planner.Recipe{Database: "db", Objects: []planner.Object{{Database: "db", Name: "dbo." + query}}}
	return &planner.Watch{Key: keyOf(query), Recipe: recipe, Filled: e.filled, Cost: e.cost, Bound: w.bound}
}

// ask is a client's request, and reports whether it hit.
func (w *world) ask(query string) bool {
	w.mu.Lock()
	e := w.entries[keyOf(query)]
	if e == nil || e.version != w.version && time.Since(e.confirmed) >= w.bound {
		w.entries[keyOf(query)] = &entry{w.version, time.Now(), time.Now(), w.takes}
		w.mu.Unlock()
		return false
	}
	watch := w.watch(query)
	w.mu.Unlock()
	if !w.NoteHit(watch.Key, &resultcache.Entry{Filled: e.filled}, watch.Bound) {
		w.Learn(watch, &Recipe{Recipe: watch.Recipe, Body: []byte(query)})
	}
	return true
}

func (w *world) warm(queries ...string) {
	for _, query := range queries {
		w.ask(query)
		w.ask(query)
	}
	time.Sleep(time.Millisecond) // Fills are told apart by their times.
}

func (w *world) Poll(watches []*planner.Watch) (sightings []planner.Sighting) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.polls++
	for _, watch := range watches {
		s := planner.Sighting{State: planner.Outdated}
		s.Stamp[0] = w.version
		switch e := w.entries[watch.Key]; {
		case e.filled.After(watch.Filled):
			s.State = planner.Replaced
		case e.version == w.version:
			s.State, e.confirmed = planner.Current, time.Now()
		default:
			s.Deadline, s.Life = e.confirmed.Add(w.bound), w.bound
		}
		sightings = append(sightings, s)
	}
	return sightings
}

type runner struct {
	*world
	connected bool
}

func (w *world) NewRunner() Runner { return &runner{world: w} }

func (r *runner) Close() {
	if r.connected {
		r.change(func() { r.open, r.connected = r.open-1, false })
	}
}

func (r *runner) Run(_ context.Context, recipe *Recipe, _ time.Duration) Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.connected {
		r.open, r.connected = r.open+1, true
	}
	query, filled := string(recipe.Body), &entry{r.version, time.Now(), time.Now(), r.takes}
	if r.entries[keyOf(query)].version == r.version {
		return Result{Outcome: Current, Watch: r.watch(query)}
	}
	r.runs, r.running = append(r.runs, query), r.running+1
	r.mostRuns = max(r.mostRuns, r.running)
	r.mu.Unlock()
	time.Sleep(filled.cost)
	r.mu.Lock()
	r.running--
	if r.outcome != nil {
		return Result{Outcome: *r.outcome, Problem: "a problem"}
	}
	r.entries[keyOf(query)] = filled
	return Result{Outcome: Stored, Watch: r.watch(query)}
}

// after lets time pass, and checks the runs since the last check.
func (w *world) after(pause time.Duration, want ...string) {
	w.t.Helper()
	if got := w.runsAfter(pause); !slices.Equal(got, want) {
		w.t.Fatalf("ran %q, want %q", got, want)
	}
}

func (w *world) runsAfter(pause time.Duration) (runs []string) {
	time.Sleep(pause)
	synctest.Wait()
	w.change(func() { runs, w.runs = w.runs, nil })
	return runs
}

func (w *world) expect(what string, holds bool) {
	w.t.Helper()
	if !holds {
		w.t.Fatalf("want %s; stats: %+v", what, w.Stats())
	}
}

func (w *world) expectNoPolls() {
	w.t.Helper()
	w.change(func() { w.polls = 0 })
	w.after(time.Minute)
	w.expect("no poll and no connection", w.polls == 0 && w.open == 0)
}

func (w *world) call(id string, tables ...string) Report {
	for {
		if report := w.Progress(Call{ID: id, Database: "DB", Tables: tables}); report.Pending == 0 {
			return report
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestEntriesThatHitAreRefreshedByTimeSaved(t *testing.T) {
	scenario(t, nil, func(w *world) {
		w.ask("once")
		w.expectNoPolls()
		w.warm("rare", "often", "often")
		w.change(func() { w.takes = time.Second })
		w.warm("slow")
		w.after(time.Minute)
		w.load()
		w.after(quietTime)
		w.after(5*time.Second, "slow", "often", "rare")
		w.expect("one at a time", w.mostRuns == 1)
		w.expectNoPolls()

		w.expect("a hit", w.ask("often"))
		w.expect("a second hit, which is no second use", w.ask("often"))
		w.load()
		w.after(time.Minute, "often")
		stats := w.Stats()
		w.expect("4 stored and 1 used", stats.Stored == 4 && stats.Used == 1 && stats.Watched == 0)
	})
}

func TestPollsEndAfterTheLastHit(t *testing.T) {
	scenario(t, func(o *Options) { o.Within = time.Minute }, func(w *world) {
		w.warm("q")
		w.after(50 * time.Second)
		w.ask("q")
		w.after(50 * time.Second)
		w.expect("it to be watched", w.Stats().Watched == 1)
		w.after(15 * time.Second)
		w.expectNoPolls()
	})
}

func TestConstantWritesCauseNoLoop(t *testing.T) {
	scenario(t, nil, func(w *world) {
		w.warm("q")
		for range 100 {
			w.load()
			w.after(700 * time.Millisecond)
		}
		w.after(3*time.Second, "q")
	})
}

func TestTolerantReadersNeverMiss(t *testing.T) {
	scenario(t, nil, func(w *world) {
		w.change(func() { w.bound, w.takes = 2*time.Minute, 3*time.Second })
		tiles := strings.Split("abcdefgh", "")
		w.warm(tiles...)
		for range 1200 {
			w.load()
			time.Sleep(500 * time.Millisecond)
			for _, tile := range tiles {
				w.expect("a hit", w.ask(tile))
			}
		}
		runs := len(w.runsAfter(0))
		w.expect("at most two runs of each for each bound", runs <= 2*5*len(tiles))
	})
}

func TestShareAndConcurrency(t *testing.T) {
	queries := strings.Split("abcdefghijklmnopqrst", "")
	scenario(t, func(o *Options) { o.Share = 0.1 }, func(w *world) {
		w.change(func() { w.takes = 20 * time.Second })
		w.warm(queries...)
		w.load()
		// A minute has been saved up, and a tenth of the time comes to that.
		w.expect("7 runs in 10 minutes", len(w.runsAfter(11*time.Minute)) == 7)
		w.expect("3 in the next 10", len(w.runsAfter(10*time.Minute)) == 3)
	})
	scenario(t, func(o *Options) { o.Concurrency = 3 }, func(w *world) {
		w.warm(queries...)
		w.load()
		w.expect("each to run once, 3 at a time", len(w.runsAfter(time.Minute)) == len(queries) && w.mostRuns == 3)
	})
}

func TestFailuresBackOff(t *testing.T) {
	for outcome, attempts := range map[Outcome]int{Failed: maxAttempts, GaveWay: maxAttempts, Refused: 1} {
		scenario(t, nil, func(w *world) {
			w.change(func() { w.outcome = &outcome })
			w.warm("q")
			w.load()
			early := len(w.runsAfter(8 * time.Second))
			w.expect("pauses that grow", early <= 3 && early+len(w.runsAfter(time.Minute)) == attempts)
			w.expectNoPolls()

			w.change(func() { w.outcome = nil })
			w.warm("q")
			w.load()
			w.after(3*time.Second, "q")
		})
	}
}

func TestFailedLoginPausesTheDatabase(t *testing.T) {
	scenario(t, nil, func(w *world) {
		w.change(func() { w.outcome = new(NoLogin) })
		w.warm("a", "b", "c")
		w.load()
		w.expect("7 logins in 2 minutes", len(w.runsAfter(2*time.Minute)) == 7)
		w.expect("a call to fail at once", w.call("1").Failed == 3 && len(w.runsAfter(0)) == 1)
		w.change(func() { w.outcome = nil })
		w.expect("all to run in the end", len(w.runsAfter(10*time.Minute)) == 3)
	})
}

func TestCallWaitsForItsTables(t *testing.T) {
	scenario(t, nil, func(w *world) {
		w.warm("orders", "visits")
		w.load()
		w.expect("one to be refreshed", w.call("1", "[dbo].[Orders]").Refreshed == 1)
		w.after(0, "orders")
		w.after(5*time.Second, "visits")

		// The poll was quicker than the job, whose call voids that run's entry. The other one has had its turn.
		w.load()
		w.expect("one to be refreshed", w.call("2").Refreshed == 1)
		w.after(time.Minute, "visits")
		w.load()
		w.expect("both to have dropped out", w.call("3").Refreshed == 0)
	})
}

func TestCallDuringARunGetsAnother(t *testing.T) {
	scenario(t, nil, func(w *world) {
		w.change(func() { w.takes = time.Minute })
		w.warm("q")
		w.load()
		w.after(10*time.Second, "q")
		w.load()
		w.expect("a warm entry", w.call("1").Refreshed == 1 && w.ask("q"))
	})
}

func TestRecipesAreSealedAndOutliveARestart(t *testing.T) {
	scenario(t, nil, func(w *world) {
		w.warm("quiet", "private value")
		w.stop()
		file, err := os.ReadFile(w.options.File)
		w.expect("a sealed file", err == nil && !bytes.Contains(file, []byte("dbo")))
		w.start(w.options)
		w.after(time.Minute)
		w.expect("both to be watched", w.Stats().Watched == 2)
		w.stop()
		w.load()
		w.start(w.options)
		w.expect("both to run", len(w.runsAfter(time.Second)) == 2)

		w.ask("quiet")
		w.stop()
		other := w.options
		other.Key = seal.NewKey([]byte("another"), "backend")
		w.expect("only the used one to be kept", New(w.options).Stats().Watched == 1 && New(other).Stats().Watched == 0)
	})
}
