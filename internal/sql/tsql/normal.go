package tsql

import "strings"

// NormalForm returns the batch's text for a cache key: its tokens with one
// space between them, keywords and built-in function names in upper case, and
// no comments or outer semicolons. Names and literals are as written. It is
// itself T-SQL with the same meaning, so batches that differ in meaning differ in it.
func (b *Batch) NormalForm() string {
	var out strings.Builder
	out.Grow(len(b.Text) + len(b.tokens))
	doubleQuotes := false
	for i, t := range trimSemicolons(b.tokens) {
		if i > 0 {
			out.WriteByte(' ')
		}
		if t.Kind == ReservedToken || t.Kind == WordToken && t.keyword {
			out.WriteString(t.upper)
		} else {
			out.WriteString(t.Text)
		}
		doubleQuotes = doubleQuotes || t.Text[0] == '"'
	}
	if doubleQuotes && b.options.QuotedIdentifierOff {
		out.WriteString(" /* QUOTED_IDENTIFIER OFF */")
	}
	return out.String()
}

func trimSemicolons(tokens []Token) []Token {
	for len(tokens) > 0 && tokens[0].Is(";") {
		tokens = tokens[1:]
	}
	for len(tokens) > 0 && tokens[len(tokens)-1].Is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	return tokens
}

// Shape returns text with each literal as ?, every unquoted word in upper case,
// and no comments, extra spacing or outer semicolons. It works on any text. It
// groups similar queries, and is too coarse for a cache key.
func Shape(text string) string {
	shape, end := make([]byte, 0, 256), 0
	for t := range newLexer(text, Options{}).all {
		if t.Kind == CommentToken || t.Is(";") && end == 0 {
			continue
		}
		if end > 0 {
			shape = append(shape, ' ')
		}
		switch {
		case t.isLiteral():
			shape = append(shape, '?')
		case t.isWord():
			shape = append(shape, t.upper...)
		default:
			shape = append(shape, t.Text...)
		}
		if !t.Is(";") {
			end = len(shape)
		}
	}
	return string(shape[:end])
}

// Comments returns the text inside each comment, trimmed. It works on any text.
func Comments(text string) []string {
	var comments []string
	for _, t := range scan(text, Options{}).tokens {
		if t.Kind == CommentToken {
			comments = append(comments, strings.TrimSpace(commentBody(t)))
		}
	}
	return comments
}

func commentBody(t Token) string {
	if t.Text[0] == '/' {
		return strings.TrimSuffix(t.Text[2:], "*/")
	}
	return t.Text[2:]
}
