package proxy

import (
	"github.com/tdscache/tdscache/internal/planner"
)

// Reload applies config's Caching, Databases, Policies, ExcludedLogins, ExcludedApplications and
// Observe to every later request, and ignores its other fields. Sessions stay open, and entries
// are kept. After an error nothing has changed.
func (s *Server) Reload(config Config) error {
	config.Storage, config.MemoryBytes = s.config.Storage, s.config.MemoryBytes
	if err := config.checkFleet(); err != nil {
		return err
	}
	next := config.settings()
	s.planner.ChangeSettings(func(settings *planner.Settings) {
		next.Bypass = settings.Bypass
		*settings = next
		s.memory.Resize(config.workingBytes())
	})
	return nil
}
