package login

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/wire/socket"
	"github.com/tdscache/tdscache/tds"
)

// connectTimeout is below the 15 seconds that drivers wait, so that they get our error and not their own.
const connectTimeout = 10 * time.Second

// hop is a connection to the backend, or to where it redirects, ready for LOGIN7.
type hop struct {
	Leg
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

func (a *attempt) connect(target dsn.Backend) (*hop, error) {
	ctx, cancel := context.WithTimeout(a.ctx, min(connectTimeout, time.Until(a.deadline)*3/4))
	defer cancel()
	conn, err := target.Dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the backend %s: %w", target, err)
	}
	h := &hop{Leg: newLeg(socket.Direct(conn)), target: target, release: context.AfterFunc(a.ctx, func() { conn.Close() })}
	deadline, _ := ctx.Deadline()
	if err = conn.SetDeadline(deadline); err == nil {
		err = a.greet(h)
	}
	if err == nil {
		err = conn.SetDeadline(a.deadline)
	}
	if err != nil {
		h.close()
		return nil, fmt.Errorf("cannot connect to the backend %s: %w", target, err)
	}
	return h, nil
}

// greet exchanges PRELOGIN and sets up TLS.
func (a *attempt) greet(h *hop) error {
	if h.strict() {
		if err := h.secure(tds.ClientStrictTLS(h.Conn, h.target.Config.TLSConfig)); err != nil {
			return err
		}
	}
	asked := a.backendEncryption()
	// The instance that the client named, if any, was the proxy's.
	prelogin := a.prelogin.With(tds.PreloginEncryption, byte(asked)).With(tds.PreloginInstance, 0)
	if err := h.send(tds.PacketPrelogin, 0, prelogin.Append(nil)); err != nil {
		return err
	}
	_, payload, err := h.receive()
	if err == nil {
		h.prelogin, err = tds.ParsePrelogin(payload)
	}
	if err != nil {
		return fmt.Errorf("no valid PRELOGIN reply: %w", err)
	}
	if h.strict() {
		return nil
	}
	mode, err := tds.AgreedEncryption(asked, h.prelogin.Encryption())
	if err != nil && !a.Backend.EncryptStated {
		return errors.New("the client asked for encryption and the backend offers none; add encrypt=disable to --backend to allow that")
	}
	if err != nil {
		return err
	}
	return h.secure(tds.ClientTLS(h.Conn, h.target.Config.TLSConfig, mode))
}

func (h *hop) secure(conn net.Conn, err error) error {
	if err != nil {
		return fmt.Errorf("TLS: %w", err)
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

// redirected is the backend as a route names it.
func redirected(from dsn.Backend, route tds.Route) dsn.Backend {
	to := from
	to.Config.Host, to.Config.Instance, _ = strings.Cut(route.Host, `\`)
	to.Config.Port = uint64(route.Port)
	if from.Config.TLSConfig != nil && !from.Config.HostInCertificateProvided {
		to.Config.TLSConfig = withServerName(from.Config.TLSConfig, to.Config.Host)
	}
	return to
}

func withServerName(config *tls.Config, name string) *tls.Config {
	config = config.Clone()
	config.ServerName = name
	return config
}
