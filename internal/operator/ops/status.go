package ops

import (
	"net/http"
	"time"

	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/operator/vitals"
)

type status struct {
	Version       string    `json:"version"`
	Started       time.Time `json:"started"`
	UptimeSeconds int64     `json:"uptime_seconds"`
	vitals.Status
	Sessions int           `json:"sessions"`
	Requests requestCounts `json:"requests"`
	SavedMS  float64       `json:"backend_time_saved_ms"`
	Proxy    proxyCost     `json:"proxy_cost"`
	NetMS    float64       `json:"net_time_saved_ms"`
	// BackendMS is what all requests would have taken without the cache. NetShare is NetMS over that, or nil before any.
	BackendMS float64       `json:"uncached_backend_time_ms"`
	NetShare  *float64      `json:"net_share_saved,omitempty"`
	Observed  *observed     `json:"observed,omitempty"`
	History   historyStatus `json:"history"`
}

type requestCounts struct {
	Hit           int64 `json:"hit"`
	Miss          int64 `json:"miss"`
	NotApplicable int64 `json:"not_applicable"`
}

type proxyCost struct {
	Requests int64   `json:"requests"`
	MS       float64 `json:"time_ms"`
}

type observed struct {
	Hits        int64   `json:"hits"`
	Differences int64   `json:"differences"`
	SavedMS     float64 `json:"backend_time_saved_ms"`
}

type historyStatus struct {
	Bytes   int64 `json:"bytes"`
	Dropped int64 `json:"rows_dropped"`
	Durable bool  `json:"durable"`
}

func (s *Site) serveStatus(w http.ResponseWriter, _ *http.Request) {
	snapshot := s.vitals.History.Snapshot()
	_ = answer(w, http.StatusOK).Encode(s.status(&snapshot))
}

func (s *Site) status(snapshot *insights.Snapshot) status {
	outcomes, own := &snapshot.Outcomes, snapshot.Stats.Cost.Sum()
	now := status{
		Version: s.options.Version, Started: snapshot.Started.UTC(), UptimeSeconds: int64(time.Since(snapshot.Started).Seconds()),
		Status: s.vitals.Status(), Sessions: snapshot.OpenSessions, SavedMS: milliseconds(snapshot.Saved),
		Proxy: proxyCost{own.Requests, milliseconds(own.Elapsed)}, NetMS: milliseconds(snapshot.NetSaved()),
		Requests: requestCounts{outcomes[insights.Hit].Count, outcomes[insights.Created].Count, outcomes[insights.NotApplicable].Count},
		History:  historyStatus{snapshot.HistoryBytes, snapshot.Dropped, snapshot.Durable},
	}
	if now.BackendMS = milliseconds(snapshot.BackendTime()); now.BackendMS > 0 {
		now.NetShare = new(now.NetMS / now.BackendMS)
	}
	if now.Observe {
		now.Observed = &observed{snapshot.WouldHaveHit, snapshot.AnswersDiffered, milliseconds(snapshot.WouldHaveSaved)}
	}
	return now
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
