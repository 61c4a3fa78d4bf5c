package ops

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/insights"
	"github.com/tdscache/tdscache/internal/vitals"
)

// These bound the work that any number of open pages can cause.
const (
	dashboardLife  = 2 * time.Second
	recentWindow   = time.Hour
	recentRequests = 100_000

	shownQueries = 10
	shownAdvice  = 8
	shownTables  = 200
)

// dashboard is the page's data, and no stable API.
type dashboard struct {
	Now     time.Time `json:"now"`
	Status  status    `json:"status"`
	StepMS  int64     `json:"step_ms"`
	Series  []point   `json:"series"`
	Reasons []reason  `json:"reasons"`

	Recent recent `json:"recent"`

	Tables     []vitals.Table `json:"tables"`
	TableCount int            `json:"table_count"`
}

type point struct {
	Start         int64 `json:"t"` // Unix milliseconds
	Hit           total `json:"hit"`
	Miss          total `json:"miss"`
	NotApplicable total `json:"not_applicable"`
}

type total struct {
	Count int64   `json:"n"`
	MS    float64 `json:"ms"`
}

type reason struct {
	Rule        string `json:"rule"`
	Explanation string `json:"explanation"`
	Requests    int64  `json:"requests"`
}

type recent struct {
	Requests int       `json:"requests"`
	Since    time.Time `json:"since,omitzero"`
	Queries  []query   `json:"queries"`
	Advice   []advice  `json:"advice"`
	Problem  string    `json:"problem,omitempty"`
}

type query struct {
	Hash    string  `json:"hash"`
	Command string  `json:"command"`
	Runs    int64   `json:"runs"`
	Hits    int64   `json:"hits"`
	SpentMS float64 `json:"spent_ms"`
	SavedMS float64 `json:"saved_ms"`
}

type advice struct {
	Database string  `json:"database"`
	Cause    string  `json:"cause"`
	Subject  string  `json:"subject"`
	Cure     string  `json:"cure"`
	Example  string  `json:"example"`
	Requests int64   `json:"requests"`
	LostMS   float64 `json:"lost_ms"`
}

type dashboardCache struct {
	mu     sync.Mutex
	latest *dashboard // immutable
	made   time.Time
}

func (c *dashboardCache) get(now func() time.Time, build func() *dashboard) *dashboard {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil || now().Sub(c.made) >= dashboardLife {
		c.latest = build()
		c.made = now() // after the work, so that slow work is not done back to back
	}
	return c.latest
}

func (s *Site) serveDashboard(w http.ResponseWriter, _ *http.Request) {
	_ = answer(w, http.StatusOK).Encode(s.dashboard.get(time.Now, s.buildDashboard))
}

func (s *Site) buildDashboard() *dashboard {
	snapshot := s.vitals.History.Snapshot()
	d := &dashboard{Now: time.Now(), Status: s.status(&snapshot), StepMS: insights.SeriesStep.Milliseconds(), Reasons: reasons(&snapshot), Recent: s.recent()}
	for _, p := range snapshot.Series {
		of := func(o insights.Outcome) total { return total{p.Outcomes[o].Count, milliseconds(p.Outcomes[o].Elapsed)} }
		d.Series = append(d.Series, point{p.Start.UnixMilli(), of(insights.Hit), of(insights.Created), of(insights.NotApplicable)})
	}
	tables := s.vitals.Tables()
	slices.SortFunc(tables, func(a, b vitals.Table) int {
		return cmp.Or(cmp.Compare(b.Problem, a.Problem), b.Changed.Truncate(time.Second).Compare(a.Changed.Truncate(time.Second)),
			cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})
	d.Tables, d.TableCount = first(shownTables, tables), len(tables)
	return d
}

func reasons(snapshot *insights.Snapshot) (list []reason) {
	for _, rule := range eligibility.AllRules() {
		if n := snapshot.Rules[rule][insights.Created].Count + snapshot.Rules[rule][insights.NotApplicable].Count; n > 0 {
			list = append(list, reason{rule.String(), rule.Explanation(), n})
		}
	}
	slices.SortStableFunc(list, func(a, b reason) int { return cmp.Compare(b.Requests, a.Requests) })
	return list
}

func (s *Site) recent() recent {
	// Every open page shares the answer, so no one request may cancel it.
	digest, err := s.vitals.History.Digest(context.Background(), recentWindow, recentRequests)
	if err != nil {
		return recent{Problem: "The history cannot be read: " + err.Error()}
	}
	r := recent{Requests: digest.Requests, Since: digest.Since}
	for _, q := range first(shownQueries, digest.Queries) {
		r.Queries = append(r.Queries, query{q.Hash, q.Command, q.Runs, q.Hits, milliseconds(q.Elapsed), milliseconds(q.Saved)})
	}
	for _, a := range first(shownAdvice, digest.Advice) {
		r.Advice = append(r.Advice, advice{a.Database, a.Cause, a.Subject, a.Cure, a.Example, a.Requests, milliseconds(a.Lost)})
	}
	return r
}

func first[T any](n int, list []T) []T { return list[:min(n, len(list))] }
