package login

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

// sha1Certificate is signed with SHA-1 by an authority. Both also come as files, escaped for a URL.
func sha1Certificate(t *testing.T) (cert tls.Certificate, file, authorityFile string) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	server := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: authority.NotAfter, SignatureAlgorithm: x509.SHA1WithRSA}
	sign := func(template *x509.Certificate) ([]byte, string) {
		der, err := x509.CreateCertificate(rand.Reader, template, authority, &key.PublicKey, key)
		must(t, err)
		path := filepath.Join(t.TempDir(), "certificate.der")
		must(t, os.WriteFile(path, der, 0o600))
		return der, url.QueryEscape(path)
	}
	_, authorityFile = sign(authority)
	der, file := sign(server)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, SupportedSignatureAlgorithms: []tls.SignatureScheme{tls.PKCS1WithSHA1}}, file, authorityFile
}

// oldServer has one version of TLS, and like Windows hangs up on a client that does not offer it
// or SHA-1. It rejects every login, which shows that the handshake went through.
func oldServer(t *testing.T, cert tls.Certificate, version uint16) string {
	serve := func(conn net.Conn) {
		defer conn.Close()
		l := newLeg(conn)
		if _, _, err := l.receive(); err != nil {
			return
		}
		_ = l.send(tds.PacketReply, 0, ownPrelogin.With(tds.PreloginEncryption, byte(tds.EncryptRequired)).Append(nil))
		secure, err := tds.ServerTLS(conn, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if !slices.Contains(hello.SignatureSchemes, tls.PKCS1WithSHA1) || !slices.Contains(hello.SupportedVersions, version) {
				return nil, errors.Join(errors.New("nothing in common"), conn.Close())
			}
			return &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: version, MaxVersion: version, SessionTicketsDisabled: true}, nil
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
	cert, file, authorityFile := sha1Certificate(t)
	server, older := oldServer(t, cert, tls.VersionTLS12), oldServer(t, cert, tls.VersionTLS10)
	for _, c := range []struct{ backend, want string }{
		{server, "add tlssha1=true"},
		{server + "?tlssha1=false", "add tlssha1=true"},
		{server + "?TlsSha1=Yes", "Login failed"},
		{server + "?tlssha1=true&encrypt=true&certificate=" + authorityFile, "servercertificate=FILE"},
		{server + "?tlssha1=true&encrypt=true&servercertificate=" + file, "Login failed"},
		{older + "?tlssha1=true", "add tlsmin=1.0"},
		{older + "?tlssha1=true&tlsmin=1.0", "Login failed"},
	} {
		newFront(t, c.backend).refused(tdstest.Options{Encryption: full}, c.want)
		monitor := catalog.Open(newRelay(t, c.backend).Backend)
		if _, err := monitor.Platform(t.Context()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q the monitor got %v, want %q", c.backend, err, c.want)
		}
		monitor.Close()
	}
}
