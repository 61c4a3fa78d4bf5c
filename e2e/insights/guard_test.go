package insights_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const token = "correct-horse-battery-staple"

var guardedRoutes = []string{"GET /", "GET /page/dashboard.js", "GET /metrics", "GET /api/status", "GET /api/dashboard", "POST /api/bypass", "POST /api/invalidate"}

// send makes a request with headers given as name, value. A post's body suits its route.
func send(t *testing.T, p *testbed.Proxy, route string, headers ...string) (int, string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	body := map[string]string{"/api/bypass": `{"bypass": false}`, "/api/invalidate": `{"database": "demo"}`}[path]
	request, err := http.NewRequestWithContext(t.Context(), method, p.URL+path, strings.NewReader(body))
	check(t, err)
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	check(t, err)
	if path != "/healthz" {
		mentions(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	}
	return response.StatusCode, string(answer)
}

func expectEverywhere(t *testing.T, p *testbed.Proxy, want int, headers ...string) {
	t.Helper()
	for _, route := range guardedRoutes {
		if got, body := send(t, p, route, headers...); got != want {
			t.Errorf("%s with %q: %d %.100s, want %d", route, headers, got, body, want)
		}
	}
}

func demoSite(t *testing.T, flags ...string) *testbed.Proxy {
	t.Helper()
	p, _ := testbed.Demo(t, append(flags, "--sales-rows", "1")...)
	p.Enable(t)
	return p
}

func TestForeignPagesAreRefused(t *testing.T) {
	p := demoSite(t)
	for _, own := range [][]string{
		nil, {"Origin", p.URL}, {"Host", "LocalHost:8080"}, {"Host", "[::1]:8080"}, {"Sec-Fetch-Site", "same-origin"}, {"Sec-Fetch-Site", "none"},
	} {
		expectEverywhere(t, p, http.StatusOK, own...)
	}
	for _, foreign := range [][]string{
		{"Origin", "http://foreign.example"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"},
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "iframe"},
		{"Host", "rebound.example", "Origin", "http://rebound.example", "Sec-Fetch-Site", "same-origin"},
		{"Host", "localhost.example"}, {"Host", "127.0.0.1.example"},
	} {
		expectEverywhere(t, p, http.StatusForbidden, foreign...)
	}
	detail, _ := send(t, p, "GET /api/dashboard/query?hash=0x0", "Origin", "http://foreign.example")
	expect(t, "a query's details", detail, "403")
	code, _ := send(t, p, "GET /", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
	expect(t, "a link to the page", code, "200")
}

func TestTokenGuardsAllButHealth(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(file, []byte("\uFEFF"+token+"\r\n"), 0o600))
	p := demoSite(t, "--http-token-file", file)
	for _, wrong := range []string{"", "Bearer", "Bearer " + token[1:], "Bearer " + token + "x", token, "Basic bWU6d3Jvbmc="} {
		expectEverywhere(t, p, http.StatusUnauthorized, "Authorization", wrong)
	}
	expectEverywhere(t, p, http.StatusOK, "Authorization", "Bearer "+token)
	expectEverywhere(t, p, http.StatusOK, "Authorization", "bearer  "+token, "Host", "cache.example")
	expectEverywhere(t, p, http.StatusForbidden, "Authorization", "Bearer "+token, "Origin", "http://foreign.example")
	_, health := send(t, p, "GET /healthz", "Host", "cache.example")
	expect(t, "/healthz", health, "ok\n")
	if strings.Contains(p.Log(), token) {
		t.Error("the token is in the log")
	}
}

// The refusal comes before the port is opened, so these addresses see no traffic.
func TestRefusesToStartUnguarded(t *testing.T) {
	for flags, want := range map[string]string{
		"--http=0.0.0.0:0":                   "0.0.0.0:0 is not a loopback address, so a token is needed: give --http-token",
		"--http=:0":                          "not a loopback address",
		"--http=[::]:0":                      "not a loopback address",
		"--http-token=short":                 "at least 16 characters",
		"--http-token-file=missing":          "--http-token-file: open missing",
		"--http-token=a --http-token-file=b": "not both",
	} {
		process := testbed.Launch(t, append([]string{"demo", "--sales-rows=1", "--data-dir", t.TempDir(),
			"--listen=127.0.0.1:0", "--backend-listen=127.0.0.1:0", "--http=127.0.0.1:0"}, strings.Fields(flags)...)...)
		expect(t, "the exit code with "+flags, process.ExitCode(t), "1")
		mentions(t, process.Log(), want)
	}
}
