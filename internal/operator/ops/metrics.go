package ops

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/cost"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/operator/vitals"
)

var outcomeLabels = [...]string{insights.NotApplicable: "not_applicable", insights.Created: "miss", insights.Hit: "hit"}

func (s *Site) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), prometheus.CollectorFunc(s.collect))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collect takes every label's value from a list in the code, never from a request or a database.
func (s *Site) collect(out chan<- prometheus.Metric) {
	m, snapshot, status := scrape(out), s.vitals.History.Snapshot(), s.vitals.Status()
	m.gauge("build_info", "Always 1, with the version as a label.", 1, prometheus.Labels{"version": s.options.Version})
	m.gauge("sessions", "Client connections that are logged in.", float64(snapshot.OpenSessions), nil)
	m.gauge("bypass", "1 while the bypass switch stops serving.", oneIf(status.Bypass), nil)
	m.gauge("observe", "1 under --observe.", oneIf(status.Observe), nil)
	m.requests(&snapshot)
	m.cost(&snapshot)
	m.cache(snapshot.Stats)
	m.refreshes(status.Refresh)
	m.counter("audits_total", "Hits that were run again and compared.", float64(status.Audits.Runs), nil)
	m.counter("audit_differences_total", "Audited hits that were wrong, each of which has dropped a change source.", float64(status.Audits.Differences), nil)
	for _, tier := range status.Tiers {
		m.tier(tier)
	}
	m.gauge("history_size_bytes", "Size of the history.", float64(snapshot.HistoryBytes), nil)
	m.gauge("history_durable", "0 if the history is kept in memory only.", oneIf(snapshot.Durable), nil)
	m.counter("history_rows_dropped_total", "Requests that the history lost to a full disk or a backlog.", float64(snapshot.Dropped), nil)
}

func (m scrape) requests(snapshot *insights.Snapshot) {
	for outcome, histogram := range snapshot.Outcomes {
		labels := prometheus.Labels{"outcome": outcomeLabels[outcome]}
		m.counter("requests_total", "Finished requests.", float64(histogram.Count), labels)
		m.histogram("request_duration_seconds", "Time from a request's arrival to the end of its reply.", histogram, labels)
	}
	for _, rule := range eligibility.AllRules() {
		missed, refused := snapshot.Rules[rule][insights.Created], snapshot.Rules[rule][insights.NotApplicable]
		labels := prometheus.Labels{"reason": rule.String()}
		m.counter("unserved_requests_total", "Requests that were not hits, by the rule that says why.", float64(missed.Count+refused.Count), labels)
		m.counter("unserved_seconds_total", "Time spent on requests that were not hits.", (missed.Elapsed + refused.Elapsed).Seconds(), labels)
	}
	m.counter("backend_saved_seconds_total", "For every hit, the time that the backend took to compute the result.", snapshot.Saved.Seconds(), nil)
	m.counter("observed_hits_total", "Requests that would have hit, under --observe.", float64(snapshot.WouldHaveHit), nil)
	m.counter("observed_differences_total", "Would-be hits whose answer differed from the backend's.", float64(snapshot.AnswersDiffered), nil)
	m.counter("observed_saved_seconds_total", "Backend time that the would-be hits would have saved.", snapshot.WouldHaveSaved.Seconds(), nil)
}

func (m scrape) cost(snapshot *insights.Snapshot) {
	for kind, total := range snapshot.Stats.Cost {
		labels := prometheus.Labels{"kind": cost.Kind(kind).String()}
		m.counter("proxy_requests_total", "Requests that the proxy itself sent to the backend.", float64(total.Requests), labels)
		m.counter("proxy_seconds_total", "Time of the requests that the proxy itself sent to the backend.", total.Elapsed.Seconds(), labels)
	}
	m.gauge("backend_net_saved_seconds", "Time that hits saved, less that of the proxy's own requests.", snapshot.NetSaved().Seconds(), nil)
}

func (m scrape) cache(stats insights.Stats) {
	m.counter("fills_total", "Results stored.", float64(stats.Fills), nil)
	m.counter("invalidations_total", "Stored results that were found outdated.", float64(stats.Invalidations), nil)
	m.counter("probes_total", "Freshness probes sent to the backend.", float64(stats.Probes), nil)
	const help = "Lookups of catalog facts. A miss asks the backend."
	m.counter("catalog_lookups_total", help, float64(stats.CatalogHits), prometheus.Labels{"outcome": "hit"})
	m.counter("catalog_lookups_total", help, float64(stats.CatalogMisses), prometheus.Labels{"outcome": "miss"})
}

func (m scrape) tier(tier vitals.Tier) {
	labels := prometheus.Labels{"tier": tier.Name}
	m.gauge("tier_up", "0 while a tier cannot be reached.", oneIf(!tier.Down), labels)
	if tier.Loads != nil {
		m.counter("tier_loads_total", "Results brought into memory from a tier.", float64(*tier.Loads), labels)
	}
	if tier.Usage == nil {
		return
	}
	m.gauge("tier_entries", "Results in a tier.", float64(tier.Entries), labels)
	m.gauge("tier_size_bytes", "Size of the results in a tier.", float64(tier.Bytes), labels)
	m.gauge("tier_capacity_bytes", "Limit of a tier's size.", float64(tier.Capacity), labels)
	m.counter("tier_evictions_total", "Results that left a tier to make room.", float64(tier.Evictions), labels)
}

// scrape receives the metrics of one request to /metrics.
type scrape chan<- prometheus.Metric

func describe(name, help string, labels prometheus.Labels) *prometheus.Desc {
	return prometheus.NewDesc("tdscache_"+name, help, nil, labels)
}

func (m scrape) counter(name, help string, value float64, labels prometheus.Labels) {
	m <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.CounterValue, value)
}

func (m scrape) gauge(name, help string, value float64, labels prometheus.Labels) {
	m <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.GaugeValue, value)
}

func (m scrape) histogram(name, help string, h insights.Histogram, labels prometheus.Labels) {
	buckets := map[float64]uint64{}
	var within uint64
	for i, bound := range insights.LatencyBounds {
		within += uint64(h.Buckets[i])
		buckets[bound.Seconds()] = within
	}
	m <- prometheus.MustNewConstHistogram(describe(name, help, labels), uint64(h.Count), h.Elapsed.Seconds(), buckets)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
