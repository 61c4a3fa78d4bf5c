package session

import "github.com/tdscache/tdscache/internal/sql/tsql"

// Lose notes a reply that could not be read to its end. It may have changed the database, begun or
// ended a transaction, and given out handles.
func (s *State) Lose() {
	s.Lost, s.databaseUnknown = true, true
	s.Doubt()
}

// unreadMode keeps a session from being cached until its next reset.
const unreadMode = "whatever changed in an earlier reply, which could not be read"

// Regain follows a lost session's transactions again. The client has read what we could not,
// so its next request must show that no transaction is open, or ask for a reset.
func (s *State) Regain() {
	s.Lost, s.transaction = false, transaction{}
	s.wroteUnseen = true // in case a client leaves its transaction out of the header
	s.tracked.set(tsql.SetEffect{Name: unreadMode}, false)
	s.Unprepare()
	s.Doubt()
}

// DatabaseUnknown reports whether the session may be in any database, until the backend next names it.
func (s *State) DatabaseUnknown() bool { return s.databaseUnknown }
