// Package session holds what is known of one backend session: its database,
// transaction, settings, identity, prepared handles and confirmed access. What
// cannot be seen on the wire is asked of the backend, and forgotten whenever a
// request might have changed it.
package session

import (
	"strconv"

	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/tds"
)

// State is not safe for concurrent use.
type State struct {
	// Database is the current database, as the backend last named it.
	Database string
	// CachingOff is SET RESULT_SET_CACHING OFF.
	CachingOff bool
	// Lost is set from Lose until Regain.
	Lost bool
	// ResetDeferred is set while a pool reset has been acknowledged and not yet sent to the backend.
	ResetDeferred bool
	Cursors       Cursors

	loginDatabase string
	// resetUnseen says that a reset may or may not have restored loginDatabase.
	resetUnseen     bool
	databaseUnknown bool
	// untouched says that only harmless requests have run since the last reset.
	untouched bool
	// contextClear says that the session context holds no client_correlation_id.
	contextClear bool
	// temporaries says that a request since the last reset may have left a temporary table.
	temporaries bool
	// wroteUnseen says that a write has run on a backend whose replies do not show when it is
	// committed, and that no probe has since found that no write is open.
	wroteUnseen bool
	// beforeFirstQuery says that a transaction may have begun and not run a query yet.
	beforeFirstQuery bool
	// lastFailed says that the last request which the backend ran ended in an error.
	lastFailed bool
	// holdsLocks says that a request in the open transaction, if there is one, may have left locks.
	holdsLocks bool
	// ran says that the backend has run a request of the client's.
	ran bool

	transaction transaction
	tracked     trackedOptions
	restored    restoredOptions
	facts       *Facts
	trusted     bool // nothing has run since facts were read that could change them unseen
	factsRead   invalidation.Moment
	plans       keptPlans
	prepares    int // counts the changes that could alter what a prepared text means
	handles     map[int32]Prepared

	setUp  SetUp
	secret string // makes the starting points of set-ups this session's own
	// profile is set while the facts are trusted. If other sessions may have it too, sharedSince is
	// the earliest start of a set-up that it rests on.
	profile     *Profile
	sharedSince invalidation.Moment
	borrowed    bool
	unconfirmed bool // See setContext.
	assumed     []Assumption
	values      map[Question]*Values

	scopes   *scope.Database // what the profile's confirmations and the refusals were learned from
	refusals map[string]*Refusal
}

type transaction struct {
	open, distributed bool
	descriptor        uint64
	wrote             bool
}

// New returns the state of a session that has just logged in.
func New(database string) *State {
	return &State{Database: database, loginDatabase: database, contextClear: true}
}

// OtherDatabase is the one that the session may be in instead of Database, or
// empty. Servers differ in whether a reset returns to the login's database.
func (s *State) OtherDatabase() string {
	if s.resetUnseen && s.Database != s.loginDatabase {
		return s.loginDatabase
	}
	return ""
}

// InTransaction reports whether the backend has announced an open transaction.
func (s *State) InTransaction() bool { return s.transaction.open }

// Distributed reports whether the session is enlisted in a distributed transaction.
func (s *State) Distributed() bool { return s.transaction.distributed }

// Descriptor is what a request's header must carry.
func (s *State) Descriptor() uint64 { return s.transaction.descriptor }

// Wrote reports whether the open transaction may have written.
func (s *State) Wrote() bool { return s.transaction.wrote }

// WroteUnseen reports whether a transaction that was never announced may hold a write.
func (s *State) WroteUnseen() bool { return s.wroteUnseen }

// BeforeFirstQuery reports whether a transaction may be open in which no query has run.
func (s *State) BeforeFirstQuery() bool { return s.beforeFirstQuery }

// MayHoldLocks reports whether an open transaction may hold a lock that another session's query waits for.
func (s *State) MayHoldLocks() bool { return s.holdsLocks }

// LastFailed reports whether @@ERROR may be other than zero.
func (s *State) LastFailed() bool { return s.lastFailed }

// ForgetFailure notes that a probe is about to clear @@ERROR.
func (s *State) ForgetFailure() { s.lastFailed = false }

// ContextClear reports that the session context is known to hold no client_correlation_id.
func (s *State) ContextClear() bool { return s.contextClear }

// MayHaveTemporaryTables is false only if the session surely has none.
func (s *State) MayHaveTemporaryTables() bool { return s.temporaries }

// Reset notes a pool reset. If the facts were read after a reset and only
// harmless requests have followed, this one changes nothing and they are kept.
// Otherwise only a probe can tell what it restored, and that probe carries it.
func (s *State) Reset(keepTransaction bool) {
	s.values = nil
	s.CachingOff, s.contextClear, s.temporaries, s.handles, s.assumed = false, true, false, nil, nil
	s.Cursors = Cursors{}
	if s.untouched && s.trusted && !s.transaction.open {
		return
	}
	s.forget()
	// go-mssqldb asks for a reset with a connection's first request. A later one may have to roll
	// back or change the database, and the client must be told so by the backend.
	if s.ran {
		s.loseSetUp()
	} else {
		s.setUp.extend("reset", nil)
	}
	s.tracked = trackedOptions{everSet: s.tracked.everSet}
	s.untouched, s.resetUnseen, s.plans = true, true, keptPlans{}
	s.restored.reset()
	s.databaseUnknown = s.databaseUnknown || s.restored.exist() // loginDatabase is not the first login's
	if !keepTransaction && !s.transaction.distributed {
		s.transaction, s.beforeFirstQuery = transaction{}, false
	}
}

// Apply notes an ENVCHANGE token.
func (s *State) Apply(change tds.EnvChange) {
	switch t := change.Type; {
	case t == tds.EnvDatabase:
		s.resetUnseen, s.databaseUnknown = false, false
		if change.New != s.Database {
			s.Database = change.New
			s.prepares++
			s.forget()
			s.setUp.extend("database", []byte(change.New))
		}
	case t.OpensTransaction():
		s.transaction = transaction{open: true, descriptor: change.Transaction, distributed: t == tds.EnvEnlistTransaction}
		s.untouched, s.beforeFirstQuery, s.holdsLocks = false, true, false
		s.forget()
		s.setUp.extend("begin", []byte{byte(t)})
	case t.ClosesTransaction():
		s.transaction, s.holdsLocks = transaction{}, false
		s.forget()
		s.setUp.extend("end", nil)
	case t == tds.EnvPromoteTransaction:
		s.transaction.distributed = true
	}
}

// Outcome describes a request that the backend has answered.
type Outcome struct {
	Effect *tsql.Effect
	// Harmless says that it was proven to read, to call nothing unknown, and to leave the session as it was.
	Harmless bool
	// ReadsNoTable says that a harmless request is of a kind that opens no implicit transaction.
	ReadsNoTable bool
	// MayWrite is false for a procedure that was proven read-only, whatever Effect says.
	MayWrite bool
	// Lasting says that its SETs outlive it, as in a batch and unlike in sp_executesql.
	Lasting bool
	Failed  bool
	// ClearsContext says that it ends by setting client_correlation_id to NULL.
	ClearsContext bool
	// SetsContext says that it only sets the session's context.
	SetsContext bool
	// MayRunCode says that it may have run a routine that nobody has examined.
	MayRunCode bool
	// MayCallNamesake says that it called a built-in function, whose name a user's function may have too.
	MayCallNamesake bool
	// Unannounced is the backend's trait UnannouncedTransactions.
	Unannounced bool
	// ReadsHoldLocks is its trait of that name.
	ReadsHoldLocks bool
	// SetUp holds the request, if it is a tsql.Usage.SetUp or a transaction request, and was not cancelled.
	SetUp []byte
	// EndsTransaction says that this set-up commits or rolls back.
	EndsTransaction bool
	// Assumption is set if Harmless rests on one.
	Assumption Assumption
}

// mayLeaveObjects reports whether the session may have gained a temporary table or a context key.
func (o Outcome) mayLeaveObjects() bool {
	if o.Effect.Opaque || o.ClearsContext {
		return o.MayWrite || o.Failed
	}
	return !o.Effect.ReadOnly && o.Effect.StatementType != request.TransactionType && o.Effect.StatementType != "SET"
}

// Ran notes a request, after the ENVCHANGE tokens of its reply.
func (s *State) Ran(o Outcome) {
	s.lastFailed, s.ran = o.Failed, true
	if o.SetsContext && !o.Failed && !o.MayRunCode && !s.mayBeImplicit() {
		s.setContext(o.MayCallNamesake)
		return
	}
	// A batch that fails halfway does not drop its temporary tables.
	s.temporaries = s.temporaries || o.Harmless && o.Failed && !o.Effect.ReadOnly
	s.holdsLocks = !o.EndsTransaction && (s.holdsLocks || o.SetUp == nil && (!o.Harmless || o.ReadsHoldLocks))
	if o.Assumption.Scope != nil {
		s.assume(o.Assumption)
	}
	if o.Harmless && (!o.ClearsContext || !o.Failed) {
		if o.Unannounced && (!o.ReadsNoTable || o.Failed) {
			s.noteRead(o.Failed)
		}
		return
	}
	// Even a plain SELECT can change the context, because a function may call sp_set_session_context.
	s.values = nil
	if !o.Effect.ReadOnly || o.MayRunCode || o.MayCallNamesake || s.mayBeImplicit() {
		s.distrustFacts(o)
	}
	s.transaction.wrote = s.transaction.wrote || o.MayWrite && s.transaction.open
	s.wroteUnseen = s.wroteUnseen || o.MayWrite && o.Unannounced
	if o.Effect.BeginsTransaction || o.Effect.Opaque && o.MayWrite {
		s.beforeFirstQuery = true
	} else if o.Effect.StatementType == "SELECT" && !o.Failed {
		s.beforeFirstQuery = false
	}
	if o.MayRunCode {
		s.plans.noteUnexaminedCode()
	}
	if o.MayRunCode && o.SetUp == nil {
		s.assumed = nil // They could have done no more than this.
	}
	if o.mayLeaveObjects() {
		s.contextClear, s.temporaries = false, true
	} else if o.ClearsContext {
		s.contextClear = true
	}
	for _, set := range o.Effect.Sets {
		certain := set.Unconditional && o.Lasting && !o.Failed
		s.tracked.set(set, certain)
		s.restored.set(set, certain)
		if !tsql.ActsAtRunTime(set.Name) {
			s.prepares++
		}
	}
}

// mayBeImplicit reports whether any query may open a transaction. Without facts, nothing rests on the answer.
func (s *State) mayBeImplicit() bool {
	return s.facts != nil && s.facts.implicit()
}

// distrustFacts follows a request that may have changed the session. On Babelfish even a SELECT
// can, through a function such as set_config. The facts may then still refuse a query, but no longer admit one.
func (s *State) distrustFacts(o Outcome) {
	kept := s.facts
	if o.Effect.ChangesSession || s.mayBeImplicit() {
		kept = nil
	}
	s.forget()
	s.facts, s.untouched = kept, false
	if o.SetUp == nil {
		s.loseSetUp()
	} else {
		s.setUp.extend(strconv.FormatBool(o.Failed), o.SetUp)
	}
}

// Doubt notes that the backend may have kept, or gone back to, earlier settings.
func (s *State) Doubt() {
	s.forget()
	s.loseSetUp()
	s.plans.noteUnexaminedCode()
	s.untouched = false
	if s.tracked.everSet {
		s.tracked.rowCount = -1
	}
}

func (s *State) forget() {
	s.values, s.unconfirmed = nil, false
	s.facts, s.trusted, s.profile, s.sharedSince, s.borrowed = nil, false, nil, 0, false
}
