package proxy

import (
	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/tds"
)

// finishForwarded takes in the outcome of a forwarded request, before the client has all of its reply.
func (ch *channel) finishForwarded(j *job, reply *summary, cancelled bool) {
	ch.server.planner.NoteRelayed(&j.Request)
	wroteAfterAll := j.effects.ReadOnlyProof.MayHaveChanged()
	undisturbed := ch.updateSession(j, reply, cancelled, wroteAfterAll)
	j.record.Rows, j.record.Error = reply.rows, reply.errorNumber
	switch {
	case cancelled:
		j.record.Status = insights.Canceled
	case reply.failed || reply.unanswered:
		j.record.Status = insights.Failed
	}
	if j.fill == nil {
		ch.record(j)
		return
	}
	if !undisturbed {
		j.fill.Refuse(eligibility.Verdict{Rule: eligibility.SessionBusy})
	}
	ch.finishFill(j, reply)
}

// updateSession reports whether only harmless requests ran beside this one.
func (ch *channel) updateSession(j *job, reply *summary, cancelled, wroteAfterAll bool) (undisturbed bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if wroteAfterAll {
		ch.beginWrite(j, true)
	}
	ch.applyChanges(reply)
	ch.noteRan(j, reply, cancelled, j.effects.MayWrite || wroteAfterAll)
	// Under MARS, a request that ends puts back the settings that it began with.
	undisturbed = j.disturbances == ch.disturbances
	if !undisturbed || cancelled && j.reset != 0 && !reply.wasReset() {
		ch.state.Doubt()
	}
	return undisturbed
}

// applyChanges takes in what any reply says of the session.
func (c *connection) applyChanges(reply *summary) {
	for _, change := range reply.changes {
		c.state.Apply(change)
		if change.Type == tds.EnvDatabase {
			c.history.SetDatabase(change.New)
		} else if size, err := change.PacketSize(); change.Type == tds.EnvPacketSize && err == nil {
			c.packetSize.Store(int32(size))
		}
	}
	if reply.lost {
		c.state.Lose()
	}
}

// noteRan takes in what a client's statements have done to the session.
func (c *connection) noteRan(j *job, reply *summary, cancelled, mayWrite bool) {
	c.forwarded--
	if !j.effects.Harmless {
		c.unsafe--
	}
	c.writes.uncertain = c.writes.uncertain || reply.unanswered && (mayWrite || c.state.Wrote())
	effects, traits := &j.effects, c.server.planner.Traits()
	setUp := j.setUp
	if cancelled {
		setUp = nil
	}
	for _, call := range j.Calls {
		c.state.Ran(session.Outcome{
			Effect: &call.Text.Effect, Lasting: call.Kind == request.Batch, Failed: reply.failed || reply.lost || cancelled,
			ReadsNoTable: effects.Harmless && (call.Kind == request.Prepare || call.Kind == request.Unprepare || call.Text.Query(true).Constant),
			Harmless:     effects.Harmless, ClearsContext: effects.ClearsContext, MayRunCode: effects.MayRunCode,
			// Where a function can write, a transaction that has run unexamined code may have written.
			MayWrite: mayWrite || effects.MayRunCode && traits.FunctionsWrite, Unannounced: traits.UnannouncedTransactions,
			ReadsHoldLocks: traits.ReadsHoldLocks, MayCallNamesake: effects.MayCallNamesake, Assumption: effects.Assumption, SetsContext: call.Text.Usage().SetsContext,
			SetUp: setUp, EndsTransaction: setUp != nil && call.Text.Usage().EndsTransaction,
		})
	}
	c.noteHandles(j, reply)
	c.noteCursors(j, reply)
	c.status = c.status.after(j)
	c.endWriteIfDone()
}

// noteHandles follows the prepared statements that a request has made and freed.
func (c *connection) noteHandles(j *job, reply *summary) {
	// A returned handle can be told from other values only if there are no others.
	attributable := planner.Preparing(j.Calls) == 1
	for _, call := range j.Calls {
		attributable = attributable && (len(j.Calls) == 1 || !call.HasOutput && call.Kind != request.Other)
		switch effect := &call.Text.Effect; {
		case call.Kind == request.Unprepare || call.Kind == request.Prepare || call.Kind == request.PrepareAndExecute:
			c.state.Unprepare(call.Handle)
		case effect.Prepares || call.Text == c.server.memo.Unread && j.kind != tds.PacketBulk:
			c.state.Unprepare()
		case effect.Unprepares:
			c.state.Unprepare(call.Text.Unprepared...)
		}
	}
	for _, call := range j.Calls {
		if len(reply.returned) == 0 || call.Kind != request.Prepare && call.Kind != request.PrepareAndExecute {
			continue
		}
		if !attributable {
			c.state.Unprepare(reply.returned...)
		} else if handle := reply.returned[0]; handle != 0 {
			c.state.Prepare(handle, call.Text)
		}
	}
}
