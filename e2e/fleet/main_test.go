//go:build unix

// Package fleet tests the disk tier and fleets, with the real binary and real Redis servers.
package fleet

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

var (
	long    = flag.Bool("long", false, "also test Cluster and Sentinel, and storm for longer")
	kills   = flag.Int("kills", 4, "rounds of kill -9 during fills")
	entries = flag.Int("entries", 2000, "entries on disk at a start")
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	twentyRows = "SELECT id, store_id, amount, sold, note FROM dbo.sales ORDER BY id"
	secret     = "0123456789abcdef0123456789abcdef"
)

// fleet is several proxies of one backend, which they reach through one shim.
type fleet struct {
	*testbed.Backend
	shim  *testbed.Shim
	url   string
	nodes []*testbed.Bed
}

func newFleet(t testing.TB, url string, size int, flags ...string) *fleet {
	t.Helper()
	b := testbed.NewBackend(t)
	b.Sample(t)
	return fleetOf(t, b, url, size, flags...)
}

func fleetOf(t testing.TB, b *testbed.Backend, url string, size int, flags ...string) *fleet {
	t.Helper()
	f := &fleet{Backend: b, shim: testbed.NewShim(t, b.Addr()), url: url}
	for i := range size {
		// Each node's secret is saved in another way.
		f.nodes = append(f.nodes, f.node(t, secret+[]string{"", "\n", "\r\n"}[i%3], flags...))
	}
	f.awaitWhole(t)
	f.nodes[0].Enable(t)
	return f
}

func (f *fleet) node(t testing.TB, secret string, flags ...string) *testbed.Bed {
	t.Helper()
	own := []string{"--min-table-rows=0", "--redis", f.url, "--secret-file", writeFile(t, secret), "--node", fmt.Sprint("node", len(f.nodes))}
	return &testbed.Bed{Backend: f.Backend, Proxy: f.Serve(t, f.shim.Route, slices.Concat(own, flags)...), Shim: f.shim}
}

// awaitWhole waits until every node reaches all of the others.
func (f *fleet) awaitWhole(t testing.TB) {
	t.Helper()
	for _, node := range f.nodes {
		c := f.Connect(t, node.Through)
		testbed.Eventually(t, "the nodes to meet", func() bool {
			return c.Value("SELECT COUNT(*) FROM queryinsights.result_cache_stats WHERE fleet_nodes = @p1", len(f.nodes)) == strconv.Itoa(len(f.nodes))
		})
		c.Close()
	}
}

func (f *fleet) sessions(t testing.TB) (sessions []*testbed.Session) {
	for _, node := range f.nodes {
		sessions = append(sessions, node.Session(t))
	}
	return sessions
}

// sum adds up a column of result_cache_stats.
func sum(s *testbed.Session, column string) string {
	return s.Value("SELECT SUM(" + column + ") FROM queryinsights.result_cache_stats")
}

func writeFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// resultFiles leaves out those still being written.
func resultFiles(t testing.TB, dataDir string) []string {
	t.Helper()
	files, err := fs.Glob(os.DirFS(dataDir), "results/*/*")
	must(t, err)
	for i := range files {
		files[i] = filepath.Join(dataDir, files[i])
	}
	return slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, ".tmp") })
}

func awaitFiles(t testing.TB, dataDir string, n int) []string {
	t.Helper()
	var files []string
	testbed.Eventually(t, fmt.Sprint(n, " result files"), func() bool {
		files = resultFiles(t, dataDir)
		return len(files) == n
	})
	return files
}

// numbered is one of many queries, each with another answer.
func numbered(n int) string {
	return fmt.Sprintf("SELECT id + %d AS n, amount, note FROM dbo.sales ORDER BY amount, n", n)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("want %q in %q", want, text)
	}
}
