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
	{collateGUID, compareGUIDs},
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
	shared := sharedPrefix(a, b)
	for a, b = a[shared:], b[shared:]; a != "" || b != ""; {
		var x, y rune
		x, a = nextFolded(a)
		y, b = nextFolded(b)
		if x != y {
			return cmp.Compare(x, y)
		}
	}
	return 0
}

// sharedPrefix is the length of a start that a and b share, which ends between characters.
// Sorting spends most of its time on neighbours, and those have long ones.
func sharedPrefix(a, b string) (n int) {
	const word = 8
	shorter := min(len(a), len(b))
	for n+word < shorter && a[n:n+word] == b[n:n+word] {
		n += word
	}
	for n+1 < shorter && a[n] == b[n] {
		n++
	}
	for n > 0 && (!utf8.RuneStart(a[n]) || !utf8.RuneStart(b[n])) {
		n--
	}
	return n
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

// guidOrder lists the bytes of a GUID's text as SQL Server weighs them: the last group matters most,
// and the first three are little-endian.
var guidOrder = [...]int{24, 26, 28, 30, 32, 34, 19, 21, 16, 14, 11, 9, 6, 4, 2, 0}

func compareGUIDs(a, b string) int {
	if a != b && len(a) == 36 && len(b) == 36 {
		for _, i := range guidOrder {
			if a[i:i+2] != b[i:i+2] {
				return strings.Compare(a[i:i+2], b[i:i+2])
			}
		}
	}
	return strings.Compare(a, b)
}
