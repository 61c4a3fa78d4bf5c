package login

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

// oldServer signs with SHA-1 alone, and like Windows hangs up on a client that does
// not offer that. It rejects every login, which shows that the handshake went through.
func oldServer(t *testing.T) string {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), SignatureAlgorithm: x509.SHA1WithRSA}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	must(t, err)
	cert := tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, SupportedSignatureAlgorithms: []tls.SignatureScheme{tls.PKCS1WithSHA1}}
	serve := func(conn net.Conn) {
		defer conn.Close()
		l := newLeg(conn)
		if _, _, err := l.receive(); err != nil {
			return
		}
		_ = l.send(tds.PacketReply, 0, ownPrelogin.With(tds.PreloginEncryption, byte(tds.EncryptRequired)).Append(nil))
		secure, err := tds.ServerTLS(conn, &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if !slices.Contains(hello.SignatureSchemes, tls.PKCS1WithSHA1) {
				return nil, errors.Join(errors.New("no common signature"), conn.Close())
			}
			return &cert, nil
		}}, full)
		if err == nil {
			l = newLeg(secure)
			_, _, _ = l.receive()
			_ = l.send(tds.PacketReply, 0, tdstest.Error(18456, "Login failed"))
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

func TestSHA1IsNamedAndCanBeAllowed(t *testing.T) {
	t.Setenv("GODEBUG", "") // which also undoes the option afterwards
	server := oldServer(t)
	for _, c := range []struct{ options, want string }{
		{"", "add tlssha1=true"},
		{"?tlssha1=false", "add tlssha1=true"},
		{"?TlsSha1=Yes", "Login failed"},
	} {
		newFront(t, server+c.options).refused(tdstest.Options{Encryption: full}, c.want)
		monitor := catalog.Open(newRelay(t, server+c.options).Backend)
		if _, err := monitor.Platform(t.Context()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q the monitor got %v, want %q", c.options, err, c.want)
		}
		monitor.Close()
	}
}
