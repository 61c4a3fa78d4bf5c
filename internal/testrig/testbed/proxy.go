package testbed

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// Proxy is a running tdscache serve or tdscache demo.
type Proxy struct {
	*Process
	// Listen is where clients connect, and URL the root of the status site, without
	// the last slash. Both change with Start.
	Listen, URL string
	DataDir     string

	backend *Backend
	args    []string
	history *Conn // opened on first use
	owner   testing.TB
}

// Serve starts a proxy with the product's own defaults and caching off. The
// option, which may be nil, changes its --backend.
func (b *Backend) Serve(t testing.TB, monitor Option, flags ...string) *Proxy {
	t.Helper()
	p := newProxy(t, slices.Concat([]string{"serve", "--backend", b.DSN(With("app name", monitorApp), monitor)}, flags))
	p.backend = b
	return p
}

// Demo starts tdscache demo, and returns it with its own warehouse.
func Demo(t testing.TB, flags ...string) (*Proxy, *Backend) {
	t.Helper()
	p := newProxy(t, slices.Concat([]string{"demo", "--backend-listen", anyPort}, flags))
	p.backend = &Backend{Platform: Embedded, Database: "demo", admin: demoAdmin(p.Await(t, `The warehouse is listening on (\S+)\n`))}
	return p, p.backend
}

// Embedding stands for a proxy that the test runs in its own process. It has no Process and no status site.
func (b *Backend) Embedding(t testing.TB, listen string) *Proxy {
	return &Proxy{Listen: listen, backend: b, owner: t}
}

const anyPort = "127.0.0.1:0"

func newProxy(t testing.TB, args []string) *Proxy {
	t.Helper()
	p := &Proxy{DataDir: t.TempDir(), owner: t}
	p.args = slices.Insert(args, 1, "--listen", anyPort, "--http", anyPort, "--data-dir", p.DataDir)
	p.Start(t)
	return p
}

// Start runs the proxy again after Stop or Kill, on the same data folder, with any further flags.
func (p *Proxy) Start(t testing.TB, flags ...string) {
	t.Helper()
	p.Process, p.history = Launch(t, slices.Concat(p.args, flags)...), nil
	p.Listen = p.Await(t, `tdscache is listening on (\S+)\n`)
	p.URL = p.Await(t, `Its status is at (http://\S+)/\n`)
}

// Through is the Option that sends a connection to the proxy.
func (p *Proxy) Through(target *Target) {
	target.Addr = p.Listen
	target.Params.Set("trustservercertificate", "true")
}

// Enable turns caching on for the test's database.
func (p *Proxy) Enable(t testing.TB) {
	t.Helper()
	c := p.backend.Connect(t, p.Through)
	defer c.Close()
	c.Exec("ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON")
}

// Get returns the status code and body of a page of the status site.
func (p *Proxy) Get(t testing.TB, path string) (int, string) {
	t.Helper()
	return p.request(t, http.MethodGet, path, "")
}

// Post sends JSON to the API, and expects success.
func (p *Proxy) Post(t testing.TB, path, body string) string {
	t.Helper()
	code, answer := p.request(t, http.MethodPost, path, body)
	if code/100 != 2 {
		t.Fatalf("POST %s %s: %d %s", path, body, code, answer)
	}
	return answer
}

func (p *Proxy) request(t testing.TB, method, path, body string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, p.URL+path, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: WaitLimit}).Do(request)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(answer)
}
