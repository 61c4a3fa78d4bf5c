package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type pair struct {
	cert, key []byte
	parsed    tls.Certificate
}

var pairs = sync.OnceValue(func() (two [2]pair) {
	for i := range two {
		cert, key, err := generate(time.Now(), nil)
		two[i] = pair{cert, key, must(tls.X509KeyPair(must(cert, err), key))}
	}
	return two
})

func write(t *testing.T, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSelfSignedCertificateIsKeptUntilItNearsItsEnd(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	first := must(LoadOrCreate(dir, "Cache.Example.com", "10.1.2.3", "0.0.0.0", "bücher"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(dir, CertFile))))
	for _, name := range []string{"localhost", "127.0.0.1", "::1", "cache.example.com", "10.1.2.3"} {
		if _, err := first.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name}); err != nil {
			t.Error(err)
		}
	}
	if mode := must(os.Stat(filepath.Join(dir, KeyFile))).Mode().Perm(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the key's mode is %o", mode)
	}
	if !must(LoadOrCreate(dir)).Leaf.Equal(first.Leaf) {
		t.Error("a good certificate was replaced")
	}
	renewed := must(loadOrCreate(dir, nil, first.Leaf.NotAfter.Add(-time.Hour)))
	published := must(os.ReadFile(filepath.Join(dir, CertFile)))
	if !renewed.Leaf.NotAfter.After(first.Leaf.NotAfter) || !bytes.Equal(published, encodeCertificate(renewed.Leaf.Raw)) {
		t.Error("a certificate at its end was not renewed and published")
	}
}

func TestADamagedKeyFileIsNamedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	path := write(t, dir, KeyFile, []byte("-----BEGIN"))
	if _, err := LoadOrCreate(dir); err == nil || !strings.Contains(err.Error(), path) || string(must(os.ReadFile(path))) != "-----BEGIN" {
		t.Errorf("got %v", err)
	}
}

func TestFileFormsAndTheirErrors(t *testing.T) {
	dir, a, b := t.TempDir(), pairs()[0], pairs()[1]
	cert, key := write(t, dir, "cert.pem", a.cert), write(t, dir, "key.pem", a.key)
	notepad := bytes.ReplaceAll(slices.Concat([]byte("\uFEFF"), a.cert, a.key), []byte("\n"), []byte("\r\n"))
	// The leaf comes second, as in some exports.
	pfx := write(t, dir, "a.pfx", must(pkcs12.Modern.Encode(a.parsed.PrivateKey, b.parsed.Leaf, []*x509.Certificate{a.parsed.Leaf}, "hunter2")))
	for files, want := range map[Files]string{
		{Cert: cert, Key: key}:                               "",
		{Cert: write(t, dir, "both.pem", notepad)}:           "",
		{Cert: pfx, Password: "hunter2"}:                     "",
		{Cert: pfx, Password: "hunter3"}:                     "a.pfx: the PFX password is wrong",
		{Cert: cert}:                                         "cert.pem: no PEM private key",
		{Cert: cert, Key: write(t, dir, "other.pem", b.key)}: "other.pem: tls: private key does not match",
		{Cert: cert, Key: filepath.Join(dir, "absent.pem")}:  "absent.pem",
		{Cert: write(t, dir, "empty.pfx", nil)}:              "empty.pfx: it is neither PEM nor",
		{Cert: cert, Key: write(t, dir, "locked.pem", []byte("-----BEGIN ENCRYPTED PRIVATE KEY-----"))}: "key is encrypted",
	} {
		source, err := Open(files, nil)
		switch {
		case want == "" && (err != nil || !bytes.Equal(must(source.GetCertificate(nil)).Certificate[0], a.parsed.Leaf.Raw)):
			t.Errorf("%v: wrong certificate, or %v", files, err)
		case want != "" && (err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter")):
			t.Errorf("%v: got %v, want %q", files, err, want)
		}
	}
}

func TestSourceFollowsItsFiles(t *testing.T) {
	dir, a, b := t.TempDir(), pairs()[0], pairs()[1]
	var log bytes.Buffer
	now := time.Now()
	files := Files{Cert: write(t, dir, "cert.pem", a.cert), Key: write(t, dir, "key.pem", a.key)}
	source := must(open(files, slog.New(slog.NewTextHandler(&log, nil)), func() time.Time { return now }))
	check := func(wait time.Duration, want pair, logged string) {
		t.Helper()
		now = now.Add(wait)
		served := must(source.GetCertificate(nil)).Leaf.Equal(want.parsed.Leaf)
		if !served || !strings.Contains(log.String(), logged) || logged == "" && log.Len() > 0 {
			t.Errorf("right certificate: %v; logged %q, want %q", served, &log, logged)
		}
		log.Reset()
	}
	write(t, dir, "cert.pem", b.cert)
	check(checkInterval, a, "keeping the previous")
	check(checkInterval, a, "")
	write(t, dir, "key.pem", b.key)
	check(checkInterval, b, "reloaded")
	check(lifetime-expiryNotice, b, "expires soon")
	check(time.Hour, b, "")
	check(expiryNotice, b, "has expired")
}
