// Package insights_test tests, through the real binary, what an operator sees: the
// queryinsights views, explain, and the HTTP side with its page.
package insights_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	requests = "queryinsights.exec_requests_history"
	sessions = "queryinsights.exec_sessions_history"

	total  = testbed.Total
	stores = testbed.Stores
	// byClock fails both rule sets, and ranked only Fabric's.
	byClock = "SELECT COUNT(*) AS n FROM dbo.sales WHERE sold < GETDATE()"
	ranked  = "SELECT id, RANK() OVER (ORDER BY id) AS place FROM dbo.stores ORDER BY id"
)

func app(name string) testbed.Option { return testbed.With("app name", name) }

// expect compares a value, as it prints, with want.
func expect[T any](t *testing.T, what string, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("%s\n got %s\nwant %s", what, text, want)
	}
}

func expectRows(t *testing.T, c *testbed.Conn, query, want string, args ...any) {
	t.Helper()
	expect(t, query, c.Query(query, args...).Rows(), want)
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

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func getJSON[T any](t *testing.T, p *testbed.Proxy, path string) T {
	t.Helper()
	_, body := p.Get(t, path)
	return decode[T](t, body)
}
