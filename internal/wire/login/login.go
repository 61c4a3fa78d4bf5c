// Package login carries a client through PRELOGIN, TLS and authentication on a
// backend connection of its own. The backend alone decides who gets in.
package login

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/wire/socket"
	"github.com/tdscache/tdscache/tds"
)

const (
	// signInTimeout replaces the login's limit once the backend has asked for an
	// Entra ID token, since a person may have to type a password for it.
	signInTimeout = 5 * time.Minute
	// ErrorNumber is on the errors that tdscache itself sends.
	ErrorNumber = 50000
)

// ErrRejected means that the backend turned the login down, and the client has its error.
var ErrRejected = errors.New("the backend rejected the login")

// ErrNoLogin marks a client that only tried the port, as a balancer's health check does.
var ErrNoLogin = errors.New("the client tried no login")

// briefWait is too short for any driver to have given up on its login.
const briefWait = 500 * time.Millisecond

// Relay logs clients in to one backend.
type Relay struct {
	Backend    dsn.Backend
	TLS        *tls.Config // for clients
	RequireTLS bool
	Timeout    time.Duration

	options *Options // if set, they replace the client's
}

// Leg is one side of a relayed connection.
type Leg struct {
	Conn   net.Conn
	Reader *tds.Reader
}

func newLeg(conn net.Conn) Leg { return Leg{conn, tds.NewReader(conn)} }

// strip takes away the layers that only the login needed, unless the peer has already sent more through them.
func (l *Leg) strip(conn net.Conn) {
	l.Conn = conn
	if l.Reader.Empty() {
		l.Reader.Reset(conn)
	}
}

func (l Leg) send(t tds.PacketType, spid uint16, payload []byte) error {
	_, err := l.Conn.Write(tds.AppendMessage(nil, tds.Header{Type: t, SPID: spid}, tds.DefaultPacketSize, payload))
	return err
}

func (l Leg) receive() (tds.Header, []byte, error) {
	return l.Reader.ReadMessage(nil, maxUnauthenticated)
}

// Session is a connection that has logged in.
type Session struct {
	Client, Backend Leg
	MARS            bool
	Dialect         tds.Dialect
	PacketSize      int
	SPID            uint16

	// User is empty under SSPI and Entra ID, where only the backend knows the name.
	User, App, Host string
	Database        string
	// NamedDatabase says that the client asked for Database, which a contained user must do.
	NamedDatabase bool
	// Began is a time before the backend saw the login.
	Began time.Time
	// Wire holds the outcomes of the login that shape the bytes of a reply.
	Wire []byte
	// Options would give another login the same Wire.
	Options Options
	// FailsOnMessages says that the client may take an informational message for an error.
	FailsOnMessages bool
	// RedirectedTo is the server that the backend has sent the login on to, or nil.
	RedirectedTo   *dsn.Backend
	ReadOnlyIntent bool
	// Recovered holds the state of an earlier connection, if the client has asked to restore one.
	Recovered []byte
	// Uncacheable says why nothing may be cached on this connection, if so.
	Uncacheable string

	fingerprint [32]byte
}

// attempt is one login in progress.
type attempt struct {
	*Relay
	ctx             context.Context
	began, deadline time.Time

	client    Leg
	encrypted bool // the client's whole connection
	prelogin  tds.Prelogin
	login     tds.Login7
	token     []byte // the client's answer to FEDAUTHINFO, kept for a redirect

	backend *hop
	routed  bool
}

// Accept relays a client's login. On error it closes the backend's connection,
// and has told the client why wherever the protocol allows.
func (r *Relay) Accept(ctx context.Context, client net.Conn) (*Session, error) {
	return r.run(ctx, client, nil)
}

// Refuse takes a client as far as its login, the first point at which drivers
// show an error, and fails it there.
func (r *Relay) Refuse(ctx context.Context, client net.Conn, reason error) {
	_, _ = r.run(ctx, client, reason)
}

func (r *Relay) run(ctx context.Context, client net.Conn, refusal error) (*Session, error) {
	a := &attempt{Relay: r, ctx: ctx, began: time.Now(), deadline: time.Now().Add(r.Timeout)}
	if err := client.SetDeadline(a.deadline); err != nil {
		return nil, err
	}
	client = socket.Direct(client)
	limited := &allowance{Conn: client, left: maxUnauthenticated}
	session, err := a.relay(limited, refusal)
	if err != nil {
		a.backend.close()
		if limited.left == maxUnauthenticated { // It sent nothing, and then closed, reset or idled.
			err = fmt.Errorf("%w: %w", ErrNoLogin, err)
		}
		return nil, err
	}
	limited.lifted = true
	if !a.encrypted {
		session.Client.strip(client)
	}
	return session, a.setDeadline(time.Time{})
}

func (a *attempt) relay(client *allowance, refusal error) (*Session, error) {
	first, strict, err := a.readFirst(client)
	if err != nil {
		return nil, err
	}
	if first == tds.PacketLogin7 {
		return a.relayWithoutPrelogin(refusal)
	}
	answer, mode, err := a.negotiate(strict)
	if err != nil {
		return nil, errors.Join(err, a.answerPrelogin(answer, tds.TLSNone))
	}
	if refusal == nil {
		a.backend, refusal = a.connect(a.Backend)
	}
	unread, waited := client.left, time.Since(a.began)
	if err = a.answerPrelogin(answer, mode); err == nil {
		err = a.readLogin()
	}
	switch {
	case err != nil && refusal != nil:
		return nil, fmt.Errorf("%w (and the client did not wait to be told)", refusal)
	case err != nil && client.left == unread && !errors.Is(err, os.ErrDeadlineExceeded):
		// It has not seen our certificate, so that is not to blame.
		err = fmt.Errorf("the client hung up after PRELOGIN, which took %v with the backend", waited.Round(time.Millisecond))
		if waited < briefWait {
			err = fmt.Errorf("%w: %w", ErrNoLogin, err)
		}
		return nil, err
	case err != nil:
		return nil, err
	case refusal != nil:
		return nil, a.fail(refusal)
	}
	return a.authenticate()
}

// fail reports a cause to the client, and returns it.
func (a *attempt) fail(cause error) error {
	if errors.Is(cause, os.ErrDeadlineExceeded) && !time.Now().Before(a.deadline) {
		cause = fmt.Errorf("the login took too long (--login-timeout): %w", cause)
	}
	dialect := tds.Dialect{Version: a.login.Version}
	message := tds.Message{IsError: true, Number: ErrorNumber, State: 1, Class: 20, Text: "tdscache: " + cause.Error(), Server: "tdscache"}
	if isOutage(cause) {
		message.Number, message.Class = unavailableNumber, unavailableClass
	}
	reply := tds.Done{Status: tds.DoneError}.Append(message.Append(nil, dialect), dialect)
	// The time limit may be the very cause.
	_ = a.client.Conn.SetWriteDeadline(time.Now().Add(time.Second))
	if err := a.client.send(tds.PacketReply, 0, reply); err != nil {
		return fmt.Errorf("%w (and the client is gone: %w)", cause, err)
	}
	return cause
}

func (a *attempt) setDeadline(deadline time.Time) error {
	a.deadline = deadline
	return errors.Join(a.client.Conn.SetDeadline(deadline), a.backend.Conn.SetDeadline(deadline))
}
