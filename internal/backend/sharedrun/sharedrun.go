// Package sharedrun lets many callers share one question to the backend, without giving any of
// them an answer that is too old for it.
//
// singleflight would let a caller join the run that is under way, and this can happen:
//
//  1. A run reads the backend's state.
//  2. A write commits, and its client is told so.
//  3. That client sends a query, joins the run, and gets the state from before its own write.
//
// So a caller waits for the next run, together with all others who arrive meanwhile.
package sharedrun

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	// watchInterval is how often the time limits are checked. A timer for each run would wake a thread for each.
	watchInterval = 100 * time.Millisecond
	// yields lets a session send its reply, and then read its next request. More gain nothing.
	yields = 2
)

// Options describe the work and its limits.
type Options[T any] struct {
	// Run does the work, and must return once its context ends. Only one call is under way at a
	// time. A panic in it becomes the callers' error.
	Run func(context.Context) (T, error)
	// Wait is how long callers wait before they get ErrStalled.
	Wait       time.Duration
	ErrStalled error
	// Timeout ends the run itself. It is longer than Wait, so that a slow run, such as one that
	// has to log in, can still finish for later callers.
	Timeout time.Duration
	// After a failure, callers get its error without a run for FirstPause. The pause doubles with
	// each further failure, up to LongestPause.
	FirstPause, LongestPause time.Duration
	// Quick, if set, says that the next run is likely to be so short that handing it to another
	// goroutine would count. A caller then runs it itself, and it is ended after Wait.
	Quick func() bool
}

// A Runner shares runs among its callers. It holds a goroutine only while one of them waits.
type Runner[T any] struct {
	ctx     context.Context
	options Options[T]

	mu       sync.Mutex
	next     *Run[T] // has callers, and has not started
	current  *Run[T] // has started
	working  bool    // some goroutine will start next
	watching bool
	failure  error // of the last run
	failures int   // in a row
	retryAt  time.Time
}

// A Run is one run, as its callers see it. The Runner's lock guards it until it is done.
type Run[T any] struct {
	done  chan struct{}
	ended bool
	value T
	err   error

	crowded   bool          // it has several callers, or one that came during the run before
	covers    int64         // the latest event that a caller of After had seen before the start
	watched   time.Duration // since its first caller came, in whole intervals
	limit     time.Duration // after which interrupt is called
	interrupt context.CancelFunc
}

// New returns a Runner whose runs end when ctx does.
func New[T any](ctx context.Context, options Options[T]) *Runner[T] {
	return &Runner[T]{ctx: ctx, options: options}
}

// Next returns the result of a run that starts after the call.
func (g *Runner[T]) Next() (T, error) { return g.join(0).Wait() }

// After returns a run that started after an event, which has happened by now. Events are positive,
// and numbered in the order in which they happen. The run under way is good enough only if it was
// asked for after the same event or a later one.
func (g *Runner[T]) After(event int64) *Run[T] { return g.join(event) }

// Wait returns the run's result.
func (r *Run[T]) Wait() (T, error) {
	<-r.done
	return r.value, r.err
}

// join takes zero for an event that no run under way can cover.
func (g *Runner[T]) join(event int64) *Run[T] {
	r, first, quick := g.enlist(event)
	if quick {
		g.runNext(g.options.Wait)
		first = g.keepWorking()
	}
	if first {
		go g.work()
	}
	return r
}

// enlist finds the caller's run. If nobody else is working, the caller is first, and must see to it that the run starts.
func (g *Runner[T]) enlist(event int64) (r *Run[T], first, quick bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.current != nil && g.current.ended:
		return g.current, false, false // it has stalled, so there is no point in queueing behind it
	case g.current != nil && event > 0 && event <= g.current.covers:
		return g.current, false, false
	case g.failure != nil && time.Now().Before(g.retryAt):
		r = &Run[T]{done: make(chan struct{})}
		r.fail(g.failure)
		return r, false, false
	}
	crowded := g.next != nil || g.current != nil
	if g.next == nil {
		g.next = &Run[T]{done: make(chan struct{})}
	}
	g.next.crowded = crowded
	g.next.covers = max(g.next.covers, event)
	if !g.watching {
		g.watching = true
		time.AfterFunc(watchInterval, g.watch)
	}
	first, g.working = !g.working, true
	return g.next, first, first && g.failure == nil && g.options.Quick != nil && g.options.Quick()
}

// work starts runs, one at a time, for as long as callers wait for one.
func (g *Runner[T]) work() {
	for more := true; more; more = g.keepWorking() {
		// The sessions that can run go first, so that more of them share this run.
		// A timer would do it too, but on an idle machine would wait a millisecond.
		for range yields {
			runtime.Gosched()
		}
		g.runNext(g.options.Timeout)
	}
}

// keepWorking reports whether callers wait for another run. If not, the next caller is first again.
func (g *Runner[T]) keepWorking() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.working = g.next != nil
	return g.working
}

func (g *Runner[T]) runNext(limit time.Duration) {
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	crowded := g.start(limit, cancel)
	if crowded {
		ctx = context.WithValue(ctx, crowdedKey{}, true)
	}
	g.finish(g.call(ctx))
}

func (g *Runner[T]) start(limit time.Duration, interrupt context.CancelFunc) (crowded bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.current, g.next = g.next, nil
	g.current.limit, g.current.interrupt = limit, interrupt
	return g.current.crowded
}

type crowdedKey struct{}

// Crowded reports whether ctx is that of a run whose callers overlap, which a lone caller's never do.
func Crowded(ctx context.Context) bool { return ctx.Value(crowdedKey{}) != nil }

func (g *Runner[T]) call(ctx context.Context) (value T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return g.options.Run(ctx)
}

func (g *Runner[T]) finish(value T, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.current.end(value, err)
	g.current, g.failure = nil, err
	if err == nil {
		g.failures = 0
		return
	}
	g.retryAt = time.Now().Add(min(g.options.FirstPause<<min(g.failures, 16), g.options.LongestPause))
	g.failures++
}

func (r *Run[T]) end(value T, err error) {
	if !r.ended {
		r.ended, r.value, r.err = true, value, err
		close(r.done)
	}
}

func (r *Run[T]) fail(err error) {
	var none T
	r.end(none, err)
}

// watch releases the callers of a run that has stalled. It repeats for as long as there is a run to watch.
func (g *Runner[T]) watch() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range []*Run[T]{g.current, g.next} {
		if r == nil {
			continue
		}
		r.watched += watchInterval
		if r.watched >= g.options.Wait {
			r.fail(g.options.ErrStalled)
		}
	}
	if g.current != nil && g.current.watched >= g.current.limit {
		g.current.interrupt()
	}
	g.watching = g.working
	if g.watching {
		time.AfterFunc(watchInterval, g.watch)
	}
}
