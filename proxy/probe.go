package proxy

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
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

// ask runs a request of our own in the client's session, with ch.mu held. Any error is a
// *planner.SessionError, which ends the job: the client has cancelled, or a side has hung up.
func (ch *channel) ask(j *job, own ownRequest, limit int) (*exchange, error) {
	ex, err := ch.exchangeOwn(j, own, limit, func(done <-chan struct{}) (bool, error) {
		err := ch.await(done, nil)
		if errors.Is(err, errCancelled) {
			return true, nil
		}
		return false, err
	})
	if err == nil && ex.interrupted {
		err = errCancelled
	}
	if err != nil {
		return ex, &planner.SessionError{Err: err}
	}
	return ex, nil
}

// endsJob reports whether an error is one of ask, and not merely a bad answer.
func endsJob(err error) bool {
	_, ends := errors.AsType[*planner.SessionError](err)
	return ends
}

// exchangeOwn sends a request of our own with any reset that is due, and keeps for the client what
// the reply says of the session. wait returns when the reply has ended, or says to cancel it.
func (ch *channel) exchangeOwn(j *job, own ownRequest, limit int, wait func(done <-chan struct{}) (cancel bool, err error)) (*exchange, error) {
	clientsReset, deferredReset := j.reset, ch.state.ResetDeferred
	header, descriptor := tds.Header{Type: own.kind, Status: clientsReset}, ch.state.Descriptor()
	if clientsReset != 0 && j.wasRead() {
		descriptor = j.split.Transaction
	}
	if deferredReset {
		header.Status = tds.StatusReset
	}
	ex := &exchange{limit: limit, done: make(chan struct{}), unread: ch.unreadSignal(header.Status)}
	if !ch.beginExchange(ex) {
		return nil, errBackendGone
	}
	defer ch.noteCost(j, own, time.Now())
	j.reset, ch.state.ResetDeferred = 0, false
	headers := tds.AppendHeaders(nil, own.kind, ch.login.Dialect, descriptor)
	if _, err := ch.backend.Write(tds.AppendMessage(nil, header, int(ch.packetSize.Load()), headers, own.body)); err != nil {
		return nil, err
	}
	cancel, err := wait(ex.done)
	if cancel {
		err = ch.cancelAtBackend()
	}
	if err != nil {
		return nil, err
	}
	<-ex.done
	if ex.summary.unanswered {
		return nil, errBackendGone
	}
	ex.interrupted = cancel
	if cancel && !ex.summary.wasReset() { // The cancel got there before the reset, which is still due.
		j.reset, ch.state.ResetDeferred = clientsReset, deferredReset
	}
	ch.applyChanges(&ex.summary)
	ch.endWriteIfDone()
	if ex.summary.openingEnd > 0 {
		j.sessionState = ex.summary.sessionState
	}
	// A deferred reset changes nothing, and the client has had its acknowledgement.
	if clientsReset != 0 || !deferredReset {
		for _, change := range ex.summary.changes {
			j.leading = change.Append(j.leading)
		}
	}
	return ex, nil
}

// userSession lets the planner and the catalog ask in the client's own session, on behalf of one job.
type userSession struct {
	ch *channel
	j  *job
}

var _ planner.ClientSession = (*userSession)(nil)

// Query makes it a catalog.Querier.
func (s *userSession) Query(_ context.Context, batch string) ([][]catalog.Row, error) {
	reply, err := s.run(batchOf(batch))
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

func (s *userSession) run(own ownRequest) (tds.Reply, error) {
	ex, err := s.ch.ask(s.j, own, keepReply)
	if err != nil {
		return tds.Reply{}, err
	}
	reply, err := tds.DecodeReply(ex.payload, s.ch.login.Dialect)
	if err != nil {
		return reply, fmt.Errorf("the reply to a probe: %w", err)
	}
	return reply, reply.Err()
}

// Probe is part of planner.Session.
func (s *userSession) Probe(ctx context.Context, platform catalog.Platform, names []string, withFacts bool) (catalog.Answer, error) {
	answer, err := catalog.Probe(ctx, s, platform, names, withFacts)
	if err != nil {
		return answer, err
	}
	s.ch.noteProbed(answer.RowCount)
	if answer.Session != nil {
		s.ch.history.SetSettings(historySettings(answer.Session))
	}
	return answer, nil
}

// Digest is part of planner.ClientSession. The rows' own bytes also tell a sql_variant's type.
func (s *userSession) Digest(_ context.Context, batch string) ([32]byte, error) {
	reply, err := s.run(batchOf(batch))
	rows := make([][][]byte, len(reply.Results))
	for i, result := range reply.Results {
		rows[i] = result.RawRows
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q %x", batch, rows)), err
}

// Clock is part of planner.Session.
func (s *userSession) Clock(ctx context.Context) (local, utc time.Time, err error) {
	return catalog.Clock(ctx, s)
}

func historySettings(facts *catalog.SessionFacts) insights.Settings {
	option := func(bit int) bool { return facts.Options&bit != 0 }
	return insights.Settings{
		Language: facts.Language, DateFormat: facts.DateFormat, DateFirst: facts.DateFirst,
		TextSize: int(facts.TextSize), IsolationLevel: facts.Isolation,
		ANSIWarnings: option(tsql.ANSIWarningsBit), ANSIPadding: option(tsql.ANSIPaddingBit), ANSINulls: option(tsql.ANSINullsBit),
		ArithAbort: option(tsql.ArithAbortBit), QuotedIdentifier: option(tsql.QuotedIdentifierBit),
		ANSINullDefault: option(tsql.ANSINullDefaultOnBit), ConcatNullIsNull: option(tsql.ConcatNullYieldsNullBit),
	}
}
