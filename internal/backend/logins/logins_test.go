package logins

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
)

// backend has the one login Ann, and fails while she has no SID.
type backend struct {
	*Directory
	sid     atomic.Pointer[string]
	lookups atomic.Int64
}

func newBackend(t *testing.T) *backend {
	b := &backend{}
	b.sid.Store(new("0x01"))
	b.Directory = NewDirectory(t.Context(), func(_ context.Context, claims []catalog.Claim) ([]catalog.Principal, error) {
		b.lookups.Add(1)
		sid := b.sid.Load()
		if sid == nil {
			return nil, errors.New("login failed")
		}
		return slices.Repeat([]catalog.Principal{{Name: "Ann", SID: *sid}}, len(claims)), nil
	})
	return b
}

// logIn returns a function that gives the SID found so far.
func (b *backend) logIn(staysOpen bool) func() string {
	time.Sleep(time.Millisecond)
	var sid atomic.Pointer[string]
	sid.Store(new(""))
	b.Add(Session{
		Claim: catalog.Claim{User: "ANN"}, Open: func() bool { return staysOpen },
		Found: func(who catalog.Principal) { sid.Store(&who.SID) },
	}, time.Now())
	synctest.Wait()
	return func() string { return *sid.Load() }
}

func TestSessionsOfAKnownNameShareALookup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		if first := b.logIn(true); first() != "0x01" {
			t.Errorf("the first session has the SID %q", first())
		}
		var sids []func() string
		for range 50 {
			sids = append(sids, b.logIn(false))
		}
		time.Sleep(interval)
		if slices.ContainsFunc(sids, func(sid func() string) bool { return sid() != "0x01" }) || b.lookups.Load() != 2 {
			t.Errorf("%d lookups gave the last session the SID %q", b.lookups.Load(), sids[49]())
		}
	})
}

func TestASessionInDoubtIsNobodys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		gone := b.logIn(false)
		before := b.logIn(true)
		b.sid.Store(new("0x02"))
		after := b.logIn(true)
		b.Settle(t.Context())
		later := b.logIn(false)
		b.Settle(t.Context())
		if got := []string{gone(), before(), after(), later()}; !slices.Equal(got, []string{"", "", "", "0x02"}) {
			t.Errorf("the SIDs are %q", got)
		}
	})
}

func TestABrokenMonitorIsNotTriedForEverySession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		b.sid.Store(nil)
		for range 20 {
			b.logIn(true)
		}
		b.sid.Store(new("0x01"))
		time.Sleep(failurePause)
		if sid := b.logIn(true); sid() != "0x01" || b.lookups.Load() != 2 {
			t.Errorf("%d lookups gave the SID %q", b.lookups.Load(), sid())
		}
	})
}
