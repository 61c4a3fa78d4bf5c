// Package policies_test tests, through the real binary, the config file's policies, a
// comment's staleness bound, and reloading.
package policies_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	total = testbed.Total
	raise = testbed.Raise
	// tolerantDashboards has a bound that no test outlasts.
	tolerantDashboards = "policies:\n  - application: dashboard*\n    max-staleness: 1h\n"
)

// A site is a proxy with a config file, in which $DB stands for the test's database.
type site struct {
	*testbed.Bed
	path     string
	operator *testbed.Conn
}

// newSite has caching turned on by ALTER DATABASE.
func newSite(t *testing.T, config string, flags ...string) *site {
	t.Helper()
	s := newSiteWithoutCaching(t, config, flags...)
	s.Enable(t)
	return s
}

func newSiteWithoutCaching(t *testing.T, config string, flags ...string) *site {
	t.Helper()
	b := testbed.NewBackend(t)
	b.Sample(t)
	s := &site{Bed: &testbed.Bed{Backend: b, Shim: testbed.NewShim(t, b.Addr())}, path: filepath.Join(t.TempDir(), "tdscache.yaml")}
	s.save(t, config)
	// An audit would renew an entry that a test expects to be stale.
	s.Proxy = b.Serve(t, s.Shim.Route, append([]string{"--config", s.path, "--min-table-rows=0", "--verify=off"}, flags...)...)
	s.operator = s.Connect(t, s.Through, app("operator"))
	return s
}

func (s *site) save(t *testing.T, config string) {
	t.Helper()
	check(t, os.WriteFile(s.path, []byte(strings.ReplaceAll(config, "$DB", s.Database)), 0o600))
}

// reload returns the API's answer.
func (s *site) reload(t *testing.T, config string) string {
	t.Helper()
	s.save(t, config)
	return strings.TrimSpace(s.Post(t, "/api/reload", ""))
}

// latest returns columns of the history's newest request, but for those on the history itself.
func (s *site) latest(columns string) string {
	return strings.Join(s.operator.Query("SELECT TOP 1 " + columns +
		" FROM queryinsights.exec_requests_history WHERE command NOT LIKE '%queryinsights%' ORDER BY submit_time DESC").Rows()[0], "|")
}

func app(name string) testbed.Option { return testbed.With("app name", name) }

// renew leaves a current entry for a query on dbo.sales, whatever was stored before, and returns the answer.
func (s *site) renew(t *testing.T, reader *testbed.Session, query string, args ...any) testbed.Result {
	t.Helper()
	s.void(t)
	return reader.For(t).Warm(query, args...)
}

func (s *site) void(t *testing.T) {
	t.Helper()
	s.Post(t, "/api/invalidate", fmt.Sprintf(`{"database": %q}`, s.Database))
}

// tolerates expects a hit with the former answer after a write that goes around the proxy.
func (s *site) tolerates(t *testing.T, reader *testbed.Session, query string, args ...any) {
	t.Helper()
	before := s.renew(t, reader, query, args...)
	reader.Direct.Exec(raise)
	staleHit(t, reader, before, query, args...)
}

func staleHit(t *testing.T, reader *testbed.Session, before testbed.Result, query string, args ...any) {
	t.Helper()
	if got := reader.Run(query, args...); !got.Hit || !got.Same(before) || got.Same(reader.Direct.Run(query, args...)) {
		t.Fatalf("%s: got %v, want a stale hit with %v", query, got, before)
	}
}

// insists expects a miss with the new answer after such a write.
func (s *site) insists(t *testing.T, reader *testbed.Session, query string, args ...any) {
	t.Helper()
	s.renew(t, reader, query, args...)
	reader.Direct.Exec(raise)
	reader.For(t).Miss(query, args...)
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s\n got %s\nwant %s", what, got, want)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
