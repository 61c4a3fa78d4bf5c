package planner

// AppliesIn reports whether the policy can match a request in a database.
func (p Policy) AppliesIn(database string) bool {
	return compilePatterns(p.Databases, nameWildcards).matches(database)
}

// NamesOnlyDatabases reports whether it matches every request where it applies.
func (p Policy) NamesOnlyDatabases() bool {
	return len(p.Applications)+len(p.Logins)+len(p.Tables)+len(p.Labels)+len(p.QueryHashes) == 0
}
