package seal

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const minSecret, maxSecret = 16, 64 << 10

var errLength = fmt.Errorf("a secret has %d to %d bytes; make one with: openssl rand -hex 32", minSecret, maxSecret)

// ReadSecret reads a secret however an editor or a shell has saved it: a byte-order
// mark, and white space around it, are no part of it.
func ReadSecret(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSecret+1))
	if err != nil {
		return nil, err
	}
	secret := bytes.TrimSpace(content)
	if len(secret) < minSecret || len(content) > maxSecret {
		return nil, fmt.Errorf("%s: %w", path, errLength)
	}
	return secret, nil
}

// OwnSecret reads the secret that it made earlier, or makes one. One that a crash
// has cut short is replaced, which costs only what was cached under it.
func OwnSecret(path string) ([]byte, error) {
	secret, err := ReadSecret(path)
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errLength) {
		return secret, err
	}
	secret = []byte(rand.Text() + rand.Text())
	return secret, os.WriteFile(path, append(secret, '\n'), 0o600)
}
