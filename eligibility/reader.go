package eligibility

import (
	"errors"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const (
	// findingsPerRule bounds what a statement keeps, however often it trips a rule.
	findingsPerRule = 16
	maxDetail       = 300
)

// findings are the rules that fail under some policy.
type findings []Verdict

// add copies the detail, so that a finding does not keep the whole text alive.
func (f *findings) add(rule Rule, detail string, offset int) {
	count := 0
	for _, v := range *f {
		if v.Rule == rule {
			count++
		}
	}
	if rule != Cacheable && count < findingsPerRule {
		detail = strings.ToValidUTF8(detail[:min(len(detail), maxDetail)], "")
		*f = append(*f, Verdict{rule, strings.Clone(detail), offset})
	}
}

func (f findings) sort() {
	slices.SortStableFunc(f, func(a, b Verdict) int { return int(a.Rule) - int(b.Rule) })
}

// use says how a name is used.
type use uint8

const (
	asTable      use = iota
	asTableOrCTE     // The collation decides which.
	asFunction
	asProcedure
)

type reference struct {
	name tsql.ObjectName
	use  use
}

// A reader collects what the rules need from one text: a request or a definition.
type reader struct {
	inModule bool

	found      findings
	needs      Needs
	references []reference
	sets       []setting      // a request's SETs
	casts      []castVariable // variables that are converted
	results    []*tsql.Query  // the SELECTs that return rows
	mayWrite   bool           // something is not provably read-only
	returns    bool           // there is a RETURN

	foundOnBabelfish findings // the rules that fail on that backend alone

	dated     map[*tsql.Call]bool // clocks of which only the date is used
	variables map[string]bool     // declared variables, in lower case
	dates     []string            // the variables of type date, as declared
	cursors   []string            // those that the text declares
	temps     []string            // the temporary tables that this module has surely made
}

type castVariable struct {
	name   string
	offset int
}

func newReader(inModule bool) *reader {
	return &reader{inModule: inModule, dated: map[*tsql.Call]bool{}, variables: map[string]bool{}}
}

func (r *reader) note(rule Rule, detail string, at tsql.Node) {
	r.found.add(rule, detail, at.Bounds().Start)
	r.needs.DirtyReads = r.needs.DirtyReads || rule == DirtyRead
}

// refuse notes something that may also write.
func (r *reader) refuse(rule Rule, detail string, at tsql.Node) {
	r.note(rule, detail, at)
	r.mayWrite = true
}

func (r *reader) notUnderstood(err error) {
	offset := 0
	if where, ok := errors.AsType[*tsql.NotUnderstoodError](err); ok {
		offset = where.Offset
	}
	r.refuse(NotUnderstood, strings.TrimPrefix(err.Error(), "not understood: "), tsql.Span{Start: offset})
}

// parse returns nil for text that is not understood.
func (r *reader) parse(text string, options tsql.Options) *tsql.Batch {
	r.findBypassComment(text, options)
	batch, err := tsql.Parse(text, options)
	if err != nil {
		r.notUnderstood(err)
		return nil
	}
	return batch
}

func (r *reader) findBypassComment(text string, options tsql.Options) {
	const marker = "tdscache:off"
	if !strings.Contains(strings.ToLower(text), marker) {
		return
	}
	tokens, _ := tsql.Lex(text, options) // an error is Parse's to report
	for _, token := range tokens {
		if token.Kind == tsql.CommentToken && strings.Contains(strings.ToLower(token.Text), marker) {
			r.note(BypassComment, "", token)
		}
	}
}

// refer records a name for the catalog to resolve, unless the name alone rules it out.
func (r *reader) refer(name tsql.ObjectName, use use) {
	var rule Rule
	switch {
	case name.IsTemp() && use <= asTableOrCTE && r.ownsTemp(name):
		return
	case name.IsTemp():
		rule = TemporaryTable
	case name.Server != "":
		rule = CrossDatabase
	case isSystem(name), use == asProcedure && tsql.IsReadOnlyProcedure(name):
		rule = SystemObject
	default:
		r.references = append(r.references, reference{name, use})
		return
	}
	r.note(rule, name.String(), name)
	r.mayWrite = r.mayWrite || use == asProcedure
}

func (r *reader) ownsTemp(name tsql.ObjectName) bool {
	return name.IsBare() && slices.Contains(r.temps, name.Object)
}
