package proxy

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

const resetBits = tds.StatusReset | tds.StatusResetKeepTransaction

var cacheable = eligibility.Verdict{Rule: eligibility.Cacheable}

// job is one request of the client's, from its first packet to its history row.
type job struct {
	planner.Request
	kind  tds.PacketType
	raw   []byte // its packets
	whole bool   // raw ends with the last of them
	split tds.Request

	// reset holds the client's reset bit until the backend has been sent it or it has been deferred.
	reset tds.Status
	// leading holds tokens that a probe was sent in the client's place, and that must lead the reply.
	leading []byte
	// sessionState is the token of that name for a transaction that was opened in the client's place.
	sessionState []byte
	// opensTransaction says that the query of the job's fill will open one.
	opensTransaction bool

	// setUp is a copy of the request's body, if all that it does is prepare the session.
	setUp []byte

	// takeovers counts the other sessions' fills that it has waited for.
	takeovers    int
	waitingSince time.Time
	// disturbances is the connection's count when the job's fill began, and then when the job was forwarded.
	disturbances int
	effects      planner.Effects
	fill         *planner.Fill
	audit        *planner.Fill // follows a hit
	record       insights.Request
}

// serveRequests reads the client until it hangs up.
func (ch *channel) serveRequests() error {
	for {
		packet, err := ch.nextPacket()
		if err != nil {
			return err
		}
		if packet.Type() == tds.PacketAttention {
			err = ch.attention()
		} else {
			err = ch.serveRequest(packet)
		}
		if err != nil {
			return err
		}
		if ch.servedLocal {
			ch.yieldIfCrowded()
		}
	}
}

// nextPacket reads the client, or takes over the read that a wait has started.
func (ch *channel) nextPacket() (tds.Packet, error) {
	if ch.watch == nil {
		return ch.client.Next()
	}
	in := <-ch.watch
	ch.watch = nil
	return in.packet, in.err
}

// yieldIfCrowded lets the other sessions go first. A read just after a reply finds nothing;
// after their turns it often finds the next request, which spares a system call and a
// wake-up. With few sessions at work, yielding would only wake an idle thread.
func (ch *channel) yieldIfCrowded() {
	const crowd = 4
	last := ch.lastAnswer
	ch.lastAnswer = ch.server.answers.Add(1)
	if ch.lastAnswer-last > crowd {
		runtime.Gosched()
	}
}

// serveRequest answers or forwards the request that starts with this packet.
func (ch *channel) serveRequest(first tds.Packet) error {
	ch.requests.Add(1)
	ch.turn.Lock()
	forwarded := false
	defer func() {
		// A forwarded request's turn is ended by the backend's goroutine, with its reply.
		if !forwarded {
			ch.endTurn(&ch.job)
		}
		ch.raw, ch.payload = shrunk(ch.raw), shrunk(ch.payload)
	}()

	j := &ch.job
	*j = job{Request: planner.Request{Calls: j.Calls[:0], Arrived: ch.server.config.Now(), Unread: cacheable}, kind: first.Type()}
	j.record.Submitted = j.Arrived
	if j.kind != tds.PacketBulk { // The bit has no meaning there, so a server may or may not act on it.
		j.reset = first.Status() & resetBits
	}
	analysis, err := ch.readRequest(j, first)
	if err != nil {
		return err
	}
	reply, err := ch.decide(j, analysis)
	switch {
	case errors.Is(err, errCancelled):
		return ch.sendCancelled(j)
	case err != nil:
		return err
	case reply.tokens != nil:
		return ch.sendLocal(j, reply)
	}
	ch.servedLocal, forwarded = false, true
	return ch.forward(j)
}

// readRequest takes in a request up to the analysis limit. Bulk data is left to stream.
func (ch *channel) readRequest(j *job, packet tds.Packet) (analysis *request.Request, err error) {
	analyzed := j.kind == tds.PacketBatch || j.kind == tds.PacketRPC || j.kind == tds.PacketTransaction
	ch.raw = append(ch.raw, packet...)
	payload := ch.raw[tds.HeaderSize:]
	if analyzed && !packet.EOM() {
		ch.payload = append(ch.payload, payload...)
		for !packet.EOM() && len(ch.raw) <= request.MaxAnalyzed {
			if packet, err = ch.nextPacket(); err != nil {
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
		j.Unread = eligibility.Verdict{Rule: rule, Detail: detail}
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
		return unread(eligibility.UnsupportedRequest, "malformed headers", memo.Unread) // The backend will say what is wrong.
	}
	return memo.Lookup(j.kind, j.split.Body, ch.login.Dialect), nil
}

func (j *job) wasRead() bool { return j.Unread.Cacheable() }

// decide returns a reply of our own, or else readies the job to be forwarded. While it waits for
// another session's fill it does not hold ch.mu, so the connection's other channels go on.
func (ch *channel) decide(j *job, analysis *request.Request) (localReply, error) {
	var waitErr error
	for {
		reply, wait, err := ch.decideOnce(j, analysis, waitErr)
		if wait == nil {
			return reply, err
		}
		waitErr = ch.waitFor(j, wait)
	}
}

// decideOnce takes the job as far as it can go without waiting. waitErr is what ended the wait before, if any.
func (ch *channel) decideOnce(j *job, analysis *request.Request, waitErr error) (reply localReply, wait *fillWait, err error) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	err = waitErr
	if len(j.Calls) == 0 {
		reply, err = ch.beginJob(j, analysis)
	}
	if err == nil && reply.tokens == nil {
		reply, wait, err = ch.askPlanner(j)
	}
	if wait != nil {
		return reply, wait, nil
	}
	if err == nil && reply.tokens == nil {
		err = ch.prepareForward(j)
	}
	j.record.Database = ch.state.Database
	if err != nil {
		j.abandonFill()
	}
	// The backend has not been sent the reset, so we acknowledge it, and send it with a later request.
	if j.reset != 0 && (err != nil || reply.tokens != nil) {
		j.leading, ch.state.ResetDeferred = resetAck, true
	}
	return reply, nil, err
}

var resetAck = tds.EnvChange{Type: tds.EnvResetAck}.Append(nil)

// beginJob finds the request's texts, and answers it if it holds one of our own commands.
func (ch *channel) beginJob(j *job, analysis *request.Request) (reply localReply, err error) {
	if ch.state.Lost && ch.leavesNoTransaction(j) {
		ch.state.Regain()
	}
	if j.reset != 0 {
		ch.state.Reset(j.reset&tds.StatusResetKeepTransaction != 0)
	}
	j.Calls = planner.AppendCalls(j.Calls, analysis, ch.state, ch.server.memo)
	if ch.state.DatabaseUnknown() {
		for i := range j.Calls {
			j.Calls[i].Elsewhere = true
		}
	}
	ch.findCursorTexts(j)
	j.record.Statement = j.Calls[0].Text.History
	ch.session = userSession{ch, j}
	if err := ch.learnLogin(j); err != nil {
		return reply, err
	}
	reply.tokens, err = ch.runCommands(j)
	return reply, err
}

// leavesNoTransaction reports whether the request shows that it starts outside any transaction.
func (ch *channel) leavesNoTransaction(j *job) bool {
	namesNone := j.wasRead() && !ch.login.Dialect.Version.Legacy() && j.split.Transaction == 0
	return ch.forwarded == 0 && !ch.state.Distributed() && (namesNone || j.reset == tds.StatusReset)
}

// askPlanner returns a hit, or something to wait for. With neither, the job is to be forwarded.
func (ch *channel) askPlanner(j *job) (localReply, *fillWait, error) {
	for {
		// The job has a fill already if it has waited for another node to give up the fleet's lease.
		if j.fill != nil {
			wait := ch.claimFill(j)
			if j.fill != nil {
				return localReply{}, wait, nil
			}
		}
		ch.describeWire(j)
		outcome, err := ch.planner().Decide(ch.server.ctx, &ch.session, &ch.planned, &j.Request)
		if err != nil {
			return localReply{}, nil, err
		}
		if outcome.Action == planner.Forward && ch.followToReplica() {
			continue
		}
		j.effects, j.record.Verdict, j.record.Policy = outcome.Effects, outcome.Verdict, outcome.Policy
		j.record.Tables, j.record.DatabaseWide = outcome.Tables, outcome.DatabaseWide
		switch outcome.Action {
		case planner.Hit:
			if outcome.Watch != nil {
				ch.learnRecipe(j, outcome.Watch)
			}
			reply, err := ch.replyFrom(j, &outcome)
			return reply, nil, err
		case planner.Wait:
			return localReply{}, &fillWait{other: outcome.OtherFill}, nil
		case planner.StartFill:
			j.fill, j.disturbances, j.opensTransaction = outcome.Fill, ch.disturbances, ch.state.QueryOpensTransaction()
		default:
			return localReply{}, nil, nil
		}
	}
}

// describeWire tells the planner what only the connection knows.
func (ch *channel) describeWire(j *job) {
	unsupported := func(what string) eligibility.Verdict {
		return eligibility.Verdict{Rule: eligibility.UnsupportedRequest, Detail: what}
	}
	switch {
	case ch.login.Uncacheable != "":
		j.Obstacle = unsupported(ch.login.Uncacheable)
	case j.split.Notification || j.split.Enclave:
		j.Obstacle = unsupported("a query notification or an enclave package")
	case j.reset&tds.StatusResetKeepTransaction != 0:
		j.Obstacle = unsupported("a reset that keeps a transaction")
	case ch.unsafe > 0 || ch.forwarded > 0 && j.reset != 0:
		j.Obstacle = eligibility.Verdict{Rule: eligibility.SessionBusy}
	default:
		j.Obstacle = cacheable
	}
	j.InUnknownTransaction = j.split.Transaction != 0 && j.reset == 0 && j.leading == nil && !ch.state.InTransaction()
	// A reader that this connection has open may be what the other fill is waiting for.
	j.MayWait = j.takeovers <= maxTakeovers && ch.forwarded == 0
	j.MayAudit = !ch.login.MARS
}

// record comes before the reply's last byte, so that the client's next query on the history finds it.
func (ch *channel) record(j *job) {
	j.record.Elapsed = ch.elapsed(j)
	ch.history.Record(j.record)
}

func (ch *channel) elapsed(j *job) time.Duration {
	return max(ch.server.config.Now().Sub(j.record.Submitted), 0)
}
