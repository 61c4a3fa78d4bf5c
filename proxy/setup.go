package proxy

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/operator/vitals"
)

// inForce feeds queryinsights.result_cache_advice.
func (s *Server) inForce(database string) insights.InForce {
	now := s.planner.InForce(database)
	platform, known := s.monitor.KnownPlatform()
	now.Babelfish, now.ChangeStream, now.Refresh = known && platform == catalog.Babelfish, s.config.ChangeStream != "", vitals.Of(s).Refresh != nil
	return now
}

// reach lists the backend's databases.
func (s *Server) reach(ctx context.Context) ([]string, error) {
	// The backend may have been down when the proxy started.
	if _, err := s.monitor.Platform(ctx); err != nil {
		return nil, err
	}
	return s.monitor.Databases(ctx)
}

var systemDatabases = []string{"master", "model", "msdb", "tempdb"}

func (s *Server) setup(listed []string) (setup vitals.Setup) {
	s.mu.Lock()
	for _, listener := range s.listeners {
		setup.Listen = append(setup.Listen, listener.Addr().String())
	}
	s.mu.Unlock()

	settings, seen := s.planner.Settings(), map[string]bool{}
	for _, name := range slices.Concat(listed, slices.Collect(maps.Keys(s.planner.Databases())), s.switches.Enabled()) {
		folded, caching := strings.ToLower(name), settings.Of(name)
		d := vitals.Database{
			Name: name, On: s.Caches(name), Extended: caching.Policy.Rules == eligibility.Extended,
			MaxStalenessMS: caching.MaxStaleness.Seconds() * 1000,
		}
		if seen[folded] || !d.On && slices.Contains(systemDatabases, folded) {
			continue
		}
		_, d.Imposed = s.switches.Imposed(name)
		for _, policy := range settings.Policies {
			// A section's "cache: true" is a policy too, which has no name and changes no setting.
			if policy.AppliesIn(name) && (policy.Name != "" || !policy.NamesOnlyDatabases()) {
				d.Policies++
			}
		}
		seen[folded], setup.Databases = true, append(setup.Databases, d)
	}
	return setup
}
