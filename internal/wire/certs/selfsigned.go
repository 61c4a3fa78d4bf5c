// Package certs provides the certificates that listeners present: a self-signed
// one, or the operator's own, reloaded when its files change.
package certs

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tdscache/tdscache/internal/storage/durable"
)

// The files that [LoadOrCreate] keeps in its folder.
const (
	CertFile = "tls-cert.pem" // the certificate alone, for clients to trust
	KeyFile  = "tls-key.pem"  // the key and the certificate, so one rename replaces both
)

const (
	lifetime = 825 * 24 * time.Hour // the longest that macOS accepts
	// expiryNotice is how long before its end a certificate is renewed or warned of.
	expiryNotice = 30 * 24 * time.Hour
)

// InMemory returns a new self-signed certificate for this host's names, the
// loopback addresses, and any further names or addresses given.
func InMemory(hosts ...string) (tls.Certificate, error) {
	certPEM, keyPEM, err := generate(time.Now(), hosts)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certPEM, keyPEM)
}

// LoadOrCreate returns the self-signed certificate kept in dir. It makes one, as
// [InMemory] does, if there is none or it has less than 30 days left.
func LoadOrCreate(dir string, hosts ...string) (tls.Certificate, error) {
	return loadOrCreate(dir, hosts, time.Now())
}

func loadOrCreate(dir string, hosts []string, now time.Time) (tls.Certificate, error) {
	keyPath := filepath.Join(dir, KeyFile)
	cert, err := Files{Cert: keyPath}.load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cert, fmt.Errorf("%w; delete it to get a new certificate", err)
	}
	if err != nil || cert.Leaf.NotAfter.Sub(now) < expiryNotice {
		if cert, err = create(keyPath, hosts, now); err != nil {
			return cert, fmt.Errorf("create a certificate in %s: %w", dir, err)
		}
	}
	return cert, publish(filepath.Join(dir, CertFile), cert)
}

func create(path string, hosts []string, now time.Time) (tls.Certificate, error) {
	certPEM, keyPEM, err := generate(now, hosts)
	if err != nil {
		return tls.Certificate{}, err
	}
	if err := writePrivate(path, slices.Concat(keyPEM, certPEM)); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certPEM, keyPEM)
}

// writePrivate replaces a file in one step with one that only its owner can read.
func writePrivate(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return durable.Replace(path, content)
}

func publish(path string, cert tls.Certificate) error {
	content := encodeCertificate(cert.Leaf.Raw)
	if old, err := os.ReadFile(path); err == nil && slices.Equal(old, content) {
		return nil
	}
	return os.WriteFile(path, content, 0o644)
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func generate(now time.Time, hosts []string) (certPEM, keyPEM []byte, err error) {
	// RSA, because that is what every driver has met on SQL Server.
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		NotBefore:             now.Add(-24 * time.Hour), // for clients whose clocks are behind
		NotAfter:              now.Add(lifetime - 24*time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	for _, host := range hostNames(hosts) {
		if ip := net.ParseIP(host); ip == nil {
			template.DNSNames = append(template.DNSNames, host)
		} else if !ip.IsUnspecified() {
			template.IPAddresses = append(template.IPAddresses, ip)
		}
	}
	template.Subject = pkix.Name{Organization: []string{"tdscache"}, CommonName: template.DNSNames[0]}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, nil, err
	}
	return encodeCertificate(der), pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
}

// hostNames lists the names that clients may dial, without those that a certificate cannot hold.
func hostNames(extra []string) (names []string) {
	own, _ := os.Hostname() // without it, the other names still serve
	short, _, _ := strings.Cut(own, ".")
	// Windows leaves the domain out of the host's name.
	var qualified string
	if domain := os.Getenv("USERDNSDOMAIN"); domain != "" && short != "" {
		qualified = short + "." + domain
	}
	for _, name := range slices.Concat([]string{own, short, qualified, "localhost", "127.0.0.1", "::1"}, extra) {
		name = strings.ToLower(name)
		ascii := !strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII })
		if name != "" && ascii && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
