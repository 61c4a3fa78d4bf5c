//go:build linux

// Package tools runs real BI programs on a database that is being written, directly and
// through the proxy. It compares every answer, counts the hits, and measures the backend's CPU.
// docs/testing.md has the commands that install them.
package tools

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/cputime"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

var (
	backendProcess = flag.Int("backend-pid", 0, "the main process of the server in TDSCACHE_TEST_BACKEND, if it is on this machine")
	rows           = flag.Int("rows", 200_000, "rows of the fact table")
	loads          = flag.Int("loads", 2, "times that facts are loaded")
	views          = flag.Int("views", 5, "views of the dashboard after each load")
)

func TestMain(m *testing.M) { testbed.Main(m) }

// tool is a BI program with a dashboard.
type tool struct {
	// variable holds the path of the program.
	variable string
	command  func(t *testing.T, path string) []string
	// fabricCharts is how many charts Fabric's own rules let us cache. The extended rules take all.
	fabricCharts int
	// ownCache is how long the program keeps an answer by itself. Views are further apart than that.
	ownCache time.Duration
}

func pythonTool(script string) tool {
	return tool{variable: "TDSCACHE_TEST_SUPERSET", command: func(_ *testing.T, python string) []string {
		return []string{python, "-B", "-X", "utf8", "programs/" + script}
	}}
}

func TestSuperset(t *testing.T) { pythonTool("superset_charts.py").compare(t) }

func TestPandas(t *testing.T) { pythonTool("pandas_frames.py").compare(t) }

func TestCube(t *testing.T) {
	tool{variable: "TDSCACHE_TEST_CUBE", fabricCharts: 8, ownCache: 1100 * time.Millisecond, command: func(t *testing.T, modules string) []string {
		t.Setenv("NODE_PATH", modules)
		return []string{testbed.Tool(t, "node"), "programs/cube.js"}
	}}.compare(t)
}

func (tl tool) compare(t *testing.T) {
	path := os.Getenv(tl.variable)
	if path == "" || os.Getenv("TDSCACHE_TEST_BACKEND") == "" {
		t.Skip("needs " + tl.variable + ", and a real server in TDSCACHE_TEST_BACKEND")
	}
	shop := newShop(t)
	p := start(t, tl.command(t, path))
	p.connect(t, shop.Target(), shop.Platform)
	direct := shop.day(t, p, tl.ownCache)
	for i, answer := range direct.answers[:p.charts] {
		if next := direct.answers[(*views*p.charts+i)%len(direct.answers)]; *loads > 1 && answer == next {
			t.Fatalf("a load does not change chart %d, so a stale answer would pass: %s", i, answer)
		}
	}
	t.Logf("direct: %d charts, %s", len(direct.answers), direct)

	cacheable := map[string]int{"fabric": tl.fabricCharts, "extended": p.charts}
	for _, rules := range []string{"fabric", "extended"} {
		t.Run(rules, func(t *testing.T) {
			proxy := shop.serve(t, rules)
			p.connect(t, shop.Target(proxy.Through), shop.Platform)
			history := shop.Connect(t, proxy.Through)
			earlier, _ := countHits(history) // Superset runs a dataset's query to learn its columns.
			through := shop.day(t, p, tl.ownCache)
			for i, want := range direct.answers {
				if got := through.answers[i]; got != want {
					t.Fatalf("chart %d of view %d, through the proxy:\n%s\ndirectly:\n%s", i%p.charts, i/p.charts, got, want)
				}
			}
			hits, outcomes := countHits(history)
			hits -= earlier
			t.Logf("%d hits, %s\n%s", hits, through, outcomes)
			// Only the first view after a load has to miss.
			if want := cacheable[rules] * *loads * (*views - 1); hits != want {
				t.Errorf("%d hits, want %d", hits, want)
			}
		})
	}
}

// day is what a program's viewers saw, and what that cost.
type day struct {
	answers     []string
	wait, spent time.Duration
}

func (d day) String() string {
	text := fmt.Sprintf("%v for a chart", (d.wait / time.Duration(len(d.answers))).Round(time.Millisecond))
	if *backendProcess != 0 {
		text += fmt.Sprintf(", %v of the backend's CPU", d.spent.Round(10*time.Millisecond))
	}
	return text
}

// day shows the dashboard again and again. Another table is written before each chart, and a
// transaction stays open. The CPU includes those writes, the loads, and all that the proxy asks.
func (s *shop) day(t *testing.T, p *program, pause time.Duration) (d day) {
	s.writer.Exec(fmt.Sprint("DELETE FROM dbo.sales WHERE id > ", *rows))
	clerk := s.Connect(t)
	defer clerk.Close()
	clerk.Exec("BEGIN TRANSACTION", "INSERT INTO dbo.drafts (n) VALUES (1)")

	before := cputime.Of(*backendProcess)
	for load := range *loads {
		s.writer.Exec(loadSales(*rows+load*loadRows+1, *rows+(load+1)*loadRows))
		for chart := range *views * p.charts {
			if chart%p.charts == 0 {
				time.Sleep(pause)
			}
			s.writer.Exec("INSERT INTO dbo.visits (n) VALUES (1)")
			began := time.Now()
			d.answers = append(d.answers, p.chart(t, chart%p.charts))
			d.wait += time.Since(began)
		}
	}
	d.spent = cputime.Of(*backendProcess) - before
	return d
}

// countHits goes by the history of the queries on the fact table.
func countHits(c *testbed.Conn) (hits int, outcomes string) {
	for _, row := range c.Query(`SELECT result_cache_hit, result_cache_reason, COUNT(*) FROM queryinsights.exec_requests_history
		WHERE command LIKE '%dbo.sales%' AND command NOT LIKE '%queryinsights%' GROUP BY result_cache_hit, result_cache_reason`).Rows() {
		if n, _ := strconv.Atoi(row[2]); testbed.Use(row[0]) == testbed.Used {
			hits += n
		}
		outcomes += fmt.Sprintln(row)
	}
	return hits, outcomes
}
