package demo

import (
	"cmp"
	"crypto/subtle"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/tds"
)

const (
	loginTimeout  = 30 * time.Second
	maxLoginBytes = 128 << 10
	// maxPacketSize is the most that fits one TLS record.
	maxPacketSize = 16383
)

// greet runs PRELOGIN and any TLS handshake, and reads LOGIN7.
func (srv *Server) greet(conn net.Conn) (*link, error) {
	conn, strict, err := tds.SniffStrict(conn)
	if err == nil && strict {
		conn, err = tds.ServerStrictTLS(conn, srv.tls)
	}
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn, reader: tds.NewReader(conn)}
	header, payload, err := l.reader.ReadMessage(nil, maxLoginBytes)
	switch {
	case err != nil:
		return nil, err
	case header.Type == tds.PacketLogin7: // as from jTDS
		l.login = payload
		return l, nil
	case header.Type != tds.PacketPrelogin:
		return nil, fmt.Errorf("%w: a %s message in the place of PRELOGIN", tds.ErrMalformed, header.Type)
	}
	offer, err := tds.ParsePrelogin(payload)
	if err != nil {
		return nil, err
	}
	encryption, mode, refusal := tds.EncryptNotSupported, tds.TLSNone, error(nil)
	if !strict {
		encryption, mode, refusal = tds.AnswerEncryption(offer.Encryption(), tds.EncryptOff)
	}
	l.mars = offer.MARS()
	answer := tds.Prelogin{}.With(tds.PreloginVersion, append(programVersion[:], 0, 0)...).With(tds.PreloginEncryption, byte(encryption)).
		With(tds.PreloginInstance, 0).With(tds.PreloginThreadID).With(tds.PreloginMARS, byte(truth(l.mars).Int()))
	_, err = conn.Write(tds.AppendMessage(nil, tds.Header{Type: tds.PacketReply}, tds.DefaultPacketSize, answer.Append(nil)))
	if err = cmp.Or(err, refusal); err != nil {
		return nil, err
	}
	if l.conn, err = tds.ServerTLS(conn, srv.tls, mode); err != nil {
		return nil, err
	}
	l.reader.Reset(l.conn)
	l.login, err = l.expect(tds.PacketLogin7)
	return l, err
}

func (l *link) expect(kind tds.PacketType) ([]byte, error) {
	header, payload, err := l.reader.ReadMessage(nil, maxLoginBytes)
	if err == nil && header.Type != kind {
		err = fmt.Errorf("%w: a %s message in the place of %s", tds.ErrMalformed, header.Type, kind)
	}
	return payload, err
}

// logIn answers LOGIN7.
func (l *link) logIn(s *session) error {
	login, err := tds.ParseLogin7(l.login)
	if err != nil {
		return err
	}
	s.dialect.Version = login.Version
	if login.Version == tds.Version80 {
		s.dialect.Version = tds.Version74 // drivers compare the numbers, and 8.0's is the lowest
	}
	s.reply = &reply{out: l.conn, spid: s.spid, packetSize: tds.DefaultPacketSize, dialect: s.dialect}
	if refusals := s.authenticate(login); refusals != nil {
		for _, refusal := range refusals {
			s.reply.message(asMessage(refusal))
		}
		s.reply.done(tds.Done{Status: tds.DoneError})
		return cmp.Or(s.reply.end(), refusals[0])
	}
	l.session, l.packetSize = s, min(max(cmp.Or(int(login.PacketSize), tds.DefaultPacketSize), tds.MinPacketSize), maxPacketSize)
	collation := tds.DefaultCollation()
	s.announceDatabase("master", s.db().name)
	s.reply.envChange(tds.EnvChange{Type: tds.EnvCollation, NewBytes: collation[:]})
	s.announceLanguage("", s.settings.language)
	s.reply.tokens = tds.LoginAck{Version: s.dialect.Version, Program: programName, ProgramVersion: programVersion}.Append(s.reply.tokens)
	s.reply.envChange(tds.EnvChange{Type: tds.EnvPacketSize, New: strconv.Itoa(l.packetSize), Old: strconv.Itoa(tds.DefaultPacketSize)})
	s.publishStatus()
	return s.reply.end()
}

// authenticate gives the session its identity, database and language, or returns the errors that refuse the login.
func (s *session) authenticate(request tds.Login7) []error {
	failed := classed(14, engine.Errorf(18456, "Login failed for user '%s'.", request.User))
	if _, federated := request.Features.Get(tds.FeatureFedAuth); federated || request.Integrated() || request.Version == tds.Version70 {
		return []error{engine.Unsupported("anything but a SQL login over TDS 7.1 or later"), failed}
	}
	s.see(s.store.committed())
	login := s.world.server.principalNamed(request.User)
	if login == nil || login.role || subtle.ConstantTimeCompare([]byte(login.password), []byte(request.Password)) == 0 {
		return []error{failed}
	}
	if login.disabled {
		return []error{classed(14, engine.Errorf(18470, "Login failed for user '%s'. Reason: The account is disabled.", request.User))}
	}
	s.who, s.originalLogin, s.host, s.program = identity{login: login.id}, login.name, request.Host, request.App
	name := cmp.Or(request.Database, login.defaultDatabase)
	db := s.world.databaseNamed(name)
	if db == nil || s.rightsIn(db).user == nil {
		return []error{classed(11, engine.Errorf(4060, `Cannot open database "%s" requested by the login. The login failed.`, name)), failed}
	}
	if !s.rightsIn(db).onServer("CONNECT SQL") {
		return []error{failed}
	}
	language, err := findLanguage(cmp.Or(request.Language, login.language, s.settings.language))
	if err != nil {
		return []error{err, failed}
	}
	s.settings.speak(language)
	s.database, s.initialDatabase, s.initialSettings = db.id, db.id, s.settings
	return nil
}
