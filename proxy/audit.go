package proxy

import (
	"time"

	"github.com/tdscache/tdscache/internal/operator/insights"
)

// auditGrace is how long the client's next request or its hang-up waits for an audit.
const auditGrace = time.Second

// runAudit runs a request again after its hit has been sent, and lets the planner compare the
// answers. It uses the client's own session, whose rights and settings are the right ones.
func (ch *channel) runAudit(j *job) error {
	audit := j.audit
	defer audit.Abandon()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	audit.Start()
	j.reset = 0 // The hit has acknowledged it, and deferred it.
	ex, err := ch.exchangeOwn(j, ownRequest{j.kind, j.split.Body}, keepReply, ch.awaitAudit)
	if err != nil {
		return err
	}
	if ex.interrupted || len(ex.payload) > keepReply {
		j.record.Status = insights.Canceled
	} else if ex.summary.failed {
		j.record.Status = insights.Failed
	}
	audit.Capture(ex.payload, ex.summary.rows)
	described, _ := ch.endFill(audit, j, &ex.summary)
	audit.Finish(described, &j.record)
	return nil
}

// awaitAudit reports whether the audit must be cancelled, because the client has been kept waiting long enough.
func (ch *channel) awaitAudit(done <-chan struct{}) (cancel bool, err error) {
	select {
	case <-done:
		return false, nil
	case in := <-ch.watchClient():
		ch.watch <- in // It stays for nextPacket.
	}
	select {
	case <-done:
		return false, nil
	case <-time.After(auditGrace):
		return true, nil
	}
}
