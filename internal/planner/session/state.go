// Package session holds what is known of one backend session: its database,
// transaction, settings, identity, prepared handles and confirmed access. What
// cannot be seen on the wire is asked of the backend, and forgotten whenever a
// request might have changed it.
package session

import (
	"strings"

	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// State is not safe for concurrent use.
type State struct {
	// Database is the current database, as the backend last named it.
	Database string
	// CachingOff is SET RESULT_SET_CACHING OFF.
	CachingOff bool
	// Lost is set for good once a reply could not be followed.
	Lost bool
	// ResetOwed is set while a pool reset has been acknowledged and not yet sent to the backend.
	ResetOwed bool

	loginDatabase string
	// resetUnseen: a reset may or may not have restored loginDatabase.
	resetUnseen bool
	// untouched: only harmless requests have run since the last reset.
	untouched bool
	// contextClear: the session context holds no client_correlation_id.
	contextClear bool
	// temporaries: a request since the last reset may have left a temporary table.
	temporaries bool
	// wroteUnseen: a write has run outside any announced transaction, and no probe has since
	// found that no write is open. Babelfish does not announce those that a batch begins.
	wroteUnseen bool

	transaction transaction
	tracked     trackedOptions
	facts       *Facts
	trusted     bool // nothing has run since facts were read that could change them unseen
	confirmed   map[string]*Access
	refusals    map[string]*refusal
	prepares    int // counts the changes that could alter what a prepared text means
	handles     map[int32]Prepared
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
	if s.resetUnseen && !strings.EqualFold(s.Database, s.loginDatabase) {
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

// ContextClear reports that the session context is known to hold no client_correlation_id.
func (s *State) ContextClear() bool { return s.contextClear }

// MayHaveTemporaryTables is false only if the session surely has none.
func (s *State) MayHaveTemporaryTables() bool { return s.temporaries }

// Reset notes a pool reset. If the facts were read after a reset and only
// harmless requests have followed, this one changes nothing and they are kept.
// Otherwise only a probe can tell what it restored, and that probe carries it.
func (s *State) Reset(keepTransaction bool) {
	s.CachingOff, s.contextClear, s.temporaries, s.handles = false, true, false, nil
	if s.untouched && s.trusted && !s.transaction.open {
		return
	}
	s.forget()
	s.tracked = trackedOptions{everSet: s.tracked.everSet}
	s.untouched, s.resetUnseen = true, true
	if !keepTransaction && !s.transaction.distributed {
		s.transaction = transaction{}
	}
}

// Apply notes an ENVCHANGE token.
func (s *State) Apply(change tds.EnvChange) {
	switch t := change.Type; {
	case t == tds.EnvDatabase:
		s.resetUnseen = false
		if change.New != s.Database {
			s.Database = change.New
			s.prepares++
			s.forget()
		}
	case t.OpensTransaction():
		s.transaction = transaction{open: true, descriptor: change.Transaction, distributed: t == tds.EnvEnlistTransaction}
		s.untouched = false
		s.forget()
	case t.ClosesTransaction():
		s.transaction = transaction{}
		s.forget()
	case t == tds.EnvPromoteTransaction:
		s.transaction.distributed = true
	}
}

// Outcome describes a request that the backend has answered.
type Outcome struct {
	Effect *tsql.Effect
	// Harmless: it was proven to read, to call nothing unknown, and to leave the session as it was.
	Harmless bool
	// MayWrite is false for a procedure that was proven read-only, whatever Effect says.
	MayWrite bool
	// Lasting: its SETs outlive it, as in a batch and unlike in sp_executesql.
	Lasting bool
	Failed  bool
	// ClearsContext: it ends by setting client_correlation_id to NULL.
	ClearsContext bool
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
	if o.Harmless && (!o.ClearsContext || !o.Failed) {
		return
	}
	// Even a SELECT can change settings, through a function such as Babelfish's
	// set_config. The facts may still refuse a query, but no longer admit one.
	s.untouched, s.trusted, s.confirmed = false, false, nil
	// Under IMPLICIT_TRANSACTIONS any query may have opened a transaction, unannounced.
	if o.Effect.ChangesSession || s.facts != nil && s.facts.Options&tsql.ImplicitTransactionsBit != 0 {
		s.forget()
	}
	if o.MayWrite && s.transaction.open {
		s.transaction.wrote = true
	} else if o.MayWrite {
		s.wroteUnseen = true
	}
	if o.mayLeaveObjects() {
		s.contextClear, s.temporaries = false, true
	} else if o.ClearsContext {
		s.contextClear = true
	}
	for _, set := range o.Effect.Sets {
		s.tracked.set(set, set.Unconditional && o.Lasting && !o.Failed)
		if !keepsMeaning[set.Name] {
			s.prepares++
		}
	}
}

// keepsMeaning lists the options that drivers switch between runs of one prepared
// statement. They act when it runs, not when it is compiled.
var keepsMeaning = map[string]bool{"ROWCOUNT": true, "TEXTSIZE": true, "NOCOUNT": true, "IMPLICIT_TRANSACTIONS": true, "LOCK_TIMEOUT": true}

// Doubt notes that the backend may have kept, or gone back to, earlier settings.
func (s *State) Doubt() {
	s.forget()
	if s.untouched = false; s.tracked.everSet {
		s.tracked.rowCount = -1
	}
}

func (s *State) forget() { s.facts, s.trusted, s.confirmed = nil, false, nil }
