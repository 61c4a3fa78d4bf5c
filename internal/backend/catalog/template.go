package catalog

import (
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// expand fills in a query's words in braces, in one pass, so that a name which holds such a word stays text.
func expand(query string, wordsAndValues ...string) string {
	return strings.NewReplacer(wordsAndValues...).Replace(query)
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

func join[T any](items []T, separator string, text func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = text(item)
	}
	return strings.Join(parts, separator)
}

func forIDs(query string, ids []int64) string { return expand(query, "{ids}", join(ids, ", ", number)) }

// forTable fills in a quoted name: as {table} to read from it, and as the string {name}.
func forTable(query, table, word, value string) string {
	return expand(query, "{table}", table, "{name}", tsql.QuoteString(table), word, value)
}

// numbered returns a derived table of each name's position, i, and an expression for it.
// Synapse has no VALUES in FROM.
func numbered(names []string, column string, expression func(string) string) string {
	rows := make([]string, len(names))
	for i, name := range names {
		rows[i] = "SELECT " + strconv.Itoa(i) + " AS i, " + expression(name) + " AS " + column
	}
	return strings.Join(rows, " UNION ALL ")
}
