package refresh

import (
	"context"
	"time"
)

const (
	// maxAttempts is how many runs of one item may fail or give way before it drops out.
	maxAttempts = 5
	// elsewherePause is the time between two looks at an entry that somebody else is filling.
	elsewherePause = 200 * time.Millisecond
	// idleLimit is how long a connection is kept for the next run. An open one keeps a database from being paused.
	idleLimit = 30 * time.Second
	// warningPause keeps one problem from filling the log.
	warningPause = 10 * time.Minute
)

// work runs one item after another.
func (r *Refresher) work(ctx context.Context) {
	runner := r.options.Backend.NewRunner()
	defer runner.Close()
	idle := time.NewTimer(idleLimit)
	defer idle.Stop()
	for ctx.Err() == nil {
		it, margin, wait, changed := r.next()
		if it != nil {
			began := time.Now()
			if result := runner.Run(ctx, it.recipe, margin); ctx.Err() == nil {
				r.settle(it, result, began)
			}
			idle.Reset(idleLimit)
			continue
		}
		select {
		case <-idle.C:
			runner.Close()
		case <-ctx.Done():
		case <-changed:
		case <-time.After(wait):
		}
	}
}

// next takes the ready item that has saved the most time. Without one, it says what to wait for.
func (r *Refresher) next() (best *item, margin, wait time.Duration, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if wait = r.runs.wait(); wait > 0 {
		return nil, 0, wait, nil
	}
	wait = time.Hour
	for it := range r.candidates {
		pause := time.Until(it.retry.until)
		if lockout := r.lockout[it.recipe.Database]; lockout != nil {
			pause = max(pause, time.Until(lockout.until))
		}
		if pause > 0 {
			wait = min(wait, pause)
		} else if best == nil || it.saved() > best.saved() {
			best = it
		}
	}
	if best == nil {
		return nil, 0, wait, r.changed
	}
	best.running = true
	return best, best.margin, 0, nil
}

// candidates yields the items that should run. One that a call waits for may have left r.items meanwhile.
func (r *Refresher) candidates(yield func(*item) bool) {
	for _, c := range r.calls {
		for it := range c.pending {
			if !it.running && !yield(it) {
				return
			}
		}
	}
	for _, it := range r.items.All() {
		if it.due && !it.running && it.isWorthwhile() && !yield(it) {
			return
		}
	}
}

// settle takes in the result of a run.
func (r *Refresher) settle(it *item, result Result, began time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.announce()
	r.runs.spend(began)
	r.count(it, result)
	it.running = false
	if result.Outcome != NoLogin {
		delete(r.lockout, it.recipe.Database)
	}
	if result.Outcome == Refused && it.missing { // The load may be about to make the table again.
		result.Outcome = GaveWay
	}
	overtaken := it.overtaken
	it.overtaken = false
	if overtaken && result.Outcome != NoLogin {
		return // It runs again at once.
	}
	switch result.Outcome {
	case Elsewhere:
		it.retry.until = time.Now().Add(elsewherePause)
		return
	case NoLogin:
		r.lockOut(it.recipe.Database, result)
		return
	case Stored, Current:
		r.succeed(it, result)
		it.retry = backoff{}
	case Refused:
		it.givenUp = true
	case Failed, GaveWay:
		it.retry.fail(time.Since(began))
		it.givenUp = it.retry.failures >= maxAttempts
	}
	// The next poll decides again, if there is a watch for it to go by.
	it.due = it.watch == nil
	if result.Outcome != GaveWay || it.givenUp {
		it.answerCalls(result)
	}
	if it.givenUp {
		r.unsaved.Store(true)
	}
}

// lockOut pauses a whole database, so that a wrong password is not tried once for each entry.
func (r *Refresher) lockOut(database string, result Result) {
	if r.lockout[database] == nil {
		r.lockout[database] = &backoff{}
	}
	r.lockout[database].fail(0)
	for _, c := range r.calls {
		for it := range c.pending {
			if it.recipe.Database == database {
				it.answerCalls(result)
			}
		}
	}
}

func (r *Refresher) count(it *item, result Result) {
	switch result.Outcome {
	case Stored:
		r.stats.Stored++
		r.stats.Problem = ""
	case GaveWay:
		r.stats.GaveWay++
	case Refused:
		r.stats.Refused++
		r.warn(it, result.Problem)
	case Failed, NoLogin:
		r.stats.Failed++
		r.warn(it, result.Problem)
	case Current, Elsewhere:
	}
}

func (r *Refresher) warn(it *item, problem string) {
	r.stats.Problem = problem
	r.warnOnce("an entry was not refreshed in database "+it.recipe.Database, problem)
}

// warnOnce needs r.mu.
func (r *Refresher) warnOnce(message, reason string) {
	const maxWarnings = 100
	if time.Since(r.warned[message+reason]) < warningPause {
		return
	}
	if len(r.warned) >= maxWarnings {
		clear(r.warned)
	}
	r.warned[message+reason] = time.Now()
	r.options.Logger.Warn(message, "reason", reason)
}
