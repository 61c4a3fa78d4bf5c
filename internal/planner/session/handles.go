package session

import "github.com/tdscache/tdscache/internal/planner/request"

// MaxHandles is how many prepared statements a session may hold.
const MaxHandles = 65_536

// Prepared is a statement that the backend has given a handle for.
type Prepared struct {
	Text                 *request.Text
	Database             string // the one that it was prepared in
	prepares, unexamined int
}

// Prepare records a handle.
func (s *State) Prepare(handle int32, text *request.Text) {
	if s.handles == nil {
		s.handles = map[int32]Prepared{}
	}
	s.handles[handle] = Prepared{text, s.Database, s.prepares, s.plans.unexamined}
}

// Prepared returns a handle's statement, whose Text is nil if the handle is
// unknown. A statement keeps the database and some of the settings that it was
// prepared under; unchanged says that they are still the session's.
func (s *State) Prepared(handle int32) (p Prepared, unchanged bool) {
	p = s.handles[handle]
	return p, p.prepares == s.prepares && p.Database == s.Database
}

// CodeRanSince reports whether code that could have changed any setting has run since p was prepared.
func (s *State) CodeRanSince(p Prepared) bool { return p.unexamined != s.plans.unexamined }

// Unprepare forgets the handles, or with none given, all.
func (s *State) Unprepare(handles ...int32) {
	if len(handles) == 0 {
		s.handles, s.Cursors.statements = nil, nil
	}
	for _, handle := range handles {
		delete(s.handles, handle)
	}
}

// Handles counts the prepared statements.
func (s *State) Handles() int { return len(s.handles) }
