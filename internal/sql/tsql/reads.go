package tsql

import (
	"cmp"
	"slices"
)

// Reference is a use of a table, view, synonym or table function.
type Reference struct {
	// Name carries the span of the name.
	Name ObjectName
	// Source is the *Table or *TableFunction, with its hints and alias.
	Source TableSource
}

// Reads returns the objects read beneath node, in source order, with repeats.
// It includes temp tables. It leaves out CTEs, table variables, the targets of
// INSERT and INTO, and built-in table functions (see TableFunction.BuiltIn).
//
// Whether case matters depends on the database, so a name that matches a CTE
// only when case is ignored is reported.
func Reads(node Node) []Reference {
	r := reader{scopes: map[string][]Span{}, notRead: map[TableSource]bool{}}
	Inspect(node, r.visit)
	slices.SortStableFunc(r.found, func(a, b Reference) int { return cmp.Compare(a.Name.Start, b.Name.Start) })
	return r.found
}

type reader struct {
	// scopes holds, for each CTE name, the stretches of text where it is visible, innermost last.
	scopes  map[string][]Span
	notRead map[TableSource]bool
	found   []Reference
}

func (r *reader) visit(node Node) bool {
	switch n := node.(type) {
	case *Query:
		r.declare(n.With, n.End)
	case *Insert:
		r.declare(n.With, n.End)
		r.notRead[n.Target] = true
	case *Update:
		r.declare(n.With, n.End)
		_, r.notRead[n.Target] = sourcesNamed(n.Target, n.From)
	case *Delete:
		r.declare(n.With, n.End)
		_, r.notRead[n.Target] = sourcesNamed(n.Target, n.From)
	case *Merge:
		r.declare(n.With, n.End)
	case *Select:
		if n.Into != nil {
			r.notRead[n.Into] = true
		}
	case *Output:
		r.notRead[n.Into] = true
	case *Table:
		if !n.IsVariable && !r.notRead[n] && !r.isCTE(n.Name) {
			r.found = append(r.found, Reference{n.Name, n})
		}
	case *TableFunction:
		if n.BuiltIn == "" && n.Receiver == nil {
			r.found = append(r.found, Reference{n.Name, n})
		}
	}
	return true
}

// declare makes each CTE visible from its own end, or, if it may be recursive,
// from the end of its first arm.
func (r *reader) declare(with *With, end int) {
	if with == nil {
		return
	}
	for _, cte := range with.CTEs {
		start := cte.End
		body := cte.Query.Body
		for inner, ok := body.(*Query); ok; inner, ok = body.(*Query) {
			body = inner.Body
		}
		if set, ok := body.(*SetOperation); ok {
			start = set.Arms[0].Bounds().End
		}
		r.scopes[cte.Name] = append(r.scopes[cte.Name], Span{start, end})
	}
}

func (r *reader) isCTE(name ObjectName) bool {
	scopes := r.scopes[name.Object]
	if len(scopes) == 0 || !name.IsBare() {
		return false
	}
	for len(scopes) > 0 && scopes[len(scopes)-1].End <= name.Start {
		scopes = scopes[:len(scopes)-1]
	}
	r.scopes[name.Object] = scopes
	return slices.ContainsFunc(scopes, func(s Span) bool { return s.Start <= name.Start && name.Start < s.End })
}
