package eligibility

import (
	"cmp"
	"crypto/sha256"
	"reflect"
	"slices"
	"strings"
	"unique"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A Statement is what the rules need to know of one request. It is immutable,
// and keeps neither the text nor its syntax tree.
type Statement struct {
	found            findings
	foundOnBabelfish findings
	needs            Needs
	normal           [sha256.Size]byte
	ordered          bool
	names            []string
	mentions         []mention // of each name, the first
	sets             []setting
	casts            []castVariable
	// columns is shared between statements that differ only in their values. See namedColumns.
	columns unique.Handle[string]
	// readable is a columnSet. It is mostly equal to columns, and then takes no memory of its own.
	readable unique.Handle[string]
	// extra is nil for most statements, which keeps them small.
	extra *extra
}

type extra struct {
	context   Context
	dateTests []dateTest
	// unlabelled is normal without the labels, or zero.
	unlabelled [sha256.Size]byte
}

type mention struct {
	name, database, object string
	offset                 int
	isProcedure            bool
}

// Analyze reads a batch, or the text of a parameterized statement, as a session
// with that QUOTED_IDENTIFIER setting would.
func Analyze(text string, quotedIdentifier bool) *Statement {
	options := tsql.Options{QuotedIdentifierOff: !quotedIdentifier}
	r := newReader(false)
	batch := r.parse(text, options)
	if batch == nil {
		return r.finish(text)
	}
	body := batch.Statements
	id := correlationID(body)
	if id != nil {
		r.note(CorrelationWrapper, "", body[0])
		r.needs.ClearsCorrelationID = true
		body = body[1 : len(body)-1]
	}
	r.statements(body...)
	if id != nil && r.returns {
		r.note(ChangesSession, "RETURN before client_correlation_id is cleared", id)
	}
	r.requireTempsDropped()
	r.shape(body)
	for _, query := range r.results {
		r.orderBy(query, text, options)
	}
	s := r.finish(normalForm(batch, id, options))
	s.columns, s.readable = unique.Make(namedColumns(batch)), unique.Make(string(readableColumns(batch)))
	if bare := withoutLabels(batch, options); bare != nil {
		s.extra = cmp.Or(s.extra, &extra{})
		s.extra.unlabelled = sha256.Sum256([]byte(normalForm(bare, correlationID(bare.Statements), options)))
	}
	s.ordered = len(r.results) > 0 && !r.needs.PerPrincipal &&
		!slices.ContainsFunc(r.results, func(q *tsql.Query) bool { return len(q.OrderBy) == 0 })
	return s
}

// shape judges a request's statements as a whole.
func (r *reader) shape(body []tsql.Statement) {
	if len(r.results) == 0 && !r.needs.PerPrincipal && !r.mayWrite {
		r.found.add(NotSelect, never, "it returns no rows", 0)
	}
	for i, statement := range body {
		switch statement.(type) {
		case *tsql.SelectStatement, *tsql.Exec:
			if i == 0 {
				continue
			}
		}
		r.note(Batch, "", statement)
		return
	}
}

// AnalyzeCall describes a remote procedure call by name.
func AnalyzeCall(procedure string) *Statement {
	r := newReader(false)
	name, err := tsql.ParseName(procedure)
	if err != nil {
		r.notUnderstood(err)
	} else {
		r.exec(&tsql.Exec{Procedure: name})
	}
	// No batch has this normal form, as the lexer refuses a NUL.
	return r.finish("\x00" + name.String())
}

func (r *reader) finish(normalForm string) *Statement {
	s := &Statement{needs: r.needs, normal: sha256.Sum256([]byte(normalForm)), sets: r.sets, casts: r.casts, columns: unique.Make("")}
	s.readable = s.columns
	if len(r.dateTests) > 0 || !reflect.ValueOf(r.context).IsZero() {
		s.extra = &extra{context: r.context, dateTests: r.dateTests}
	}
	seen := map[string]int{}
	for _, ref := range r.references {
		name := ref.name.String()
		if _, known := seen[name]; !known {
			seen[name] = len(s.mentions)
			s.names = append(s.names, name)
			s.mentions = append(s.mentions, mention{name: name, database: strings.Clone(ref.name.Database), object: strings.Clone(ref.name.Object), offset: ref.name.Start})
		}
		if ref.use == asProcedure {
			s.mentions[seen[name]].isProcedure = true
		}
	}
	slices.Sort(s.names)
	namesAnother := slices.ContainsFunc(r.found, func(v finding) bool {
		return v.waiver == never && (v.Rule == SystemObject || v.Rule == TemporaryTable || v.Rule == CrossDatabase)
	})
	if len(s.names) == 0 && !namesAnother && !r.mayWrite {
		r.found.add(NoTable, never, "", 0)
	}
	r.found.sort()
	s.found, s.foundOnBabelfish = r.found, r.foundOnBabelfish
	return s
}

// WithParameters returns the statement as run with these declarations, such as "@p1 int, @p2 date".
func (s *Statement) WithParameters(declarations string) *Statement {
	if strings.TrimSpace(declarations) == "" {
		return s
	}
	var found findings
	parameters, err := tsql.ParseParameters(declarations)
	if err != nil {
		found.add(NotUnderstood, never, "the parameters' declarations", 0)
	}
	for _, parameter := range parameters {
		if parameter.Type == nil || !parameter.Type.BuiltIn {
			found.add(UnsupportedRequest, never, "parameter "+parameter.Name+" has a table or user-defined type", 0)
			continue
		}
		if literal, ok := parameter.Default.(*tsql.Literal); ok && hasClockWord(literal.Value) {
			found.add(ClockWord, never, parameter.Name, 0)
		}
		for _, cast := range s.casts {
			if strings.EqualFold(cast.name, parameter.Name) {
				found.add(castRule(parameter.Type), never, parameter.Name, cast.offset)
			}
		}
	}
	if len(found) == 0 {
		return s
	}
	declared := *s
	declared.found = slices.Concat(s.found, found)
	declared.found.sort()
	return &declared
}

// Names returns the distinct, sorted, bracket-quoted names of the tables, views,
// functions and procedures that the text mentions. The caller must not change it.
func (s *Statement) Names() []string { return s.names }

// Normal returns the SHA-256 of the text without its comments, its spacing, the
// case of its reserved words, and Power BI's correlation id.
func (s *Statement) Normal() [32]byte { return s.normal }

// Normal is the statement's own, except that the Extended rule set also leaves out OPTION (LABEL ..).
func (p *Policy) Normal(s *Statement) [32]byte {
	if p.Rules == Extended && s.extra != nil && s.extra.unlabelled != [sha256.Size]byte{} {
		return s.extra.unlabelled
	}
	return s.normal
}

// Size is about the memory that the statement keeps, in bytes.
func (s *Statement) Size() int {
	const perItem = 48
	size := 4*perItem + len(s.columns.Value()) + perItem*(len(s.found)+len(s.sets)+len(s.casts)+2*len(s.names))
	if s.readable != s.columns {
		size += len(s.readable.Value())
	}
	if s.extra != nil {
		size += 3 * perItem * (1 + len(s.extra.dateTests) + len(s.extra.context.Values) + len(s.extra.context.Temporaries))
	}
	for _, v := range s.found {
		size += len(v.Detail)
	}
	for _, set := range s.sets {
		size += len(set.name) + len(set.value)
	}
	for _, cast := range s.casts {
		size += len(cast.name)
	}
	for _, name := range s.names {
		size += 2 * len(name) // its mention too
	}
	return size
}

// Ordered reports whether every result has an ORDER BY.
func (s *Statement) Ordered() bool { return s.ordered }

// Needs says what serving the statement takes. With a nil closure it covers the text alone.
func (s *Statement) Needs(c *Closure) Needs {
	if c == nil {
		return s.needs
	}
	return s.needs.and(c.needs)
}

func (n Needs) and(more Needs) Needs {
	return Needs{
		PerPrincipal:        n.PerPrincipal || more.PerPrincipal,
		LocalDate:           n.LocalDate || more.LocalDate,
		UTCDate:             n.UTCDate || more.UTCDate,
		DirtyReads:          n.DirtyReads || more.DirtyReads,
		ClearsCorrelationID: n.ClearsCorrelationID || more.ClearsCorrelationID,
		NoTemporaryTables:   n.NoTemporaryTables || more.NoTemporaryTables,
		NoTransaction:       n.NoTransaction || more.NoTransaction,
	}
}

// offsetOf returns where the text mentions an object, or zero.
func (s *Statement) offsetOf(object string) int {
	for _, m := range s.mentions {
		if tsql.MayBeSameName(m.object, object) {
			return m.offset
		}
	}
	return 0
}
