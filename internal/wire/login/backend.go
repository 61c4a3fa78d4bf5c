package login

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/wire/socket"
	"github.com/tdscache/tdscache/tds"
)

// hop is a connection to the backend, or to where it redirects, ready for LOGIN7.
type hop struct {
	Leg
	socket   net.Conn // beneath TLS
	target   dsn.Backend
	prelogin tds.Prelogin // its reply
	release  func() bool
}

func (h *hop) close() {
	if h != nil {
		h.release()
		h.Conn.Close()
	}
}

func (h *hop) strict() bool { return h.target.Config.Encryption == msdsn.EncryptionStrict }

// serverName is what LOGIN7 must say: Azure's gateway routes on it.
func (h *hop) serverName() string {
	if c := h.target.Config; c.Instance != "" {
		return c.Host + `\` + c.Instance
	}
	return h.target.Config.Host
}

// greeting is what a client's login needs of the backend's PRELOGIN.
type greeting struct {
	prelogin tds.Prelogin // the client's
	asked    tds.Encryption
}

func (a *attempt) greeting() greeting { return greeting{a.prelogin, a.backendEncryption()} }

// open takes a connection to one server as far as LOGIN7.
func (g greeting) open(ctx context.Context, target dsn.Backend) (*hop, error) {
	conn, err := target.Dial(ctx)
	if err != nil {
		return nil, outageError{fmt.Errorf("cannot reach the backend %s: %w", target, err)}
	}
	h := &hop{Leg: newLeg(socket.Direct(conn)), socket: conn, target: target}
	h.release = context.AfterFunc(ctx, func() { conn.Close() })
	err = g.exchange(h)
	if !h.release() {
		err = outageError{errors.New("it takes connections and does not answer in time")}
	}
	if err != nil {
		h.close()
		return nil, fmt.Errorf("cannot connect to the backend %s: %w", target, err)
	}
	return h, nil
}

// adopt puts a connection under the login's time limit, and closes it if the proxy shuts down meanwhile.
func (a *attempt) adopt(h *hop) error {
	h.release = context.AfterFunc(a.ctx, func() { h.socket.Close() })
	return h.socket.SetDeadline(a.deadline)
}

// exchange sends PRELOGIN and sets up TLS.
func (g greeting) exchange(h *hop) error {
	if h.strict() {
		// Here TLS comes first, so a balancer that has no server behind it hangs up on the handshake.
		if err := h.secure(tds.ClientStrictTLS(h.Conn, h.target.Config.TLSConfig)); err != nil {
			return outageIfCutOff(err)
		}
	}
	// The instance that the client named, if any, was the proxy's.
	prelogin := g.prelogin.With(tds.PreloginEncryption, byte(g.asked)).With(tds.PreloginInstance, 0)
	if err := h.send(tds.PacketPrelogin, 0, prelogin.Append(nil)); err != nil {
		return outageIfCutOff(err)
	}
	_, payload, err := h.receive()
	if err == nil {
		h.prelogin, err = tds.ParsePrelogin(payload)
	}
	if err != nil {
		return outageIfCutOff(fmt.Errorf("no valid PRELOGIN reply: %w", err))
	}
	if h.strict() {
		return nil
	}
	mode, err := tds.AgreedEncryption(g.asked, h.prelogin.Encryption())
	if err != nil && !h.target.EncryptStated {
		return errors.New("the client asked for encryption and the backend offers none; add encrypt=disable to --backend to allow that")
	}
	if err != nil {
		return err
	}
	return h.secure(tds.ClientTLS(h.Conn, h.target.Config.TLSConfig, mode))
}

func (h *hop) secure(conn net.Conn, err error) error {
	if err != nil {
		return dsn.ExplainTLS(err)
	}
	h.Conn = conn
	h.Reader.Reset(conn)
	return nil
}

// backendEncryption follows the DSN. Where that is silent, the backend's leg is as private as the client's.
func (a *attempt) backendEncryption() tds.Encryption {
	switch setting := a.Backend.Config.Encryption; {
	case setting == msdsn.EncryptionDisabled:
		return tds.EncryptNotSupported
	case setting == msdsn.EncryptionOff && (a.Backend.EncryptStated || !a.encrypted):
		return tds.EncryptOff
	}
	return tds.EncryptOn
}
