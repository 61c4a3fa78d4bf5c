package planner

import "slices"

// MatchesTable reports whether a policy's table pattern matches one of some names, each written schema.name.
func MatchesTable(text string, names []string) bool {
	return slices.ContainsFunc(names, compilePatterns([]string{text}, tableWildcards).matches)
}
