// Package refresh tests --refresh, with the real binary.
package refresh

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // The tests mostly wait for polls. The command line can override it.
	testbed.Main(m)
}

const (
	total  = testbed.Total
	raise  = testbed.Raise
	stores = testbed.Stores
)

type bed struct {
	*testbed.Bed
	t *testing.T
}

// emptyBackend lets the tests wait side by side, unless they share a server.
func emptyBackend(t *testing.T) *testbed.Backend {
	t.Helper()
	if os.Getenv("TDSCACHE_TEST_BACKEND") == "" {
		t.Parallel()
	}
	return testbed.NewBackend(t)
}

func newBackend(t *testing.T) *testbed.Backend {
	t.Helper()
	b := emptyBackend(t)
	b.Sample(t)
	return b
}

func newBed(t *testing.T, flags ...string) bed {
	t.Helper()
	return bedOf(t, newBackend(t), nil, flags...)
}

// bedOf starts a proxy that refreshes as a login, or as the monitor if that is nil.
func bedOf(t *testing.T, b *testbed.Backend, login *testbed.Login, flags ...string) bed {
	t.Helper()
	shim := testbed.NewShim(t, b.Addr())
	flags = slices.Concat([]string{"--refresh", "--min-table-rows=0"}, flags)
	if login != nil {
		flags = append(flags, "--refresh-login", b.DSN(shim.Route, testbed.As(*login)))
	}
	proxy := b.Serve(t, shim.Route, flags...)
	proxy.Enable(t)
	return bed{&testbed.Bed{Backend: b, Proxy: proxy, Shim: shim}, t}
}

type stats struct {
	Watched, Stored, Used, Refused, Failed int
	GaveWay                                int     `json:"gave_way"`
	MS                                     float64 `json:"backend_time_ms"`
	Problem                                string
}

func (b bed) stats() stats {
	b.t.Helper()
	var status struct{ Refresh stats }
	_, body := b.Get(b.t, "/api/status")
	must(b.t, json.Unmarshal([]byte(body), &status))
	return status.Refresh
}

func (b bed) await(what string, done func(stats) bool) {
	b.t.Helper()
	testbed.Eventually(b.t, what, func() bool { return done(b.stats()) })
}

func (b bed) awaitStored(n int) {
	b.t.Helper()
	b.await(fmt.Sprint(n, " refreshes"), func(s stats) bool { return s.Stored >= n })
}

type report struct {
	Warm                       bool
	Refreshed, Current, Failed int
	Problems                   []string
}

// refresh is a load job's call.
func (b bed) refresh(tables ...string) (r report) {
	b.t.Helper()
	body, _ := json.Marshal(map[string]any{"database": b.Database, "tables": tables})
	must(b.t, json.Unmarshal([]byte(b.Post(b.t, "/api/refresh", string(body))), &r))
	return r
}

func (b bed) expectRefreshed(n int, tables ...string) {
	b.t.Helper()
	if r := b.refresh(tables...); !r.Warm || r.Refreshed != n {
		b.t.Fatalf("got %+v, want %d refreshed", r, n)
	}
}

func (b bed) expectCold(problem string) {
	b.t.Helper()
	if r := b.refresh(); r.Warm || r.Failed != 1 || !strings.Contains(r.Problems[0], problem) {
		b.t.Fatalf("got %+v, want one failure that says %q", r, problem)
	}
}

// isTotal matches the runs of total, whether a client's or a refresh's.
var isTotal = testbed.Marked("AS total")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}
