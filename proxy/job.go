package proxy

import (
	"errors"
	"fmt"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

const resetBits = tds.StatusReset | tds.StatusResetKeepTransaction

// job is one request of the client's, from its first packet to its history row.
type job struct {
	kind  tds.PacketType
	raw   []byte // its packets
	whole bool   // raw ends with the last of them
	split tds.Request
	calls []call // at least one
	// unread says why the request was not analyzed, if so.
	unread *eligibility.Verdict

	// reset holds the client's reset bit until the backend has been sent it or it has been deferred.
	reset tds.Status
	// owed holds tokens that a probe was sent in the client's place, and that must lead the reply.
	owed []byte

	harmless, mayWrite bool
	proven             bool // the rules have accepted it and all that it reaches
	clearsContext      bool // it leaves client_correlation_id NULL
	disturbances       int  // the connection's count when it was forwarded
	vouched            voucher
	fill               *fill
	record             insights.Request
}

// call is a request's call, with the text that a handle stands for.
type call struct {
	*request.Call
	text *request.Text
	// elsewhere: it was prepared in another database; outdated: or under other settings.
	elsewhere, outdated bool
}

// handle serves the request that starts with this packet.
func (ch *channel) handle(first tds.Packet) error {
	ch.requests.Add(1)
	ch.turn.Lock()
	j := &ch.job
	*j = job{kind: first.Type(), calls: j.calls[:0], reset: first.Status() & resetBits}
	if j.kind == tds.PacketBulk {
		j.reset = 0 // the bit has no meaning there, so a server may or may not act on it
	}
	j.record.Submitted = ch.server.config.Now()

	forwarded, err := ch.dispatch(j, first)
	if !forwarded {
		ch.requests.Add(-1)
		ch.turn.Unlock()
	}
	ch.raw, ch.payload = shrunk(ch.raw), shrunk(ch.payload)
	return err
}

// dispatch reports whether the backend's goroutine has taken the job over.
func (ch *channel) dispatch(j *job, first tds.Packet) (forwarded bool, err error) {
	analysis, err := ch.read(j, first)
	if err != nil {
		return false, err
	}
	reply, err := ch.decide(j, analysis)
	if errors.Is(err, errCancelled) {
		j.record.Status, j.record.Outcome = insights.Canceled, insights.NotApplicable
		j.record.Verdict = eligibility.Verdict{Rule: eligibility.ReplyCancelled}
		reply, err = localReply{tokens: tds.Done{Status: tds.DoneAttention}.Append(nil, ch.login.Dialect)}, nil
	}
	if err != nil {
		return false, err
	}
	if ch.servedLocal = reply.tokens != nil; !ch.servedLocal {
		return true, ch.forward(j)
	}
	ch.record(j)
	return false, ch.send(j.owed, reply.info, reply.tokens)
}

// localReply is an answer that does not come from the backend. Without tokens, there is none.
type localReply struct{ info, tokens []byte }

// read takes in a request up to the analysis limit. Bulk data is left to stream.
func (ch *channel) read(j *job, packet tds.Packet) (analysis *request.Request, err error) {
	analyzed := j.kind == tds.PacketBatch || j.kind == tds.PacketRPC || j.kind == tds.PacketTransaction
	ch.raw = append(ch.raw, packet...)
	payload := ch.raw[tds.HeaderSize:]
	if analyzed && !packet.EOM() {
		ch.payload = append(ch.payload, payload...)
		for !packet.EOM() && len(ch.raw) <= request.MaxAnalyzed {
			if packet, err = ch.next(); err != nil {
				return nil, err
			}
			if packet.Type() != j.kind {
				return nil, fmt.Errorf("%w: a %s packet inside a %s message", tds.ErrMalformed, packet.Type(), j.kind)
			}
			ch.raw, ch.payload = append(ch.raw, packet...), append(ch.payload, packet.Payload()...)
		}
		payload = ch.payload
	}
	j.raw, j.whole = ch.raw, packet.EOM()

	memo := ch.server.memo
	unread := func(rule eligibility.Rule, detail string, text *request.Text) (*request.Request, error) {
		j.unread = &eligibility.Verdict{Rule: rule, Detail: detail}
		return &request.Request{Calls: []request.Call{{Text: text}}}, nil
	}
	switch {
	case j.kind == tds.PacketBulk && ch.previous != nil && ch.previous.Effect.StatementType == "INSERT BULK":
		return unread(eligibility.NotSelect, "bulk load", ch.previous)
	case !analyzed:
		return unread(eligibility.UnsupportedRequest, j.kind.String(), memo.Unread)
	case !j.whole:
		return unread(eligibility.RequestTooLarge, "over 4 MiB", memo.Unread)
	case packet.Status()&tds.StatusIgnore != 0:
		return unread(eligibility.ReplyCancelled, "while it was being sent", memo.Withdrawn)
	}
	if j.split, err = tds.SplitRequest(j.kind, payload, ch.login.Dialect); err != nil {
		return unread(eligibility.UnsupportedRequest, "malformed headers", memo.Unread) // the backend will say what is wrong
	}
	return memo.Lookup(j.kind, j.split.Body, ch.login.Dialect), nil
}

// decide returns a reply of our own, or else readies the job to be forwarded.
func (ch *channel) decide(j *job, analysis *request.Request) (reply localReply, err error) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if j.reset != 0 {
		ch.state.Reset(j.reset&tds.StatusResetKeepTransaction != 0)
	}
	ch.resolve(j, analysis)
	j.record.Statement = j.calls[0].text.History

	if reply, err = ch.answer(j); err == nil && reply.tokens == nil {
		err = ch.readyForward(j)
	}
	j.record.Database = ch.state.Database
	if err != nil && j.fill != nil {
		j.fill.abandon()
	}
	if j.reset != 0 && (err != nil || reply.tokens != nil) {
		j.owed, ch.state.ResetOwed = resetAck, true
	}
	return reply, err
}

var resetAck = tds.EnvChange{Type: tds.EnvResetAck}.Append(nil)

func (ch *channel) answer(j *job) (localReply, error) {
	if !ch.userAsked && j.unread == nil {
		if err := ch.learnUser(j); err != nil {
			return localReply{}, err
		}
	}
	if tokens, err := ch.runCommands(j); err != nil || tokens != nil {
		return localReply{tokens: tokens}, err
	}
	return ch.consult(j)
}

// resolve finds the texts of prepared statements, and what the request may do.
func (ch *channel) resolve(j *job, analysis *request.Request) {
	for i := range analysis.Calls {
		c := call{Call: &analysis.Calls[i], text: analysis.Calls[i].Text}
		if c.Kind == request.Execute {
			prepared, unchanged := ch.state.Prepared(c.Handle)
			c.text, c.outdated, c.elsewhere = prepared.Text, !unchanged, prepared.Database != ch.state.Database
			// An earlier call of the same message may give the handle another text.
			if c.text == nil || i > 0 && preparing(j.calls) > 0 {
				c.text = ch.server.memo.UnknownHandle
			}
		}
		j.mayWrite = j.mayWrite || c.Kind != request.Prepare && c.text.MayWrite()
		j.calls = append(j.calls, c)
	}
	kind := j.calls[0].Kind
	j.harmless = len(j.calls) == 1 && (kind == request.Prepare || kind == request.Unprepare)
}

func preparing(calls []call) (count int) {
	for _, c := range calls {
		if c.Kind == request.Prepare || c.Kind == request.PrepareAndExecute {
			count++
		}
	}
	return count
}

// record comes before the reply's last byte, so that the client's next query on the history finds it.
func (ch *channel) record(j *job) {
	j.record.Elapsed = max(ch.server.config.Now().Sub(j.record.Submitted), time.Duration(0))
	ch.history.Record(j.record)
}
