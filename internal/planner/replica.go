package planner

import (
	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/session"
)

// Route is what a client's login shows of the server that it has reached.
type Route uint8

// The routes.
const (
	// Direct reaches the server that the planner's monitor does.
	Direct Route = iota
	// Redirected was sent on to a server that may be a replica, which needs a planner of its own.
	Redirected
	// WithIntent was not redirected, but it or the monitor has asked for a read-only replica.
	WithIntent
)

// ForReplica returns a planner for another server. It shares p's settings, its cache and its
// ledger. Its clients must have a Wire of their own, which keeps their entries apart.
func (p *Planner) ForReplica(monitor Monitor) *Planner {
	options := p.options
	options.Monitor = monitor
	replica := New(p.ctx, options)
	replica.settings, replica.ledger, replica.traitsOf, replica.isReplica = p.settings, p.ledger, p.traitsOf, true
	return replica
}

// Close ends the planner's work on its databases.
func (p *Planner) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name := range p.Databases() {
		p.forget(name)
	}
}

// Plus returns the sums.
func (s Stats) Plus(other Stats) Stats {
	return Stats{
		Fills: s.Fills + other.Fills, Replaced: s.Replaced + other.Replaced, Probes: s.Probes + other.Probes,
		CatalogHits: s.CatalogHits + other.CatalogHits, CatalogMisses: s.CatalogMisses + other.CatalogMisses,
		Audits: s.Audits + other.Audits, AuditFailures: s.AuditFailures + other.AuditFailures,
	}
}

// checkRoute refuses a read-only session unless the monitor can be shown to be on the same server. The facts may be nil.
func (pl *planning) checkRoute(facts *session.Facts) eligibility.Verdict {
	switch route := pl.client.Route; {
	case facts == nil || !facts.Replica:
	case route == Redirected:
		return unsupported("a session on a read-only replica that has no monitor")
	case route == WithIntent && pl.traits.ReplicasShareName:
		return unsupported("a session on a read-only replica that the gateway does not name; use the Redirect connection policy")
	}
	return cacheable
}

// checkReplica refuses a query that only a staleness bound could give a hit.
func (plan *Plan) checkReplica(objects *scope.State) eligibility.Verdict {
	if plan.bound == 0 && objects.Versions.DatabaseWide && catalog.IsReplica(plan.database.scopes.Tracker.Latest().Tokens()) {
		return eligibility.Verdict{Rule: eligibility.NoChangeSource, Detail: catalog.ReplicaAdvice}
	}
	return cacheable
}
