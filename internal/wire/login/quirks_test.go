package login

import (
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

func TestPacketFitsATLSRecord(t *testing.T) {
	inSilence := tdstest.Respond(tds.LoginAck{Version: tds.Version74}.Append(nil), tdstest.Done(0))
	for _, c := range []struct {
		client      tds.TLSMode
		grant       tdstest.Step
		asked, want int
	}{
		{full, tdstest.GrantLogin(nil), 32767, 16383},
		{full, inSilence, 32767, 16383},
		{full, inSilence, 0, 4096},
		{full, tdstest.GrantLogin(nil), 8000, 8000},
		{loginOnly, tdstest.GrantLogin(nil), 32767, 32767},
	} {
		backend := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{}), c.grant)
		client, session := newFront(t, backend.Addr()+"?encrypt=disable").logIn(tdstest.Options{
			Encryption: c.client, EditLogin: func(l *tds.Login7) { l.PacketSize = uint32(c.asked) },
		})
		sent := int(backend.Logins()[0].PacketSize)
		if !client.Login.HasEnvChange(tds.EnvPacketSize) || client.PacketSize != c.want || session.PacketSize != c.want || sent != c.want {
			t.Errorf("for %d: the client has %d, the session %d and the backend %d; want %d", c.asked, client.PacketSize, session.PacketSize, sent, c.want)
		}
	}
}

func TestClientWithoutPrelogin(t *testing.T) {
	login := message(tds.PacketLogin7, tdstest.Options{Version: tds.Version71}.Login().Append(nil))
	backend := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{Encryption: loginOnly}), inspect(func(p *tdstest.Peer) {
		if p.Encryption != loginOnly {
			t.Errorf("the password went over %v", p.Encryption)
		}
	}), tdstest.GrantLogin(nil))
	f := newFront(t, backend.Addr())
	f.send(login)
	if s := f.session(); s.Dialect.Version != tds.Version71 || s.MARS {
		t.Errorf("got %+v", s)
	}

	f = newFront(t, tdstest.ServeInOrder(t).Addr(), func(r *Relay) { r.RequireTLS = true })
	expectError(t, f.send(login), tds.Version71, "ssl=require")
}

func TestPHPIsRecognised(t *testing.T) {
	for _, c := range []struct {
		library, app string
		mars, want   bool
	}{
		{"ODBC", "shop", true, true},
		{"ODBC", "php-fpm8.2", false, true},
		{"ODBC", "Apache HTTP Server", false, true},
		{"ODBC", "SQLCMD", false, false},
		{".Net SqlClient Data Provider", "php-like", true, false},
	} {
		a := attempt{login: tds.Login7{Library: c.library, App: c.app}}
		if c.mars {
			a.prelogin = a.prelogin.With(tds.PreloginMARS, 1)
		}
		if a.failsOnMessages() != c.want {
			t.Errorf("%+v", c)
		}
	}
}
