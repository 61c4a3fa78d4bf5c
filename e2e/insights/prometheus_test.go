package insights_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const (
	alertsFile  = "../../examples/monitoring/alerts.yaml"
	grafanaFile = "../../examples/monitoring/grafana.json"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), testbed.Tool(t, "promtool"), args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, output)
	}
}

func TestEachAlertFiresForItsFault(t *testing.T) {
	const cases = "testdata/alerts_test.yaml"
	promtool(t, "", "check", "rules", alertsFile)
	promtool(t, "", "test", "rules", cases)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readFile(t, alertsFile), -1) {
		mentions(t, readFile(t, cases), `alertname="`+alert[1]+`"`)
	}
}

// prometheus is the address of a real server.
type prometheus string

func startPrometheus(t *testing.T, p *testbed.Proxy) prometheus {
	t.Helper()
	dir := t.TempDir()
	rules, err := filepath.Abs(alertsFile)
	check(t, err)
	config := fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: tdscache
    authorization: {credentials: %s}
    static_configs: [{targets: [%q]}]`, rules, token, strings.TrimPrefix(p.URL, "http://"))
	check(t, os.WriteFile(filepath.Join(dir, "prometheus.yaml"), []byte(config), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, err)
	server := exec.CommandContext(t.Context(), testbed.Tool(t, "prometheus"), "--web.listen-address=127.0.0.1:0", "--config.file=prometheus.yaml", "--storage.tsdb.path=data")
	server.Dir, server.Stderr = dir, log
	check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Wait() // The end of the test has killed it.
		log.Close()
	})
	var address []string
	testbed.Eventually(t, "Prometheus to start", func() bool {
		text := readFile(t, log.Name())
		address = regexp.MustCompile(`"Listening on".* address=(\S+)\s`).FindStringSubmatch(text)
		return address != nil && strings.Contains(text, "Server is ready")
	})
	return prometheus("http://" + address[1])
}

func (p prometheus) get(t *testing.T, path string) string {
	t.Helper()
	response, err := http.Get(string(p) + path)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", path, body)
	}
	return string(body)
}

// values returns one for each series of the answer.
func (p prometheus) values(t *testing.T, expression string) (values []string) {
	t.Helper()
	type answer struct {
		Data struct{ Result []struct{ Value [2]any } } // a time, and a number as a string
	}
	for _, series := range decode[answer](t, p.get(t, "/api/v1/query?query="+url.QueryEscape(expression))).Data.Result {
		values = append(values, fmt.Sprint(series.Value[1]))
	}
	return values
}

func (p prometheus) await(t *testing.T, expression string) {
	t.Helper()
	testbed.Eventually(t, expression, func() bool {
		time.Sleep(100 * time.Millisecond)
		return len(p.values(t, expression)) > 0
	})
}

func TestPrometheusFeedsTheDashboardAndTheAlerts(t *testing.T) {
	p := demoSite(t, "--http-token", token, "--min-table-rows", "0", "--refresh")
	server := startPrometheus(t, p)
	server.await(t, `up{job="tdscache"} == 1`)
	s := p.Session(t)
	s.Warm(byRegion)
	server.await(t, `tdscache_requests_total{outcome="hit"} == 1`)

	_, metrics := send(t, p, "GET /metrics", "Authorization", "Bearer "+token)
	promtool(t, metrics, "check", "metrics")
	for _, name := range regexp.MustCompile(`tdscache_\w+`).FindAllString(readFile(t, alertsFile), -1) {
		if len(server.values(t, name)) == 0 {
			t.Errorf("an alert reads %s, which was not scraped", name)
		}
	}
	if rules := server.get(t, "/api/v1/rules"); strings.Contains(rules, `"health":"err"`) || !strings.Contains(rules, `"health":"ok"`) {
		t.Errorf("the rules were not all evaluated: %s", rules)
	}
	expect(t, "alerts of a sound proxy", server.values(t, "ALERTS"), "[]")

	type dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	variables := strings.NewReplacer("$instance", ".*", "$__rate_interval", "5m", "$__range", "5m")
	panels := decode[dashboard](t, readFile(t, grafanaFile)).Panels
	expect(t, "the first panel", panels[0].Title, "Backend time saved")
	for _, panel := range panels {
		for _, target := range panel.Targets {
			values := server.values(t, variables.Replace(target.Expr))
			if strings.ReplaceAll(strings.Join(values, ""), "NaN", "") == "" {
				t.Errorf("the panel %q gets %v for %s", panel.Title, values, target.Expr)
			}
		}
	}
}
