package proxy

import (
	"bytes"
	"time"

	"github.com/tdscache/tdscache/internal/backend/cost"
	"github.com/tdscache/tdscache/tds"
)

// noteCost counts a request that we sent in the client's session, and that has just ended.
func (ch *channel) noteCost(j *job, own ownRequest, sent time.Time) {
	// The statements that stand beside one of our commands are the client's, and no cost of ours.
	isClients := bytes.Equal(own.body, j.split.Body)
	switch meter := ch.server.monitor.Cost(); {
	case isClients && j.audit != nil:
		meter.Add(cost.Audit, sent)
	case isClients:
	case own.managesHandle(ch.login.Dialect):
		meter.Add(cost.Prepare, sent)
	default:
		meter.Add(cost.Session, sent)
	}
}

func (own ownRequest) managesHandle(dialect tds.Dialect) bool {
	if own.kind != tds.PacketRPC {
		return false
	}
	calls, _ := tds.ParseRPC(own.body, dialect)
	return len(calls) == 1 && (calls[0].ID == tds.ProcPrepare || calls[0].ID == tds.ProcUnprepare)
}
