package e2e

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/internal/wire/certs"
	"github.com/tdscache/tdscache/tds"
)

// tap records what is sent to an address, as an eavesdropper would see it.
type tap struct {
	addr string
	mu   sync.Mutex
	sent []byte
}

func newTap(t *testing.T, target string) *tap {
	listener := listen(t)
	tap := &tap{addr: listener.Addr().String()}
	go serve(listener, func(front net.Conn) {
		back, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer back.Close()
		go func() {
			defer front.Close()
			_, _ = io.Copy(front, back)
		}()
		_, _ = io.Copy(back, io.TeeReader(front, tap))
	})
	return tap
}

func (w *tap) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent = append(w.sent, p...)
	return len(p), nil
}

func (w *tap) route(target *testbed.Target) { target.Addr = w.addr }

func (w *tap) saw(text string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return bytes.Contains(w.sent, tds.AppendText(nil, text))
}

func encrypt(mode string) testbed.Option {
	return testbed.All(testbed.With("encrypt", mode), testbed.With("trustservercertificate", "true"))
}

// The modes by go-mssqldb's names, and what each leaves readable.
var tlsModes = []struct {
	name, encrypt  string
	login, queries bool
}{{"none", "disable", true, true}, {"login only", "false", false, true}, {"full", "true", false, false}}

func TestTLSOnBothLegs(t *testing.T) {
	const app = "seen in the login"
	b := testbed.NewBackend(t)
	b.Sample(t)
	for _, back := range tlsModes {
		for _, front := range tlsModes {
			t.Run("backend "+back.name+", client "+front.name, func(t *testing.T) {
				backTap := newTap(t, b.Addr())
				p := b.Serve(t, testbed.All(backTap.route, encrypt(back.encrypt)), "--min-table-rows", "0")
				p.Enable(t)
				frontTap := newTap(t, p.Listen)
				s := p.Session(t)
				s.Conn = b.Connect(t, frontTap.route, encrypt(front.encrypt), testbed.With("app name", app))
				s.Warm(pairs)

				equal(t, "the login is readable before the proxy", frontTap.saw(app), front.login)
				equal(t, "the query is readable before the proxy", frontTap.saw(pairs), front.queries)
				equal(t, "the login is readable behind the proxy", backTap.saw(app), back.login)
				// The proxy may encrypt more than the DSN asks for, when its client does.
				if !back.queries || front.queries {
					equal(t, "the query is readable behind the proxy", backTap.saw(pairs), back.queries)
				}
			})
		}
	}
}

// newCertificate returns the PEM files of a self-signed certificate for this host.
func newCertificate(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	certificate, err := certs.InMemory()
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	must(t, err)
	return writeFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))),
		writeFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func trusting(certFile string) testbed.Option {
	return testbed.All(testbed.With("encrypt", "true"), testbed.With("trustservercertificate", "false"), testbed.With("certificate", certFile))
}

func TestGeneratedCertificateIsKept(t *testing.T) {
	bed := testbed.New(t)
	files, err := filepath.Glob(filepath.Join(bed.DataDir, "*.pem"))
	must(t, err)
	if len(files) == 0 {
		t.Fatal("no certificate in the data folder")
	}
	kept := writeFile(t, "kept.pem", readFile(t, files[0]))
	bed.Kill()
	bed.Start(t)
	bed.Connect(t, bed.Through, trusting(kept)).Query(total)
}

// The backend here is a second proxy, as its certificate can be chosen.
func TestCertificatesAreVerified(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	certFile, keyFile := newCertificate(t)
	otherFile, _ := newCertificate(t)
	inner := b.Serve(t, nil, "--tls-cert", certFile, "--tls-key", keyFile)
	b.Connect(t, inner.Through, trusting(certFile)).Query(total)

	outer := b.Serve(t, testbed.All(inner.Through, trusting(certFile)))
	outer.Session(t).Miss(total)

	wary := b.Serve(t, testbed.All(inner.Through, trusting(otherFile)))
	contains(t, loginError(t, b, wary.Through), "certificate")
}
