package eligibility

import (
	"errors"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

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
	context    Context
	dateTests  []dateTest
	readable   columnSet           // of a definition
	passedOn   map[string]columnOf // by a view
	references []reference
	sets       []setting      // a request's SETs
	casts      []castVariable // variables that are converted
	results    []*tsql.Query  // the SELECTs that return rows
	mayWrite   bool           // something is not provably read-only
	returns    bool           // there is a RETURN

	foundOnBabelfish findings // the rules that fail on that backend alone

	dated     map[*tsql.Call]bool       // clocks of which only the date is used
	compared  map[*tsql.Call][]columnOf // clocks that are compared with dates, if these columns are
	escaped   map[*tsql.Call]bool       // calls of ODBC's own functions
	methods   map[tsql.Node]bool        // calls that are columns' methods
	variables map[string]bool           // declared variables, in lower case
	dates     []string                  // the variables of type date, as declared
	cursors   []string                  // those that the text declares
	temps     []string                  // the temporary tables that this module has surely made
	leftover  []string                  // those that this batch may have made and not dropped
}

type castVariable struct {
	name   string
	offset int
}

func newReader(inModule bool) *reader {
	return &reader{
		inModule: inModule, dated: map[*tsql.Call]bool{}, compared: map[*tsql.Call][]columnOf{}, escaped: map[*tsql.Call]bool{},
		methods: map[tsql.Node]bool{}, variables: map[string]bool{},
	}
}

func (r *reader) note(rule Rule, detail string, at tsql.Node) {
	r.allow(rule, never, detail, at)
}

// allow notes a construct that some policies accept.
func (r *reader) allow(rule Rule, w waiver, detail string, at tsql.Node) {
	r.found.add(rule, w, detail, at.Bounds().Start)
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
	if tsql.HasZeroWidthSpace(text, options) {
		r.foundOnBabelfish.add(NotUnderstood, never, "a zero-width space, which Babelfish takes for a letter", 0)
	}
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
	if !r.inModule {
		return r.batchOwnsTemp(name)
	}
	return name.IsBare() && slices.Contains(r.temps, name.Object)
}
