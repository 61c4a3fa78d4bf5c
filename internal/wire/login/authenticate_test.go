package login

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

var le = binary.LittleEndian

func routeTo(s *tdstest.Server, host, database string) tdstest.Step {
	change := tds.EnvChange{Type: tds.EnvRouting, Route: tds.Route{Host: host, Port: netip.MustParseAddrPort(s.Addr()).Port(), Database: database}}
	if database != "" {
		change.Type = tds.EnvEnhancedRouting
	}
	return tdstest.GrantLogin(nil, change.Append(nil))
}

func TestLoginNamesTheBackend(t *testing.T) {
	backend := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{Encryption: full}), inspect(func(p *tdstest.Peer) {
		_, dns := p.Login.Features.Get(tds.FeatureDNSCaching)
		if p.Login.Server != `localhost\REPORTS` || p.ServerName != "localhost" || dns || p.Login.PacketSize != 8000 {
			t.Errorf("server %q, SNI %q, DNS caching %t, packet size %d", p.Login.Server, p.ServerName, dns, p.Login.PacketSize)
		}
	}), tdstest.GrantLogin(nil, tds.EnvChange{Type: tds.EnvMirror, New: "partner"}.Append(nil)))
	client, session := newFront(t, byName(backend)+"/REPORTS").logIn(tdstest.Options{
		PacketSize: 8000, Database: "sales", Features: tds.Features{{ID: tds.FeatureDNSCaching}},
		EditLogin: func(l *tds.Login7) { l.Server = "proxy,14330" },
	})
	if client.Login.HasEnvChange(tds.EnvMirror) {
		t.Error("the client learned of the mirror")
	}
	if session.PacketSize != 8000 || client.PacketSize != 8000 || session.Database != "sales" || session.User != "sa" || session.SPID != client.Login.SPID {
		t.Errorf("got %+v", session)
	}
}

func TestRejectionIsTheBackends(t *testing.T) {
	f := newFront(t, tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{}), tdstest.RefuseLogin()).Addr())
	_, err := tdstest.Connect(f.addr, tdstest.Options{User: "eve"})
	if message, _ := errors.AsType[tds.Message](err); message.Number != 18456 || !errors.Is((<-f.outcomes).err, ErrRejected) {
		t.Errorf("got %v", err)
	}
}

func TestBackendThatHangsUp(t *testing.T) {
	for name, script := range map[string]tdstest.Script{
		"before PRELOGIN": {tdstest.HangUp()},
		"after LOGIN7":    {tdstest.ReadLogin(tdstest.Offer{Encryption: loginOnly}), tdstest.HangUp()},
	} {
		t.Run(name, func(t *testing.T) {
			backend := tdstest.ServeAll(t, script...)
			newFront(t, backend.Addr(), impatient).refused(tdstest.Options{Encryption: full}, "the backend "+backend.Addr())
		})
	}
}

func TestRedirectIsFollowed(t *testing.T) {
	secure := tdstest.ReadLogin(tdstest.Offer{Encryption: full})
	node := tdstest.Serve(t, secure, inspect(func(p *tdstest.Peer) {
		if l := p.Login; l.Server != `localhost\node7` || p.ServerName != "localhost" || l.Password != "secret" || l.Database != "shard" {
			t.Errorf("server %q, SNI %q, database %q", l.Server, p.ServerName, l.Database)
		}
	}), tdstest.GrantLogin(nil), tdstest.ExpectBatch("up"), tdstest.Respond(tdstest.Done(tds.DoneCount)))
	middle := tdstest.Serve(t, secure, routeTo(node, `localhost\node7`, "shard"))
	gateway := tdstest.Serve(t, secure, routeTo(middle, "127.0.0.1", ""))

	client, session := newFront(t, gateway.Addr()).logIn(tdstest.Options{Encryption: full, Password: "secret"})
	if client.Login.HasEnvChange(tds.EnvRouting) || client.Login.HasEnvChange(tds.EnvEnhancedRouting) {
		t.Error("the client learned a way around the proxy")
	}
	if session.Uncacheable != "" || session.Database != "shard" {
		t.Errorf("got %+v", session)
	}
	checkLegs(t, client, session)
}

func TestRedirectKeepsEncryption(t *testing.T) {
	plain := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{}))
	gateway := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{Encryption: full}), routeTo(plain, "127.0.0.1", ""))
	newFront(t, gateway.Addr()).refused(tdstest.Options{Encryption: full}, "offers none")
}

func TestRedirectLoopEnds(t *testing.T) {
	self := make(chan *tdstest.Server, 1)
	loop := tdstest.ServeAll(t, tdstest.ReadLogin(tdstest.Offer{}), func(p *tdstest.Peer) error {
		server := <-self
		self <- server
		return routeTo(server, "127.0.0.1", "")(p)
	})
	self <- loop
	newFront(t, loop.Addr()).refused(tdstest.Options{}, "more than 10 times")
}

func TestSessionTellsWhereItWasRedirected(t *testing.T) {
	replica := tdstest.Serve(t, tdstest.AcceptLogin())
	primary := tdstest.ServeInOrder(t,
		tdstest.Script{tdstest.ReadLogin(tdstest.Offer{}), routeTo(replica, "127.0.0.1", "")}, tdstest.Script{tdstest.AcceptLogin()})
	f := newFront(t, primary.Addr())
	readOnly := tdstest.Options{EditLogin: func(l *tds.Login7) { l.TypeFlags |= 0x20 }}
	if _, routed := f.logIn(readOnly); routed.RedirectedTo == nil || routed.RedirectedTo.String() != replica.Addr() || !routed.ReadOnlyIntent {
		t.Errorf("routed to %v, with intent: %t", routed.RedirectedTo, routed.ReadOnlyIntent)
	}
	if _, stayed := f.logIn(readOnly); stayed.RedirectedTo != nil {
		t.Errorf("not routed, but sent to %v", stayed.RedirectedTo)
	}
}

// accessToken spans several packets, as real ones do.
var accessToken = bytes.Repeat([]byte("t\x00"), 5000)

func sized(data ...[]byte) []byte {
	joined := slices.Concat(data...)
	return append(le.AppendUint32(nil, uint32(len(joined))), joined...)
}

func TestEntraTokenInTheLogin(t *testing.T) {
	feature := tds.Feature{ID: tds.FeatureFedAuth, Data: append([]byte{byte(tds.FedAuthSecurityToken)<<1 | 1}, sized(accessToken)...)}
	read := tdstest.Steps(tdstest.ReadLogin(tdstest.Offer{Encryption: full, FedAuth: true}), inspect(func(p *tdstest.Peer) {
		if got, _ := p.Login.Features.Get(tds.FeatureFedAuth); !bytes.Equal(got, feature.Data) {
			t.Error("the token was changed")
		}
	}))
	node := tdstest.Serve(t, read, tdstest.GrantLogin(tds.Features{{ID: tds.FeatureFedAuth}}))
	gateway := tdstest.Serve(t, read, routeTo(node, "127.0.0.1", ""))
	client, session := newFront(t, gateway.Addr()).logIn(tdstest.Options{User: "claimed", Encryption: full, Features: tds.Features{feature}})
	if required, _ := client.Prelogin.Get(tds.PreloginFedAuthRequired); !bytes.Equal(required, []byte{1}) {
		t.Errorf("FEDAUTHREQUIRED is %x", required)
	}
	if session.User != "" || session.Uncacheable != "" {
		t.Errorf("got %+v", session)
	}
}

func TestEntraSignInIsAskedForOnce(t *testing.T) {
	info := append([]byte{byte(tds.TokenFedAuthInfo)}, sized(le.AppendUint32(nil, 0))...)
	message := sized(sized(accessToken))
	signIn := tdstest.Steps(tdstest.ReadLogin(tdstest.Offer{Encryption: full, FedAuth: true}), tdstest.Respond(info),
		tdstest.ExpectThat("the token", func(r tdstest.Request) bool { return r.Type == tds.PacketFedAuth && bytes.Equal(r.Payload, message) }))
	node := tdstest.Serve(t, signIn, tdstest.GrantLogin(tds.Features{{ID: tds.FeatureFedAuth}}))
	f := newFront(t, tdstest.Serve(t, signIn, routeTo(node, "127.0.0.1", "")).Addr())

	c := f.begin(tdstest.Options{Encryption: full, Features: tds.Features{{ID: tds.FeatureFedAuth, Data: []byte{byte(tds.FedAuthADAL)<<1 | 1, 1}}}})
	if got := receive(t, c); !bytes.Equal(got.Raw, info) {
		t.Fatalf("got %x, want FEDAUTHINFO", got.Raw)
	}
	must(t, c.Send(tds.Header{Type: tds.PacketFedAuth}, message))
	if got := receive(t, c); got.LoginAck == nil || f.session().User != "" {
		t.Errorf("got %x, want LOGINACK", got.Raw)
	}
}

func TestTokenTakesTheNextServersNonce(t *testing.T) {
	first, second := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	got := withNonce(sized(sized([]byte("token")), first), tds.Prelogin{}.With(tds.PreloginNonce, second...))
	if want := sized(sized([]byte("token")), second); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func windowsLogin(ticket []byte) tdstest.Options {
	return tdstest.Options{Encryption: full, EditLogin: func(l *tds.Login7) { l.OptionFlags2, l.SSPI = l.OptionFlags2|0x80, ticket }}
}

func sspiToken(text string) []byte {
	return append(le.AppendUint16([]byte{byte(tds.TokenSSPI)}, uint16(len(text))), text...)
}

func TestSSPIRoundsAreRelayed(t *testing.T) {
	ticket := bytes.Repeat([]byte("k"), 65_535) // the largest that Windows allows
	rounds := []string{"first", "second"}
	script := tdstest.Script{tdstest.ReadLogin(tdstest.Offer{Encryption: full}), inspect(func(p *tdstest.Peer) {
		if !bytes.Equal(p.Login.SSPI, ticket) {
			t.Error("the ticket was changed")
		}
	})}
	for _, round := range rounds {
		script = append(script, tdstest.Respond(sspiToken(round)),
			tdstest.ExpectThat(round, func(r tdstest.Request) bool { return r.Type == tds.PacketSSPI && string(r.Payload) == "re: "+round }))
	}
	f := newFront(t, tdstest.Serve(t, append(script, tdstest.GrantLogin(nil, sspiToken("mutual")))...).Addr())

	c := f.begin(windowsLogin(ticket))
	for _, round := range rounds {
		if got := receive(t, c); !bytes.Equal(got.Raw, sspiToken(round)) {
			t.Fatalf("got %x in the %s round", got.Raw, round)
		}
		must(t, c.Send(tds.Header{Type: tds.PacketSSPI}, []byte("re: "+round)))
	}
	if got := receive(t, c); got.LoginAck == nil || !bytes.Contains(got.Raw, sspiToken("mutual")) || f.session().User != "" {
		t.Errorf("got %x", got.Raw)
	}
}

func TestRedirectedWindowsLoginIsRefused(t *testing.T) {
	node := tdstest.ServeInOrder(t) // which expects no connection
	gateway := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{Encryption: full}), routeTo(node, "127.0.0.1", ""))
	newFront(t, gateway.Addr()).refused(windowsLogin([]byte("ticket")), "a Windows login cannot be repeated")
}
