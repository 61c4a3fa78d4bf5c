package wire

import (
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// facade is a scripted server in front of the embedded warehouse. It takes any
// login and acknowledges its features, so a session can both hit and do what the
// warehouse does not support.
type facade struct {
	// route returns a redirect for a login, or nil.
	route func(tds.Login7) []byte
	// loggedIn returns a batch that a new session starts with, or nothing.
	loggedIn func(tds.Login7) string
	// answer returns the reply to a client's request, or nil for none. It may call pass to get the warehouse's.
	answer func(p *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte
}

func (f facade) site(t *testing.T, flags ...string) site {
	t.Helper()
	backend := testbed.NewEmbedded(t)
	server := f.serve(t, backend)
	return newSite(t, backend, func(target *testbed.Target) { target.Addr = server.Addr() }, flags...)
}

func (f facade) serve(t *testing.T, backend *testbed.Backend) *tdstest.Server {
	return tdstest.ServeAll(t, func(p *tdstest.Peer) error {
		// The proxy is killed at the test's end, perhaps in the middle of a login.
		if tdstest.ReadLogin(tdstest.Offer{Encryption: tds.TLSLoginOnly, FedAuth: true})(p) != nil {
			return tdstest.HangUp()(p)
		}
		if f.route != nil && f.route(p.Login) != nil {
			return tdstest.GrantLogin(nil, f.route(p.Login))(p)
		}
		return f.session(p, backend.Target())
	})
}

func (f facade) session(p *tdstest.Peer, admin testbed.Target) error {
	behind, err := tdstest.Connect(admin.Addr, tdstest.Options{User: admin.User, Password: admin.Password, Database: p.Login.Database})
	if err != nil {
		return err
	}
	defer behind.Close()
	if f.loggedIn != nil && f.loggedIn(p.Login) != "" {
		passOn(behind, tdstest.Request{Header: tds.Header{Type: tds.PacketBatch}, Text: f.loggedIn(p.Login)}, behind.Dialect)
	}
	ours := p.Login.App == "tdstest"
	var acknowledged tds.Features
	if ours {
		acknowledged = p.Login.Features
	}
	if tdstest.GrantLogin(acknowledged)(p) != nil {
		return tdstest.HangUp()(p)
	}
	return tdstest.Answer(func(r tdstest.Request) []byte {
		pass := func() []byte { return passOn(behind, r, p.Dialect) }
		if ours && f.answer != nil {
			return f.answer(p, r, pass)
		}
		return pass()
	})(p)
}

// passOn has the warehouse answer a request, and puts its reply into the client's dialect.
func passOn(behind *tdstest.Conn, r tdstest.Request, d tds.Dialect) []byte {
	if r.Type == tds.PacketBatch && r.Status&tds.StatusIgnore == 0 {
		r.Payload = tds.AppendBatch(nil, behind.Dialect, r.Transaction, r.Text)
	}
	if err := behind.Send(r.Header, r.Payload); err != nil {
		return tdstest.Error(1, err.Error())
	}
	reply, err := behind.Receive()
	if err != nil {
		return tdstest.Error(1, err.Error())
	}
	for _, token := range slices.Backward(reply.Tokens) {
		reply.Raw = slices.Concat(reply.Raw[:token.Start], translated(token, d), reply.Raw[token.End:])
	}
	return reply.Raw
}

func translated(token tds.Token, d tds.Dialect) []byte {
	switch {
	case token.Type == tds.TokenColMetadata:
		columns, _ := tds.ParseColumns(token.Raw, tds.Dialect{})
		return tds.AppendColumns(nil, d, columns)
	case token.Type.IsDone():
		done, _ := tds.ParseDone(token.Raw)
		return done.Append(nil, d)
	}
	return token.Raw
}

// relayTo starts a proxy, with caching off, whose clients get the steps. It returns the proxy and its address.
func relayTo(t *testing.T, flags []string, steps ...tdstest.Step) (*testbed.Process, string) {
	t.Helper()
	server := tdstest.ServeAll(t, func(p *tdstest.Peer) error {
		if tdstest.ReadLogin(tdstest.Offer{Encryption: tds.TLSLoginOnly})(p) != nil || strings.HasPrefix(p.Login.App, "tdscache") {
			return tdstest.HangUp()(p)
		}
		return tdstest.GrantLogin(nil)(p)
	}, tdstest.Steps(steps...))
	process := testbed.Launch(t, slices.Concat([]string{"serve", "--backend", "sqlserver://sa:none@" + server.Addr(),
		"--listen", "127.0.0.1:0", "--http", "", "--data-dir", t.TempDir()}, flags)...)
	return process, process.Await(t, `tdscache is listening on (\S+)\n`)
}
