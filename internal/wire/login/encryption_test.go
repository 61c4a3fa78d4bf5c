package login

import (
	"fmt"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

const none, loginOnly, full = tds.TLSNone, tds.TLSLoginOnly, tds.TLSFull

func TestEncryptionOfEachLeg(t *testing.T) {
	strict := tdstest.Options{Strict: true, Version: tds.Version80}
	for _, c := range []struct {
		client        tdstest.Options
		dsn           string
		offered, want tds.TLSMode
	}{
		{client: tdstest.Options{}, offered: none, want: none},
		{client: tdstest.Options{}, offered: loginOnly, want: loginOnly},
		{client: tdstest.Options{}, offered: full, want: full},
		{client: tdstest.Options{Encryption: loginOnly}, offered: loginOnly, want: loginOnly},
		{client: tdstest.Options{Encryption: full}, offered: loginOnly, want: full},
		{client: strict, offered: loginOnly, want: full},
		{client: tdstest.Options{}, dsn: "true", offered: loginOnly, want: full},
		{client: tdstest.Options{Encryption: full}, dsn: "false", offered: loginOnly, want: loginOnly},
		{client: tdstest.Options{Encryption: full}, dsn: "disable", offered: loginOnly, want: none},
	} {
		t.Run(fmt.Sprint(c.client.Encryption, c.client.Strict, c.dsn, c.offered), func(t *testing.T) {
			backend := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{Encryption: c.offered}), inspect(func(p *tdstest.Peer) {
				if p.Encryption != c.want || p.Login.Version != tds.Version74 || p.Login.Password != "pässword" {
					t.Errorf("the backend got %v over %v, want %v", p.Login, p.Encryption, c.want)
				}
			}), tdstest.GrantLogin(nil), tdstest.ExpectBatch("up"), tdstest.Respond(tdstest.Done(tds.DoneCount)))
			address := backend.Addr()
			if c.dsn != "" {
				address += "?trustservercertificate=true&encrypt=" + c.dsn
			}
			c.client.Password = "pässword"
			client, session := newFront(t, address).logIn(c.client)
			if !c.client.Strict && client.Encryption != c.client.Encryption {
				t.Errorf("the client's leg is %v", client.Encryption)
			}
			checkLegs(t, client, session)
		})
	}
}

// checkLegs carries one request and its reply over the session's legs.
func checkLegs(t *testing.T, client *tdstest.Client, s *Session) {
	t.Helper()
	must(t, client.SendBatch(0, "up"))
	for _, legs := range [][2]Leg{{s.Client, s.Backend}, {s.Backend, s.Client}} {
		packet, err := legs[0].Reader.Next()
		must(t, err)
		_, err = legs[1].Conn.Write(packet)
		must(t, err)
	}
	if reply := client.Read(); len(reply.Dones) != 1 || reply.Dones[0].Status != tds.DoneCount {
		t.Errorf("got %x", reply.Raw)
	}
}

func TestStrictBackend(t *testing.T) {
	for name, o := range map[string]tdstest.Options{"plain": {}, "classic": {Encryption: full}, "strict": {Strict: true, Version: tds.Version80}} {
		t.Run(name, func(t *testing.T) {
			backend := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{Encryption: full}), inspect(func(p *tdstest.Peer) {
				if !p.Strict || p.ServerName != "localhost" {
					t.Errorf("strict: %t, SNI: %q", p.Strict, p.ServerName)
				}
			}), tdstest.GrantLogin(nil), tdstest.ExpectBatch("up"), tdstest.Respond(tdstest.Done(tds.DoneCount)))
			client, session := newFront(t, byName(backend)+"?encrypt=strict&certificate="+certificateFile(t)).logIn(o)
			checkLegs(t, client, session)
		})
	}
}

func TestEncryptionIsNeverDroppedSilently(t *testing.T) {
	for _, c := range []struct {
		client    tdstest.Options
		dsn, want string
	}{
		{tdstest.Options{Encryption: full}, "", "add encrypt=disable"},
		{tdstest.Options{Strict: true}, "", "add encrypt=disable"},
		{tdstest.Options{}, "?encrypt=true", "encrypt"},
	} {
		// The script fails if a login arrives.
		backend := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{}))
		newFront(t, backend.Addr()+c.dsn).refused(c.client, c.want)
	}
}

func TestUntrustedBackendGetsNoPassword(t *testing.T) {
	backend := tdstest.Serve(t, func(p *tdstest.Peer) error {
		if tdstest.ReadLogin(tdstest.Offer{Encryption: full})(p) == nil {
			t.Error("a login was sent")
		}
		return tdstest.HangUp()(p)
	})
	newFront(t, backend.Addr()+"?encrypt=true").refused(tdstest.Options{}, "certificate")
}

func TestRequireTLS(t *testing.T) {
	backend := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{Encryption: loginOnly}), inspect(func(p *tdstest.Peer) {
		if p.Encryption != full {
			t.Errorf("the backend's leg is %v", p.Encryption)
		}
	}), tdstest.GrantLogin(nil))
	f := newFront(t, backend.Addr(), func(r *Relay) { r.RequireTLS = true })
	f.refused(tdstest.Options{}, "encrypt")
	if client, _ := f.logIn(tdstest.Options{Encryption: loginOnly}); client.Encryption != full {
		t.Errorf("a client that left the choice to the server got %v", client.Encryption)
	}
}
