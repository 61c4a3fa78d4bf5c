package wire

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/internal/wire/certs"
	"github.com/tdscache/tdscache/tds"
)

func pemFile(t *testing.T, cert tls.Certificate) []byte {
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	must(t, err)
	return slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func pfxFile(t *testing.T, cert tls.Certificate) []byte {
	pfx, err := pkcs12.Modern.Encode(cert.PrivateKey, cert.Leaf, nil, "secret")
	must(t, err)
	return pfx
}

// verifying is a client that trusts one certificate, for one name.
func verifying(name string, cert *x509.Certificate) tdstest.Options {
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	return tdstest.Options{Encryption: tds.TLSFull, TLS: &tls.Config{ServerName: name, RootCAs: roots}}
}

func canConnect(addr string, o tdstest.Options) bool {
	c, err := tdstest.Connect(addr, o)
	if err == nil {
		c.Close()
	}
	return err == nil
}

func TestCertificateIsVerifiedAndReloaded(t *testing.T) {
	const name = "cache.example"
	for form, encode := range map[string]func(*testing.T, tls.Certificate) []byte{"pem": pemFile, "pfx": pfxFile} {
		t.Run(form, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "proxy."+form)
			issue := func() tdstest.Options {
				cert, err := certs.InMemory(name)
				must(t, err)
				must(t, os.WriteFile(path, encode(t, cert), 0o600))
				return verifying(name, cert.Leaf)
			}
			old := issue()
			s := newSite(t, testbed.NewEmbedded(t), nil, "--tls-cert", path, "--tls-password", "secret")
			p := s.pair(t, old)
			p.warm(total)

			renewed := issue()
			testbed.Eventually(t, "the new certificate", func() bool {
				time.Sleep(100 * time.Millisecond) // the file is read once a second
				return canConnect(s.Listen, s.options(renewed))
			})
			if canConnect(s.Listen, s.options(old)) {
				t.Error("the old certificate is still served")
			}
			p.hitAfter(total, total)
		})
	}
}

func TestGeneratedCertificateCanBeTrusted(t *testing.T) {
	s := plainSite(t)
	published, err := os.ReadFile(filepath.Join(s.DataDir, certs.CertFile))
	must(t, err)
	block, _ := pem.Decode(published)
	cert, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	host, err := os.Hostname()
	must(t, err)
	for name, want := range map[string]bool{"localhost": true, "127.0.0.1": true, host: true, "other.example": false} {
		if got := canConnect(s.Listen, s.options(verifying(name, cert))); got != want {
			t.Errorf("as %s: connected %t", name, got)
		}
	}
}

func TestStrictClientsHit(t *testing.T) {
	s := newSite(t, testbed.NewEmbedded(t), nil, "--require-tls")
	s.pair(t, tdstest.Options{Strict: true, Version: tds.Version80}).warm(total)
	s.pair(t, tdstest.Options{Strict: true, MARS: true}).warm(batch(testbed.Stores))

	// A real driver, with a request of many packets.
	strict := s.Connect(t, s.Through, testbed.With("encrypt", "strict"), testbed.With("certificate", filepath.Join(s.DataDir, certs.CertFile)))
	if got := strict.Query(testbed.Total + " /*" + string(slices.Repeat([]byte("x"), 50_000)) + "*/"); !got.Hit || !got.Same(s.Connect(t).Query(testbed.Total)) {
		t.Errorf("got %v", got)
	}
	if canConnect(s.Listen, s.options(tdstest.Options{})) {
		t.Error("--require-tls let a plain client in")
	}
}

func TestStrictBackendHits(t *testing.T) {
	backend := testbed.NewEmbedded(t)
	cert, err := tdstest.Certificate()
	must(t, err)
	path := filepath.Join(t.TempDir(), "backend.pem")
	must(t, os.WriteFile(path, pemFile(t, cert), 0o600))
	server := facade{answer: func(p *tdstest.Peer, _ tdstest.Request, pass func() []byte) []byte {
		if !p.Strict {
			t.Error("the backend's leg is not strict")
		}
		return pass()
	}}.serve(t, backend)
	route := testbed.All(func(target *testbed.Target) { target.Addr = server.Addr() }, testbed.With("encrypt", "strict"), testbed.With("certificate", path))
	newSite(t, backend, route).pair(t, tdstest.Options{}).warm(total)
}
