package tsql

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// loosely reduces a name to what the least strict collation compares: it drops
// case, accents, width, kana type and trailing spaces.
func loosely(name string) string {
	const katakanaOffset = 'ア' - 'あ'
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsMark(r):
			return -1
		case 'ぁ' <= r && r <= 'ゖ':
			return r + katakanaOffset
		}
		return unicode.ToUpper(r)
	}, norm.NFKD.String(strings.TrimRight(name, " ")))
}

// sourcesNamed returns the entries of a FROM clause that the target of an UPDATE
// or a DELETE may stand for, and whether it certainly stands for one of them.
func sourcesNamed(target TableSource, from []TableSource) (sources []TableSource, certain bool) {
	table, ok := target.(*Table)
	if !ok || !table.Name.IsBare() {
		return nil, false
	}
	want := loosely(table.Name.Object)
	visit := func(node Node) bool {
		switch node.(type) {
		case *Join, *ParenTable:
			return true
		}
		if source, ok := node.(TableSource); ok {
			if name := ExposedName(source); loosely(name) == want {
				sources, certain = append(sources, source), certain || name == table.Name.Object
			}
		}
		return false
	}
	for _, source := range from {
		Inspect(source, visit)
	}
	return sources, certain
}

// writeThrough records a DML statement's target: every table beneath what it may name.
func (a *analysis) writeThrough(target TableSource, with *With, from []TableSource) {
	sources, certain := sourcesNamed(target, from)
	if !certain {
		sources = append(sources, target)
	}
	w := targetWalk{analysis: a, ctes: map[string][]*CTE{}, seen: map[*CTE]bool{}}
	if with != nil {
		for _, cte := range with.CTEs {
			key := loosely(cte.Name)
			w.ctes[key] = append(w.ctes[key], cte)
		}
	}
	for _, source := range sources {
		w.pending = append(w.pending, source)
	}
	for i := 0; i < len(w.pending); i++ {
		Inspect(w.pending[i], w.visit)
	}
}

// targetWalk follows a target through the statement's CTEs.
type targetWalk struct {
	*analysis
	ctes    map[string][]*CTE
	seen    map[*CTE]bool
	pending []Node
}

func (w *targetWalk) visit(node Node) bool {
	switch n := node.(type) {
	case *Table:
		if !w.followCTE(n.Name) {
			w.writeTable(n)
		}
	case *TableFunction: // an inline function can be written like a view
		if n.BuiltIn == "" && n.Receiver == nil {
			w.write(n.Name)
		}
		w.Opaque = w.Opaque || remoteRowsets[n.BuiltIn]
	}
	return true
}

// followCTE queues the CTEs that name may mean, and reports whether it certainly means one.
func (w *targetWalk) followCTE(name ObjectName) (certain bool) {
	if !name.IsBare() {
		return false
	}
	for _, cte := range w.ctes[loosely(name.Object)] {
		if !w.seen[cte] {
			w.seen[cte] = true
			w.pending = append(w.pending, cte.Query)
		}
		certain = certain || cte.Name == name.Object && cte.End <= name.Start
	}
	return certain
}
