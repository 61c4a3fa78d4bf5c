package ops

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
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

	// A page asks for as much of each list as it shows, up to longestList.
	longestList  = 1000
	defaultList  = 200
	keptSubjects = 5
	previewRunes = 400
)

// dashboard is the page's data, and no stable API.
type dashboard struct {
	Now      time.Time `json:"now"`
	Status   status    `json:"status"`
	StepMS   int64     `json:"step_ms"`
	BoundsMS []float64 `json:"bounds_ms"`
	Series   []point   `json:"series"`
	Reasons  []reason  `json:"reasons"`

	// BackendProblem says why the backend did not answer its last check, if it did not.
	BackendProblem string `json:"backend_problem,omitempty"`
	vitals.Setup
	DatabaseCount int `json:"database_count"`

	Recent recent `json:"recent"`

	Tables     []vitals.Table `json:"tables"`
	TableCount int            `json:"table_count"`
}

type point struct {
	Start         int64 `json:"t"` // Unix milliseconds
	Hit           total `json:"hit"`
	Miss          total `json:"miss"`
	NotApplicable total `json:"not_applicable"`
	WouldHaveHit  int64 `json:"would_have_hit,omitempty"`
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

	QueryCount  int `json:"query_count"`
	AdviceCount int `json:"advice_count"`
}

type query struct {
	Hash    string  `json:"hash"`
	Command string  `json:"command"` // in a list, only its start
	Cause   string  `json:"cause,omitempty"`
	Runs    int64   `json:"runs"`
	Hits    int64   `json:"hits"`
	SpentMS float64 `json:"spent_ms"`
	SavedMS float64 `json:"saved_ms"`
}

// advice is that for one cause and cure, in any database.
type advice struct {
	Cause        string   `json:"cause"`
	Subjects     []string `json:"subjects,omitempty"` // the costliest
	MoreSubjects int      `json:"more_subjects,omitempty"`
	Database     string   `json:"database"` // of Example, like Hash
	Hash         string   `json:"hash"`
	Cure         string   `json:"cure"`
	Example      string   `json:"example"`
	Requests     int64    `json:"requests"`
	LostMS       float64  `json:"lost_ms"`
}

type dashboardCache struct {
	mu     sync.Mutex
	latest *dashboard // immutable
	made   time.Time

	outdated atomic.Bool // It is set without mu, so that no button waits for a build.
}

func (c *dashboardCache) get(now func() time.Time, build func() *dashboard) *dashboard {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outdated.Swap(false) || c.latest == nil || now().Sub(c.made) >= dashboardLife {
		c.latest = build()
		c.made = now() // after the work, so that slow work is not done back to back
	}
	return c.latest
}

// shownAtOnce wraps a route that changes something, so that the page which called it does not show the state from before.
func (s *Site) shownAtOnce(change http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		change(w, r)
		s.dashboard.outdated.Store(true)
	}
}

func (s *Site) serveDashboard(w http.ResponseWriter, r *http.Request) {
	asked := func(list string) int {
		n, err := strconv.Atoi(r.URL.Query().Get(list))
		if err != nil || n < 1 {
			return defaultList
		}
		return n
	}
	d := *s.dashboard.get(time.Now, s.buildDashboard)
	d.Tables, d.Databases = first(asked("tables"), d.Tables), first(asked("databases"), d.Databases)
	d.Recent.Queries, d.Recent.Advice = first(asked("queries"), d.Recent.Queries), first(asked("advice"), d.Recent.Advice)
	_ = answer(w, http.StatusOK).Encode(d)
}

func (s *Site) buildDashboard() *dashboard {
	databases, problem := s.backend.latest()
	snapshot := s.vitals.History.Snapshot()
	d := &dashboard{
		Now: time.Now(), Status: s.status(&snapshot), StepMS: insights.SeriesStep.Milliseconds(), Reasons: reasons(&snapshot),
		Recent: s.recent(), Setup: s.vitals.Setup(databases), BackendProblem: problem,
	}
	slices.SortFunc(d.Databases, func(a, b vitals.Database) int {
		return cmp.Or(cmp.Compare(oneIf(b.On), oneIf(a.On)), cmp.Compare(a.Name, b.Name))
	})
	d.Databases, d.DatabaseCount = first(longestList, d.Databases), len(d.Databases)
	for _, bound := range insights.LatencyBounds {
		d.BoundsMS = append(d.BoundsMS, milliseconds(bound))
	}
	for _, p := range snapshot.Series {
		d.Series = append(d.Series, point{
			p.Start.UnixMilli(), totalOf(p.Outcomes[insights.Hit]), totalOf(p.Outcomes[insights.Created]), totalOf(p.Outcomes[insights.NotApplicable]),
			p.WouldHaveHit,
		})
	}
	tables := s.vitals.Tables()
	slices.SortFunc(tables, func(a, b vitals.Table) int {
		return cmp.Or(cmp.Compare(b.Problem, a.Problem), cmp.Compare(b.Note, a.Note), b.Changed.Truncate(time.Second).Compare(a.Changed.Truncate(time.Second)),
			cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})
	d.Tables, d.TableCount = first(longestList, tables), len(tables)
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
	merged := byCure(digest.Advice)
	r := recent{
		Requests: digest.Requests, Since: digest.Since,
		Advice: first(longestList, merged), AdviceCount: len(merged), QueryCount: len(digest.Queries),
	}
	for _, q := range first(longestList, digest.Queries) {
		q.Command = preview(q.Command)
		r.Queries = append(r.Queries, queryOf(q))
	}
	return r
}

func queryOf(q insights.QuerySummary) query {
	return query{q.Hash, q.Command, q.Cause, q.Runs, q.Hits, milliseconds(q.Elapsed), milliseconds(q.Saved)}
}

func preview(command string) string {
	if runes := []rune(command); len(runes) > previewRunes {
		return string(runes[:previewRunes]) + "…"
	}
	return command
}

// byCure takes and returns advice with the most lost time first.
func byCure(rows []insights.Advice) (list []advice) {
	places, listed := map[[2]string]int{}, map[[3]string]bool{}
	for _, row := range rows {
		i, known := places[[2]string{row.Cause, row.Cure}]
		if !known {
			i, places[[2]string{row.Cause, row.Cure}] = len(list), len(list)
			list = append(list, advice{Cause: row.Cause, Cure: row.Cure, Database: row.Database, Hash: row.Hash, Example: preview(row.Example)})
		}
		a, subject := &list[i], [3]string{row.Cause, row.Cure, row.Subject}
		a.Requests, a.LostMS = a.Requests+row.Requests, a.LostMS+milliseconds(row.Lost)
		switch {
		case row.Subject == "" || listed[subject]:
		case len(a.Subjects) < keptSubjects:
			a.Subjects = append(a.Subjects, row.Subject)
		default:
			a.MoreSubjects++
		}
		listed[subject] = true
	}
	slices.SortStableFunc(list, func(a, b advice) int { return cmp.Compare(b.LostMS, a.LostMS) })
	return list
}

func first[T any](n int, list []T) []T { return list[:min(n, len(list))] }
