// Package wire tests the real binary with requests that are built by hand, and
// with servers that do what the embedded warehouse cannot.
package wire

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// site is the sample tables behind a proxy that has caching on.
type site struct {
	*testbed.Backend
	*testbed.Proxy
}

// newSite has no shim, which could carry neither TLS nor MARS. The route to the backend may be nil.
func newSite(t *testing.T, backend *testbed.Backend, route testbed.Option, flags ...string) site {
	t.Helper()
	backend.Sample(t)
	proxy := backend.Serve(t, route, append(flags, "--min-table-rows", "0")...)
	proxy.Enable(t)
	return site{backend, proxy}
}

func plainSite(t *testing.T, flags ...string) site {
	t.Helper()
	return newSite(t, testbed.NewBackend(t), nil, flags...)
}

func shimmedSite(t *testing.T) (site, *testbed.Shim) {
	t.Helper()
	bed := testbed.New(t)
	return site{bed.Backend, bed.Proxy}, bed.Shim
}

// options adds the administrator's login.
func (s site) options(o tdstest.Options) tdstest.Options {
	target := s.Target()
	o.User, o.Password, o.Database = target.User, target.Password, s.Database
	return o
}

// pair is a client of the proxy, with a direct twin as its oracle.
type pair struct {
	*tdstest.Client
	direct *tdstest.Client
	t      *testing.T
	site   site
}

func (s site) pair(t *testing.T, o tdstest.Options) pair {
	t.Helper()
	direct := tdstest.Options{MARS: o.MARS, PacketSize: o.PacketSize, Encryption: tds.TLSLoginOnly}
	return pair{tdstest.Dial(t, s.Listen, s.options(o)), tdstest.Dial(t, s.Addr(), s.options(direct)), t, s}
}

// request is sent on both of a pair's connections.
type request func(*tdstest.Client) tdstest.Reply

func batch(text string) request {
	return func(c *tdstest.Client) tdstest.Reply { return c.Batch(text) }
}

func rpc(calls ...tds.Call) request {
	return func(c *tdstest.Client) tdstest.Reply { return c.RPC(calls...) }
}

// pooled makes a request the first after a checkout.
func pooled(r request) request {
	return func(c *tdstest.Client) tdstest.Reply { return r(c.Reset()) }
}

var total = batch(testbed.Total)

func isHit(r tdstest.Reply) bool { return r.HasMessage(testbed.HitMessage) }

// visible is what a reply tells a driver, but for the hit's message and the values of handles.
func visible(r tdstest.Reply) string {
	var columns [][]tds.Column
	for _, result := range r.Results {
		columns = append(columns, result.Columns)
	}
	messages := slices.DeleteFunc(slices.Clone(r.Messages), func(m tds.Message) bool { return m.Text == testbed.HitMessage })
	return fmt.Sprintf("%v\n%s\nmessages %q, dones %v, statuses %v, outputs %d, reset %t",
		columns, r.Text(), messages, r.Dones, r.ReturnStatuses, len(r.ReturnValues), r.HasEnvChange(tds.EnvResetAck))
}

func (p pair) same(r request) tdstest.Reply {
	p.t.Helper()
	got := r(p.Client)
	if want := r(p.direct); visible(got) != visible(want) {
		p.t.Fatalf("through the proxy (hit: %t):\n%.2000s\ndirectly:\n%.2000s", isHit(got), visible(got), visible(want))
	}
	return got
}

func (p pair) miss(r request) tdstest.Reply {
	p.t.Helper()
	got := p.same(r)
	if isHit(got) || got.Err() != nil {
		p.t.Fatalf("want a miss, got a hit or an error: %v", got.Err())
	}
	return got
}

// hitAfter expects one request to hit on what another has stored.
func (p pair) hitAfter(fill, r request) (got tdstest.Reply) {
	p.t.Helper()
	must(p.t, p.site.Quietly(func() error {
		p.same(fill)
		if got = p.same(r); !isHit(got) {
			return fmt.Errorf("want a hit, got %.500s\nhistory: %v", visible(got), p.site.history(p.t))
		}
		return nil
	}))
	return got
}

// warm expects a miss, and later a hit.
func (p pair) warm(r request) tdstest.Reply {
	p.t.Helper()
	p.miss(r)
	return p.hitAfter(r, r)
}

// history lists the reasons of the raw clients' requests, the latest first.
func (s site) history(t *testing.T) (reasons []string) {
	t.Helper()
	c := s.Connect(t, s.Through)
	defer c.Close()
	for _, row := range c.Query(`SELECT TOP 5 result_cache_reason FROM queryinsights.exec_requests_history
		WHERE program_name = 'tdstest' ORDER BY submit_time DESC`).Rows() {
		reasons = append(reasons, row[0])
	}
	return reasons
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
