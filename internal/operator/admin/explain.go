package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// ExplainOptions are a query, and the settings that the proxy would run with.
type ExplainOptions struct {
	Proxy
	Text string
	// Parameters declares those that the text uses, as sp_executesql takes them.
	Parameters string
	// Database defaults to the connection string's.
	Database string
	// Login and Application are what the policies are matched with.
	Login, Application string
	JSON               bool
}

// An Explanation is what Explain found.
type Explanation struct {
	Cacheable bool   `json:"cacheable"`
	Database  string `json:"database"`
	Rules     string `json:"rules"`
	// Policy names the one that applies, if any does.
	Policy string `json:"policy,omitempty"`
	// MaxStalenessMS is how stale a hit may be.
	MaxStalenessMS int64  `json:"max_staleness_ms"`
	QueryHash      string `json:"query_hash"`
	// CacheableUnderExtended is set under the fabric rules.
	CacheableUnderExtended *bool       `json:"cacheable_under_extended,omitempty"`
	Failures               []Failure   `json:"failures"`
	Tables                 []TableRead `json:"tables"`
	// Conditions are what only running the query can settle.
	Conditions []string `json:"conditions"`

	bound time.Duration
}

// A Failure is a rule that fails. Line and Column count characters from 1, and are zero for a
// cause that has no place in the text.
type Failure struct {
	Rule        string `json:"rule"`
	Explanation string `json:"explanation"`
	Detail      string `json:"detail,omitempty"`
	Line        int    `json:"line,omitempty"`
	Column      int    `json:"column,omitempty"`
	FabricOnly  bool   `json:"fabric_only"`

	sentence string
}

// A TableRead is a table that the query reads, directly or not.
type TableRead struct {
	Name string `json:"name"`
	// Source is the one that this query's result would depend on. It is empty if there is none.
	Source string `json:"source"`
}

// Explain prints whether a query would be cached, and every reason why not. It does not run the query.
func Explain(ctx context.Context, backend dsn.Backend, options ExplainOptions, w io.Writer) error {
	monitor := catalog.Open(backend)
	defer monitor.Close()
	if err := openStream(ctx, monitor, options.ChangeStream); err != nil {
		return err
	}
	name, _, err := monitor.Database(options.Database).Resolve(ctx, nil)
	if err != nil {
		return err
	}
	// A planner's probe waits only as long as a client may, which a slow first login would outlast.
	if _, err := monitor.Database(name).Tokens(ctx); err != nil {
		return err
	}
	p := planner.New(ctx, planner.Options{
		Monitor: monitor, Settings: options.Settings, Sources: options.sources(), Logger: slog.New(slog.DiscardHandler),
	})
	text := request.Analyze(options.Text, options.Parameters)
	text.History = insights.NewStatement(options.Text)
	plan, err := p.Explain(ctx, name, text, options.Login, options.Application)
	if err != nil {
		return err
	}
	explanation := explain(plan, options.Text)
	explanation.QueryHash = text.History.Shape()
	if !options.JSON {
		return explanation.print(w, options.Text)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(explanation)
}

func explain(plan *planner.Explanation, text string) Explanation {
	x := Explanation{
		Database: plan.Database, Rules: "extended", Policy: plan.PolicyName, MaxStalenessMS: plan.Bound.Milliseconds(), bound: plan.Bound,
		Failures: []Failure{}, Tables: []TableRead{}, Conditions: slices.Concat(conditions(plan.Policy), plan.Conditions),
	}
	for _, verdict := range plan.Failures(plan.Policy.Rules) {
		x.Failures = append(x.Failures, failure(verdict, text))
	}
	x.Cacheable = len(x.Failures) == 0
	if plan.Policy.Rules == eligibility.Fabric {
		x.Rules, x.CacheableUnderExtended = "fabric", new(len(plan.Failures(eligibility.Extended)) == 0)
	}
	if plan.Objects == nil {
		return x
	}
	x.addTables("", plan.Objects)
	for _, other := range plan.Elsewhere {
		x.addTables(other.Database+".", other.State)
	}
	return x
}

func (x *Explanation) addTables(prefix string, objects *scope.State) {
	for i, name := range objects.TableNames {
		table := TableRead{Name: prefix + name}
		if objects.NoVersions == nil {
			table.Source = objects.Versions.Sources[i].String()
		}
		x.Tables = append(x.Tables, table)
	}
}

func failure(v eligibility.Verdict, text string) Failure {
	f := Failure{Rule: v.Rule.String(), Explanation: v.Rule.Explanation(), Detail: v.Detail, FabricOnly: v.Rule.FabricOnly(), sentence: v.String()}
	// Offset 0 is the text's start only for a rule on the text.
	if v.Offset > 0 || v.Rule < eligibility.ExplicitTransaction && v.Rule != eligibility.NoTable {
		before := text[:v.Offset]
		f.Line, f.Column = tsql.Line(text, v.Offset), 1+utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
	}
	return f
}

func conditions(policy eligibility.Policy) []string {
	list := []string{"caching is on for the database", "the session's settings and transaction qualify", "the user may read the objects"}
	if policy.Rules == eligibility.Fabric && policy.MaxResultRows > 0 {
		list = append(list, fmt.Sprintf("the result has at most %d rows", policy.MaxResultRows))
	}
	if policy.MaxResultBytes > 0 {
		list = append(list, fmt.Sprintf("the result has at most %d bytes", policy.MaxResultBytes))
	}
	if policy.Rules == eligibility.Extended && policy.MinTableRows > 0 {
		list = append(list, fmt.Sprintf("a table has %d rows, or the query takes %v", policy.MinTableRows, policy.MinDuration))
	}
	return list
}
