package insights

import "slices"

// Viewer is who asks, and so which rows a query sees. Names are compared exactly, since a
// case-sensitive server can have two logins, or two databases, that differ only in case.
type Viewer struct {
	Login string // sees its own rows
	// Session is the connection that asks, if any. It sees its own rows even before its login is
	// known, and gives @@SPID. Its SID tells apart users of one name in different contained databases.
	Session   *Session
	AllRowsOf []string // databases in which everyone's rows are seen
	All       bool
}

// sight is a Viewer with its session's state at the start of a query.
type sight struct {
	Viewer
	own sessionState
}

func newSight(v Viewer) sight {
	s := sight{Viewer: v}
	if v.Session != nil {
		s.own = v.Session.current()
	}
	return s
}

func (s *sight) overseesDatabase(database string) bool {
	return s.All || slices.Contains(s.AllRowsOf, database)
}

func (s *sight) isLogin(login string) bool { return login != "" && login == s.Login }

// ownsSession goes by name alone only for a viewer that is no connection. A session without a SID may be a namesake's.
func (s *sight) ownsSession(session *sessionState) bool {
	if s.Session != nil && session.id == s.own.id {
		return true
	}
	return s.isLogin(session.Login) && (s.Session == nil || session.sid != "" && session.sid == s.own.sid)
}
