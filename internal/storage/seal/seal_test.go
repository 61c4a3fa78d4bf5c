package seal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const secret = "0123456789abcdef0123456789abcdef"

func TestAMessageOpensOnlyAsItWasSealed(t *testing.T) {
	key := NewKey([]byte(secret), "a:1433")
	sealed := key.Seal("label", []byte("rows"))
	if plain, err := key.Open("label", sealed); err != nil || string(plain) != "rows" {
		t.Fatalf("Open = %q, %v", plain, err)
	}
	if bytes.Equal(sealed, key.Seal("label", []byte("rows"))) {
		t.Error("equal texts can be told from their messages")
	}
	refused := func(what string, key *Key, label string, sealed []byte) {
		if plain, err := key.Open(label, sealed); err == nil {
			t.Errorf("opened with %s: %q", what, plain)
		}
	}
	refused("another label", key, "other", sealed)
	refused("another backend", NewKey([]byte(secret), "b:1433"), "label", sealed)
	refused("another secret", NewKey([]byte(secret+"!"), "a:1433"), "label", sealed)
	for i := range sealed {
		altered := slices.Clone(sealed)
		altered[i] ^= 1
		refused("a flipped bit", key, "label", altered)
		refused("its end cut off", key, "label", sealed[:i])
	}
}

func TestASecretIsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(secret + "\r\n")
	binary := "\x80\x81" + secret + "\xff"
	for saved, want := range map[string]string{
		secret: secret, secret + "\n": secret, secret + " \r\n": secret, "\uFEFF" + secret: secret, utf16: secret, binary: binary,
		"": "", "short\n": "", strings.Repeat("x", maxSecret+1): "",
	} {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadSecret(path); string(got) != want || errors.Is(err, errLength) != (want == "") {
			t.Errorf("%.50q reads as %q, %v", saved, got, err)
		}
	}
}

func TestOwnSecretLastsUnlessItIsTorn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	own := func() string {
		secret, err := OwnSecret(path)
		if err != nil || len(secret) < minSecret {
			t.Fatalf("OwnSecret = %q, %v", secret, err)
		}
		return string(secret)
	}
	first := own()
	if own() != first {
		t.Error("the secret has changed")
	}
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	if second := own(); second == first || own() != second {
		t.Error("want a new secret that lasts")
	}
}
