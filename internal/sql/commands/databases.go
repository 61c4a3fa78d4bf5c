package commands

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const cachingColumn = "is_result_set_caching_on"

// Databases is what it takes to supply sys.databases.is_result_set_caching_on.
type Databases struct {
	Enabled []string // the databases with caching on
	Columns []string // the columns of the backend's sys.databases, in order
}

// databasesTable is a reference to sys.databases, to be replaced by a derived table.
type databasesTable struct {
	source string // the name and its table hints
	alias  string
}

func (t *databasesTable) derivedTable(d Databases) string {
	supplied := cachingExpression(d.Enabled) + " AS " + cachingColumn
	columns := make([]string, 0, len(d.Columns)+1)
	for _, column := range d.Columns {
		if strings.EqualFold(column, cachingColumn) {
			columns = append(columns, supplied)
		} else {
			columns = append(columns, tsql.QuoteName(column))
		}
	}
	if !slices.Contains(columns, supplied) {
		columns = append(columns, supplied)
	}
	return "(SELECT " + strings.Join(columns, ", ") + " FROM " + t.source + ") AS " + tsql.QuoteName(t.alias)
}

// oneLine keeps a name's line breaks from moving the lines after it.
var oneLine = strings.NewReplacer("\n", "' + NCHAR(10) + N'", "\r", "' + NCHAR(13) + N'")

func cachingExpression(enabled []string) string {
	if len(enabled) == 0 {
		return "CAST(0 AS bit)"
	}
	names := make([]string, len(enabled))
	for i, name := range enabled {
		names[i] = "LOWER(" + oneLine.Replace(tsql.QuoteString(name)) + ")"
	}
	return "CAST(CASE WHEN LOWER([name]) IN (" + strings.Join(names, ", ") + ") THEN 1 ELSE 0 END AS bit)"
}

// databasesEdits replaces sys.databases wherever the statement could see our column.
func databasesEdits(text string, statement tsql.Statement) (edits []edit) {
	var tables []*tsql.Table
	for _, read := range tsql.Reads(statement) {
		if table, ok := read.Source.(*tsql.Table); ok && table.Name.Server == "" && isSysDatabases(table.Name.Schema, table.Name.Object) {
			tables = append(tables, table)
		}
	}
	if len(tables) == 0 {
		return nil
	}
	named, starred := findViewers(statement)
	for _, table := range tables {
		if named || starred[table] {
			e := replace(text, table.Span, "")
			e.databases = &databasesTable{source: sourceOf(table), alias: tsql.ExposedName(table)}
			edits = append(edits, e)
		}
	}
	if len(edits) == 0 {
		return nil
	}
	return append(edits, qualifierEdits(text, statement)...)
}

func isSysDatabases(schema, object string) bool {
	return strings.EqualFold(schema, "sys") && strings.EqualFold(object, "databases")
}

// sourceOf keeps the plain hints, such as NOLOCK; the others mean nothing on a system view.
func sourceOf(table *tsql.Table) string {
	var hints []string
	for _, hint := range table.Hints {
		if hint.Value == nil && len(hint.Args) == 0 {
			hints = append(hints, hint.Name)
		}
	}
	if len(hints) == 0 {
		return table.Name.String()
	}
	return table.Name.String() + " WITH (" + strings.Join(hints, ", ") + ")"
}

// findViewers reports whether the statement names our column, and which tables a star expands.
func findViewers(statement tsql.Statement) (named bool, starred map[*tsql.Table]bool) {
	starred = map[*tsql.Table]bool{}
	unseen := map[tsql.QueryBody]bool{}
	tsql.Inspect(statement, func(node tsql.Node) bool {
		switch n := node.(type) {
		case *tsql.ColumnRef:
			named = named || strings.EqualFold(n.Column(), cachingColumn)
		case *tsql.Exists:
			unseen[n.Query.Body] = true
		case *tsql.Select:
			for _, item := range n.Items {
				if star, ok := item.Expr.(*tsql.Star); ok && !unseen[n] {
					markStarred(starred, star, n.From...)
				}
			}
		}
		return true
	})
	return named, starred
}

func markStarred(starred map[*tsql.Table]bool, star *tsql.Star, sources ...tsql.TableSource) {
	for _, source := range sources {
		switch s := source.(type) {
		case *tsql.Table:
			if n := len(star.Qualifier); n == 0 || strings.EqualFold(star.Qualifier[n-1], tsql.ExposedName(s)) {
				starred[s] = true
			}
		case *tsql.Join:
			markStarred(starred, star, s.Left, s.Right)
		case *tsql.ParenTable:
			markStarred(starred, star, s.Source)
		}
	}
}

// qualifierEdits shortens sys.databases.name to databases.name, as an alias has one part.
func qualifierEdits(text string, statement tsql.Statement) (edits []edit) {
	shorten := func(span tsql.Span, qualifier []string, last string) {
		if n := len(qualifier); n >= 2 && isSysDatabases(qualifier[n-2], qualifier[n-1]) {
			edits = append(edits, replace(text, span, tsql.QuoteName(qualifier[n-1])+"."+last))
		}
	}
	tsql.Inspect(statement, func(node tsql.Node) bool {
		switch n := node.(type) {
		case *tsql.ColumnRef:
			shorten(n.Span, n.Parts[:len(n.Parts)-1], tsql.QuoteName(n.Column()))
		case *tsql.Star:
			shorten(n.Span, n.Qualifier, "*")
		}
		return true
	})
	return edits
}
