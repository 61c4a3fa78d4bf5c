package insights_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestStatus(t *testing.T) {
	bed := testbed.New(t, "--node", "one", "--memory-size", "1MiB", "--disk-size", "2MiB")
	bed.Session(t).Warm(total)
	bed.Post(t, "/api/bypass", `{"bypass": true}`)
	_, body := bed.Get(t, "/api/status")
	status := decode[struct {
		Version, Node string
		Uptime        *int `json:"uptime_seconds"`
		Backend       struct{ Address, Platform string }
		Bypass        bool
		Requests      struct{ Hit int }
		Tiers         []struct {
			Name     string
			Capacity int `json:"capacity_bytes"`
		}
	}](t, body)
	platform := "SQL Server"
	if bed.Platform == testbed.Babelfish {
		platform = "Babelfish"
	}
	expect(t, "the backend", status.Backend, fmt.Sprintf("{%s %s}", bed.Target(bed.Shim.Route).Addr, platform))
	expect(t, "the tiers", status.Tiers, "[{memory 1048576} {disk 2097152}]")
	expect(t, "the rest", fmt.Sprintln(status.Node, status.Bypass, status.Requests.Hit, status.Version != "", status.Uptime != nil), "one true 1 true true\n")
	if strings.Contains(body, bed.Target().Password) {
		t.Errorf("the monitor's password is in %s", body)
	}
}

func TestMetrics(t *testing.T) {
	bed := testbed.New(t)
	series := func(metrics string) string {
		return fmt.Sprint(regexp.MustCompile(`(?m)^tdscache_\S+`).FindAllString(metrics, -1))
	}
	_, before := bed.Get(t, "/metrics")
	s := bed.Session(t)
	s.Warm(total)
	s.Hit(total)
	s.Uncached(eligibility.RuntimeConstant, byClock)
	_, metrics := bed.Get(t, "/metrics")

	problems, err := promlint.New(strings.NewReader(metrics)).Lint()
	check(t, err)
	expect(t, "promlint's findings", problems, "[]")
	expect(t, "the series, which traffic must not add to", series(metrics), series(before))
	mentions(t, metrics,
		`tdscache_requests_total{outcome="hit"} 2`+"\n",
		fmt.Sprintf(`tdscache_requests_total{outcome="miss"} %d`+"\n", 1+s.Excused),
		`tdscache_request_duration_seconds_bucket{outcome="hit",le="60"} 2`+"\n",
		`tdscache_unserved_requests_total{reason="runtime_constant"} 2`+"\n",
		`tdscache_tier_entries{tier="memory"} 1`+"\n",
		fmt.Sprintf("tdscache_fills_total %d\n", 1+s.Excused))
	if strings.Contains(metrics, "tdscache_backend_saved_seconds_total 0\n") {
		t.Error("two hits saved no time")
	}
}

func TestTablesShowTheirSourceAndLastChange(t *testing.T) {
	type table struct{ Name, Source, Changed string }
	for source, want := range map[testbed.Source]string{
		testbed.Log:          "[dbo.sales log true dbo.stores log true]",
		testbed.Tracking:     "[dbo.sales change-tracking true dbo.stores change-tracking false]",
		testbed.VersionTable: "[dbo.sales version-table true dbo.stores version-table false]",
		testbed.Traffic:      "[dbo.sales proxy true dbo.stores proxy false]",
	} {
		t.Run(string(source), func(t *testing.T) {
			b := testbed.NewBackend(t)
			b.Sample(t)
			b.Install(t, source, "sales", "stores")
			bed := b.Bed(t, source.Flag())
			s := bed.Session(t)
			s.Warm(total)
			s.Warm(stores)
			s.Exec(source.Announce(testbed.Raise, "sales"))
			s.Warm(total)
			s.Same(stores)
			var got []string
			for _, row := range getJSON[struct{ Tables []table }](t, bed.Proxy, "/api/dashboard").Tables {
				got = append(got, row.Name, row.Source, fmt.Sprint(row.Changed != ""))
			}
			expect(t, "name, source and whether it changed", got, want)
		})
	}
}
