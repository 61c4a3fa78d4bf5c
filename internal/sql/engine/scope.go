package engine

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// namespace resolves the names in one text: the statement's, a view's or an inline function's.
type namespace struct {
	catalog Catalog
	params  map[string]expr // an inline function's arguments, by lower-case name
}

// scope is what the expressions of one SELECT can see.
type scope struct {
	names   *namespace
	ctes    []*commonTable // innermost last
	parent  *scope
	sources []*source
	windows []*tsql.Window

	joins      bool // it has several sources
	references int  // how many times its columns have been used

	mayAggregate bool
	aggregated   bool
	groupKeys    []string
	ungrouped    []string // columns used so far outside any aggregate or group key
}

// child is the scope of a query that sees the names of s and the columns of outer.
func (s *scope) child(outer *scope) *scope {
	return &scope{names: s.names, ctes: s.ctes, parent: outer}
}

// field is a named column of a source or a query.
type field struct {
	expr
	name   string
	hidden bool
}

// source is one item of a FROM clause.
type source struct {
	name   tsql.ObjectName // as it is exposed: only Object, for an alias
	table  tsql.ObjectName // as it was written
	sql    string
	alias  string // in sql
	fields []field
	use    *use // nil unless the Catalog gave it
}

// use is one reference to a relation of the Catalog's.
type use struct {
	relation *Relation
	Access
}

func sameName(a, b string) bool { return compareIgnoringCase(a, b) == 0 }

// answersTo reports whether a column's qualifier can mean s. A schema that was left out of FROM is not known, and passes.
func (s *source) answersTo(qualifier []string) bool {
	n := len(qualifier)
	return n == 0 || sameName(qualifier[n-1], s.name.Object) &&
		(n == 1 || s.name.Schema == "" || qualifier[n-2] == "" || sameName(qualifier[n-2], s.name.Schema))
}

func (s *scope) add(src *source) {
	for _, other := range s.sources {
		if src.name.Object != "" && other.answersTo([]string{src.name.Schema, src.name.Object}) {
			fail(Errorf(1013, "The objects in the FROM clause have the same exposed name '%s'. Use correlation names to distinguish them.", src.name.Object))
		}
	}
	s.sources = append(s.sources, src)
}

func (s *scope) read(src *source, f field) field {
	s.references++
	if src.use != nil && !slices.Contains(src.use.Read, f.name) {
		src.use.Read = append(src.use.Read, f.name)
	}
	if !slices.Contains(s.groupKeys, f.sql) {
		s.ungrouped = append(s.ungrouped, src.name.Object+"."+f.name)
	}
	return f
}

func (s *scope) column(ref *tsql.ColumnRef) expr {
	qualifier, name := ref.Parts[:len(ref.Parts)-1], ref.Column()
	qualifierKnown := len(qualifier) == 0
	for ; s != nil; s = s.parent {
		var found []field
		for _, src := range s.sources {
			if !src.answersTo(qualifier) {
				continue
			}
			qualifierKnown = true
			for _, f := range src.fields {
				if sameName(f.name, name) {
					found = append(found, s.read(src, f))
				}
			}
		}
		if len(found) > 1 {
			fail(errAmbiguous(name))
		}
		if len(found) == 1 {
			return found[0].expr
		}
		if len(qualifier) > 0 && qualifierKnown {
			break
		}
	}
	if !qualifierKnown {
		fail(errUnbound(ref.Parts))
	}
	fail(errNoColumn(name))
	return expr{}
}

func (s *scope) star(star *tsql.Star) (fields []field) {
	for _, src := range s.sources {
		for _, f := range src.fields {
			if !f.hidden && src.answersTo(star.Qualifier) {
				fields = append(fields, s.read(src, f))
			}
		}
	}
	switch {
	case len(fields) > 0:
	case len(star.Qualifier) > 0:
		fail(Errorf(107, "The column prefix '%s' does not match with a table name or alias name used in the query.", strings.Join(star.Qualifier, ".")).withClass(15))
	default:
		fail(Errorf(263, "Must specify table to select from."))
	}
	return fields
}

// checkGrouping fails if the clause just compiled uses a column that has no single value in a group.
func (s *scope) checkGrouping(number int, clause string) {
	if s.aggregated && len(s.ungrouped) > 0 {
		fail(Errorf(number, "Column '%s' is invalid in the %s because it is not contained in either an aggregate function or the GROUP BY clause.", s.ungrouped[0], clause))
	}
}

func errNoColumn(name string) error  { return Errorf(207, "Invalid column name '%s'.", name) }
func errAmbiguous(name string) error { return Errorf(209, "Ambiguous column name '%s'.", name) }

func errUnbound(parts []string) error {
	return Errorf(4104, "The multi-part identifier \"%s\" could not be bound.", strings.Join(parts, "."))
}
