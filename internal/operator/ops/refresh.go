package ops

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tdscache/tdscache/internal/refresh"
)

type refreshed struct {
	invalidation
	// Warm says that no entry is left cold.
	Warm bool `json:"warm"`
	refresh.Report
}

// refresh invalidates first, since the job may be the only one who knows of its writes.
func (s *Site) refresh(w http.ResponseWriter, r *http.Request) {
	if s.vitals.Refresh == nil {
		refuse(w, http.StatusConflict, "this proxy was started without --refresh; nothing was invalidated")
		return
	}
	body, ok := s.void(w, r)
	if !ok {
		return
	}
	// The caller decides how long to wait. The refreshes go on if it hangs up.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	report, err := s.vitals.Refresh(r.Context(), body.Database, body.Tables)
	if err != nil {
		refuse(w, http.StatusServiceUnavailable, "the results are void, but may not be warm yet: "+err.Error())
		return
	}
	_ = answer(w, http.StatusOK).Encode(refreshed{body, report.Failed == 0, report})
}

func (m scrape) refreshes(stats *refresh.Stats) {
	if stats == nil {
		return
	}
	for outcome, count := range map[string]int64{"stored": stats.Stored, "gave_way": stats.GaveWay, "refused": stats.Refused, "failed": stats.Failed} {
		m.counter("refreshes_total", "Refreshes, by how they ended.", float64(count), prometheus.Labels{"outcome": outcome})
	}
	m.counter("refreshes_used_total", "Refreshed entries that have since hit on this node.", float64(stats.Used), nil)
	m.gauge("refresh_watched_entries", "Entries that would be refreshed if their tables changed now.", float64(stats.Watched), nil)
}
