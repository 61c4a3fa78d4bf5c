package login

import (
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

func TestFingerprint(t *testing.T) {
	backend := tdstest.ServeAll(t, tdstest.AcceptLogin())
	f := newFront(t, backend.Addr())
	of := func(f *front, edit func(*tds.Login7)) ([32]byte, bool) {
		_, session := f.logIn(tdstest.Options{EditLogin: edit})
		return session.Fingerprint()
	}
	plain, _ := of(f, nil)
	same, ok := of(f, func(l *tds.Login7) { l.Password, l.ClientPID, l.ConnectionID, l.ClientID = "other", 7, 8, [6]byte{9} })
	if !ok || same != plain {
		t.Errorf("another process with the same login has the fingerprint %x (%v), want %x", same, ok, plain)
	}
	if other, _ := of(newFront(t, tdstest.ServeAll(t, tdstest.AcceptLogin()).Addr()), nil); other == plain {
		t.Error("two backends share a fingerprint")
	}
	seen := map[[32]byte]string{plain: "no change"}
	for name, edit := range map[string]func(*tds.Login7){
		"user":        func(l *tds.Login7) { l.User = "SA" },
		"database":    func(l *tds.Login7) { l.Database = "x" },
		"language":    func(l *tds.Login7) { l.Language = "x" },
		"application": func(l *tds.Login7) { l.App = "x" },
		"host":        func(l *tds.Login7) { l.Host = "x" },
		"options":     func(l *tds.Login7) { l.OptionFlags2 ^= 0x01 },
		"intent":      func(l *tds.Login7) { l.TypeFlags |= 0x20 },
		"features":    func(l *tds.Login7) { l.Features = tds.Features{feature(tds.FeatureSessionRecovery)} },
	} {
		digest, ok := of(f, edit)
		if other, taken := seen[digest]; taken || !ok {
			t.Errorf("another %s: ok is %v, and the fingerprint is that of %q", name, ok, other)
		}
		seen[digest] = name
	}
	for name, edit := range map[string]func(*tds.Login7){
		"SSPI":         func(l *tds.Login7) { l.OptionFlags2 |= 0x80 },
		"Entra ID":     func(l *tds.Login7) { l.Features = tds.Features{feature(tds.FeatureFedAuth, 0x02, 1, 0, 0, 0, 'x')} },
		"recovered":    func(l *tds.Login7) { l.Features = tds.Features{feature(tds.FeatureSessionRecovery, 1)} },
		"new password": func(l *tds.Login7) { l.NewPassword = "x" },
	} {
		if _, ok := of(f, edit); ok {
			t.Errorf("%s: the login has a fingerprint", name)
		}
	}
}
