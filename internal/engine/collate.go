package engine

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The collations that order text-stored values. The first is named in table definitions, so its order is a stored format.
const (
	collateIgnoreCase = "tsql"
	collateExact      = "RTRIM" // SQLite's own
	collateDigits     = "tsql_digits"
	collateInstant    = "tsql_instant"
	collateGUID       = "tsql_guid"
)

var collations = []struct {
	name    string
	compare func(a, b string) int
}{
	{collateIgnoreCase, compareIgnoringCase},
	{collateDigits, compareDigits},
	{collateInstant, func(a, b string) int {
		return cmp.Compare(a[:min(len(a), instantDigits)], b[:min(len(b), instantDigits)])
	}},
	{collateGUID, func(a, b string) int { return cmp.Compare(guidSortKey(a), guidSortKey(b)) }},
}

// comparer orders Datums of t that are not NULL.
func comparer(t Type, rule caseRule) func(a, b Datum) int {
	for _, collation := range collations {
		if collation.name == t.collation() && !rule.matchesCase() {
			return func(a, b Datum) int { return collation.compare(a.s, b.s) }
		}
	}
	return func(a, b Datum) int {
		return cmp.Or(cmp.Compare(a.Float(), b.Float()), cmp.Compare(a.n, b.n), cmp.Compare(a.s, b.s))
	}
}

// compareIgnoringCase compares by lower-cased code point, with the shorter string padded with spaces.
func compareIgnoringCase(a, b string) int {
	if a == b {
		return 0
	}
	for a != "" || b != "" {
		var x, y rune
		x, a = nextFolded(a)
		y, b = nextFolded(b)
		if x != y {
			return cmp.Compare(x, y)
		}
	}
	return 0
}

func nextFolded(s string) (rune, string) {
	if s == "" {
		return ' ', ""
	}
	r, size := utf8.DecodeRuneInString(s)
	return unicode.ToLower(r), s[size:]
}

// compareDigits compares integers that are written without leading zeros.
func compareDigits(a, b string) int {
	negativeA, negativeB := strings.HasPrefix(a, "-"), strings.HasPrefix(b, "-")
	switch {
	case negativeA && negativeB:
		a, b = b, a
	case negativeA:
		return -1
	case negativeB:
		return 1
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// guidSortKey follows SQL Server, to which the last group matters most and the first three are little-endian.
func guidSortKey(g string) string {
	if len(g) != 36 {
		return g
	}
	return g[24:] + g[19:23] + g[16:18] + g[14:16] + g[11:13] + g[9:11] + g[6:8] + g[4:6] + g[2:4] + g[:2]
}
