package proxy

import (
	"errors"
	"slices"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/tds"
)

// openTransaction comes before a hit on a query that would have opened one, under IMPLICIT_TRANSACTIONS.
// What the backend says about it goes to the client with the hit.
func (ch *channel) openTransaction() error {
	if ch.login.MARS {
		return errors.New("under MARS, an implicit transaction would end with the request that opens it")
	}
	platform, _ := ch.server.monitor.KnownPlatform()
	if err := catalog.OpenImplicitly(ch.server.ctx, &ch.session, platform); err != nil {
		ch.state.DoubtTransaction()
		return err
	}
	ch.state.OpenedTransaction()
	return nil
}

// withSessionState puts a SESSIONSTATE token just before the last DONE, where it must be. Without
// it a driver could take its session for recoverable, and silently lose the transaction.
func (c *connection) withSessionState(reply localReply, token []byte) localReply {
	if reply.tail == nil {
		last := len(reply.tokens) - c.doneSize()
		reply.tokens, reply.tail = reply.tokens[:last], reply.tokens[last:]
	}
	last := len(reply.tail) - c.doneSize()
	reply.tail = slices.Concat(reply.tail[:last], token, reply.tail[last:])
	return reply
}

// noteOpening reports whether a token belongs to the start of a transaction that leads the reply.
func (r *replyReader) noteOpening(token tds.Token, begins bool) bool {
	if begins && r.openingEnd == 0 && token.Start == r.resetAckEnd || !begins && r.openingEnd > 0 && token.Start == r.openingEnd {
		r.openingEnd = token.End
		return true
	}
	return false
}

// noteSessionState keeps a SESSIONSTATE token that the start of a transaction has caused.
func (r *replyReader) noteSessionState(token tds.Token) {
	if r.openingEnd == 0 || r.sessionState != nil {
		r.taint(eligibility.ReplySessionState)
	}
	r.sessionState, r.sessionStateAt = slices.Clone(token.Raw), token.Start
}
