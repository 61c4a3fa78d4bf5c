package request

import (
	"crypto/sha256"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// Text is the analysis of one SQL text with its parameter declarations, or of one procedure's name.
type Text struct {
	*traits
	History *insights.Statement

	quoted, unquoted *reading
	size             int
}

// traits are what a text is under any setting.
type traits struct {
	Effect tsql.Effect
	// Targets are the names written. An empty database is the session's.
	Targets []invalidation.Target
	// Steps replace the text when it holds one of our commands or needs an edit.
	Steps []commands.Step
	// Refusal is the error for a command that cannot be run as it was sent.
	Refusal      error
	Declarations string
	// Declared is the digest of Declarations.
	Declared [32]byte
	// Single: the text is one SELECT, so that @@ROWCOUNT after it is its number of rows.
	Single bool
	// Unprepared lists the handles that the text frees, and is empty if they are not all literals.
	Unprepared []int32
}

// plainSelect is shared by most texts, which makes each analysis a fifth smaller.
var plainSelect = traitsOf("SELECT a FROM t", "")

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
	// Unqualified: some name leaves its schema to the user's default.
	Unqualified bool
	// Constant: it reads no table and calls nothing unknown, like a driver's SELECT 1.
	Constant bool
	// MayCall: it names an object, or a function that the rules do not know.
	MayCall bool
}

// Query parses the text for the rules on first use, which spares databases that have caching off.
func (t *Text) Query(quotedIdentifier bool) *Query {
	r := t.unquoted
	if quotedIdentifier {
		r = t.quoted
	}
	r.once.Do(r.read)
	return &r.query
}

// isDigested reports a long query that the rules have read, of whose text only history's excerpt is left.
func (t *Text) isDigested() bool {
	return t.size > insights.MaxCommandBytes && t.quoted.done.Load() && t.unquoted.done.Load() && !t.History.KeepsText() &&
		t.Single && t.Effect.ReadOnly && t.Effect.Label == "" && len(t.Steps) == 0
}

// MayWrite reports whether the text could change a table.
func (t *Text) MayWrite() bool { return t.Effect.Opaque || len(t.Targets) > 0 }

// Own reports whether the proxy answers some of the text itself.
func (t *Text) Own() bool {
	return t.Refusal != nil || slices.ContainsFunc(t.Steps, func(s commands.Step) bool { return s.Kind != commands.Forward })
}

func (m *Memo) analyze(sql, declarations string) *Text {
	t := &Text{traits: traitsOf(sql, declarations), size: len(sql) + len(declarations)}
	if reflect.DeepEqual(t.traits, plainSelect) {
		t.traits = plainSelect
	}
	t.History = m.history.NewStatementOf(sql, t.Effect.StatementType, t.Effect.Label)
	t.quoted = &reading{analyze: func() *eligibility.Statement { return eligibility.Analyze(sql, true).WithParameters(declarations) }}
	if t.unquoted = t.quoted; strings.Contains(sql, `"`) {
		t.unquoted = &reading{analyze: func() *eligibility.Statement { return eligibility.Analyze(sql, false).WithParameters(declarations) }}
	}
	return t
}

func traitsOf(sql, declarations string) *traits {
	t := &traits{Declarations: declarations, Declared: sha256.Sum256([]byte(declarations))}
	// A text that parses under both settings of QUOTED_IDENTIFIER has the same effects under both.
	var options tsql.Options
	batch, err := tsql.Parse(sql, options)
	if err != nil && strings.Contains(sql, `"`) {
		if batch, err = tsql.Parse(sql, tsql.Options{QuotedIdentifierOff: true}); err == nil {
			options.QuotedIdentifierOff = true
		}
	}
	if err != nil {
		batch = nil
		t.setEffect(tsql.LexicalEffects(sql, options))
	} else {
		t.setEffect(tsql.Effects(batch))
		t.Single = isSingleSelect(batch)
		if t.Effect.Unprepares {
			t.Unprepared = unpreparedHandles(batch)
		}
	}
	t.Steps, t.Refusal = commands.Steps(sql, batch, options)
	return t
}

func (m *Memo) analyzeCall(procedure string) *Text {
	effect := unknownEffect
	if name, err := tsql.ParseName(procedure); err == nil {
		effect = tsql.ProcedureEffects(name)
	}
	t := m.described(procedure, effect)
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
	t := &Text{traits: &traits{}, History: m.history.NewStatementOf(name, effect.StatementType, ""), size: len(name), quoted: noQuery}
	t.unquoted = t.quoted
	t.setEffect(effect)
	return t
}

func (t *traits) setEffect(effect tsql.Effect) {
	t.Effect = effect
	for _, name := range effect.Writes {
		// A linked server can be a loop back to this one.
		t.Effect.Opaque = t.Effect.Opaque || name.Server != ""
		t.Targets = append(t.Targets, invalidation.Target{Database: strings.ToLower(name.Database), Name: strings.ToLower(name.Object)})
	}
}

func (r *reading) read() {
	defer r.done.Store(true)
	q := &r.query
	q.Statement, r.analyze = r.analyze(), nil
	q.NameSet = strings.Join(q.Names(), ",")
	q.Unqualified = slices.ContainsFunc(q.Names(), func(name string) bool {
		parsed, err := tsql.ParseName(name)
		return err != nil || parsed.Schema == ""
	})
	if q.MayCall = len(q.Names()) > 0; !q.MayCall {
		failures := (&eligibility.Policy{}).Explain(q.Statement, "", nil, nil)
		q.Constant = len(failures) == 1 && failures[0].Rule == eligibility.NoTable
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
