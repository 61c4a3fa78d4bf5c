package login

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/tdscache/tdscache/tds"
)

// ownPrelogin answers a client when there is no backend to answer it. Without a
// valid reply ODBC blames "SQL Server 2000", and without MARS FreeTDS drops to TDS 7.1.
var ownPrelogin = tds.Prelogin{}.With(tds.PreloginVersion, 16, 0, 0, 0, 0, 0).With(tds.PreloginEncryption, 0).
	With(tds.PreloginInstance, 0).With(tds.PreloginThreadID).With(tds.PreloginMARS, 0)

// readFirst reads the client's first message, which is PRELOGIN or LOGIN7.
func (a *attempt) readFirst(conn net.Conn) (first tds.PacketType, strict bool, err error) {
	if conn, strict, err = tds.SniffStrict(conn); err != nil {
		return 0, false, err
	}
	if strict {
		if conn, err = tds.ServerStrictTLS(conn, a.TLS); err != nil {
			return 0, true, fmt.Errorf("TLS with the client: %w", err)
		}
	}
	a.client, a.encrypted = newLeg(conn), strict
	header, payload, err := a.client.receive()
	switch {
	case strict && errors.Is(err, io.EOF): // Only the TLS handshake was tried.
		return 0, strict, fmt.Errorf("%w: %w", ErrNoLogin, err)
	case err != nil:
	case header.Type == tds.PacketLogin7:
		if a.login, err = tds.ParseLogin7(payload); err != nil {
			return 0, strict, a.fail(fmt.Errorf("reading LOGIN7: %w", err))
		}
	case header.Type != tds.PacketPrelogin || len(payload) > tds.DefaultPacketSize:
		return 0, strict, fmt.Errorf("expected PRELOGIN, got a %s message of %d bytes", header.Type, len(payload))
	default:
		a.prelogin, err = tds.ParsePrelogin(payload)
	}
	if err != nil {
		return 0, strict, fmt.Errorf("reading PRELOGIN: %w", err)
	}
	return header.Type, strict, nil
}

// relayWithoutPrelogin serves a client that opens with LOGIN7, as jTDS does unless it is asked for TLS.
func (a *attempt) relayWithoutPrelogin(refusal error) (*Session, error) {
	switch {
	case refusal != nil:
	case a.login.Version == tds.Version70:
		refusal = errors.New("TDS 7.0 is not supported; use TDS 7.1 or later, which jTDS calls tds=8.0")
	case a.RequireTLS && !a.encrypted:
		refusal = errors.New("the proxy requires encryption (--require-tls), and the client offers none; with jTDS, add ssl=require")
	default:
		a.prelogin = ownPrelogin
		a.backend, refusal = a.connect(a.Backend)
	}
	if refusal != nil {
		return nil, a.fail(refusal)
	}
	return a.authenticate()
}

// negotiate settles the client's leg. The mode is what follows PRELOGIN.
func (a *attempt) negotiate(strict bool) (answer tds.Encryption, mode tds.TLSMode, err error) {
	if strict {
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
