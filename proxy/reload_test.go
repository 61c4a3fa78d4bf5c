package proxy

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/invalidation"
)

func reloadable(t *testing.T) (*Server, Config) {
	t.Helper()
	config := DefaultConfig()
	config.Backend, config.DataDir, config.Logger = "sqlserver://monitor:x@127.0.0.1:1", t.TempDir(), slog.New(slog.DiscardHandler)
	s, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Shutdown(t.Context()) })
	return s, config
}

func TestAReloadMakesRoomForAPolicysLargerResults(t *testing.T) {
	s, config := reloadable(t)
	claim := s.memory.Claim()
	if claim.Grow(1 << 30) {
		t.Fatal("the budget has room from the start")
	}
	config.Policies = []Policy{{Logins: []string{"export"}, Adjust: func(c *Caching) { c.Policy.MaxResultBytes = 1 << 30 }}}
	if err := s.Reload(config); err != nil || !claim.Grow(1<<30) {
		t.Errorf("no room after the reload: %v", err)
	}
}

func TestAReloadCannotGiveAFleetAnUnsafeSource(t *testing.T) {
	s, config := reloadable(t)
	s.config.Storage.Redis = "redis://unused" // The file no longer names it, but the node is still in the fleet.
	config.Caching.Changes, config.Policies = invalidation.Proxy, []Policy{{Cache: new(true)}}
	if err := s.Reload(config); err == nil || !strings.Contains(err.Error(), "--redis") {
		t.Errorf("got %v", err)
	}
	if s.Caches("dw") || s.planner.Settings().Caching.Changes != invalidation.Auto {
		t.Error("a refused reload has changed something")
	}
}
