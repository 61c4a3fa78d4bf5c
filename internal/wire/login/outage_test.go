package login

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

func impatient(r *Relay) { r.Timeout = 2 * time.Second }

// vacantAddress is a loopback port on which nothing listens any more.
func vacantAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}

// mumServer takes connections and never answers.
func mumServer(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func withPartner(server, partner string) string {
	return server + "?encrypt=disable&failoverpartner=" + strings.Replace(partner, ":", ",", 1)
}

func (f *front) failure(o tdstest.Options) tds.Message {
	f.t.Helper()
	_, err := tdstest.Connect(f.addr, o)
	<-f.outcomes
	message, is := errors.AsType[tds.Message](err)
	if !is {
		f.t.Fatalf("the client got %v, want an ERROR token", err)
	}
	return message
}

func TestLoginWaitsOutAShortOutage(t *testing.T) {
	away := tdstest.Script{tdstest.HangUp()}
	backend := tdstest.ServeInOrder(t, away, away, tdstest.Script{tdstest.AcceptLogin()})
	newFront(t, backend.Addr()).logIn(tdstest.Options{})
}

func TestOnlyAnOutageIsTransient(t *testing.T) {
	cutOff := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{}), tdstest.HangUp())
	// Serve fails the test at a second connection.
	confused := tdstest.Serve(t, tdstest.Expect(tds.PacketPrelogin), tdstest.Respond([]byte{0, 0xFF, 0xFF, 0, 6}))
	for _, c := range []struct {
		backend, cause string
		number         int32
	}{
		{vacantAddress(t), "cannot reach", 40613},
		{mumServer(t), "does not answer", 40613},
		{cutOff.Addr(), "logging in", 40613},
		{confused.Addr(), "no valid PRELOGIN", 50000},
	} {
		if got := newFront(t, c.backend, impatient).failure(tdstest.Options{}); got.Number != c.number || !strings.Contains(got.Text, c.cause) {
			t.Errorf("got %d %q, want %d %q", got.Number, got.Text, c.number, c.cause)
		}
	}
}

func TestCertificateIsNotBlamedWhenAClientTiresOfWaiting(t *testing.T) {
	left := make(chan struct{})
	slow := tdstest.Serve(t, tdstest.Await(left), func(p *tdstest.Peer) error {
		_ = tdstest.ReadLogin(tdstest.Offer{Encryption: full})(p) // no login comes
		return nil
	})
	for _, c := range []struct{ backend, want string }{{slow.Addr(), "hung up after PRELOGIN"}, {vacantAddress(t), "cannot reach"}} {
		f := newFront(t, c.backend, impatient)
		f.send(message(tds.PacketPrelogin, ownPrelogin.With(tds.PreloginEncryption, byte(tds.EncryptOn)).Append(nil))).Close()
		if c.backend == slow.Addr() {
			close(left)
		}
		if err := (<-f.outcomes).err; err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "certificate") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestPartnerTakesOver(t *testing.T) {
	mirror := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{}), tdstest.Respond(tdstest.Error(4060, "Cannot open database")), tdstest.HangUp())
	for name, first := range map[string]string{"down": vacantAddress(t), "silent": mumServer(t), "the mirror": mirror.Addr()} {
		t.Run(name, func(t *testing.T) {
			partner := tdstest.ServeAll(t, tdstest.AcceptLogin())
			f := newFront(t, withPartner(first, partner.Addr()))
			f.logIn(tdstest.Options{})
			// The mirror's script allows one connection, and this login could not be repeated.
			f.logIn(windowsLogin([]byte("ticket")))
			if n := len(partner.Logins()); n != 2 {
				t.Errorf("the partner got %d logins", n)
			}
		})
	}
}

func TestHealthyServerLeavesItsPartnerAlone(t *testing.T) {
	newFront(t, withPartner(tdstest.Serve(t, tdstest.AcceptLogin()).Addr(), tdstest.ServeInOrder(t).Addr())).logIn(tdstest.Options{})
}

func TestRejectionStandsUnlessThePartnerGrants(t *testing.T) {
	mirror := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{}), tdstest.Respond(tdstest.Error(4060, "Cannot open database")), tdstest.HangUp())
	for _, partner := range []string{vacantAddress(t), mirror.Addr()} {
		server := tdstest.Serve(t, tdstest.ReadLogin(tdstest.Offer{}), tdstest.RefuseLogin())
		if got := newFront(t, withPartner(server.Addr(), partner)).failure(tdstest.Options{}); got.Number != 18456 {
			t.Errorf("got %d %q", got.Number, got.Text)
		}
	}
}
