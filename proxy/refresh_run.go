package proxy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/cost"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/refresh"
	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/tds"
)

const (
	// blockingCheck is how often a refresh asks whether it holds up another session.
	blockingCheck = 250 * time.Millisecond
	// cancelGrace is how long the backend may take to stop a query.
	cancelGrace = 10 * time.Second
	// preparationTimeout bounds the probes before a query.
	preparationTimeout = time.Minute

	deadlockVictim, lockTimeout = 1205, 1222
)

var (
	errBlocking       = errors.New("it gave way to a session that waited for its locks")
	errRefreshTimeout = errors.New("it took longer than --refresh-timeout")
)

// Run is part of refresh.Runner.
func (r *refreshRunner) Run(ctx context.Context, recipe *refresh.Recipe, margin time.Duration) (result refresh.Result) {
	var fault error
	result.Problem = errInternal.Error()
	defer r.server.recoverInto(&fault)
	s, err := r.take(ctx, recipe)
	if err != nil {
		return refresh.Result{Outcome: refresh.NoLogin, Problem: "the refresh login cannot log in: " + err.Error()}
	}
	s.reusable = false
	defer r.giveBack(s)
	s.mu.Lock()
	defer s.mu.Unlock()
	client := &planner.Client{State: s.state, Wire: s.planned.Wire, Route: s.planned.Route, Login: recipe.Login, Application: recipe.Application}
	outcome, err := s.plan(ctx, recipe, client, margin)
	if err != nil {
		return refresh.Result{Outcome: refresh.Failed, Problem: err.Error()}
	}
	return s.act(ctx, recipe, client, &outcome)
}

// plan readies the session and its job, and asks the planner.
func (s *refreshSession) plan(ctx context.Context, recipe *refresh.Recipe, client *planner.Client, margin time.Duration) (planner.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, preparationTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, s.hangUp)()
	server, j := s.server, &s.job
	*j = job{Request: planner.Request{Unread: cacheable}, kind: recipe.Kind}
	s.session = userSession{s.channel, j}
	if s.settings == nil {
		if err := s.setUp(ctx, recipe); err != nil {
			return planner.Outcome{}, fmt.Errorf("setting up the refresh login's session: %w", err)
		}
	}
	j.Arrived = server.config.Now()
	j.Calls = planner.AppendCalls(nil, server.memo.Lookup(recipe.Kind, recipe.Body, s.login.Dialect), s.state, server.memo)
	s.describeWire(j)
	client.RefreshLogin = s.user
	return s.planner().Refresh(ctx, &s.session, client, &j.Request, &recipe.Recipe, margin)
}

func (s *refreshSession) act(ctx context.Context, recipe *refresh.Recipe, client *planner.Client, outcome *planner.Outcome) refresh.Result {
	j := &s.job
	s.reusable = true
	j.record = insights.Request{
		Statement: j.Calls[0].Text.History, Database: s.state.Database, Submitted: j.Arrived, Refresh: true,
		Policy: outcome.Policy, Verdict: outcome.Verdict, Tables: outcome.Tables, DatabaseWide: outcome.DatabaseWide,
	}
	switch outcome.Action {
	case planner.Hit:
		return refresh.Result{Outcome: refresh.Current, Watch: outcome.Watch}
	case planner.Wait:
		return refresh.Result{Outcome: refresh.Elsewhere}
	case planner.StartFill:
		defer outcome.Fill.Abandon()
		if claim := outcome.Fill.Claim(); claim == fleet.Taken || claim == fleet.Stored {
			return refresh.Result{Outcome: refresh.Elsewhere}
		}
		s.reusable = outcome.Effects.Harmless
		return s.fill(ctx, recipe, outcome.Fill, client)
	default:
		s.record(j)
		return unstored(&j.record)
	}
}

// fill runs the query, and has its reply checked and stored as a client's would be.
func (s *refreshSession) fill(ctx context.Context, recipe *refresh.Recipe, f *planner.Fill, client *planner.Client) refresh.Result {
	j := &s.job
	defer s.record(j)
	reply, interruption := s.runQuery(ctx, recipe, f)
	j.record.Rows, j.record.Error = reply.rows, reply.errorNumber
	switch {
	case interruption != nil:
		j.record.Status = insights.Canceled
	case reply.failed || reply.unanswered:
		j.record.Status = insights.Failed
	}
	s.reusable = s.reusable && j.record.Status == insights.Succeeded && !reply.tainted
	described, _ := s.endFill(f, j, reply)
	f.Finish(described, &j.record)
	switch {
	case j.record.Outcome == insights.Created:
		return refresh.Result{Outcome: refresh.Stored, Watch: f.Watch(client)}
	case interruption != nil:
		j.record.Verdict.Detail = interruption.Error()
	case reply.errorNumber != 0:
		j.record.Verdict.Detail = fmt.Sprint("error ", reply.errorNumber) // Its text may quote a value.
	}
	result := unstored(&j.record)
	if errors.Is(interruption, errBlocking) || reply.errorNumber == deadlockVictim || reply.errorNumber == lockTimeout {
		result.Outcome = refresh.GaveWay
	}
	return result
}

// runQuery streams the reply into the fill. The error says why the query was cancelled, if it was.
func (s *refreshSession) runQuery(ctx context.Context, recipe *refresh.Recipe, f *planner.Fill) (_ *summary, interruption error) {
	ex := &exchange{limit: discard, fill: f, done: make(chan struct{})}
	f.Start()
	if !s.beginExchange(ex) {
		return &summary{unanswered: true}, nil
	}
	defer s.server.monitor.Cost().Add(cost.Refresh, time.Now())
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	defer time.AfterFunc(s.server.refresh.timeout, func() { interrupt(errRefreshTimeout) }).Stop()
	go s.watchForBlocked(ctx, recipe.Database, interrupt)
	headers := tds.AppendHeaders(nil, recipe.Kind, s.login.Dialect, 0)
	if _, err := s.backend.Write(tds.AppendMessage(nil, tds.Header{Type: recipe.Kind}, int(s.packetSize.Load()), headers, recipe.Body)); err != nil {
		s.hangUp()
	}
	select {
	case <-ex.done:
	case <-ctx.Done():
		interruption = context.Cause(ctx)
		s.stopQuery(ex, recipe.Database)
	}
	return &ex.summary, interruption
}

// stopQuery returns once the exchange has ended. It goes on during a shutdown, which would otherwise leave the query running.
func (s *refreshSession) stopQuery(ex *exchange, database string) {
	server := s.server
	ctx, cancel := context.WithTimeout(context.Background(), cancelGrace)
	defer cancel()
	defer context.AfterFunc(ctx, s.hangUp)()
	_ = s.cancelAtBackend() // If that cannot be sent, the connection has ended, and the exchange with it.
	platform, _ := server.monitor.KnownPlatform()
	if err := catalog.Interrupt(ctx, platform, server.refresh.login, database, s.spid); err != nil {
		server.config.Logger.Warn("a refresh cannot be stopped, and may still be running", "database", database, "session", s.spid, "error", err)
	}
	<-ex.done
}

// watchForBlocked interrupts the query once another session, such as a load's, waits for it.
func (s *refreshSession) watchForBlocked(ctx context.Context, database string, interrupt context.CancelCauseFunc) {
	server, spid := s.server, s.spid
	var fault error
	defer server.recoverInto(&fault)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(blockingCheck):
		}
		// The question outlives the query, because cancelling it would cost the monitor its connection.
		asking, cancel := context.WithTimeout(server.ctx, cancelGrace)
		blocks, err := server.monitor.Database(database).Blocks(asking, spid)
		cancel()
		if err != nil && server.ctx.Err() == nil {
			server.config.Logger.Warn("cannot tell whether a refresh blocks another session", "database", database, "error", err)
			return
		}
		if blocks {
			interrupt(errBlocking)
		}
	}
}

// unstored tells the causes that may pass from those that will not.
func unstored(record *insights.Request) refresh.Result {
	result := refresh.Result{Outcome: refresh.Refused, Problem: record.Verdict.String()}
	switch record.Verdict.Rule {
	case eligibility.WriterInFlight, eligibility.ChangedDuringFill:
		result.Outcome = refresh.GaveWay
	case eligibility.ProbeFailed, eligibility.NoChangeSource, eligibility.CacheFull, eligibility.ReplyError, eligibility.ReplyCancelled:
		result.Outcome = refresh.Failed
	case eligibility.PermissionNotConfirmed:
		result.Problem = "the refresh login may not read " + record.Verdict.Detail + ", or finds nothing of that name; tdscache check --refresh prints the grants"
	}
	return result
}
