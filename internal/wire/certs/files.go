package certs

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"

	"software.sslmate.com/src/go-pkcs12"
)

// Files names an operator's certificate.
type Files struct {
	// Cert is a PEM certificate followed by its chain, or a PFX (PKCS #12) file.
	Cert string
	// Key is the PEM key. It is empty if Cert holds the key.
	Key string
	// Password opens a PFX file.
	Password string
}

func (f Files) String() string {
	if f.Key == "" {
		return f.Cert
	}
	return f.Cert + " with key " + f.Key
}

func (f Files) load() (tls.Certificate, error) {
	cert, key, err := f.read()
	if err != nil {
		return tls.Certificate{}, err
	}
	return f.parse(cert, key)
}

func (f Files) read() (cert, key []byte, err error) {
	if cert, err = os.ReadFile(f.Cert); err != nil {
		return nil, nil, fmt.Errorf("read the certificate: %w", err)
	}
	if f.Key == "" {
		return cert, cert, nil
	}
	if key, err = os.ReadFile(f.Key); err != nil {
		return nil, nil, fmt.Errorf("read the certificate's key: %w", err)
	}
	return cert, key, nil
}

func (f Files) parse(cert, key []byte) (parsed tls.Certificate, err error) {
	if f.Key == "" && !bytes.Contains(cert, []byte("-----BEGIN")) {
		parsed, err = parsePFX(cert, f.Password)
	} else {
		parsed, err = parsePEM(cert, key)
	}
	if err != nil {
		return parsed, fmt.Errorf("certificate %s: %w", f, err)
	}
	return parsed, nil
}

func parsePEM(cert, key []byte) (tls.Certificate, error) {
	switch {
	case bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY-----")), bytes.Contains(key, []byte("4,ENCRYPTED")):
		return tls.Certificate{}, errors.New("the PEM key is encrypted; decrypt it, or use a PFX file")
	case !bytes.Contains(key, []byte("PRIVATE KEY-----")):
		return tls.Certificate{}, errors.New("no PEM private key was found; name the file that holds it")
	}
	bom := []byte("\uFEFF") // Windows editors add it
	return tls.X509KeyPair(bytes.TrimPrefix(cert, bom), bytes.TrimPrefix(key, bom))
}

func parsePFX(data []byte, password string) (tls.Certificate, error) {
	key, first, others, err := pkcs12.DecodeChain(data, password)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return tls.Certificate{}, errors.New("the PFX password is wrong or missing")
	}
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("it is neither PEM nor a readable PFX file: %w", err)
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return tls.Certificate{}, errors.New("the PFX file's key cannot sign")
	}
	// Exporters order the chain as they like; the leaf is the one that the key fits.
	cert := tls.Certificate{PrivateKey: key}
	chain := slices.Insert(others, 0, first)
	for _, c := range chain {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		if ok && public.Equal(signer.Public()) {
			cert.Leaf = c
		}
	}
	if cert.Leaf == nil {
		return tls.Certificate{}, errors.New("no certificate in the PFX file matches its key")
	}
	cert.Certificate = [][]byte{cert.Leaf.Raw}
	for _, c := range chain {
		if c != cert.Leaf {
			cert.Certificate = append(cert.Certificate, c.Raw)
		}
	}
	return cert, nil
}
