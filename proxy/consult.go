package proxy

import (
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/resultcache"
)

const (
	// fillPatience bounds a request's wait for other sessions' fills, and maxTakeovers the leaders that it outlasts.
	fillPatience = 30 * time.Second
	maxTakeovers = 3
)

// consult returns a hit, or leaves in the job a fill or the reason for neither.
func (ch *channel) consult(j *job) (localReply, error) {
	p := &ch.prober
	*p = prober{ch: ch, j: j}
	for waits := 0; ; waits++ {
		var l lookup
		verdict := p.judge(&l)
		if j.record.Verdict = verdict; p.fatal != nil || !verdict.Cacheable() {
			// Size is judged last, so such a query has passed every other rule.
			j.harmless = j.harmless || verdict.Rule == eligibility.SmallTables
			return localReply{}, p.fatal
		}
		// On Babelfish, some of a procedure's SETs outlast it.
		j.harmless, j.mayWrite, j.proven, j.clearsContext = !l.needs.PerPrincipal, false, true, l.needs.ClearsCorrelationID
		switch {
		case l.needs.NoTransaction && ch.inTransaction(&l):
			j.record.Verdict = eligibility.Verdict{Rule: eligibility.UnsafeTransaction, Detail: "the procedure raises the isolation level"}
			return localReply{}, nil
		case l.needs.ClearsCorrelationID && !ch.state.ContextClear(): // a hit would leave it set
			j.harmless = false
			j.record.Verdict = eligibility.Verdict{Rule: eligibility.ChangesSession, Detail: "client_correlation_id may be set"}
			return localReply{}, nil
		case l.needs.NoTemporaryTables && ch.state.MayHaveTemporaryTables():
			j.record.Verdict = eligibility.Verdict{Rule: eligibility.TemporaryTable, Detail: "the procedure may drop one of the session's"}
			return localReply{}, nil
		case l.miss == eligibility.Cacheable:
			return p.hit(&l)
		}
		other := ch.miss(j, &l, waits <= maxTakeovers)
		if j.fill != nil {
			if err := p.claim(&l); err != nil {
				return localReply{}, err
			}
			waits = maxTakeovers // if it must look again
		}
		if other == nil && (j.fill != nil || l.busy) {
			return localReply{}, nil
		}
		if other != nil {
			if err := ch.awaitFill(j, other); err != nil {
				return localReply{}, err
			}
			if !isAbandoned(other) {
				waits = maxTakeovers
			}
		}
	}
}

// judge fills in the lookup, as far as the request is cacheable.
func (p *prober) judge(l *lookup) eligibility.Verdict {
	if p.recall(l) {
		return cacheable
	}
	verdict := p.qualify(l)
	if verdict.Cacheable() {
		verdict = p.look(l)
	}
	if verdict.Cacheable() && l.miss == eligibility.Cacheable && p.fatal == nil {
		p.ch.remember(p.j, l)
	}
	return verdict
}

// miss starts the job's fill, or returns another session's to wait for. If it
// does neither and no writer is in flight, an entry has just appeared.
func (ch *channel) miss(j *job, l *lookup, mayWait bool) *resultcache.Fill {
	j.record.Tables = l.state.TableNames
	j.record.DatabaseWide = l.versions.DatabaseWide && (l.busy || l.miss == eligibility.TablesChanged)
	if l.busy {
		j.record.Verdict = eligibility.Verdict{Rule: eligibility.WriterInFlight}
		return nil
	}
	lead, leader := ch.server.cache.Begin(l.key, l.database.name, l.entry)
	// A session that holds locks, or has a reader open, may be what the other fill is waiting for.
	mayWait = mayWait && !ch.inTransaction(l) && ch.forwarded == 0 && !ch.server.config.Observe
	if !leader && mayWait {
		return lead
	}
	if j.fill = (&fill{server: ch.server, lookup: *l, mayWait: mayWait}); leader {
		j.fill.lead = lead
	}
	return nil
}

// inTransaction includes those that Babelfish does not announce.
func (c *connection) inTransaction(l *lookup) bool {
	return c.state.InTransaction() || l.facts.TranCount > 0
}

// awaitFill lets the connection's other channels go on meanwhile.
func (ch *channel) awaitFill(j *job, other *resultcache.Fill) error {
	limit := time.NewTimer(fillPatience - ch.server.config.Now().Sub(j.record.Submitted))
	defer limit.Stop()
	ch.mu.Unlock()
	defer ch.mu.Lock()
	return ch.await(other.Done(), limit.C)
}

func isAbandoned(f *resultcache.Fill) bool {
	select {
	case <-f.Done():
		return f.Abandoned()
	default:
		return false
	}
}

func (p *prober) hit(l *lookup) (localReply, error) {
	ch, j, e := p.ch, p.j, l.entry
	c := &j.calls[0]
	if ch.server.config.Observe {
		j.fill = &fill{server: ch.server, lookup: *l, observing: true}
		return localReply{}, nil
	}
	reply := localReply{info: ch.hitInfo, tokens: e.Reply}
	if c.Kind == request.PrepareAndExecute {
		var err error
		if reply.tokens, err = p.withHandle(e.Reply, false); err != nil {
			j.record.Verdict = unsupported(err.Error())
			return localReply{}, p.fatal
		}
	}
	e.Hit(j.record.Submitted)
	j.record.Outcome, j.record.Rows, j.record.Saved = insights.Hit, e.Rows, e.Cost
	if ch.owe(e.Rows); !c.text.Single {
		if ch.status.reply = e.Reply; c.Kind != request.PrepareAndExecute {
			ch.oweRerun(j)
		}
	}
	return reply, nil
}
