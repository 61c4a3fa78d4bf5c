package login_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/wire/login"
	"github.com/tdscache/tdscache/tds"
)

func openOwn(t *testing.T, server *tdstest.Server, settings string, options login.Options) (*login.Session, error) {
	t.Helper()
	backend, err := dsn.Parse("sqlserver://warmer:Own1@" + server.Addr() + "?" + settings)
	if err != nil {
		t.Fatal(err)
	}
	return login.Open(t.Context(), backend, "sales", "refresher", options, 10*time.Second)
}

func TestOpenHasItsOwnCredentialsAndTheOptions(t *testing.T) {
	utf8 := tds.Feature{ID: tds.FeatureUTF8, Data: []byte{1}}
	options := login.Options{Version: tds.Version74, OLEDB: 0x10, Collation: 0x08, LCID: 1031, Language: "Deutsch", Library: "OLEDB", Features: tds.Features{utf8}}
	for settings, mode := range map[string]tds.TLSMode{
		"encrypt=disable": tds.TLSNone, "trustservercertificate=true": tds.TLSLoginOnly, "encrypt=true&trustservercertificate=true": tds.TLSFull,
	} {
		t.Run(settings, func(t *testing.T) {
			agreed := make(chan tds.TLSMode, 1)
			server := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{Encryption: tds.TLSLoginOnly}),
				func(p *tdstest.Peer) error { agreed <- p.Encryption; return nil }, tdstest.GrantLogin(tds.Features{utf8}))
			session, err := openOwn(t, server, settings, options)
			if err != nil {
				t.Fatal(err)
			}
			defer session.Backend.Conn.Close()
			sent := server.Logins()[0]
			if sent.User != "warmer" || sent.Password != "Own1" || sent.Database != "sales" || sent.App != "refresher" || <-agreed != mode {
				t.Errorf("the backend got %v", sent)
			}
			got, _ := json.Marshal(session.Options)
			want, _ := json.Marshal(options)
			if !bytes.Equal(got, want) || sent.OptionFlags2&0x02 != 0 || sent.Language != "Deutsch" {
				t.Errorf("options = %s, want %s; the backend got %+v", got, want, sent)
			}
		})
	}
}

func TestOpenGivesTheBackendsRefusal(t *testing.T) {
	server := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{}), tdstest.RefuseLogin())
	_, err := openOwn(t, server, "encrypt=disable", login.Options{Version: tds.Version74})
	if err == nil || !strings.Contains(err.Error(), "Login failed for user 'warmer'") {
		t.Errorf("got %v", err)
	}
}
