package tsql

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Lex returns the tokens of text, comments included. With an error, which is a
// *NotUnderstoodError, it still returns its best reading of the whole text.
func Lex(text string, options Options) ([]Token, error) {
	l := scan(text, options)
	if l.err != nil {
		return l.tokens, l.err
	}
	return l.tokens, nil
}

type lexer struct {
	text    string
	upper   string // all of text, which costs less than word by word
	options Options
	pos     int
	line    int
	tokens  []Token
	err     *NotUnderstoodError // the first doubt; lexing carries on after it
}

// sampleTokens is how many tokens it takes to tell a text's density.
const sampleTokens = 256

func scan(text string, options Options) *lexer {
	l := newLexer(text, options)
	l.tokens = make([]Token, 0, min(len(text)/3+1, sampleTokens))
	for t := range l.all {
		l.add(t)
	}
	return l
}

func newLexer(text string, options Options) *lexer {
	return &lexer{text: text, upper: upperASCII(text), options: options, line: 1}
}

// all yields the tokens without keeping them.
func (l *lexer) all(yield func(Token) bool) {
	for l.skipSpace(); l.pos < len(l.text); l.skipSpace() {
		start := l.pos
		t := Token{Kind: l.token(), Line: l.line}
		t.Span, t.Text = Span{start, l.pos}, l.text[start:l.pos]
		switch t.Kind {
		case WordToken:
			l.classifyWord(&t)
		case SymbolToken:
			t.upper = t.Text
		default:
			l.line += strings.Count(t.Text, "\n")
		}
		if !yield(t) {
			return
		}
	}
}

// add grows the list by the density of tokens so far. Growing it a quarter at
// a time, as append does, would copy a large statement's tokens five times over.
func (l *lexer) add(t Token) {
	if n := len(l.tokens); n >= sampleTokens && n == cap(l.tokens) {
		density := float64(n) / float64(l.pos)
		l.tokens = slices.Grow(l.tokens, int(1.2*density*float64(len(l.text)-l.pos)))
	}
	l.tokens = append(l.tokens, t)
}

// code returns the tokens that are not comments, in place of l.tokens.
func (l *lexer) code() []Token {
	l.tokens = slices.DeleteFunc(l.tokens, func(t Token) bool { return t.Kind == CommentToken })
	return l.tokens
}

func (l *lexer) doubt(offset int, construct string) {
	if l.err == nil {
		l.err = &NotUnderstoodError{Offset: offset, Line: l.line, Construct: construct}
	}
}

func (l *lexer) byteAt(ahead int) byte {
	if l.pos+ahead < len(l.text) {
		return l.text[l.pos+ahead]
	}
	return 0
}

func (l *lexer) skipWhile(in func(rune) bool) {
	for l.pos < len(l.text) {
		r, size := utf8.DecodeRuneInString(l.text[l.pos:])
		if !in(r) {
			return
		}
		l.pos += size
	}
}

// zeroWidthSpace comes with text that was copied from a web page. SQL Server takes it for a space, although Unicode does not.
const zeroWidthSpace = "\u200b"

func isSpace(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' }

// HasZeroWidthSpace reports whether one stands between the text's tokens.
func HasZeroWidthSpace(text string, options Options) bool {
	count := strings.Count(text, zeroWidthSpace)
	if count == 0 {
		return false
	}
	for t := range newLexer(text, options).all {
		count -= strings.Count(t.Text, zeroWidthSpace)
	}
	return count > 0
}

func (l *lexer) skipSpace() {
	start := l.pos
	l.skipWhile(isSpace)
	l.line += strings.Count(l.text[start:l.pos], "\n")
}

// token consumes one token, of at least one byte.
func (l *lexer) token() TokenKind {
	r, size := utf8.DecodeRuneInString(l.text[l.pos:])
	next := rune(l.byteAt(size))
	switch {
	case r == '-' && next == '-':
		return l.lineComment()
	case r == '/' && next == '*':
		return l.blockComment()
	case (r == 'N' || r == 'n') && next == '\'':
		l.pos++
		return l.quoted(StringToken)
	case r == '\'', r == '"' && l.options.QuotedIdentifierOff:
		return l.quoted(StringToken)
	case r == '[', r == '"':
		return l.quoted(QuotedToken)
	case isDigit(r), r == '.' && isDigit(next):
		return l.number()
	case r == '@':
		l.skipWhile(isNamePart)
		return VariableToken
	case isNameStart(r), r == '$' && unicode.IsLetter(next):
		l.skipWhile(isNamePart)
		return WordToken
	case unicode.Is(unicode.Sc, r):
		l.pos += size
		return l.money()
	}
	return l.symbol(size)
}

func isDigit(r rune) bool     { return '0' <= r && r <= '9' }
func isNameStart(r rune) bool { return unicode.IsLetter(r) || r == '_' || r == '#' }
func isNamePart(r rune) bool {
	return isNameStart(r) || unicode.IsDigit(r) || r == '@' || r == '$' || r >= utf8.RuneSelf && unicode.IsMark(r)
}

func (l *lexer) classifyWord(t *Token) {
	t.upper = t.In(l.upper)
	if reserved[t.upper] {
		t.Kind = ReservedToken
	} else if utf8.RuneCountInString(t.upper) < len(t.upper) && reserved[upperASCII(strings.Map(narrow, t.upper))] {
		l.doubt(t.Start, "a keyword in full-width letters")
	}
}

// narrow maps a full-width form to ASCII. A server that ignores width may see a keyword in such a word.
func narrow(r rune) rune {
	if '！' <= r && r <= '～' {
		return r - '！' + '!'
	}
	return r
}

func (l *lexer) lineComment() TokenKind {
	l.skipWhile(func(r rune) bool { return r != '\n' && r != '\r' })
	// Servers disagree on whether a lone CR ends the comment.
	if rest := strings.TrimLeft(l.text[l.pos:], "\r \t"); rest != "" && rest[0] != '\n' {
		l.doubt(l.pos, "a carriage return inside a line comment")
	}
	return CommentToken
}

func (l *lexer) blockComment() TokenKind {
	start := l.pos
	for depth := 0; l.pos < len(l.text); l.pos++ {
		switch {
		case l.byteAt(0) == '/' && l.byteAt(1) == '*':
			depth++
			l.pos++
		case l.byteAt(0) == '*' && l.byteAt(1) == '/':
			l.pos++
			if depth--; depth == 0 {
				l.pos++
				return CommentToken
			}
		}
	}
	l.doubt(start, "an unclosed comment")
	return CommentToken
}

func (l *lexer) quoted(kind TokenKind) TokenKind {
	start := l.pos
	closer := closingQuote(l.text[start])[0]
	for l.pos++; l.pos < len(l.text); l.pos++ {
		if l.text[l.pos] != closer {
			continue
		}
		if l.pos++; l.byteAt(0) != closer {
			return kind
		}
	}
	l.doubt(start, "an unclosed quotation mark")
	return kind
}

func (l *lexer) number() TokenKind {
	start := l.pos
	if l.byteAt(0) == '0' && l.byteAt(1)|0x20 == 'x' {
		l.pos += 2
		l.skipWhile(func(r rune) bool { return unicode.Is(unicode.ASCII_Hex_Digit, r) })
	} else {
		l.decimal()
		l.exponent()
	}
	return l.endNumber(start)
}

func (l *lexer) decimal() {
	l.skipWhile(isDigit)
	if l.byteAt(0) == '.' {
		l.pos++
		l.skipWhile(isDigit)
	}
}

func (l *lexer) exponent() {
	digits := 1
	if l.byteAt(1) == '+' || l.byteAt(1) == '-' {
		digits++
	}
	if l.byteAt(0)|0x20 == 'e' && isDigit(rune(l.byteAt(digits))) {
		l.pos += digits
		l.skipWhile(isDigit)
	}
}

func (l *lexer) money() TokenKind {
	start := l.pos
	if (l.byteAt(0) == '-' || l.byteAt(0) == '+') && isDigit(rune(l.byteAt(1))) {
		l.pos++
	}
	if l.decimal(); l.pos == start {
		l.doubt(start, "a currency sign with no amount")
	}
	return l.endNumber(start)
}

// endNumber doubts 1e, 1UPDATE and 0xDELETE, where a server ends the number by rules of its own.
func (l *lexer) endNumber(start int) TokenKind {
	if r, _ := utf8.DecodeRuneInString(l.text[l.pos:]); isNamePart(r) {
		l.doubt(start, "a number that runs into a word")
	}
	return NumberToken
}

var symbols = newWordSet(`( ) , ; . : { } = < > + - * / % & | ^ ~ ! <> <= >= != !< !> += -= *= /= %= &= |= ^= :: << >> || ||=`)

func (l *lexer) symbol(runeSize int) TokenKind {
	for size := min(3, len(l.text)-l.pos); size > 0; size-- {
		if symbols[l.text[l.pos:l.pos+size]] {
			l.pos += size
			return SymbolToken
		}
	}
	l.doubt(l.pos, "a character that is no part of T-SQL")
	l.pos += runeSize
	return SymbolToken
}
