package login

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tdscache/tdscache/tds"
)

const (
	maxRedirects = 10
	maxRounds    = 16 // of SSPI, which needs two or three
)

// answer is one message from the backend during a login.
type answer struct {
	tds.Reply
	payload []byte
	spid    uint16
}

// authenticate sends LOGIN7 and follows redirects. The client sees only the last
// server's reply, so it never learns an address that would take it around the proxy.
func (a *attempt) authenticate() (*Session, error) {
	for followed := 0; ; followed++ {
		last, err := a.logInToEither()
		if err != nil {
			return nil, a.fail(err)
		}
		at := slices.IndexFunc(last.EnvChanges, func(e tds.EnvChange) bool { return e.Type.Routes() })
		if at < 0 {
			return a.conclude(last)
		}
		if followed == maxRedirects {
			return nil, a.fail(fmt.Errorf("the backend redirected the login more than %d times", maxRedirects))
		}
		if err := a.follow(last.EnvChanges[at].Route); err != nil {
			return nil, a.fail(err)
		}
	}
}

// exchangeCredentials relays the rounds of one login, and returns the reply that ends it.
func (a *attempt) exchangeCredentials() (answer, error) {
	kind, payload := tds.PacketLogin7, a.loginFor(a.backend).Append(nil)
	for range maxRounds {
		reply, err := a.ask(kind, payload)
		if err != nil {
			return reply, outageIfCutOff(fmt.Errorf("logging in to the backend %s: %w", a.backend.target, err))
		}
		wantsToken := reply.has(tds.TokenFedAuthInfo)
		decided := reply.LoginAck != nil || reply.Err() != nil
		switch {
		case decided || !wantsToken && !reply.has(tds.TokenSSPI):
			return reply, nil
		case wantsToken && a.token != nil:
			kind, payload = tds.PacketFedAuth, withNonce(a.token, a.backend.prelogin)
		default:
			if kind, payload, err = a.challenge(reply, wantsToken); err != nil {
				return reply, err
			}
		}
	}
	return answer{}, errors.New("the login does not come to an end")
}

func (a *attempt) loginFor(h *hop) tds.Login7 {
	login := a.login
	login.Server, login.PacketSize = h.serverName(), a.packetSize()
	// A client that is allowed to remember addresses would keep the proxy's past a change of DNS.
	login.Features = login.Features.Without(tds.FeatureDNSCaching)
	if login.Version == tds.Version80 && !h.strict() {
		login.Version = tds.Version74 // 8.0 is 7.4 behind TLS, and reads as a far older number
	}
	return login
}

func (a *attempt) ask(kind tds.PacketType, payload []byte) (reply answer, err error) {
	if err := a.backend.send(kind, 0, payload); err != nil {
		return reply, err
	}
	header, payload, err := a.backend.receive()
	if err != nil {
		return reply, err
	}
	reply.payload, reply.spid = payload, header.SPID
	reply.Reply, err = tds.DecodeReply(payload, tds.Dialect{Version: a.login.Version})
	return reply, err
}

func (r answer) has(t tds.TokenType) bool {
	return slices.ContainsFunc(r.Tokens, func(token tds.Token) bool { return token.Type == t })
}

// challenge passes the backend's question to the client, and returns its response.
func (a *attempt) challenge(question answer, wantsToken bool) (tds.PacketType, []byte, error) {
	expected := tds.PacketSSPI
	if wantsToken {
		expected = tds.PacketFedAuth
		if err := a.setDeadline(time.Now().Add(max(signInTimeout, a.Timeout))); err != nil {
			return 0, nil, err
		}
	}
	if err := a.client.send(tds.PacketReply, question.spid, question.payload); err != nil {
		return 0, nil, err
	}
	header, payload, err := a.client.receive()
	if err != nil {
		return 0, nil, fmt.Errorf("waiting for the client's credentials: %w", err)
	}
	if header.Type != expected {
		return 0, nil, fmt.Errorf("expected a %s packet, got a %s packet", expected, header.Type)
	}
	if wantsToken {
		a.token = payload
	}
	return expected, payload, nil
}

// withNonce rebuilds a federated authentication message (total length, token
// length, token, nonce) for a server that gave another nonce.
func withNonce(message []byte, prelogin tds.Prelogin) []byte {
	if len(message) < 8 {
		return message
	}
	end := min(8+uint64(binary.LittleEndian.Uint32(message[4:])), uint64(len(message)))
	nonce, _ := prelogin.Get(tds.PreloginNonce)
	rebuilt := slices.Concat(message[:end], nonce)
	binary.LittleEndian.PutUint32(rebuilt, uint32(len(rebuilt)-4))
	return rebuilt
}

func (a *attempt) follow(route tds.Route) error {
	if a.login.Integrated() {
		return fmt.Errorf("the backend redirects to %s, and a Windows login cannot be repeated there; use a SQL login, or put a proxy in front of that server", route.Host)
	}
	next, err := a.connect(a.Backend.At(route.Host, uint64(route.Port)))
	if err != nil {
		return err
	}
	previous := a.backend
	previous.close()
	a.backend, a.routed = next, true
	if next.prelogin.MARS() != previous.prelogin.MARS() {
		return fmt.Errorf("the backend redirects to %s, which answers differently about MARS", route.Host)
	}
	if route.Database != "" {
		a.login.Database = route.Database
	}
	return nil
}
