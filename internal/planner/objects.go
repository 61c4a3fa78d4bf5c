package planner

import (
	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/planner/session"
)

// checkObjects judges what the names lead to, and makes the key.
func (pl *planning) checkObjects() (eligibility.Verdict, error) {
	r := pl.request
	if r.basis <= recentAccess && pl.recallAccess() {
		// What is remembered may be out of date, so only a probe can confirm a refusal.
		verdict, err := pl.makeKey()
		if err != nil || verdict.Cacheable() {
			pl.Plan = pl.withLatestProbe(r, recentAccess, pl.asOf)
			return verdict, err
		}
		pl.access, pl.objects, pl.accepted = nil, nil, false
	}
	pl.basis = newProbe
	verdict, err := pl.confirmAccess()
	if err == nil && verdict.Cacheable() {
		verdict, err = pl.makeKey()
	}
	for part := range pl.dependencies {
		if err == nil && verdict.Cacheable() && part.objects.NoVersions != nil {
			verdict = pl.planner.cannotTell(part.database, eligibility.NoChangeSource, part.objects.NoVersions)
		}
		if err == nil && verdict.Cacheable() {
			verdict = part.checkReplica(part.objects)
		}
	}
	if !needsAnotherTry(err) {
		pl.noteVerdict(verdict)
	}
	return verdict, err
}

// makeKey applies the rules on objects, and makes the key if they accept.
func (pl *planning) makeKey() (eligibility.Verdict, error) {
	pl.private = pl.usesOwnPlans()
	if verdict := pl.settleTerms(pl.objects); !verdict.Cacheable() {
		return verdict, nil
	}
	if verdict, err := pl.followElsewhere(pl.confirmElsewhere); err != nil || !verdict.Cacheable() {
		return verdict, err
	}
	policy, state := pl.policy(), pl.client.State
	if pl.others != nil { // Their settings may have taken the staleness bound away.
		if verdict := policy.Statement(pl.query.Statement, pl.database.Name); !verdict.Cacheable() {
			return verdict, nil
		}
	}
	if verdict := policy.Objects(pl.query.Statement, pl.rules); !verdict.Cacheable() {
		return verdict, nil
	}
	if denied := pl.access.DeniedColumns; len(denied) > 0 && !pl.query.Avoids(denied) {
		return eligibility.Verdict{Rule: eligibility.PermissionNotConfirmed, Detail: "the query may need a column that this user may not read"}, nil
	}
	pl.accepted, pl.needs, pl.context = true, pl.query.Needs(pl.rules), pl.contextOf(pl.rules, pl.objects)
	pl.needs.LocalDate, pl.needs.UTCDate = pl.needs.LocalDate || pl.context.LocalDate, pl.needs.UTCDate || pl.context.UTCDate
	dirty := pl.needs.DirtyReads || eligibility.Isolation(pl.facts.Isolation) == eligibility.ReadUncommitted
	pl.needs.DirtyReads = dirty && !pl.traits.NoDirtyReads
	if verdict := pl.checkNeeds(state); !verdict.Cacheable() {
		return verdict, nil
	}
	for _, other := range pl.others {
		other.needs, other.context.Rights, other.bound = pl.needs, pl.context.Rights, pl.bound
	}
	if verdict, err := pl.followContext(); err != nil || !verdict.Cacheable() {
		return verdict, err
	}
	if pl.dependsOnDate() {
		if err := pl.readDate(); err != nil {
			return refusalOf(err)
		}
	}
	pl.Key = pl.key(state)
	return cacheable, nil
}

// usesOwnPlans reports whether the answer can depend on plans that the session made under earlier settings.
func (pl *planning) usesOwnPlans() bool {
	if !pl.traits.SessionsKeepPlans {
		return false
	}
	state, code := pl.client.State, &pl.objects.Code
	if code.SessionBound {
		state.NoteSessionBoundRoutine()
	}
	if code.HasRoutines && !state.NoteRoutines(pl.facts) {
		return true
	}
	return pl.call.codeRan
}

// checkNeeds refuses a request whose hit would not leave this session as running it would.
func (plan *Plan) checkNeeds(state *session.State) eligibility.Verdict {
	switch needs := plan.needs; {
	case needs.NoTransaction && plan.inTransaction(state):
		return eligibility.Verdict{Rule: eligibility.UnsafeTransaction, Detail: "the procedure raises the isolation level"}
	case state.QueryOpensTransaction() && !plan.surelyReadsTable():
		return unsupported("a batch or a routine under IMPLICIT_TRANSACTIONS, which may or may not open a transaction")
	case needs.ClearsCorrelationID && !state.ContextClear():
		return eligibility.Verdict{Rule: eligibility.ChangesSession, Detail: "client_correlation_id may be set"}
	case needs.NoTemporaryTables && state.MayHaveTemporaryTables():
		return eligibility.Verdict{Rule: eligibility.TemporaryTable, Detail: "the procedure may drop one of the session's"}
	}
	return cacheable
}

// inTransaction includes the transactions that the backend has not announced.
func (plan *Plan) inTransaction(state *session.State) bool {
	return state.InTransaction() || plan.facts.TranCount > 0
}

func (plan *Plan) dependsOnDate() bool { return plan.needs.LocalDate || plan.needs.UTCDate }
