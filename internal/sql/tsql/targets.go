package tsql

import "slices"

// sourcesNamed returns the entries of a FROM clause that the target of an UPDATE
// or a DELETE may stand for, and whether it certainly stands for one of them.
func sourcesNamed(target TableSource, from []TableSource) (sources []TableSource, certain bool) {
	table, ok := target.(*Table)
	if !ok || !table.Name.IsBare() {
		return nil, false
	}
	want := FoldName(table.Name.Object)
	visit := func(node Node) bool {
		switch node.(type) {
		case *Join, *ParenTable:
			return true
		}
		if source, ok := node.(TableSource); ok {
			if name := ExposedName(source); FoldName(name) == want {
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
	a.noteTableOnBabelfish(target, with, sources)
	w := targetWalk{analysis: a, ctes: map[string][]*CTE{}, seen: map[*CTE]bool{}}
	if with != nil {
		for _, cte := range with.CTEs {
			key := FoldName(cte.Name)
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

// noteTableOnBabelfish records a target that SQL Server takes for a CTE, a derived table or a
// function. PostgreSQL cannot write to those, and looks for a table of that name instead.
func (a *analysis) noteTableOnBabelfish(target TableSource, with *With, sources []TableSource) {
	for _, source := range sources {
		table, isTable := source.(*Table)
		if !isTable {
			table, _ = target.(*Table)
		} else if !with.Defines(table.Name) {
			continue
		}
		if table != nil && !table.IsVariable {
			a.BabelfishWrites = append(a.BabelfishWrites, ObjectName{Object: table.Name.Object})
		}
	}
}

// Defines reports whether the name may be that of one of the clause's CTEs.
func (w *With) Defines(name ObjectName) bool {
	return w != nil && name.IsBare() && slices.ContainsFunc(w.CTEs, func(cte *CTE) bool { return MayBeSameName(cte.Name, name.Object) })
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
	for _, cte := range w.ctes[FoldName(name.Object)] {
		if !w.seen[cte] {
			w.seen[cte] = true
			w.pending = append(w.pending, cte.Query)
		}
		certain = certain || cte.Name == name.Object && cte.End <= name.Start
	}
	return certain
}
