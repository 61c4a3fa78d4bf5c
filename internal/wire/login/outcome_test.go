package login

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

func sessionWith(t *testing.T, o tdstest.Options, acknowledged ...tds.Feature) *Session {
	t.Helper()
	_, session := newFront(t, tdstest.Serve(t, tdstest.AcceptLogin(acknowledged...)).Addr()).logIn(o)
	return session
}

func feature(id tds.FeatureID, data ...byte) tds.Feature { return tds.Feature{ID: id, Data: data} }

func TestFeaturesThatShapeRepliesAreKeyed(t *testing.T) {
	seen := map[string]string{}
	for _, acknowledged := range []tds.Features{
		nil,
		{feature(tds.FeatureColumnEncryption, 1)}, {feature(tds.FeatureColumnEncryption, 2, 0)},
		{feature(tds.FeatureDataClassification, 1, 1)}, {feature(tds.FeatureDataClassification, 2, 1)},
		{feature(tds.FeatureUTF8, 1)}, {feature(tds.FeatureJSON, 1)},
		{feature(tds.FeatureVector, 1)}, {feature(tds.FeatureVector, 2)},
	} {
		s, name := sessionWith(t, tdstest.Options{Features: acknowledged}, acknowledged...), fmt.Sprint(acknowledged)
		if other, taken := seen[string(s.Wire)]; taken || s.Uncacheable != "" {
			t.Errorf("%s: uncacheable %q, shares a key with %q", name, s.Uncacheable, other)
		}
		if want := tds.NewDialect(tds.Version74, acknowledged); s.Dialect != want {
			t.Errorf("%s: dialect %v, want %v", name, s.Dialect, want)
		}
		seen[string(s.Wire)] = name
	}
	if older := sessionWith(t, tdstest.Options{Version: tds.Version72}); seen[string(older.Wire)] != "" {
		t.Error("TDS 7.2, which has no date types, shares a key with 7.4")
	}
}

func TestOnlyAcknowledgedFeaturesAreKeyed(t *testing.T) {
	utf8, json, recovery := feature(tds.FeatureUTF8, 1), feature(tds.FeatureJSON, 1), feature(tds.FeatureSessionRecovery)
	one := sessionWith(t, tdstest.Options{Features: tds.Features{utf8, json}}, utf8, json)
	other := sessionWith(t, tdstest.Options{Features: tds.Features{recovery, json, utf8, feature(tds.FeatureVector, 1)}},
		feature(tds.FeatureSessionRecovery, 0, 1, 9), json, utf8)
	if string(one.Wire) != string(other.Wire) || other.Uncacheable != "" {
		t.Errorf("keys %x and %x, uncacheable %q", one.Wire, other.Wire, other.Uncacheable)
	}
}

func TestUncacheableLogins(t *testing.T) {
	unknown := feature(0x7E, 1)
	for want, s := range map[string]*Session{
		"unknown login feature 0x7e": sessionWith(t, tdstest.Options{Features: tds.Features{unknown}}, unknown),
		"below 7.2":                  sessionWith(t, tdstest.Options{Version: tds.Version71}),
	} {
		if !strings.Contains(s.Uncacheable, want) {
			t.Errorf("got %q, want %q", s.Uncacheable, want)
		}
	}
}
