package tsql

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// MaxNesting is the deepest nesting of expressions, queries, joins and statements that Parse accepts.
	MaxNesting = 1000
	// MaxChain is the longest run of arithmetic operators, methods or joins, each of
	// which deepens the tree. Runs of AND, OR and set operators are flat and have no limit.
	MaxChain = 10000
)

// Parse reads a batch. Any error is a *NotUnderstoodError.
func Parse(text string, options Options) (*Batch, error) {
	return parseAll(text, options, func(p *parser) *Batch {
		return &Batch{Span: Span{0, len(text)}, Text: text, Statements: p.batch(), tokens: p.tokens, options: options}
	})
}

// ParseExpr reads one expression, such as a computed column's definition.
func ParseExpr(text string, options Options) (Expr, error) {
	return parseAll(text, options, (*parser).expr)
}

// ParseName reads a name of one to four parts. As in OBJECT_ID's argument, a reserved word needs no quotes.
func ParseName(text string) (ObjectName, error) {
	return parseAll(text, Options{}, func(p *parser) ObjectName {
		for i := range p.tokens {
			if p.tokens[i].Kind == ReservedToken {
				p.tokens[i].Kind = WordToken
			}
		}
		return p.objectName()
	})
}

// ParseParameters reads the declaration list of sp_executesql, which may be empty.
func ParseParameters(text string) ([]*Parameter, error) {
	return parseAll(text, Options{}, (*parser).parameters)
}

// parser descends without backtracking. It fails by panicking with a
// *NotUnderstoodError, which parseAll turns into an ordinary error.
type parser struct {
	tokens []Token
	end    Token
	pos    int
	depth  int
	// opensQuery[i] says that token i is a parenthesis around a whole query.
	opensQuery []bool
	// armEnd is where the last arm of a set operation ended, before any ORDER BY.
	armEnd int
}

func parseAll[T any](text string, options Options, rule func(*parser) T) (result T, err error) {
	l := scan(text, options)
	if l.err != nil {
		return result, l.err
	}
	p := &parser{tokens: l.code(), end: Token{Span: Span{len(text), len(text)}, Line: l.line}}
	p.applyQuotedIdentifier(options.QuotedIdentifierOff)
	p.findQueries()
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case *NotUnderstoodError:
			err = failure
		default:
			panic(failure)
		}
	}()
	parsed := rule(p)
	if p.peek(0).Kind != EndToken {
		p.expected("the end of the text")
	}
	return parsed, nil
}

// applyQuotedIdentifier follows SET QUOTED_IDENTIFIER, which acts on the rest of the text as it is parsed.
func (p *parser) applyQuotedIdentifier(off bool) {
	for i := range p.tokens {
		switch t := &p.tokens[i]; {
		case t.Text[0] == '"' && off:
			t.Kind = StringToken
		case t.Text[0] == '"':
			t.Kind = QuotedToken
		case t.Is("SET"):
			names, next := optionsAfterSet(p.tokens[i+1:])
			if slices.Contains(names, "QUOTED_IDENTIFIER") || slices.Contains(names, "ANSI_DEFAULTS") {
				off = next.Is("OFF") || off && !next.Is("ON")
			}
		}
	}
}

// optionsAfterSet returns the leading words, separated by commas, and the token after them.
func optionsAfterSet(tokens []Token) (names []string, next Token) {
	for i := 0; i+1 < len(tokens) && tokens[i].isWord() && !tokens[i].Is("SET"); i += 2 {
		names, next = append(names, tokens[i].upper), tokens[i+1]
		if !next.Is(",") {
			break
		}
	}
	return names, next
}

var continuesQuery = newWordSet(") UNION EXCEPT INTERSECT ORDER FOR")

// findQueries tells ((SELECT 1) UNION ..) from ((SELECT 1) + 2) in one pass,
// which is what spares the parser from backtracking.
func (p *parser) findQueries() {
	p.opensQuery = make([]bool, len(p.tokens)+1)
	var open []int
	for i := range p.tokens {
		switch p.tokens[i].upper {
		case "(":
			open = append(open, i)
			p.opensQuery[i] = p.peek(i+1).Is("SELECT") || p.peek(i+1).Is("WITH")
		case ")":
			if len(open) == 0 {
				continue
			}
			start := open[len(open)-1]
			open = open[:len(open)-1]
			if p.opensQuery[start] && start > 0 && p.tokens[start-1].Is("(") && continuesQuery[p.peek(i+1).upper] {
				p.opensQuery[start-1] = true
			}
		}
	}
}

func (p *parser) atParenQuery() bool { return p.opensQuery[p.pos] }

func (p *parser) peek(ahead int) *Token {
	if p.pos+ahead < len(p.tokens) {
		return &p.tokens[p.pos+ahead]
	}
	return &p.end
}

// word returns the current symbol or unquoted word in upper case, or "".
func (p *parser) word() string { return p.peek(0).upper }

func (p *parser) at(kind TokenKind) bool { return p.peek(0).Kind == kind }

func (p *parser) next() *Token {
	if p.at(EndToken) {
		p.expected("more text")
	}
	p.pos++
	return &p.tokens[p.pos-1]
}

// keyword consumes a token that is no name here, so that the normal form drops its case.
func (p *parser) keyword() string {
	t := p.next()
	t.keyword = true
	return t.upper
}

// is reports whether these words or symbols come next.
func (p *parser) is(words ...string) bool {
	for i, word := range words {
		if p.peek(i).upper != word {
			return false
		}
	}
	return true
}

func (p *parser) accept(words ...string) bool {
	if !p.is(words...) {
		return false
	}
	for range words {
		p.keyword()
	}
	return true
}

func (p *parser) expect(words ...string) {
	for _, word := range words {
		if !p.accept(word) {
			p.expected(word)
		}
	}
}

// acceptOne consumes and returns the first of the phrases that comes next, or returns "".
func (p *parser) acceptOne(phrases ...string) string {
	word := p.word()
	for _, phrase := range phrases {
		if word != "" && strings.HasPrefix(phrase, word) && p.accept(strings.Fields(phrase)...) {
			return phrase
		}
	}
	return ""
}

func (p *parser) expectOne(phrases ...string) string {
	phrase := p.acceptOne(phrases...)
	if phrase == "" {
		p.expected(strings.Join(phrases, " or "))
	}
	return phrase
}

// take consumes a token of the given kind.
func (p *parser) take(kind TokenKind, what string) *Token {
	if !p.at(kind) {
		p.expected(what)
	}
	return p.next()
}

// unreserved consumes any unreserved word as a keyword.
func (p *parser) unreserved(what string) string {
	if !p.at(WordToken) {
		p.expected(what)
	}
	return p.keyword()
}

func (p *parser) expected(what string) { p.fail("expected " + what) }

func (p *parser) fail(construct string) {
	t := p.peek(0)
	near := fmt.Sprintf("'%.64s'", t.Text)
	switch {
	case t.Kind == EndToken:
		near = "the end"
	case t.isLiteral(), t.Text[0] == '"':
		near = "a literal" // it may be a password
	}
	panic(&NotUnderstoodError{Offset: t.Start, Line: t.Line, Construct: construct, Near: near})
}

func (p *parser) enter() {
	if p.depth++; p.depth > MaxNesting {
		p.fail(fmt.Sprintf("nested more than %d deep", MaxNesting))
	}
}

func (p *parser) leave() { p.depth-- }

func (p *parser) checkChain(length int) {
	if length > MaxChain {
		p.fail(fmt.Sprintf("more than %d operators or joins in a row", MaxChain))
	}
}

func (p *parser) start() int { return p.peek(0).Start }

// from returns the span from start to the end of the last token consumed.
func (p *parser) from(start int) Span { return Span{start, p.tokens[p.pos-1].End} }

// spanned is a node that finish can give its span.
type spanned interface{ setSpan(Span) }

func (s *Span) setSpan(to Span) { *s = to }

// finish gives node the span from start to the end of the last token consumed.
func finish[N spanned](p *parser, start int, node N) N {
	node.setSpan(p.from(start))
	return node
}

// commaList reads one or more items.
func commaList[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

func inParens[T any](p *parser, inner func() T) T {
	p.expect("(")
	result := inner()
	p.expect(")")
	return result
}

func parenList[T any](p *parser, item func() T) []T {
	return inParens(p, func() []T { return commaList(p, item) })
}
