package tsql

import (
	"crypto/md5"
	"encoding/hex"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// This file is the one place that folds, shortens and compares the names of objects.
//
// SQL Server compares names by the database's collation, which only the server knows, so a
// caller either asks it or errs on the safe side with MayBeSameName. Babelfish's rule is
// fixed, and BabelfishName applies it.

// FoldName reduces a name to what the least strict collation compares. It drops case,
// accents, width, kana type and trailing spaces.
func FoldName(name string) string {
	const katakanaOffset = 'ア' - 'あ'
	return strings.Map(func(r rune) rune {
		switch {
		case r < utf8.RuneSelf:
		case unicode.IsMark(r):
			return -1
		case 'ぁ' <= r && r <= 'ゖ':
			return r + katakanaOffset
		}
		// Going through upper case joins letters with two lower-case forms, such as σ and ς.
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFKD.String(strings.TrimRight(name, " ")))
}

const longestBabelfishName = 63 // bytes

// BabelfishName returns a name as Babelfish stores and compares it. Only ASCII letters lose
// their case. A name of more than 63 bytes keeps 31 of them, followed by its MD5 digest.
func BabelfishName(name string) string {
	const kept = 31
	name = strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, name)
	if len(name) <= longestBabelfishName {
		return name
	}
	end := kept
	for end > 0 && !utf8.RuneStart(name[end]) {
		end--
	}
	digest := md5.Sum([]byte(name))
	return name[:end] + hex.EncodeToString(digest[:])
}

// NameKeys returns the keys under which to file a name, or to look it up. Two names share a
// key if any backend could take them for one. The first key is the name in lower case, which
// is how stored settings spell it.
func NameKeys(name string) []string {
	keys := []string{strings.ToLower(strings.TrimRight(name, " "))}
	for _, key := range []string{FoldName(name), FoldName(BabelfishName(name))} {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// MayBeSameName reports whether any backend could take two names for one.
func MayBeSameName(a, b string) bool {
	if isPlain(a) && isPlain(b) { // This is on the path of every hit, and allocates nothing.
		return strings.EqualFold(a, b)
	}
	others := NameKeys(b)
	return slices.ContainsFunc(NameKeys(a), func(key string) bool { return slices.Contains(others, key) })
}

// isPlain reports a name of which every backend folds only the case.
func isPlain(name string) bool {
	return len(name) <= longestBabelfishName && !strings.HasSuffix(name, " ") && !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf })
}
