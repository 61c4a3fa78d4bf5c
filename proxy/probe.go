package proxy

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// How much of the reply to a request of our own is kept.
const (
	discard   = -1
	keepReply = 16 << 20
)

// ownRequest is a request of ours, without its headers.
type ownRequest struct {
	kind tds.PacketType
	body []byte
}

func batchOf(text string) ownRequest {
	return ownRequest{tds.PacketBatch, tds.AppendText(nil, text)}
}

// ask runs a request of our own in the client's session, with ch.mu held. It
// carries any reset that is due, and keeps for the client what the reply says of
// the session. An error ends the job: the client has cancelled, or a side has hung up.
func (ch *channel) ask(j *job, own ownRequest, limit int) (*exchange, error) {
	header, descriptor := tds.Header{Type: own.kind, Status: j.reset}, ch.state.Descriptor()
	clientsReset, deferredReset := j.reset != 0, ch.state.ResetOwed
	if clientsReset && j.unread == nil {
		descriptor = j.split.Transaction
	}
	if deferredReset {
		header.Status = tds.StatusReset
	}
	ex := &exchange{limit: limit, done: make(chan struct{})}
	if !ch.beginExchange(ex) {
		return nil, errBackendGone
	}
	resetBit := j.reset
	j.reset, ch.state.ResetOwed = 0, false
	headers := tds.AppendHeaders(nil, own.kind, ch.login.Dialect, descriptor)
	if _, err := ch.backend.Write(tds.AppendMessage(nil, header, int(ch.packetSize.Load()), headers, own.body)); err != nil {
		return nil, err
	}
	interrupted := ch.await(ex.done, nil)
	if interrupted != nil && !errors.Is(interrupted, errCancelled) {
		return nil, interrupted
	}
	if interrupted != nil && ch.cancelExchange() {
		if err := ch.sendAttention(); err != nil {
			return nil, err
		}
	}
	if <-ex.done; ex.summary.unanswered {
		return nil, errBackendGone
	}
	if interrupted != nil && !ex.summary.wasReset() { // the cancel got there first
		j.reset, ch.state.ResetOwed = resetBit, deferredReset
	}
	ch.apply(&ex.summary)
	ch.settleWrite()
	for _, change := range ex.summary.changes {
		// A deferred reset changes nothing, and the client has had its acknowledgement.
		if clientsReset || !deferredReset {
			j.owed = change.Append(j.owed)
		}
	}
	return ex, interrupted
}

// prober lets the catalog ask in the user's own session.
type prober struct {
	ch *channel
	j  *job
	// fatal is the error of ask, as opposed to one in the answer, which only makes a miss.
	fatal error
}

func (p *prober) Query(_ context.Context, batch string) ([][]catalog.Row, error) {
	reply, err := p.decode(batchOf(batch))
	sets := make([][]catalog.Row, len(reply.Results))
	for i, result := range reply.Results {
		for _, values := range result.Rows {
			row := make(catalog.Row, len(values))
			for k, value := range values {
				row[k] = sql.NullString{String: value.String(), Valid: !value.IsNull()}
			}
			sets[i] = append(sets[i], row)
		}
	}
	return sets, err
}

func (p *prober) decode(own ownRequest) (tds.Reply, error) {
	if p.fatal != nil {
		return tds.Reply{}, p.fatal
	}
	ex, err := p.ch.ask(p.j, own, keepReply)
	if p.fatal = err; err != nil {
		return tds.Reply{}, err
	}
	reply, err := tds.DecodeReply(ex.payload, p.ch.login.Dialect)
	if err != nil {
		return reply, fmt.Errorf("the reply to a probe: %w", err)
	}
	return reply, reply.Err()
}

// probeSession reads the session's settings and identity.
func (p *prober) probeSession(platform catalog.Platform) error {
	c := p.ch.connection
	answer, err := catalog.Probe(c.server.ctx, p, platform, nil, true)
	if err != nil {
		return err
	}
	facts := *answer.Session
	c.state.Learn(facts, c.wire)
	option := func(bit int) bool { return facts.Options&bit != 0 }
	c.history.SetSettings(insights.Settings{
		Language: facts.Language, DateFormat: facts.DateFormat, DateFirst: facts.DateFirst,
		TextSize: int(facts.TextSize), IsolationLevel: facts.Isolation,
		ANSIWarnings: option(tsql.ANSIWarningsBit), ANSIPadding: option(tsql.ANSIPaddingBit), ANSINulls: option(tsql.ANSINullsBit),
		ArithAbort: option(tsql.ArithAbortBit), QuotedIdentifier: option(tsql.QuotedIdentifierBit),
		ANSINullDefault: option(tsql.ANSINullDefaultOnBit), ConcatNullIsNull: option(tsql.ConcatNullYieldsNullBit),
	})
	return nil
}

// learnUser asks, before a session's first request, whom the backend has let in.
// LOGIN7 names nobody under SSPI or Entra ID, may spell a name in any case, and
// cannot tell apart the users of one name in two contained databases.
func (ch *channel) learnUser(j *job) error {
	p := prober{ch: ch, j: j}
	if name, sid, spid, err := catalog.Identity(ch.server.ctx, &p); err == nil {
		ch.identify(name)
		ch.history.SetLogin(name, []byte(sid))
		ch.history.SetSPID(spid)
	}
	ch.userAsked = p.fatal == nil
	return p.fatal
}
