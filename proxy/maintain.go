package proxy

import (
	"time"

	"github.com/tdscache/tdscache/internal/disk"
)

// maintain says at once if the monitor cannot log in, and then looks after memory.
func (s *Server) maintain() {
	platform, err := s.monitor.Platform(s.ctx)
	switch {
	case s.ctx.Err() != nil:
	case err != nil:
		s.config.Logger.Warn("the monitor cannot log in to the backend; nothing is cached until it can", "backend", s.backend.String(), "error", err)
	default:
		s.platform.Store(&platform)
		s.config.Logger.Info("connected to the backend", "backend", s.backend.String(), "platform", platform.String())
	}
	sweep := time.NewTicker(disk.SweepInterval)
	defer sweep.Stop()
	share := time.NewTicker(time.Second)
	defer share.Stop()
	for {
		select {
		case <-share.C:
			s.memo.Resize(s.memoBytes())
		case <-sweep.C:
			s.lower.Sweep()
			s.cache.Sweep(s.config.Now())
		case <-s.ctx.Done():
			return
		}
	}
}

// memoBytes lends the analyses memory that results leave free, since many small results need as many analyses.
func (s *Server) memoBytes() int64 {
	results := s.cache.Usage()
	return max(results.Capacity/8, 32<<20) + min(results.Bytes, results.Capacity-results.Bytes)
}
