package demo

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/tds"
)

// client is what a session's login fixed.
type client struct {
	spid                         int
	connected                    time.Time
	host, program, originalLogin string
}

// session is the state of one connection.
type session struct {
	client
	server  *Server
	store   *store
	dialect tds.Dialect
	shown   atomic.Pointer[status]

	// What a reset goes back to.
	initialDatabase int
	initialSettings settings

	mu sync.Mutex // held for a request, since under MARS several arrive at once; guards all below

	who                     identity
	impersonated            []identity // those that REVERT goes back to
	database                int
	settings                settings
	tx                      transaction
	temps                   map[string]*object // replaced, never changed
	prepared                map[int]*preparedBatch
	lastHandle              int
	context                 map[string]contextValue
	contextInfo             engine.Datum
	cursors                 map[string]*cursor // the global ones
	fetchStatus, cursorRows int
	bulk                    *bulkLoad

	rowCount     int64
	lastError    int32
	lastIdentity engine.Datum

	sqlite  *engine.Conn // opened at first use, so that an idle session costs little
	plans   map[planKey]*plan
	known   []*rights // by database, for knownAs in world
	knownAs identity

	// These belong to the running request.
	ctx   context.Context
	reply *reply
	frame *frame
	world *world // as of the start of the running statement
}

func newSession(srv *Server, spid int) *session {
	return &session{
		client: client{spid: spid, connected: time.Now().UTC()}, server: srv, store: srv.store, settings: defaultSettings(),
		prepared: map[int]*preparedBatch{}, context: map[string]contextValue{},
	}
}

// conn returns the session's SQLite connection.
func (s *session) conn() (*engine.Conn, error) {
	if s.sqlite != nil {
		return s.sqlite, nil
	}
	conn, err := s.store.connect()
	if err != nil {
		return nil, err
	}
	s.sqlite, conn.Now = conn, s.server.now
	conn.OnChange(s.noteChange)
	return conn, conn.Define(nextVersionFunction, func(args []engine.Datum) (engine.Datum, error) {
		return engine.Int(s.store.trackingVersion(s.world.database(int(args[0].Int()))) + 1), nil
	})
}

// script runs SQLite text of our own.
func (s *session) script(sql string) error {
	conn, err := s.conn()
	if err != nil {
		return err
	}
	return conn.Script(s.ctx, sql)
}

// storedValue runs a SQLite query of our own for its one value.
func (s *session) storedValue(sql string) (value engine.Datum, err error) {
	err = s.sqlite.Query(s.ctx, sql, nil, func(row []engine.Datum) error {
		value = row[0]
		return nil
	})
	return value, err
}

// refresh moves the session to the newest catalog that it may see.
func (s *session) refresh() error {
	switch {
	case s.frame.inStatement:
	case s.tx.writing:
		s.see(s.tx.world)
	default:
		s.see(s.store.committed())
	}
	if s.db() == nil {
		return classed(fatalClass, engine.Errorf(596, "Cannot continue the execution because the session's database has been dropped."))
	}
	return nil
}

func (s *session) see(w *world) {
	if w != s.world {
		s.world, s.known = w, nil
		clear(s.plans)
	}
}

func (s *session) setTemps(temps map[string]*object) {
	s.temps = temps
	clear(s.plans)
}

func (s *session) db() *database { return s.world.database(s.database) }

// rights are the session's in its current database.
func (s *session) rights() *rights { return s.rightsIn(s.db()) }

func (s *session) rightsIn(db *database) *rights {
	if s.knownAs != s.who {
		s.known, s.knownAs = nil, s.who
	}
	r := first(s.known, func(r *rights) bool { return r.db == db })
	if r == nil {
		r = newRights(s.world, db, s.who)
		s.known = append(s.known, r)
	}
	return r
}

// rightsOver are the session's in the database of an object.
func (s *session) rightsOver(o *object) *rights {
	if o.database == 0 {
		return s.rights()
	}
	return s.rightsIn(s.world.database(o.database))
}

// enter is rightsIn, with SQL Server's error for a login that has no user there.
func (s *session) enter(db *database) (*rights, error) {
	r := s.rightsIn(db)
	if r.user == nil {
		return nil, classed(14, engine.Errorf(916, `The server principal "%s" is not able to access the database "%s" under the current security context.`,
			s.loginName(), db.name))
	}
	return r, nil
}

func (s *session) loginName() string {
	if login := s.world.server.principal(s.who.login); login != nil {
		return login.name
	}
	return ""
}

func (s *session) status() status {
	return status{s.client, s.loginName(), s.database, s.tx.depth, s.settings}
}

func (s *session) publishStatus() { s.shown.Store(new(s.status())) }

// reset gives a pooled connection the state of a new one. As on SQL Server, the isolation level survives.
func (s *session) reset(keepTransaction bool) error {
	s.reply.envChange(tds.EnvChange{Type: tds.EnvResetAck})
	var err error
	if !keepTransaction {
		err = s.rollback()
	}
	if len(s.impersonated) > 0 {
		s.who, s.impersonated = s.impersonated[0], nil
	}
	isolation := s.settings.isolation
	s.database, s.settings = s.initialDatabase, s.initialSettings
	s.settings.isolation = isolation
	clear(s.prepared)
	clear(s.context)
	clear(s.plans) // they know the types of the context's values
	s.bulk, s.contextInfo, s.cursors, s.fetchStatus, s.cursorRows = nil, null, nil, 0, 0
	s.rowCount, s.lastError, s.lastIdentity = 0, 0, null
	return errors.Join(err, s.dropTempsAfter(0))
}

// dropTempsAfter drops the temporary tables created since the store gave out that id.
func (s *session) dropTempsAfter(id int) error {
	var err error
	for _, o := range s.temps {
		if o.id > id {
			err = errors.Join(err, s.sqlite.Script(context.Background(), o.dropTableSQL()))
			s.forgetTemp(o)
		}
	}
	return err
}

// forgetTemp removes a temporary table from the session, which brings back any that it hid.
func (s *session) forgetTemp(o *object) {
	if o.hides != nil {
		s.setTemps(with(s.temps, fold(o.name), o.hides))
	} else {
		s.setTemps(without(s.temps, fold(o.name)))
	}
}

func (s *session) close() error {
	if s.sqlite == nil {
		return nil
	}
	return errors.Join(s.abandonWrites(), s.sqlite.Close())
}
