// Package seal encrypts and authenticates what leaves the process for a disk or for Redis.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
)

// A sealed message is the version, a salt, and AES-256-GCM's nonce, text and tag.
// The salt gives each message a key of its own: one key with random nonces is
// good for 2^32 messages, which a busy fleet passes within months.
const (
	version    = 1
	headerSize = 1 + 16
	overhead   = headerSize + 12 + 16
)

// ErrForged means that a message was altered, moved, or sealed with another secret.
var ErrForged = errors.New("it was altered, or sealed with another secret")

// Key seals for one backend. It is safe for concurrent use.
type Key struct{ sealing, naming []byte }

// NewKey derives a backend's key from the secret.
func NewKey(secret []byte, backend string) *Key {
	return &Key{sealing: derive(secret, []byte("seal "+backend)), naming: derive(secret, []byte("name "+backend))}
}

func derive(key, from []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(from)
	return mac.Sum(nil)
}

// Seal returns a message that opens only under the same label.
func (k *Key) Seal(label string, plain []byte) []byte {
	sealed := make([]byte, headerSize, len(plain)+overhead)
	sealed[0] = version
	rand.Read(sealed[1:])
	return k.cipher(sealed).Seal(sealed, nil, plain, []byte(label))
}

// Open returns the plain text in a buffer of its own.
func (k *Key) Open(label string, sealed []byte) ([]byte, error) {
	if len(sealed) < overhead {
		return nil, ErrForged
	}
	if sealed[0] != version {
		return nil, fmt.Errorf("it has format %d, and this tdscache reads format %d", sealed[0], version)
	}
	plain, err := k.cipher(sealed[:headerSize]).Open(nil, nil, sealed[headerSize:], []byte(label))
	if err != nil {
		return nil, ErrForged
	}
	return plain, nil
}

func (k *Key) cipher(header []byte) cipher.AEAD {
	// Neither call can fail with a key of 32 bytes.
	block, _ := aes.NewCipher(derive(k.sealing, header))
	gcm, _ := cipher.NewGCMWithRandomNonce(block)
	return gcm
}

// Name is a stand-in for text, of 32 hexadecimal digits, that tells nothing to anyone without the secret.
func (k *Key) Name(text string) string {
	return hex.EncodeToString(derive(k.naming, []byte(text))[:16])
}
