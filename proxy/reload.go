package proxy

import "github.com/tdscache/tdscache/internal/planner"

// Reload applies config's Caching, Databases, Policies, ExcludedLogins, ExcludedApplications and
// Observe to every later request, and ignores its other fields. Sessions stay open, and entries are
// kept, but for those of a database that it turns off. After an error nothing has changed.
func (s *Server) Reload(config Config) error {
	config.Storage, config.MemoryBytes = s.config.Storage, s.config.MemoryBytes
	if err := config.checkFleet(); err != nil {
		return err
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	var cached []string
	for name := range s.planner.Databases() {
		if s.Caches(name) {
			cached = append(cached, name)
		}
	}
	s.memory.Resize(config.workingBytes())
	// The settings go first, so that no database is turned on under the former ones.
	next := config.settings()
	s.planner.ChangeSettings(func(settings *planner.Settings) {
		next.Bypass = settings.Bypass
		*settings = next
	})
	s.switches.Impose(config.imposer())
	s.history.NoteReload()
	for _, name := range cached {
		if !s.Caches(name) {
			s.drop(name)
		}
	}
	return nil
}
