package insights

import (
	"sync"
	"time"

	"github.com/google/uuid"
)

// SessionInfo is what is known of a connection when it logs in.
type SessionInfo struct {
	Login         string // empty until the backend names an SSPI or Entra user
	Program       string
	Host          string
	ClientAddress string
	Database      string
	BackendSPID   int
}

// Settings are a session's effective settings, as the backend reported them.
type Settings struct {
	Language         string
	DateFormat       string
	DateFirst        int
	TextSize         int
	LockTimeout      int
	IsolationLevel   int // as in sys.dm_exec_sessions: 2 is read committed
	QuotedIdentifier bool
	ArithAbort       bool
	ANSINullDefault  bool
	ANSIWarnings     bool
	ANSIPadding      bool
	ANSINulls        bool
	ConcatNullIsNull bool
}

// sessionState is all that is stored of a session. Times are in Unix microseconds.
type sessionState struct {
	SessionInfo
	id          uuid.UUID
	sid         string
	settings    Settings
	hasSettings bool
	started     int64
	ended       int64 // 0 while open
	status      Status
}

// Session records the requests of one connection. Its methods are safe for concurrent use.
type Session struct {
	inbox *inbox
	now   func() time.Time

	// mu guards the fields below. Only this session and the collector ever take it.
	mu          sync.Mutex
	state       sessionState
	changed     bool // state differs from what the collector last saw
	queued      bool // on the inbox's list
	first, last *chunk

	nextQueued *Session // written before the session is published on the inbox's list
	slot       slot     // the collector's
}

// OpenSession starts a session's history. Close it when the connection ends.
func (st *Store) OpenSession(info SessionInfo) *Session {
	s := &Session{inbox: &st.inbox, now: st.opts.Now}
	s.update(func(state *sessionState) {
		*state = sessionState{SessionInfo: info, id: uuid.New(), started: s.now().UnixMicro()}
	})
	return s
}

// SetLogin gives the session's original login as the backend spells it, and its SID if known.
// The first SID stays. It may come after Close, since a short session can end before it is looked up.
func (s *Session) SetLogin(name string, sid []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.sid == "" {
		s.apply(func(state *sessionState) { state.Login, state.sid = name, string(sid) })
	}
}

// IsOpen reports whether Close has yet to be called.
func (s *Session) IsOpen() bool { return s.current().ended == 0 }

// SetSPID gives the backend's id of the session.
func (s *Session) SetSPID(spid int) {
	s.update(func(state *sessionState) { state.BackendSPID = spid })
}

// SetDatabase notes that the session now uses another database.
func (s *Session) SetDatabase(name string) {
	s.update(func(state *sessionState) { state.Database = name })
}

// SetSettings notes what a session probe found.
func (s *Session) SetSettings(settings Settings) {
	s.update(func(state *sessionState) { state.settings, state.hasSettings = settings, true })
}

// Close ends the session. Later calls, and later requests, are ignored.
func (s *Session) Close(status Status) {
	s.update(func(state *sessionState) { state.ended, state.status = s.now().UnixMicro(), status })
}

func (s *Session) update(change func(*sessionState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.ended == 0 {
		s.apply(change)
	}
}

func (s *Session) apply(change func(*sessionState)) {
	before := s.state
	change(&s.state)
	if s.state != before {
		s.changed = true
		s.enqueue()
	}
}

// Record adds a request to history, where the next query from any session sees it. It does no I/O,
// takes no lock that another session takes, and allocates nothing in the steady state.
func (s *Session) Record(r Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.ended != 0 {
		return
	}
	s.enqueue()
	if !s.makeRoom() || !s.inbox.admit(r.Statement) {
		s.inbox.dropped.Add(1)
		return
	}
	s.last.requests[s.last.used] = r
	s.last.used++
}

func (s *Session) makeRoom() bool {
	if s.last != nil && s.last.used < len(s.last.requests) {
		return true
	}
	c := s.inbox.newChunk()
	if c == nil {
		return false
	}
	if s.last == nil {
		s.first = c
	} else {
		s.last.next = c
	}
	s.last = c
	return true
}

func (s *Session) enqueue() {
	if !s.queued {
		s.queued = true
		s.inbox.push(s)
	}
}

// take hands the collector what happened since its last visit.
func (s *Session) take() (state sessionState, changed bool, requests *chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, changed, requests = s.state, s.changed, s.first
	s.changed, s.queued, s.first, s.last, s.nextQueued = false, false, nil, nil, nil
	return state, changed, requests
}

func (s *Session) current() sessionState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}
