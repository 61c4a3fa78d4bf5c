package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const byRegion = "SELECT s.region, SUM(f.amount) AS total FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id GROUP BY s.region ORDER BY s.region"

func TestDemo(t *testing.T) {
	p, _ := testbed.Demo(t, "--sales-rows", "2000", "--min-table-rows", "2000")
	p.Await(t, "exec_requests_history")
	contains(t, p.Log(), "2,000 of 2,000 rows", "sqlcmd -S "+strings.Replace(p.Listen, ":", ",", 1)+" -U sa -P demo -d demo", turnOn, byRegion)
	s := p.Session(t)
	s.Uncached(eligibility.DatabaseOff, byRegion)
	s.Exec(turnOn)
	equal(t, "rows", s.Warm("SELECT COUNT(*) AS n FROM dbo.sales").Value(), "2000")
	changes(t, s, byRegion, func() { s.Direct.Exec(raise) })
	for _, writer := range []*testbed.Conn{s.Conn, s.Direct} {
		writer.Exec("UPDATE dbo.products SET price = price + 1 WHERE id = 1")
		s.Hit(byRegion)
	}
	p.Stop(t)
}

func TestWalkThroughWithSqlcmd(t *testing.T) {
	sqlcmd := testbed.Tool(t, "sqlcmd")
	p, warehouse := testbed.Demo(t, "--sales-rows", "100000")
	as := func(addr, user, password string) func(...string) string {
		return func(batches ...string) string {
			t.Helper()
			command := exec.CommandContext(t.Context(), sqlcmd, "-S", strings.Replace(addr, ":", ",", 1), "-U", user, "-P", password, "-d", "demo", "-C", "-I", "-W", "-h", "-1")
			command.Stdin = strings.NewReader(strings.Join(batches, "\nGO\n") + "\nGO\n")
			output, err := command.CombinedOutput()
			if err != nil {
				t.Fatalf("sqlcmd: %v\n%s", err, output)
			}
			return strings.ReplaceAll(string(output), "\r", "")
		}
	}
	proxied, direct := as(p.Listen, "sa", "demo"), as(warehouse.Addr(), "sa", "demo")
	expect := func(query string, hit bool) {
		t.Helper()
		got := proxied(query)
		equal(t, "a hit on "+query, strings.Contains(got, testbed.HitMessage), hit)
		want := direct(byRegion)
		contains(t, want, "North", "(5 rows affected)")
		equal(t, "the output", strings.Replace(got, testbed.HitMessage+"\n", "", 1), want)
	}

	expect(byRegion, false)
	expect(byRegion, false)
	clerk := warehouse.NewLogin(t, "clerk")
	contains(t, as(p.Listen, clerk.Name, clerk.Password)(turnOn), "Msg 5011")
	const setting = "SELECT name, is_result_set_caching_on FROM sys.databases WHERE database_id = db_id()"
	contains(t, proxied(setting), "demo 0")
	contains(t, proxied(turnOn, setting), "demo 1")

	expect(byRegion, false)
	expect(byRegion, true)
	expect("/* again */ "+strings.Replace(byRegion, "SELECT", "select\n", 1)+";", true)
	expect(byRegion+" OPTION (USE HINT ('DISABLE_RESULT_SET_CACHE'))", false)
	direct("UPDATE dbo.products SET price = price + 1 WHERE id = 1")
	expect(byRegion, true)
	direct(raise)
	expect(byRegion, false)

	var uses []string
	for line := range strings.Lines(proxied("SELECT result_cache_hit, command, * FROM " + history + " ORDER BY submit_time DESC")) {
		if use, _, _ := strings.Cut(line, " "); strings.Contains(line, "SUM(f.amount)") && len(use) == 1 || strings.HasPrefix(line, "2 /* again") {
			uses = append(uses, use)
		}
	}
	equal(t, "result_cache_hit, newest first", strings.Join(uses, " "), "1 2 0 2 2 1 0 0")
}

// BenchmarkAggregate runs one aggregate of 1,000,000 rows on the warehouse, and as a hit checked with the warehouse.
func BenchmarkAggregate(b *testing.B) {
	p, _ := testbed.Demo(b)
	p.Enable(b)
	s := p.Session(b)
	want := s.Warm(byRegion)
	measure := func(b *testing.B, c *testbed.Conn, hit bool) (nanoseconds float64) {
		for b.Loop() {
			if got := c.Run(byRegion); got.Hit != hit || !got.Same(want) {
				b.Fatalf("got %v, want %v", got, want)
			}
		}
		return float64(b.Elapsed()) / float64(b.N)
	}
	var executed float64
	b.Run("executed", func(b *testing.B) { executed = measure(b, s.Direct, false) })
	b.Run("hit", func(b *testing.B) { b.ReportMetric(executed/measure(b, s.Conn, true), "times-faster") })
}
