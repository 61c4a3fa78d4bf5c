package session

import "github.com/tdscache/tdscache/internal/backend/scope"

const maxValueSets = 64

// A Question is a batch that asks a session for its values.
type Question struct {
	Batch string
	// Scope is set if another session can change the answer. Only the scope that was probed right after an answer
	// can renew it: one that was not read while the user held a role shows no change once that is withdrawn.
	Scope *scope.Scope
}

// Values is a digest of what a session has answered about its context and its user. The exported fields do not change.
type Values struct {
	Digest [32]byte
	// Proof says for how long the answer holds, if another session can change it. It has no Scope.
	Proof Access
}

// Values returns the session's answer, or nil if a request since may have changed it.
func (s *State) Values(q Question) *Values { return s.values[q] }

// NoteValues keeps an answer. A nil one withdraws it.
func (s *State) NoteValues(q Question, values *Values) {
	if s.values == nil || len(s.values) >= maxValueSets {
		s.values = map[Question]*Values{}
	}
	s.values[q] = values
}

// setContext notes a request that has changed the session's context and nothing else. A pool that
// serves many tenants sends one before each query, which then needs no new facts or confirmations.
//
// On Babelfish, a user's procedure named sp_set_session_context runs in the place of the server's,
// and may change any setting. There the facts go on admitting hits, but are read again before a fill.
func (s *State) setContext(mayCallNamesake bool) {
	s.values, s.contextClear = nil, false
	if mayCallNamesake && !s.unconfirmed {
		s.unconfirmed = true
		s.setUp.extend("context", nil)
	}
}
