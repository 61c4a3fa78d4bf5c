package engine

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// likeMatcher turns LIKE patterns into regular expressions, and remembers the last.
type likeMatcher struct {
	matchCase       bool
	pattern, escape string
	compiled        *regexp.Regexp
}

const matchesNothing = `[^\x00-\x{10FFFF}]`

// compile anchors the expression at the end, and begins it with prefix.
func (m *likeMatcher) compile(pattern, escape, prefix string) (*regexp.Regexp, error) {
	if m.compiled != nil && m.pattern == pattern && m.escape == escape {
		return m.compiled, nil
	}
	flags := "(?is)"
	if m.matchCase {
		flags = "(?s)"
	}
	compiled, err := regexp.Compile(flags + prefix + likeExpression([]rune(pattern), escape) + "$")
	if err != nil {
		return nil, Unsupported("a LIKE pattern of this size")
	}
	m.pattern, m.escape, m.compiled = pattern, escape, compiled
	return compiled, nil
}

func likeExpression(pattern []rune, escape string) string {
	var b strings.Builder
	for i := 0; i < len(pattern); i++ {
		switch r := pattern[i]; {
		case string(r) == escape:
			if i++; i == len(pattern) {
				return matchesNothing
			}
			b.WriteString(regexp.QuoteMeta(string(pattern[i])))
		case r == '%':
			b.WriteString(".*")
		case r == '_':
			b.WriteByte('.')
		case r == '[':
			size := slices.Index(pattern[i:], ']')
			if size < 0 {
				return matchesNothing
			}
			b.WriteString(likeSet(pattern[i+1 : i+size]))
			i += size
		default:
			b.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	return b.String()
}

func likeSet(set []rune) string {
	open, members := "[", ""
	if len(set) > 1 && set[0] == '^' {
		open, set = "[^", set[1:]
	}
	for i := 0; i < len(set); i++ {
		low, high := set[i], set[i]
		if i+2 < len(set) && set[i+1] == '-' {
			i += 2
			high = max(low, set[i])
		}
		members += fmt.Sprintf(`\x{%x}-\x{%x}`, low, high)
	}
	if members == "" {
		return matchesNothing
	}
	return open + members + "]"
}
