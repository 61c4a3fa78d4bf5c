package eligibility

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Avoids reports whether the statement provably needs none of these columns, so
// that a user who is denied them may still read its result. It is false for any
// star, and for a table of which no column is surely named, because SQL Server
// then asks for permission on all of its columns.
func (s *Statement) Avoids(deniedColumns []string) bool {
	for _, column := range deniedColumns {
		folded, comparable := foldColumn(column)
		if named := s.columns.Value(); !comparable || named == "" || strings.Contains(named, "\n"+folded+"\n") {
			return false
		}
	}
	return true
}

// foldColumn gives up beyond ASCII, where a collation may ignore accents or width.
func foldColumn(name string) (folded string, comparable bool) {
	plain := !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r >= utf8.RuneSelf-1 })
	return strings.ToLower(strings.TrimRight(name, " ")), plain
}

// namedColumns returns every identifier that may be a column, sorted and between
// line feeds, or nothing if the batch may need a column that it does not name.
func namedColumns(batch *tsql.Batch) string {
	names := map[string]bool{}
	owners := map[tsql.TableSource]bool{}
	complete := true
	correlatedUntil := 0 // before this offset, a bare column may be an outer query's
	tsql.Inspect(batch, func(node tsql.Node) bool {
		switch n := node.(type) {
		case *tsql.Star, *tsql.Pivot, *tsql.Exec:
			complete = false
		case *tsql.ColumnRef:
			for _, part := range n.Parts {
				folded, comparable := foldColumn(part)
				names[folded] = true
				complete = complete && comparable && !isPseudoColumn(folded)
			}
		case *tsql.Subquery, *tsql.Exists, *tsql.In, *tsql.Quantified:
			correlatedUntil = max(correlatedUntil, n.Bounds().End)
		case *tsql.Join:
			if strings.HasSuffix(n.Kind, "APPLY") {
				correlatedUntil = max(correlatedUntil, n.End)
			}
		case *tsql.Select:
			markOwners(owners, n, n.Start < correlatedUntil)
		}
		complete = complete && !mayBeMethod(node) // Its text can name any column, with sql:column.
		return complete
	})
	if !complete || slices.ContainsFunc(tsql.Reads(batch), func(read tsql.Reference) bool { return !owners[read.Source] }) {
		return ""
	}
	return "\n" + strings.Join(slices.Sorted(maps.Keys(names)), "\n") + "\n"
}

func isPseudoColumn(name string) bool {
	return strings.HasPrefix(name, "$") || name == "identitycol" || name == "rowguidcol"
}

// markOwners marks the sources of one SELECT of which it surely names a column.
func markOwners(owners map[tsql.TableSource]bool, list *tsql.Select, correlated bool) {
	sources := joined(list.From...)
	tsql.Inspect(list, func(node tsql.Node) bool {
		switch n := node.(type) {
		case *tsql.Query, *tsql.TableFunction, *tsql.ValuesTable:
			return false
		case *tsql.ColumnRef:
			for _, source := range sources {
				if parts := len(n.Parts); parts == 1 && len(sources) == 1 && !correlated || parts == 2 && n.Parts[0] == tsql.ExposedName(source) {
					owners[source] = true
				}
			}
		}
		return true
	})
}
