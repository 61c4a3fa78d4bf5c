package tds

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestRecordedLoginCanBeRewritten(t *testing.T) {
	l := must(ParseLogin7(recordings(t)["tsql.jsonl"][2].payload))
	if l.User != "sa" || l.Password != "Passw0rd-local" || l.App != "TSQL" || l.Version != Version74 || len(l.Features) != 1 {
		t.Fatalf("got %v with password %q and features %v", l, l.Password, l.Features)
	}
	l.Server, l.Database, l.NewPassword, l.SSPI = `backend\instance`, "sales", "new", make([]byte, 70_000)
	l.Features = append(l.Features.Without(FeatureUTF8), Feature{FeatureFedAuth, []byte{0x05, 1}})
	checkLoginRoundTrip(t, l)
	if !bytes.HasSuffix(l.Append(nil), unhex("02 02000000 0501 FF")) {
		t.Error("the features are not last")
	}
	if library, echo, ok := l.Features.FedAuth(); library != FedAuthADAL || !echo || !ok {
		t.Errorf("FedAuth = %v, %v, %v", library, echo, ok)
	}
	l.Version, l.NewPassword, l.SSPI, l.Features = Version71, "", nil, nil
	checkLoginRoundTrip(t, l)
}

func TestPrintingALoginShowsNoCredentials(t *testing.T) {
	l := Login7{User: "ann", Password: "hunter2", NewPassword: "hunter2"}
	printed := fmt.Sprintf("%v %+v %#v %s %v", l, &l, l, l, []Login7{l}) + string(must(json.Marshal(l)))
	if strings.Contains(printed, "hunter2") || !strings.Contains(printed, "ann") {
		t.Error(printed)
	}
}

func TestPreloginKeepsUnknownOptions(t *testing.T) {
	original := must(ParsePrelogin(unhex("01 000B 0001 77 000C 0002 FF 00 ABCD")))
	edited := original.With(PreloginEncryption, byte(EncryptOn)).With(PreloginMARS, 1)
	want := unhex("01 0010 0001 77 0011 0002 04 0013 0001 FF 01 ABCD 01")
	if got := edited.Append(nil); !bytes.Equal(got, want) || !edited.MARS() || original.Encryption() != EncryptOff {
		t.Errorf("got %X, want %X; the original is now %v", got, want, original)
	}
}

func TestEndlessListsInALoginAreRefused(t *testing.T) {
	_, preloginErr := ParsePrelogin(make(Prelogin, 256).Append(nil))
	_, loginErr := ParseLogin7(Login7{Features: make(Features, 256)}.Append(nil))
	if !errors.Is(preloginErr, ErrMalformed) || !errors.Is(loginErr, ErrMalformed) {
		t.Errorf("PRELOGIN: %v; LOGIN7: %v", preloginErr, loginErr)
	}
}

func TestEncryptionNegotiation(t *testing.T) {
	for _, c := range []struct {
		client, policy, answer Encryption
		mode                   TLSMode
		refused                bool
	}{
		{EncryptOff, EncryptOff, EncryptOff, TLSLoginOnly, false},
		{EncryptOff, EncryptRequired, EncryptRequired, TLSFull, false},
		{EncryptOff, EncryptNotSupported, EncryptNotSupported, TLSNone, false},
		{EncryptOn, EncryptOff, EncryptOn, TLSFull, false},
		{EncryptRequired, EncryptRequired, EncryptOn, TLSFull, false},
		{EncryptOn, EncryptNotSupported, EncryptNotSupported, TLSNone, true},
		{EncryptNotSupported, EncryptOff, EncryptNotSupported, TLSNone, false},
		{EncryptNotSupported, EncryptRequired, EncryptRequired, TLSNone, true},
		{EncryptNotSupported, EncryptNotSupported, EncryptNotSupported, TLSNone, false},
	} {
		if answer, mode, err := AnswerEncryption(c.client, c.policy); answer != c.answer || mode != c.mode || (err != nil) != c.refused {
			t.Errorf("%+v: got %v, %v, %v", c, answer, mode, err)
		}
	}
}
