package proxy

import (
	"maps"
	"slices"
	"sync"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// endFill tells a fill what its captured reply holds. It returns what Finish needs, and whether that will ask the backend.
func (ch *channel) endFill(f *planner.Fill, j *job, reply *summary) (described planner.Reply, asksBackend bool) {
	described = planner.Reply{Status: j.record.Status, Rows: reply.rows, Dialect: ch.login.Dialect}
	if f.Captured() != nil && j.record.Status == insights.Succeeded {
		var verdict eligibility.Verdict
		described.Types, verdict = makeReplayable(f, j, reply, ch.login.Dialect)
		if !verdict.Cacheable() {
			f.Refuse(verdict)
		}
	}
	return described, f.Ended(described)
}

// finishFill ends a job that has a fill. The client does not wait while the result is checked.
func (ch *channel) finishFill(j *job, reply *summary) {
	f := j.fill
	described, asksBackend := ch.endFill(f, j, reply)
	j.fill = nil
	if !asksBackend {
		f.Finish(described, &j.record)
		ch.record(j)
		return
	}
	record, server := j.record, ch.server
	record.Elapsed = ch.elapsed(j)
	done := server.checks.begin()
	ch.checking.Go(func() {
		var err error
		defer done()
		defer server.recoverInto(&err)
		f.Finish(described, &record)
		ch.history.Record(record)
	})
}

// fillChecks holds the checks of results that are under way. Their requests are not in the history yet.
type fillChecks struct {
	mu      sync.Mutex
	running map[chan struct{}]struct{}
}

func (c *fillChecks) begin() (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil {
		c.running = map[chan struct{}]struct{}{}
	}
	check := make(chan struct{})
	c.running[check] = struct{}{}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, check)
		close(check)
	}
}

// wait returns once the checks that have begun so far have ended.
func (c *fillChecks) wait() {
	c.mu.Lock()
	running := slices.Collect(maps.Keys(c.running))
	c.mu.Unlock()
	for _, check := range running {
		<-check
	}
}

// makeReplayable takes this session's handle, reset and new transaction out of the reply, and returns its columns' types.
func makeReplayable(f *planner.Fill, j *job, reply *summary, dialect tds.Dialect) (types []string, verdict eligibility.Verdict) {
	if reply.tainted {
		return nil, eligibility.Verdict{Rule: reply.unreplayable}
	}
	if verdict := f.CheckLabels(); reply.labelled && !verdict.Cacheable() {
		return nil, verdict
	}
	if reply.openingEnd > 0 && !j.opensTransaction {
		return nil, eligibility.Verdict{Rule: eligibility.ReplySessionState}
	}
	for _, at := range reply.metadata {
		columns, err := tds.ParseColumns(f.Captured()[at[0]:at[1]], dialect)
		if err != nil || columns == nil {
			return nil, eligibility.Verdict{Rule: eligibility.ReplyUnknownToken, Detail: "no column metadata"}
		}
		for _, column := range columns {
			if column.Flags&tds.ColumnEncrypted != 0 {
				return nil, eligibility.Verdict{Rule: eligibility.EncryptedColumn}
			}
			types = append(types, column.Type.SQLName())
		}
	}
	// Each cut lies before the last.
	f.Cut(int(reply.sessionStateAt), int(reply.sessionStateAt)+len(reply.sessionState))
	switch call := j.Calls[0]; {
	case call.Kind == request.PrepareAndExecute && len(reply.returned) == 1:
		f.Cut(int(reply.firstReturn[0]), int(reply.firstReturn[1]))
	case len(reply.returned) > 0 && !call.HasOutput:
		return nil, eligibility.Verdict{Rule: eligibility.ReplySessionState, Detail: "an output value that was not asked for"}
	}
	f.Cut(0, int(max(reply.resetAckEnd, reply.openingEnd)))
	return types, cacheable
}
