package proxy

import (
	"bytes"
	"encoding/binary"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/tds"
)

// readyForward first gives the backend what hits have kept from it.
func (ch *channel) readyForward(j *job) error {
	// Nothing may come between INSERT BULK and its data, and nothing is owed there.
	if j.kind != tds.PacketBulk {
		if err := ch.edit(j); err != nil {
			return err
		}
		if err := ch.restoreStatus(j); err != nil {
			return err
		}
		if err := ch.flushReset(j); err != nil {
			return err
		}
	}
	ch.leaveEndedTransaction(j)
	ch.beginWrite(j)
	ch.forwarded++
	if !j.harmless {
		ch.unsafe++
		ch.disturbances++
	}
	j.disturbances = ch.disturbances
	if j.fill != nil {
		j.fill.start(ch.connection)
	}
	return nil
}

// leaveEndedTransaction clears the request's descriptor if its reset went ahead
// with a probe and rolled that transaction back. SQL Server would refuse to resume it.
func (ch *channel) leaveEndedTransaction(j *job) {
	if j.split.Transaction == 0 || j.owed == nil || ch.state.InTransaction() {
		return
	}
	const descriptorHeader = "\x02\x00"
	headers := j.raw[:min(len(j.raw), tds.HeaderSize+len(j.split.Headers))]
	if at := bytes.Index(headers, binary.LittleEndian.AppendUint64([]byte(descriptorHeader), j.split.Transaction)); at >= 0 {
		clear(headers[at+len(descriptorHeader):][:8])
	}
}

// flushReset sends a deferred reset by itself, so that the client's request and
// its reply stay as they are. A fill is also spared the reset's tokens that way.
// A request that was not read may be withdrawn or malformed, and the backend
// could drop with it a reset that the session's state has already taken in.
func (ch *channel) flushReset(j *job) error {
	carries := j.fill == nil && j.unread == nil
	if j.reset == tds.StatusReset && carries && !ch.login.MARS {
		ch.state.ResetOwed = false
	}
	if !ch.state.ResetOwed && (j.reset == 0 || carries) {
		return nil
	}
	_, err := ch.ask(j, batchOf(doNothing), discard)
	return err
}

// doNothing is a batch that carries a reset and leaves @@ROWCOUNT alone.
const doNothing = "/* tdscache: reset */"

// forward sends the request. From here on the job is the backend's goroutine's.
func (ch *channel) forward(j *job) error {
	raw, whole := j.raw, j.whole
	first := tds.Packet(raw)
	first.SetStatus(first.Status()&^resetBits | j.reset)
	ch.previous = j.calls[0].text
	ch.relayed = exchange{job: j, relayed: true, streaming: !whole}
	if !ch.beginExchange(&ch.relayed) {
		ch.conclude(j, &summary{lost: true, unanswered: true}, false)
		ch.endTurn(j)
		return errBackendGone
	}
	if _, err := ch.backend.Write(raw); err != nil || whole {
		return err
	}
	return ch.streamRest()
}

// streamRest relays the remaining packets of a large request or a bulk load.
func (ch *channel) streamRest() error {
	var out []byte
	for {
		packet, err := ch.next()
		if err != nil {
			return err
		}
		if packet.Type() == tds.PacketAttention {
			ch.cancelExchange()
		}
		out = append(out, packet...)
		if packet.EOM() {
			ch.exchangeMu.Lock()
			ch.relayed.streaming = false
			ch.exchangeMu.Unlock()
		} else if ch.client.Buffered() {
			continue
		}
		if _, err := ch.backend.Write(out); err != nil || packet.EOM() {
			return err
		}
		out = out[:0]
	}
}

func (ch *channel) endTurn(j *job) {
	if j != nil {
		ch.requests.Add(-1)
	}
	ch.turn.Unlock()
}

// conclude takes in the outcome of a forwarded request, before the client has all of its reply.
func (ch *channel) conclude(j *job, reply *summary, cancelled bool) {
	undisturbed := ch.takeIn(j, reply, cancelled)
	j.record.Rows, j.record.Error = reply.rows, reply.errorNumber
	switch {
	case cancelled:
		j.record.Status = insights.Canceled
	case reply.failed || reply.unanswered:
		j.record.Status = insights.Failed
	}
	if j.fill != nil {
		if !undisturbed {
			j.fill.refuse(eligibility.Verdict{Rule: eligibility.SessionBusy})
		}
		j.fill.finish(j, reply)
		j.fill = nil
	}
	ch.record(j)
}

// takeIn reports whether only harmless requests ran beside this one.
func (ch *channel) takeIn(j *job, reply *summary, cancelled bool) bool {
	lapsed := j.vouched.lapsed()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if lapsed {
		j.mayWrite = true
		ch.beginWrite(j)
	}
	ch.forwarded--
	if !j.harmless {
		ch.unsafe--
	}
	ch.apply(reply)
	ch.ran(j, reply, cancelled)
	// Under MARS, a request that ends puts back the settings that it began with.
	undisturbed := j.disturbances == ch.disturbances
	if !undisturbed || cancelled && j.reset != 0 && !reply.wasReset() {
		ch.state.Doubt()
	}
	return undisturbed
}

// ran takes in what a client's statements have done to the session.
func (c *connection) ran(j *job, reply *summary, cancelled bool) {
	c.writeUncertain = c.writeUncertain || reply.unanswered && (j.mayWrite || c.state.Wrote())
	c.noteCalls(j, reply, reply.failed || cancelled)
	c.status = c.status.after(j)
	c.settleWrite()
}

// apply takes in what any reply says of the session.
func (c *connection) apply(reply *summary) {
	c.state.Lost = c.state.Lost || reply.lost
	for _, change := range reply.changes {
		c.state.Apply(change)
		if change.Type == tds.EnvDatabase {
			c.history.SetDatabase(change.New)
		} else if size, err := change.PacketSize(); change.Type == tds.EnvPacketSize && err == nil {
			c.packetSize.Store(int32(size))
		}
	}
}

func (c *connection) noteCalls(j *job, reply *summary, failed bool) {
	// A returned handle can be told from other values only if there are no others.
	attributable := preparing(j.calls) == 1
	for _, call := range j.calls {
		attributable = attributable && (!call.HasOutput || len(j.calls) == 1) && (call.Kind != request.Other || len(j.calls) == 1)
		effect := &call.text.Effect
		c.state.Ran(session.Outcome{
			Effect: effect, Harmless: j.harmless, MayWrite: j.mayWrite || c.mayWriteBySelect(j, call.text),
			Lasting: call.Kind == request.Batch, Failed: failed, ClearsContext: j.clearsContext,
		})
		switch {
		case call.Kind == request.Unprepare || call.Kind == request.Prepare || call.Kind == request.PrepareAndExecute:
			c.state.Unprepare(call.Handle)
		case effect.Prepares || call.text == c.server.memo.Unread && j.kind != tds.PacketBulk:
			c.state.Unprepare()
		case effect.Unprepares:
			c.state.Unprepare(call.text.Unprepared...)
		}
	}
	for _, call := range j.calls {
		if len(reply.returned) == 0 || call.Kind != request.Prepare && call.Kind != request.PrepareAndExecute {
			continue
		}
		if !attributable {
			c.state.Unprepare(reply.returned...)
		} else if handle := reply.returned[0]; handle != 0 {
			c.state.Prepare(handle, call.text)
		}
	}
}
