package session

import "github.com/tdscache/tdscache/internal/sql/tsql"

func (f *Facts) implicit() bool { return f.Options&tsql.ImplicitTransactionsBit != 0 }

// QueryOpensTransaction reports whether, by the facts, a query that reads a table would open a transaction.
func (s *State) QueryOpensTransaction() bool {
	return s.facts != nil && s.facts.implicit() && s.facts.TranCount == 0 && !s.transaction.open
}

// OpenedTransaction notes that a query of ours has opened one, in the place of the client's. Where the
// backend has not announced that, it is a step of the set-up here, as Apply makes it elsewhere.
func (s *State) OpenedTransaction() {
	s.untouched, s.beforeFirstQuery, s.lastFailed = false, false, false
	if !s.transaction.open {
		s.forget()
		s.setUp.extend("implicit", nil)
	}
}

// DoubtTransaction notes that an implicit transaction may have begun or ended unannounced.
func (s *State) DoubtTransaction() {
	s.forget()
	s.untouched, s.setUp.hidesTransaction = false, true
}

// noteRead follows a harmless query, which can still open a transaction, or end one by failing.
func (s *State) noteRead(failed bool) {
	switch {
	case s.QueryOpensTransaction() || failed && s.mayBeImplicit():
		s.DoubtTransaction()
	case !s.trusted:
		s.setUp.hidesTransaction = true
	}
}

// decides reports whether any session with this set-up has these facts, if one has.
func (u SetUp) decides(facts *Facts) bool { return !u.hidesTransaction || !facts.implicit() }
