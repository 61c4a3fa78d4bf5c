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
	// CTE is the name of a visible CTE that Name matches only under some collations, or empty.
	CTE string
}

// Reads returns the objects read beneath node, in source order, with repeats.
// It includes temp tables. It leaves out CTEs, table variables, the targets of
// INSERT and INTO, and built-in table functions (see TableFunction.BuiltIn).
//
// Whether case matters depends on the database, so a name that matches a CTE
// only when case is ignored is reported, with that CTE.
func Reads(node Node) []Reference {
	r := reader{scopes: map[string][]cteScope{}, notRead: map[TableSource]bool{}}
	Inspect(node, r.visit)
	slices.SortStableFunc(r.found, func(a, b Reference) int { return cmp.Compare(a.Name.Start, b.Name.Start) })
	return r.found
}

type reader struct {
	// scopes holds the CTEs by folded name, innermost last.
	scopes  map[string][]cteScope
	notRead map[TableSource]bool
	found   []Reference
}

// cteScope is a CTE's name, and the stretch of text where it is visible.
type cteScope struct {
	Span
	name string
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
		if n.IsVariable || r.notRead[n] {
			break
		}
		if cte := r.visibleCTE(n.Name); cte != n.Name.Object {
			r.found = append(r.found, Reference{n.Name, n, cte})
		}
	case *TableFunction:
		if n.BuiltIn == "" && n.Receiver == nil {
			r.found = append(r.found, Reference{Name: n.Name, Source: n})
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
		key := FoldName(cte.Name)
		r.scopes[key] = append(r.scopes[key], cteScope{Span{start, end}, cte.Name})
	}
}

// visibleCTE returns the name of the visible CTE that comes closest to a name, or nothing.
func (r *reader) visibleCTE(name ObjectName) (closest string) {
	if len(r.scopes) == 0 || !name.IsBare() {
		return ""
	}
	key := FoldName(name.Object)
	scopes := r.scopes[key]
	for len(scopes) > 0 && scopes[len(scopes)-1].End <= name.Start {
		scopes = scopes[:len(scopes)-1]
	}
	r.scopes[key] = scopes
	for _, scope := range scopes {
		switch {
		case name.Start < scope.Start || scope.End <= name.Start:
		case scope.name == name.Object:
			return scope.name
		case closest == "" || BabelfishName(scope.name) == BabelfishName(name.Object):
			closest = scope.name
		}
	}
	return closest
}
