package wire

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

func withFeature(id tds.FeatureID, data ...byte) tdstest.Options {
	return tdstest.Options{Features: tds.Features{{ID: id, Data: data}}}
}

func TestEachFeatureHasItsOwnEntries(t *testing.T) {
	s := facade{}.site(t)
	for _, o := range []tdstest.Options{
		{}, {Version: tds.Version72},
		withFeature(tds.FeatureColumnEncryption, 1), withFeature(tds.FeatureColumnEncryption, 2, 0),
		withFeature(tds.FeatureDataClassification, 2, 1), withFeature(tds.FeatureUTF8, 1), withFeature(tds.FeatureJSON, 1),
		withFeature(tds.FeatureVector, 1), withFeature(tds.FeatureVector, 2),
	} {
		t.Run(fmt.Sprint(o.Version, o.Features), func(t *testing.T) { s.pair(t, o).warm(total) })
	}
	s.pair(t, withFeature(tds.FeatureSessionRecovery)).hitAfter(batch("SELECT 1"), total)
	s.pair(t, withFeature(tds.FeatureSessionRecovery, 1, 2, 3)).miss(total)
}

func TestRepliesOfOneSessionAreNotStored(t *testing.T) {
	// No labels, no types and no columns; and a state with a sequence number and no values.
	classification, state := []byte{byte(tds.TokenDataClassification), 0, 0, 0, 0, 0, 0}, []byte{byte(tds.TokenSessionState), 5, 0, 0, 0, 1, 0, 0, 0, 1}
	extra := map[string][]byte{testbed.Total: classification, testbed.Stores: state}
	p := facade{answer: func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		reply := pass()
		return slices.Insert(reply, len(reply)-len(tdstest.Done(0)), extra[r.Text]...)
	}}.site(t).pair(t, withFeature(tds.FeatureDataClassification, 1, 1))
	for sql := range extra {
		p.miss(batch(sql))
		p.miss(batch(sql))
	}
	p.warm(batch("SELECT COUNT(*) FROM dbo.sales"))
}

func TestOldClientIsUncachedAndItsWritesCount(t *testing.T) {
	s := facade{}.site(t, testbed.Traffic.Flag())
	p, old := s.pair(t, tdstest.Options{}), tdstest.Dial(t, s.Listen, s.options(tdstest.Options{Version: tds.Version71}))
	want := p.warm(total)
	for range 2 {
		if got := old.Exec(testbed.Total); isHit(got) || got.Text() != want.Text() {
			t.Errorf("got %s, hit %t", got.Text(), isHit(got))
		}
	}
	old.Exec(testbed.Raise)
	p.warm(total)
	old.Exec("SET RESULT_SET_CACHING OFF")
}

func TestTokenAndWindowsSessionsHitUnderTheBackendsName(t *testing.T) {
	s := facade{}.site(t)
	entra := withFeature(tds.FeatureFedAuth, byte(tds.FedAuthSecurityToken)<<1|1, 2, 0, 0, 0, 't', 0)
	entra.EditLogin = func(l *tds.Login7) { l.User = "claimed" }
	windows := tdstest.Options{EditLogin: func(l *tds.Login7) { l.User, l.OptionFlags2, l.SSPI = "claimed", l.OptionFlags2|0x80, []byte("ticket") }}
	for _, o := range []tdstest.Options{entra, windows} {
		p := s.pair(t, o)
		p.miss(batch("SELECT @@ROWCOUNT"))
		p.hitAfter(total, total)
		if got := p.Exec("SELECT DISTINCT login_name FROM queryinsights.exec_requests_history").Text(); got != "sa" {
			t.Errorf("the history names %q", got)
		}
	}
}

func TestRedirectedSessionsHitUnlessTheirServerCannotBeProbed(t *testing.T) {
	backend := testbed.NewEmbedded(t)
	lagging := tdstest.Rows([]tds.Value{tds.Text("from the replica")})
	primary := facade{}.serve(t, backend)
	replica := facade{answer: func(*tdstest.Peer, tdstest.Request, func() []byte) []byte { return lagging }}.serve(t, backend)
	gateway := facade{route: func(l tds.Login7) []byte {
		to := map[bool]*tdstest.Server{false: primary, true: replica}[l.ReadOnlyIntent()]
		return tds.EnvChange{Type: tds.EnvRouting, Route: tds.Route{Host: "127.0.0.1", Port: netip.MustParseAddrPort(to.Addr()).Port()}}.Append(nil)
	}}.serve(t, backend)
	s := newSite(t, backend, func(target *testbed.Target) { target.Addr = gateway.Addr() })

	p := s.pair(t, tdstest.Options{})
	reader := tdstest.Dial(t, s.Listen, s.options(tdstest.Options{EditLogin: func(l *tds.Login7) { l.TypeFlags |= 0x20 }}))
	reader.Exec(testbed.Total)
	p.warm(total)
	if got := reader.Exec(testbed.Total); got.Text() != "from the replica" || !strings.Contains(s.history(t)[0], "probe_failed") {
		t.Errorf("got %s, because of %q", got.Text(), s.history(t))
	}
}
