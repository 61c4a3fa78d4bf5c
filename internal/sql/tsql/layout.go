package tsql

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"
)

// Layout returns a digest of the spacing and comments that NormalForm drops but that can
// change an answer. With lines, it also covers the line of every token, which messages report.
//
// SQL Server ignores spacing. Babelfish finds a column's name by scanning the source text up
// to the next space or comma, so that "i . ID" is named ".". Its PostgreSQL lexer also joins
// adjacent operators, joins strings across a line end, and reads a no-break space as a letter.
func (b *Batch) Layout(lines bool) [16]byte {
	var kept []byte
	keep := func(position int, gap string) {
		kept = binary.AppendUvarint(binary.AppendUvarint(kept, uint64(position)), uint64(len(gap)))
		kept = append(kept, gap...)
	}
	tokens := trimSemicolons(b.tokens)
	inDottedName := false // A dot has passed, and no space or comma has since.
	for i, t := range tokens {
		if lines {
			keep(t.Line, "line")
		}
		if i == 0 {
			continue
		}
		before := tokens[i-1]
		gap := b.Text[before.End:t.Start]
		inDottedName = before.Is(".") || inDottedName && !before.Is(",")
		switch {
		case gap == "" && !spaceIsOptional(before, t, inDottedName):
			keep(i, "")
		case gap == "":
		case !isPlainSpace(before, gap, t):
			keep(i, gap)
		default:
			inDottedName = false
		}
	}
	if len(tokens) > 0 {
		for _, margin := range []string{b.Text[:tokens[0].Start], b.Text[tokens[len(tokens)-1].End:]} {
			if strings.ContainsFunc(margin, isUnusualSpace) {
				keep(0, margin)
			}
		}
	}
	digest := sha256.Sum256(kept)
	return [16]byte(digest[:])
}

var comparisonSymbols = newWordSet("= < > <= >= <> !=")

// spaceIsOptional reports whether two tokens mean the same with and without a space between them.
func spaceIsOptional(before, after Token, inDottedName bool) bool {
	if before.Is(",") || after.Is(",") {
		return true
	}
	compares := comparisonSymbols[before.upper] && after.Kind != SymbolToken || comparisonSymbols[after.upper] && before.Kind != SymbolToken
	return compares && !inDottedName
}

// isPlainSpace reports whether a gap between two tokens means the same as one space.
func isPlainSpace(before Token, gap string, after Token) bool {
	const spaces = " \t\r\n"
	inner := strings.Trim(gap, spaces)
	switch {
	case before.Is("."), after.Is("."), before.Kind == StringToken && after.Kind == StringToken:
		return false
	case inner == "":
		return true
	}
	// The gap holds a comment, which is harmless only where spaces set it apart from the names.
	setApart := strings.ContainsAny(gap[:1], spaces) && strings.ContainsAny(gap[len(gap)-1:], spaces)
	return setApart && !before.Is("(") && !strings.ContainsFunc(inner, isUnusualSpace)
}

func isUnusualSpace(r rune) bool { return isSpace(r) && !strings.ContainsRune(" \t\r\n", r) }
