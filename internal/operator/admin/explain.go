package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// ExplainOptions are a query, and the settings that the proxy would run with.
type ExplainOptions struct {
	Text string
	// Parameters declares those that the text uses, as sp_executesql takes them.
	Parameters string
	// Database defaults to the connection string's.
	Database string
	// Settings are asked for with the database's name as the backend spells it.
	Settings func(database string) Settings
	JSON     bool
}

// An Explanation is what Explain found.
type Explanation struct {
	Cacheable bool   `json:"cacheable"`
	Database  string `json:"database"`
	Rules     string `json:"rules"`
	// CacheableUnderExtended is set under the fabric rules.
	CacheableUnderExtended *bool       `json:"cacheable_under_extended,omitempty"`
	Failures               []Failure   `json:"failures"`
	Tables                 []TableRead `json:"tables"`
	// Conditions are what only running the query can settle.
	Conditions []string `json:"conditions"`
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
	platform, err := monitor.Platform(ctx)
	if err != nil {
		return err
	}
	e := explainer{statement: eligibility.Analyze(options.Text, true).WithParameters(options.Parameters), text: options.Text}
	db := monitor.Database(options.Database)
	var ids []int64
	if e.database, ids, err = db.Resolve(ctx, e.statement.Names()); err != nil {
		return err
	}
	settings := options.Settings(e.database)
	policy := settings.Policy
	policy.Babelfish = platform == catalog.Babelfish
	if err := e.readCatalog(scope.NewDatabase(ctx, db, settings.scopeOptions()), ids); err != nil {
		return err
	}
	explanation := e.explain(policy)
	if !options.JSON {
		return explanation.print(w, options.Text)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(explanation)
}

type explainer struct {
	text, database string
	statement      *eligibility.Statement
	unseen         []eligibility.Object // stand for the names that do not resolve
	state          *scope.State         // nil if no name resolves
}

func (e *explainer) readCatalog(database *scope.Database, ids []int64) error {
	var found []int64
	for i, name := range e.statement.Names() {
		if ids[i] != 0 {
			found = append(found, ids[i])
		} else if parsed, _ := tsql.ParseName(name); parsed.Database == "" || strings.EqualFold(parsed.Database, e.database) {
			e.unseen = append(e.unseen, eligibility.Object{Schema: parsed.Schema, Name: parsed.Object, Unresolved: true})
		}
	}
	if found == nil {
		return nil
	}
	reading, err := database.Tracker.Probe()
	if err != nil {
		return err
	}
	e.state, err = database.Scope(found).At(reading)
	return err
}

func (e *explainer) explain(policy eligibility.Policy) Explanation {
	x := Explanation{Database: e.database, Rules: "extended", Failures: []Failure{}, Tables: []TableRead{}, Conditions: conditions(policy)}
	for _, verdict := range e.verdicts(policy) {
		x.Failures = append(x.Failures, e.failure(verdict))
	}
	if x.Cacheable = len(x.Failures) == 0; policy.Rules == eligibility.Fabric {
		policy.Rules = eligibility.Extended
		x.Rules, x.CacheableUnderExtended = "fabric", new(len(e.verdicts(policy)) == 0)
	}
	if e.state == nil {
		return x
	}
	for i, name := range e.state.TableNames {
		table := TableRead{Name: name}
		if e.state.NoVersions == nil {
			table.Source = e.state.Versions.Sources[i].String()
		}
		x.Tables = append(x.Tables, table)
	}
	return x
}

func (e *explainer) verdicts(policy eligibility.Policy) []eligibility.Verdict {
	var closure *eligibility.Closure
	if e.state != nil {
		closure = e.state.Rules
	}
	all := policy.Explain(e.statement, e.database, nil, closure)
	for _, v := range policy.Explain(e.statement, e.database, nil, eligibility.NewClosure(e.unseen)) {
		if v.Rule == eligibility.UnresolvedName {
			v.Detail = strings.TrimPrefix(v.Detail, ".") + ", which does not exist or is hidden from the monitor login"
			all = append(all, v)
		}
	}
	if e.state != nil && e.state.NoVersions != nil {
		all = append(all, eligibility.Verdict{Rule: eligibility.NoChangeSource, Detail: e.state.NoVersions.Error()})
	}
	return slices.Compact(all)
}

func (e *explainer) failure(v eligibility.Verdict) Failure {
	f := Failure{Rule: v.Rule.String(), Explanation: v.Rule.Explanation(), Detail: v.Detail, FabricOnly: v.Rule.FabricOnly(), sentence: v.String()}
	// Offset 0 is the text's start only for a rule on the text.
	if v.Offset > 0 || v.Rule < eligibility.ExplicitTransaction && v.Rule != eligibility.NoTable {
		before := e.text[:v.Offset]
		f.Line, f.Column = tsql.Line(e.text, v.Offset), 1+utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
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
