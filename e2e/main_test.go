// Package e2e tests the tdscache binary from outside, as its users meet it.
// See internal/testrig/testbed for how to run it against a real server.
package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	total  = testbed.Total
	raise  = testbed.Raise
	stores = testbed.Stores

	turnOn  = "ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON"
	turnOff = "ALTER DATABASE CURRENT SET RESULT_SET_CACHING OFF"
)

// eachWay runs a test where the proxy asks the backend what has changed, and
// where it has to tell from the traffic.
func eachWay(t *testing.T, test func(*testing.T, *testbed.Bed)) {
	for _, source := range []testbed.Source{testbed.Auto, testbed.Traffic} {
		t.Run(string(source), func(t *testing.T) { test(t, testbed.New(t, source.Flag())) })
	}
}

// eachSource runs a test under each source that the backend has, on both sample tables.
func eachSource(t *testing.T, sources []testbed.Source, test func(*testing.T, *testbed.Bed, testbed.Source)) {
	for _, source := range sources {
		t.Run(string(source), func(t *testing.T) {
			b := testbed.NewBackend(t)
			b.Sample(t)
			b.Install(t, source, "sales", "stores")
			test(t, b.Bed(t, source.Flag()), source)
		})
	}
}

// changes checks that a cached query misses after change, with a new answer, and then hits again.
func changes(t *testing.T, s *testbed.Session, query string, change func()) {
	t.Helper()
	s.Same(query)
	before := s.Hit(query)
	change()
	if after := s.Warm(query); after.Same(before) {
		t.Fatalf("the change left the answer as it was: %v", after)
	}
}

// reader makes a login that may read the objects.
func reader(t *testing.T, b *testbed.Backend, user string, objects ...string) testbed.Option {
	t.Helper()
	login := b.NewLogin(t, user)
	for _, object := range objects {
		b.Exec(t, "GRANT SELECT ON "+object+" TO "+user)
	}
	return testbed.As(login)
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
