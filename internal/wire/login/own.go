package login

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/tds"
)

// Options are the parts of a login that shape a session's replies and its first settings. They
// say nothing of who logs in, or from where.
type Options struct {
	Version        tds.Version  `json:"version"`
	Representation byte         `json:"representation"`
	ODBC           byte         `json:"odbc"`
	OLEDB          byte         `json:"oledb"`
	Collation      byte         `json:"collation"`
	LCID           uint32       `json:"lcid"`
	Language       string       `json:"language"`
	Library        string       `json:"library"`
	Features       tds.Features `json:"features"`
}

func optionsOf(l tds.Login7) Options {
	return Options{
		Version: l.Version, LCID: l.LCID, Language: l.Language, Library: l.Library,
		Representation: l.OptionFlags1 & representationFlags, ODBC: l.OptionFlags2 & odbcFlag,
		OLEDB: l.TypeFlags & oleDBFlag, Collation: l.OptionFlags3 & collationFlag,
		Features: slices.DeleteFunc(slices.Clone(l.Features), func(f tds.Feature) bool { return !shapesReplies[f.ID] }),
	}
}

func (o *Options) applyTo(l *tds.Login7) {
	l.Version, l.LCID, l.Language, l.Library = o.Version, o.LCID, o.Language, o.Library
	l.OptionFlags1 = l.OptionFlags1&^representationFlags | o.Representation
	l.OptionFlags2 = l.OptionFlags2&^odbcFlag | o.ODBC
	l.TypeFlags = l.TypeFlags&^oleDBFlag | o.OLEDB
	l.OptionFlags3 = l.OptionFlags3&^collationFlag | o.Collation
	l.Features = append(slices.DeleteFunc(l.Features, func(f tds.Feature) bool { return shapesReplies[f.ID] }), o.Features...)
}

// Open logs in to a database with the credentials of a connection string and another login's
// options. The session has no client.
//
// go-mssqldb knows every way to authenticate, but has no say in the options. So it logs in over a
// pipe, as a client of a relay that replaces them, and is then cut off.
func Open(ctx context.Context, backend dsn.Backend, database, application string, options Options, timeout time.Duration) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	driverEnd, relayEnd := net.Pipe()
	defer relayEnd.Close()
	context.AfterFunc(ctx, func() { relayEnd.Close() })
	connector, err := backend.ConnectorOver(driverEnd, database, application)
	if err != nil {
		return nil, err
	}
	refused := make(chan error, 1)
	go func() {
		defer driverEnd.Close()
		_, err := connector.Connect(ctx)
		refused <- err
	}()
	relay := Relay{Backend: backend, Timeout: timeout, options: &options}
	session, err := relay.Accept(ctx, untimed{relayEnd})
	if err == nil {
		session.Client = Leg{}
		return session, nil
	}
	relayEnd.Close()
	// Only the driver has the backend's message, or the reason why it got no token.
	cause := <-refused
	if raised, isServers := errors.AsType[mssql.Error](cause); isServers {
		return nil, errors.New(raised.Message)
	}
	return nil, errors.Join(err, cause)
}

// untimed is a pipe that ends with a context instead. Setting a deadline would fail once the driver has hung up.
type untimed struct{ net.Conn }

func (untimed) SetDeadline(time.Time) error { return nil }
