package login

import (
	"errors"
	"fmt"
	"net"

	"github.com/tdscache/tdscache/tds"
)

// ownPrelogin answers a client when there is no backend to answer it. Without a
// valid reply ODBC blames "SQL Server 2000", and without MARS FreeTDS drops to TDS 7.1.
var ownPrelogin = tds.Prelogin{}.With(tds.PreloginVersion, 16, 0, 0, 0, 0, 0).With(tds.PreloginEncryption, 0).
	With(tds.PreloginInstance, 0).With(tds.PreloginThreadID).With(tds.PreloginMARS, 0)

func (a *attempt) readPrelogin(conn net.Conn) (strict bool, err error) {
	if conn, strict, err = tds.SniffStrict(conn); err != nil {
		return false, err
	}
	if strict {
		if conn, err = tds.ServerStrictTLS(conn, a.TLS); err != nil {
			return true, fmt.Errorf("TLS with the client: %w", err)
		}
	}
	a.client = newLeg(conn)
	header, payload, err := a.client.receive()
	switch {
	case err != nil:
		return strict, fmt.Errorf("reading PRELOGIN: %w", err)
	case header.Type == tds.PacketLogin7:
		a.login, _ = tds.ParseLogin7(payload) // only for the width of the error's fields
		return strict, a.fail(errors.New("a client that sends no PRELOGIN (TDS 7.0) is not supported; use TDS 7.1 or later"))
	case header.Type != tds.PacketPrelogin || len(payload) > tds.DefaultPacketSize:
		return strict, fmt.Errorf("expected PRELOGIN, got a %s message of %d bytes", header.Type, len(payload))
	}
	if a.prelogin, err = tds.ParsePrelogin(payload); err != nil {
		return strict, fmt.Errorf("reading PRELOGIN: %w", err)
	}
	return strict, nil
}

// negotiate settles the client's leg. The mode is what follows PRELOGIN.
func (a *attempt) negotiate(strict bool) (answer tds.Encryption, mode tds.TLSMode, err error) {
	if strict {
		a.encrypted = true
		return tds.EncryptNotSupported, tds.TLSNone, nil
	}
	policy := tds.EncryptOff
	if a.RequireTLS {
		policy = tds.EncryptRequired
	}
	answer, mode, err = tds.AnswerEncryption(a.prelogin.Encryption(), policy)
	a.encrypted = mode == tds.TLSFull
	return answer, mode, err
}

// answerPrelogin passes on the backend's reply, whose nonce and FEDAUTH option the client's login must echo.
func (a *attempt) answerPrelogin(answer tds.Encryption, mode tds.TLSMode) error {
	reply := ownPrelogin
	if a.backend != nil {
		reply = a.backend.prelogin
	}
	reply = reply.With(tds.PreloginEncryption, byte(answer)).With(tds.PreloginInstance, 0)
	if err := a.client.send(tds.PacketReply, 0, reply.Append(nil)); err != nil {
		return err
	}
	conn, err := tds.ServerTLS(a.client.Conn, a.TLS, mode)
	if err != nil {
		return fmt.Errorf("TLS with the client, which may not trust the proxy's certificate: %w", err)
	}
	a.client.Conn = conn
	a.client.Reader.Reset(conn)
	return nil
}

func (a *attempt) readLogin() error {
	header, payload, err := a.client.receive()
	if err == nil && header.Type != tds.PacketLogin7 {
		err = fmt.Errorf("got a %s packet", header.Type)
	}
	if err == nil {
		a.login, err = tds.ParseLogin7(payload)
	}
	if err != nil {
		return a.fail(fmt.Errorf("reading LOGIN7: %w", err))
	}
	if a.options != nil {
		a.options.applyTo(&a.login)
	}
	return nil
}
