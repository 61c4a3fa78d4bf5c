package ops

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/operator/vitals"
)

// These bound the work that any number of open pages can cause.
const (
	dashboardLife  = 2 * time.Second
	recentWindow   = time.Hour
	recentRequests = 100_000

	shownQueries  = 10
	shownAdvice   = 5
	shownSubjects = 3
	shownTables   = 200
)

// dashboard is the page's data, and no stable API.
type dashboard struct {
	Now      time.Time `json:"now"`
	Status   status    `json:"status"`
	StepMS   int64     `json:"step_ms"`
	BoundsMS []float64 `json:"bounds_ms"`
	Series   []point   `json:"series"`
	Reasons  []reason  `json:"reasons"`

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
	Count   int64   `json:"n"`
	MS      float64 `json:"ms"`
	Buckets []int64 `json:"buckets,omitempty"`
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

// advice is that for one cause, whose cure is the same in every database.
type advice struct {
	Cause    string   `json:"cause"`
	Subjects []string `json:"subjects,omitempty"` // the costliest
	Database string   `json:"database"`           // of Example
	Cure     string   `json:"cure"`
	Example  string   `json:"example"`
	Requests int64    `json:"requests"`
	LostMS   float64  `json:"lost_ms"`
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
	for _, bound := range insights.LatencyBounds {
		d.BoundsMS = append(d.BoundsMS, milliseconds(bound))
	}
	for _, p := range snapshot.Series {
		d.Series = append(d.Series, point{
			p.Start.UnixMilli(), totalOf(p.Outcomes[insights.Hit]), totalOf(p.Outcomes[insights.Created]), totalOf(p.Outcomes[insights.NotApplicable]),
		})
	}
	tables := s.vitals.Tables()
	slices.SortFunc(tables, func(a, b vitals.Table) int {
		return cmp.Or(cmp.Compare(b.Problem, a.Problem), cmp.Compare(b.Note, a.Note), b.Changed.Truncate(time.Second).Compare(a.Changed.Truncate(time.Second)),
			cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})
	d.Tables, d.TableCount = first(shownTables, tables), len(tables)
	return d
}

func totalOf(h insights.Histogram) total {
	if h.Count == 0 {
		return total{}
	}
	return total{h.Count, milliseconds(h.Elapsed), h.Buckets[:]}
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
	r := recent{Requests: digest.Requests, Since: digest.Since, Advice: first(shownAdvice, byCause(digest.Advice))}
	for _, q := range first(shownQueries, digest.Queries) {
		r.Queries = append(r.Queries, query{q.Hash, q.Command, q.Runs, q.Hits, milliseconds(q.Elapsed), milliseconds(q.Saved)})
	}
	return r
}

// byCause takes and returns advice with the most lost time first.
func byCause(rows []insights.Advice) (list []advice) {
	for _, row := range rows {
		i := slices.IndexFunc(list, func(a advice) bool { return a.Cause == row.Cause })
		if i < 0 {
			i, list = len(list), append(list, advice{Cause: row.Cause, Cure: row.Cure, Database: row.Database, Example: row.Example})
		}
		a := &list[i]
		a.Requests, a.LostMS = a.Requests+row.Requests, a.LostMS+milliseconds(row.Lost)
		if row.Subject != "" && len(a.Subjects) < shownSubjects && !slices.Contains(a.Subjects, row.Subject) {
			a.Subjects = append(a.Subjects, row.Subject)
		}
	}
	slices.SortStableFunc(list, func(a, b advice) int { return cmp.Compare(b.LostMS, a.LostMS) })
	return list
}

func first[T any](n int, list []T) []T { return list[:min(n, len(list))] }
