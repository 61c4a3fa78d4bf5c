package request

import (
	"crypto/sha256"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Text is the analysis of one SQL text with its parameter declarations, or of one procedure's name.
type Text struct {
	*properties
	History *insights.Statement
	// Source is the text of a statement with parameters, if the memo KeepsSources.
	Source string

	// Layout is the text's tsql.Batch.Layout, with lines if it prints.
	Layout [16]byte

	usage unique.Handle[tsql.Usage]
	// maybeCTEs maps each quoted name that some collations take for a CTE's to that CTE's name.
	maybeCTEs        map[string]string
	quoted, unquoted *reading
	size             int
}

// properties are what a text is under any setting.
type properties struct {
	Effect tsql.Effect
	// Steps replace the text when it holds one of our commands or needs an edit.
	Steps []commands.Step
	// Refusal is the error for a command that cannot be run as it was sent.
	Refusal      error
	Declarations string
	// Declared is the digest of Declarations.
	Declared [32]byte
	// Single: the text is one SELECT, so that @@ROWCOUNT after it is its number of rows.
	Single bool
	// FromTable: it is Single, and surely reads a table or a view.
	FromTable bool
	// Staleness is the bound that a comment asks for.
	Staleness Staleness
	// Unprepared lists the handles that the text frees, and is empty if they are not all literals.
	Unprepared []int32
}

// plainSelect is shared by most texts, which makes each analysis a fifth smaller.
var plainSelect = new(Text).read("SELECT a FROM t", "")

// reading is a text under one setting of QUOTED_IDENTIFIER.
type reading struct {
	once    sync.Once
	done    atomic.Bool
	analyze func() *eligibility.Statement // dropped after its call, with the text that it holds
	query   Query
}

// Query is a text as the rules read it.
type Query struct {
	*eligibility.Statement
	// NameSet stands for the names, which many queries share.
	NameSet string
	// Unqualified says that some name leaves its schema to the user's default.
	Unqualified bool
	// Constant says that it reads no table and calls no function, like a driver's SELECT 1.
	Constant bool
	// MayCall says that it names an object, or a function that may be a user's or have any effect.
	MayCall bool
}

// Query parses the text for the rules on first use, which spares databases that have caching off.
func (t *Text) Query(quotedIdentifier bool) *Query {
	r := t.unquoted
	if quotedIdentifier {
		r = t.quoted
	}
	r.once.Do(func() { tsql.InTurn(t.size, func() { r.read(t) }) })
	return &r.query
}

// isDigested reports a long query that the rules have read, of whose text only history's excerpt is left.
func (t *Text) isDigested() bool {
	return t.size > insights.MaxCommandBytes && t.quoted.done.Load() && t.unquoted.done.Load() && !t.History.KeepsText() &&
		t.Single && t.Effect.ReadOnly && t.Effect.Label == "" && len(t.Steps) == 0
}

// MayWrite reports whether the text could change a table.
func (t *Text) MayWrite() bool { return t.Effect.Opaque || t.Writes() }

// Writes reports whether the text itself names a table that it changes.
func (t *Text) Writes() bool { return len(t.Effect.Writes)+len(t.Effect.BabelfishWrites) > 0 }

// Size is the length of the text and its declarations, in bytes.
func (t *Text) Size() int { return t.size }

// Usage returns what the text names and calls.
func (t *Text) Usage() tsql.Usage { return t.usage.Value() }

// MaybeCTE returns the CTE that one of a Query's names stands for under some collations, or nothing.
func (t *Text) MaybeCTE(name string) string { return t.maybeCTEs[name] }

// Own reports whether the proxy answers some of the text itself.
func (t *Text) Own() bool {
	return t.Refusal != nil || slices.ContainsFunc(t.Steps, func(s commands.Step) bool { return s.Kind != commands.Forward })
}

func (m *Memo) analyze(sql, declarations string) *Text {
	t := Analyze(sql, declarations)
	t.History = m.history.NewStatementOf(sql, t.Effect.StatementType, t.Effect.Label)
	return t
}

// Analyze reads a text without a memo, and so leaves its History nil.
func Analyze(sql, declarations string) *Text {
	t := &Text{size: len(sql) + len(declarations)}
	tsql.InTurn(t.size, func() {
		sql = withoutLoadedRows(sql)
		t.properties = t.read(sql, declarations)
	})
	if reflect.DeepEqual(t.properties, plainSelect) {
		t.properties = plainSelect
	}
	t.quoted = &reading{analyze: func() *eligibility.Statement { return eligibility.Analyze(sql, true).WithParameters(declarations) }}
	t.unquoted = t.quoted
	if strings.Contains(sql, `"`) {
		t.unquoted = &reading{analyze: func() *eligibility.Statement { return eligibility.Analyze(sql, false).WithParameters(declarations) }}
	}
	return t
}

// read parses the text. It keeps what is particular to it, and returns what it may share with others.
func (t *Text) read(sql, declarations string) *properties {
	shared := &properties{Declarations: declarations, Declared: sha256.Sum256([]byte(declarations)), Staleness: stalenessOf(sql)}
	// A text that parses under both settings of QUOTED_IDENTIFIER has the same effects under both.
	var options tsql.Options
	batch, err := tsql.Parse(sql, options)
	if err != nil && strings.Contains(sql, `"`) {
		if batch, err = tsql.Parse(sql, tsql.Options{QuotedIdentifierOff: true}); err == nil {
			options.QuotedIdentifierOff = true
		}
	}
	var usage tsql.Usage
	if err != nil {
		batch = nil
		shared.Effect = tsql.LexicalEffects(sql, options)
	} else {
		shared.Effect, usage = tsql.Analyze(batch)
		shared.FromTable = selectsFromTable(batch)
		shared.Single, t.Layout = isSingleSelect(batch), batch.Layout(usage.Prints)
		if shared.Effect.Unprepares {
			shared.Unprepared = unpreparedHandles(batch)
		}
		if usage.HasCTE {
			t.maybeCTEs = maybeCTEs(batch)
		}
	}
	t.usage = unique.Make(usage)
	shared.Steps, shared.Refusal = commands.Steps(sql, batch, options)
	return shared
}

// maybeCTEs leaves out a name that is also read where that CTE is not visible, since it is then a table's too.
func maybeCTEs(batch *tsql.Batch) map[string]string {
	ctes := map[string]string{}
	for _, read := range tsql.Reads(batch) {
		name, cte := read.Name.String(), strings.Clone(read.CTE)
		if earlier, seen := ctes[name]; seen && earlier != cte {
			cte = ""
		}
		ctes[name] = cte
	}
	// A function or a procedure of that name is not among the reads, but is among a Query's names.
	tsql.Inspect(batch, func(node tsql.Node) bool {
		switch n := node.(type) {
		case *tsql.Call:
			delete(ctes, n.Name.String())
		case *tsql.Exec:
			delete(ctes, n.Procedure.String())
		}
		return true
	})
	maps.DeleteFunc(ctes, func(_, cte string) bool { return cte == "" })
	if len(ctes) == 0 {
		return nil
	}
	return ctes
}

func (m *Memo) analyzeCall(procedure string) *Text {
	effect, usage := unknownEffect, tsql.Usage{}
	if name, err := tsql.ParseName(procedure); err == nil {
		effect, usage.SetsContext = tsql.ProcedureEffects(name), tsql.IsContextProcedure(name)
	}
	t := m.described(procedure, effect)
	t.usage = unique.Make(usage)
	t.quoted = &reading{analyze: func() *eligibility.Statement { return eligibility.AnalyzeCall(procedure) }}
	t.unquoted = t.quoted
	return t
}

var (
	unknownEffect = tsql.Effect{Opaque: true, ChangesSession: true, StatementType: "UNKNOWN"}
	noQuery       = &reading{analyze: func() *eligibility.Statement { return eligibility.Analyze("", true) }}
)

// described stands for a request that has no text, under a name for the history.
func (m *Memo) described(name string, effect tsql.Effect) *Text {
	t := &Text{properties: &properties{Effect: effect}, History: m.history.NewStatementOf(name, effect.StatementType, ""), size: len(name)}
	t.quoted, t.unquoted, t.usage = noQuery, noQuery, unique.Make(tsql.Usage{})
	return t
}

func (r *reading) read(t *Text) {
	defer r.done.Store(true)
	q := &r.query
	q.Statement, r.analyze = r.analyze(), nil
	q.NameSet = strings.Join(q.Names(), ",")
	for _, name := range q.Names() {
		if cte := t.maybeCTEs[name]; cte != "" {
			q.NameSet += " " + name + "=" + tsql.QuoteName(cte)
		}
	}
	q.Unqualified = slices.ContainsFunc(q.Names(), func(name string) bool {
		parsed, err := tsql.ParseName(name)
		return err != nil || parsed.Schema == ""
	})
	q.MayCall = len(q.Names()) > 0 || !t.Usage().CallsOnlyServerFunctions()
	if !q.MayCall {
		failures := (&eligibility.Policy{}).Explain(q.Statement, "", nil, nil)
		q.Constant = len(failures) == 1 && failures[0].Rule == eligibility.NoTable && t.Usage().Functions == ""
		q.MayCall = slices.ContainsFunc(failures, func(v eligibility.Verdict) bool { return v.Rule == eligibility.Nondeterministic })
	}
}

func (r *reading) size() int { return r.query.Size() + len(r.query.NameSet) }

func isSingleSelect(batch *tsql.Batch) bool {
	if len(batch.Statements) != 1 {
		return false
	}
	_, ok := batch.Statements[0].(*tsql.SelectStatement)
	return ok
}

// unpreparedHandles reads the batches of "EXEC sp_unprepare n" that JDBC sends.
func unpreparedHandles(batch *tsql.Batch) (handles []int32) {
	for _, statement := range batch.Statements {
		call, ok := statement.(*tsql.Exec)
		if !ok || !strings.EqualFold(call.Procedure.Object, "sp_unprepare") || len(call.Args) != 1 {
			return nil
		}
		literal, ok := call.Args[0].Value.(*tsql.Literal)
		if !ok {
			return nil
		}
		handle, err := strconv.ParseInt(literal.Value, 10, 32)
		if err != nil {
			return nil
		}
		handles = append(handles, int32(handle))
	}
	return handles
}
