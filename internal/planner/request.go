package planner

import (
	"slices"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// Request is a client's request, with what only the wire knows of it.
type Request struct {
	// Calls holds at least one. Only a request of one call can be cached.
	Calls []Call
	// Arrived is by Options.Now.
	Arrived time.Time
	// Unread says why the request was not analyzed, and Obstacle what else about the request or
	// its connection rules caching out. Each is Cacheable if there is no such reason.
	Unread, Obstacle eligibility.Verdict
	// InUnknownTransaction says that its header names a transaction which the backend has not announced.
	InUnknownTransaction bool
	// MayWait allows waiting for another session's fill.
	MayWait bool
	// MayAudit allows running the request again after its hit.
	MayAudit bool

	// started is the arrival as the bounds on staleness and access see it. See startClock.
	started time.Time
	// basis is the least that a plan may rest on. It rises each time that a plan was not fresh enough for a hit.
	basis basis
	// awaited is set once the request has waited for another's fill.
	awaited *awaited
	// onTrial says that the request is looked up although its query is paused.
	onTrial bool
	// began is before any question that is asked for this request.
	began invalidation.Moment
	// valuesReadAgain says that the session's values have been read after a probe, and the request planned anew.
	valuesReadAgain bool
	// observation is set in observe mode. The backend's time for the request counts from decided.
	observation *whatIf
	decided     time.Time
}

// basis is where a plan's facts come from. Without a staleness bound, only a new probe will do.
type basis uint8

const (
	recentPlan   basis = iota // the plan of the session's last hit on this request
	recentAccess              // what a probe within the bound has confirmed for the session
	newProbe                  // a probe that started after the request arrived
)

// Call is a request's call, with the text that a handle stands for.
type Call struct {
	*request.Call
	Text *request.Text
	// Elsewhere says that the handle was prepared in another database.
	Elsewhere bool

	outdated bool // The handle was prepared in another database or under other settings.
	codeRan  bool // Code that could change any setting has run since the handle was prepared.
}

// IsPrepared reports whether the call runs a statement whose plan the session keeps.
func (c Call) IsPrepared() bool {
	return c.Kind == request.Execute || c.Kind == request.PrepareAndExecute
}

// SetsIsolation reports whether the call may set the session's isolation level.
func (c Call) SetsIsolation() bool {
	return slices.ContainsFunc(c.Text.Effect.Sets, func(set tsql.SetEffect) bool { return set.Name == "TRANSACTION ISOLATION LEVEL" })
}

// AppendCalls finds the texts of an analysis's prepared statements in the session.
func AppendCalls(calls []Call, analysis *request.Request, state *session.State, memo *request.Memo) []Call {
	for i := range analysis.Calls {
		c := Call{Call: &analysis.Calls[i], Text: analysis.Calls[i].Text}
		if c.Kind == request.Execute {
			prepared, unchanged := state.Prepared(c.Handle)
			c.Text, c.outdated, c.Elsewhere = prepared.Text, !unchanged, prepared.Database != state.Database
			c.codeRan = state.CodeRanSince(prepared)
			// An earlier call of the same message may give the handle another text.
			if c.Text == nil || i > 0 && Preparing(calls) > 0 {
				c.Text, c.outdated = memo.UnknownHandle, true
			}
		}
		calls = append(calls, c)
	}
	return calls
}

// Preparing counts the calls that ask for a handle.
func Preparing(calls []Call) (count int) {
	for _, c := range calls {
		if c.Kind == request.Prepare || c.Kind == request.PrepareAndExecute {
			count++
		}
	}
	return count
}

// laterOf returns the later of a time by Options.Now and the system's. Probes are timed by the
// system's clock, so a slow or stopped Now would stretch every bound. A fast one only shortens them.
func laterOf(configured time.Time) time.Time {
	if now := time.Now(); now.After(configured) {
		return now
	}
	return configured
}

func (r *Request) startClock() {
	if r.started.IsZero() {
		r.started, r.began = laterOf(r.Arrived), invalidation.Now()
	}
}
