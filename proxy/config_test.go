package proxy

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/demo"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
)

// embed runs a proxy in this process in front of a demo, and returns a client of each.
func embed(t testing.TB, config Config) (proxied, direct *tdstest.Client) {
	_, proxied, direct = embedServer(t, config)
	return proxied, direct
}

func embedServer(t testing.TB, config Config) (_ *Server, proxied, direct *tdstest.Client) {
	warehouse, err := demo.Start(t.Context(), demo.Options{Listen: "127.0.0.1:0", SalesRows: 100})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { warehouse.Close() })
	config.Backend, config.DataDir, config.Logger = warehouse.DSN(), t.TempDir(), slog.New(slog.DiscardHandler)
	server, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Shutdown(context.Background()) })
	login := tdstest.Options{Password: "demo", Database: "demo"}
	proxied = tdstest.Dial(t, listener.Addr().String(), login)
	proxied.Exec("ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON")
	return server, proxied, tdstest.Dial(t, warehouse.Addr().String(), login)
}

const hitMessage = "Result set cache was used"

func TestZeroLimitsGetTheirDefaults(t *testing.T) {
	c, _ := embed(t, Config{HitMessage: true})
	const query = "SELECT COUNT(*) FROM dbo.sales"
	if first, second := c.Exec(query), c.Exec(query); first.HasMessage(hitMessage) || !second.HasMessage(hitMessage) || second.Text() != "100" {
		t.Errorf("want a miss and then a hit of 100, got %x and %x", first.Raw, second.Raw)
	}
	if history := c.Exec("SELECT COUNT(*) FROM queryinsights.exec_requests_history WHERE result_cache_hit = 2"); history.Text() != "1" {
		t.Errorf("the history has %s hits", history.Text())
	}
	if _, err := New(Config{Backend: "sqlserver://127.0.0.1:1", DataDir: t.TempDir(), MaxConnections: -1}); err == nil {
		t.Error("a negative limit was accepted")
	}
}

func TestNoClockStretchesTheStalenessBound(t *testing.T) {
	const bound, query = 20 * time.Millisecond, "SELECT MAX(quantity) FROM dbo.sales"
	start := time.Now()
	for name, now := range map[string]func() time.Time{
		"slow":    func() time.Time { return time.Now().Add(-time.Minute) },
		"stopped": func() time.Time { return start },
	} {
		config := Config{Now: now, HitMessage: true, Caching: Caching{MaxStaleness: bound}}
		c, direct := embed(t, config)
		if c.Exec(query); !c.Exec(query).HasMessage(hitMessage) {
			t.Errorf("%s: no hit", name)
		}
		direct.Exec("UPDATE dbo.sales SET quantity = 777 WHERE id = 1")
		time.Sleep(bound)
		if got := c.Exec(query); got.Text() != "777" || got.HasMessage(hitMessage) {
			t.Errorf("%s: got %s after the bound", name, got.Text())
		}
	}
}
