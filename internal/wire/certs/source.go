package certs

import (
	"crypto/sha256"
	"crypto/tls"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	checkInterval   = time.Second
	warningInterval = 24 * time.Hour
)

// Source serves a certificate from files, and follows changes to them.
type Source struct {
	files Files
	log   *slog.Logger
	now   func() time.Time

	mu      sync.Mutex // guards the rest
	cert    *tls.Certificate
	content [sha256.Size]byte // of the files as last read, usable or not
	checked time.Time
	warned  time.Time // of expiry
}

// Open loads the files. Warnings go to log, or to the default logger if it is nil.
func Open(files Files, log *slog.Logger) (*Source, error) { return open(files, log, time.Now) }

func open(files Files, log *slog.Logger, now func() time.Time) (*Source, error) {
	if log == nil {
		log = slog.Default()
	}
	s := &Source{files: files, log: log, now: now, checked: now()}
	if _, err := s.reload(); err != nil {
		return nil, err
	}
	s.warnOfExpiry()
	return s, nil
}

// GetCertificate fits [tls.Config]. It looks at the files at most once a
// second, and keeps the certificate that it has while they are unusable.
func (s *Source) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.now().Sub(s.checked) < checkInterval {
		return s.cert, nil
	}
	s.checked = s.now()
	switch changed, err := s.reload(); {
	case changed && err != nil:
		s.log.Warn("keeping the previous TLS certificate", "error", err)
	case changed:
		s.log.Info("reloaded the TLS certificate", "file", s.files.Cert, "expires", s.cert.Leaf.NotAfter)
	}
	s.warnOfExpiry()
	return s.cert, nil
}

// reload compares content, because copying and mounting tools keep old file times.
func (s *Source) reload() (changed bool, err error) {
	cert, key, err := s.files.read()
	content := sha256.Sum256(slices.Concat(cert, key))
	if content == s.content {
		return false, nil
	}
	s.content = content
	if err != nil {
		return true, err
	}
	parsed, err := s.files.parse(cert, key)
	if err == nil {
		s.cert, s.warned = &parsed, time.Time{}
	}
	return true, err
}

func (s *Source) warnOfExpiry() {
	now, end := s.now(), s.cert.Leaf.NotAfter
	if end.Sub(now) > expiryNotice || now.Sub(s.warned) < warningInterval {
		return
	}
	s.warned = now
	message := "the TLS certificate expires soon"
	if now.After(end) {
		message = "the TLS certificate has expired"
	}
	s.log.Warn(message, "file", s.files.Cert, "expires", end)
}
