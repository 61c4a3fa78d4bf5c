package planner

import (
	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/invalidation"
)

// Effects is what a request may do if the backend runs it. Planner.Effects alone decides it.
type Effects struct {
	// Harmless says that the request provably only reads, and leaves the session as it is.
	Harmless bool
	// MayWrite says that it may write to the tables or through the procedures that it names.
	MayWrite bool
	// MayRunCode says that it may run a view, a routine or a trigger that the rules have not accepted.
	// It is only set on a backend where that can write, or change the session, unnoticed.
	MayRunCode bool
	// MayCallNamesake says that it calls one of the functions that drivers ask about a server with. A
	// user's function of that name is too unlikely to end the session's sharing, but its settings are read again.
	MayCallNamesake bool
	// ClearsContext says that it leaves client_correlation_id NULL.
	ClearsContext bool
	// MayReadStatus says that code which it reaches may read the @@ROWCOUNT of the request before.
	MayReadStatus bool
	// ReadOnlyProof is set where MayWrite is false only because of the procedures' definitions.
	ReadOnlyProof Definitions
	// Assumption is set where Harmless rests on definitions that no probe has confirmed for this request.
	Assumption session.Assumption
}

// Effects returns what the calls may do. The plan is what Plan made of them, or is empty.
func (p *Planner) Effects(calls []Call, plan *Plan) (e Effects) {
	unexamined := false
	for _, c := range calls {
		if c.Kind != request.Prepare {
			e.MayWrite = e.MayWrite || c.Text.MayWrite()
			unexamined = unexamined || c.Text.Effect.Opaque || c.Text.Usage().ReachesCode
		}
	}
	e.Harmless, e.ClearsContext = plan.isHarmless(calls), plan.accepted && plan.needs.ClearsCorrelationID
	if plan.recalled != nil && plan.traits.FunctionsWrite && e.Harmless {
		e.Assumption = session.Assumption{Scope: plan.recalled.scope, Objects: plan.objects}
	}
	e.MayReadStatus = unexamined
	if plan.objects != nil {
		e.MayReadStatus = plan.objects.Code.ReadsLastStatus
	}
	if e.MayWrite && plan.access != nil && plan.objects.Rules.ReadOnly() {
		e.MayWrite, e.ReadOnlyProof = false, plan.definitions()
	}
	if traits := p.Traits(); !e.Harmless && !plan.accepted && (traits.FunctionsWrite || traits.SessionsKeepPlans) {
		for _, c := range calls {
			e.MayRunCode = e.MayRunCode || unexamined || c.Text.Writes() || c.Text.Query(true).MayCall
			e.MayCallNamesake = e.MayCallNamesake || c.Text.Usage().Functions != "" || c.Text.Usage().SetsContext
		}
	}
	return e
}

func (plan *Plan) isHarmless(calls []Call) bool {
	switch kind := calls[0].Kind; {
	case len(calls) == 1 && (kind == request.Prepare || kind == request.Unprepare):
		return true
	case plan.query == nil:
		return false
	case plan.recalled != nil:
		return plan.passesAsRecalled
	case plan.accepted:
		// On Babelfish some of a procedure's SETs outlast it, and Power BI's wrapper clears a value that may have been set.
		return !plan.needs.PerPrincipal && plan.Verdict.Rule != eligibility.ChangesSession
	case plan.Verdict.Rule == eligibility.SmallTables:
		return plan.access != nil // Size is judged last, so such a query has passed every other rule.
	}
	return plan.query.Constant
}

// Definitions are those that a request was judged by. The zero value is none.
type Definitions struct {
	tracker *invalidation.Tracker
	access  *session.Access
	objects *scope.State
	// unqualified says that one of the request's names has no schema.
	unqualified bool
}

func (plan *Plan) definitions() Definitions {
	return Definitions{plan.database.scopes.Tracker, plan.access, plan.objects, plan.query.Unqualified}
}

// probe takes a new reading, which also reads ahead for difference.
func (d Definitions) probe() (*invalidation.Reading, error) {
	d.access.Scope.Expect()
	return d.tracker.Probe()
}

// difference says why the request may have run other code than was judged, if it may have.
func (d Definitions) difference(after *invalidation.Reading) (string, error) {
	now, err := d.access.Scope.At(after)
	if err != nil {
		return "", err
	}
	resolvesAlike := d.access.Renew(after, now)
	switch {
	case now.Fingerprint != d.objects.Fingerprint:
		return "a definition or a policy", nil
	case now.Namesakes && d.unqualified && !resolvesAlike:
		return "a name without a schema may have meant another object", nil
	}
	return "", nil
}

// MayHaveChanged asks the backend whether a procedure may have been altered or shadowed since it
// was judged, and so may have written after all. It is false for the zero value.
func (d Definitions) MayHaveChanged() bool {
	if d.objects == nil {
		return false
	}
	after, err := d.probe()
	if err != nil {
		return true
	}
	what, err := d.difference(after)
	return err != nil || what != ""
}
