package refresh

import (
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Call is a load job's request to refresh what it has just invalidated.
type Call struct {
	// ID tells a new call from a question about the progress of an earlier one.
	ID       string `json:"id"`
	Database string `json:"database"`
	// Tables are written as in T-SQL. Without any, the call is for the whole database.
	Tables []string `json:"tables"`
}

// Report is a call's progress.
type Report struct {
	Pending int `json:"pending,omitempty"`
	// Refreshed counts the queries that were run, and Current the entries that somebody else had filled.
	Refreshed int `json:"refreshed"`
	Current   int `json:"current"`
	// Failed counts the entries that are not warm, and Problems gives some of the reasons.
	Failed   int      `json:"failed"`
	Problems []string `json:"problems,omitempty"`
}

// Add takes in another node's report.
func (r *Report) Add(other Report) {
	const maxProblems = 10
	r.Pending, r.Refreshed, r.Current, r.Failed = r.Pending+other.Pending, r.Refreshed+other.Refreshed, r.Current+other.Current, r.Failed+other.Failed
	for _, problem := range other.Problems {
		if len(r.Problems) < maxProblems && !slices.Contains(r.Problems, problem) {
			r.Problems = append(r.Problems, problem)
		}
	}
}

type call struct {
	report  Report
	pending map[*item]struct{}
	asked   time.Time // when its progress was last asked for
}

// callLife is how long a finished call is remembered for a caller that is slow to ask.
const callLife = time.Minute

// Progress starts a call unless it is known, and returns how far it has come. It does not wait.
func (r *Refresher) Progress(request Call) Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.calls[request.ID]
	if c == nil {
		c = r.begin(request)
	}
	c.asked = time.Now()
	report := Report{Pending: len(c.pending)}
	report.Add(c.report)
	return report
}

func (r *Refresher) begin(request Call) *call {
	c := &call{pending: map[*item]struct{}{}}
	r.calls[request.ID] = c
	for _, it := range r.items.All() {
		if (it.isWorthwhile() || it.spare && !it.givenUp) && request.concerns(it.recipe) {
			it.await(c)
			it.retry.until, it.overtaken = time.Time{}, it.running
			delete(r.lockout, it.recipe.Database)
		}
	}
	r.announce()
	return c
}

func (it *item) await(c *call) {
	if _, waits := c.pending[it]; !waits {
		c.pending[it], it.calls = struct{}{}, append(it.calls, c)
	}
}

// concerns may take in too much, which costs a lookup. Like an invalidation, it ignores the schema.
func (c Call) concerns(recipe *Recipe) bool {
	return slices.ContainsFunc(recipe.Objects, func(object planner.Object) bool {
		return tsql.MayBeSameName(object.Database, c.Database) && (len(c.Tables) == 0 || slices.ContainsFunc(c.Tables, func(table string) bool {
			name, _ := tsql.ParseName(table)
			return hasName(object, name.Object) || hasName(object, table)
		}))
	})
}

// hasName tries each dot as the end of the schema, since either part may hold one.
func hasName(object planner.Object, name string) bool {
	for _, rest, found := strings.Cut(object.Name, "."); found; _, rest, found = strings.Cut(rest, ".") {
		if tsql.MayBeSameName(rest, name) {
			return true
		}
	}
	return false
}

// answerCalls ends the wait of the calls that a run was for.
func (it *item) answerCalls(result Result) {
	for _, c := range it.calls {
		delete(c.pending, it)
		switch result.Outcome {
		case Stored:
			c.report.Refreshed++
		case Current:
			c.report.Current++
		default:
			c.report.Add(Report{Failed: 1, Problems: []string{result.Problem}})
		}
	}
	it.calls = nil
}

func (r *Refresher) forgetCalls() {
	for id, c := range r.calls {
		if len(c.pending) == 0 && time.Since(c.asked) > callLife {
			delete(r.calls, id)
		}
	}
}
