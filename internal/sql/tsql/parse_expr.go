package tsql

import (
	"strings"
	"unicode/utf8"
)

// expr reads a condition or a value. The two share one grammar, so that an
// opening parenthesis needs no guess about which it holds.
func (p *parser) expr() Expr { return p.logical("OR", p.conjunction) }

func (p *parser) conjunction() Expr { return p.logical("AND", p.negation) }

func (p *parser) logical(op string, term func() Expr) Expr {
	start := p.start()
	first := term()
	if !p.is(op) {
		return first
	}
	terms := []Expr{first}
	for p.accept(op) {
		terms = append(terms, term())
	}
	return finish(p, start, &Logical{Op: op, Terms: terms})
}

func (p *parser) negation() Expr {
	start := p.start()
	if !p.accept("NOT") {
		return p.predicate()
	}
	p.enter()
	defer p.leave()
	return finish(p, start, &Unary{Op: "NOT", X: p.negation()})
}

func (p *parser) predicate() Expr {
	start := p.start()
	x := p.scalar()
	if op := p.comparisonOperator(); op != "" {
		return p.comparison(start, x, op)
	}
	if p.accept("IS") {
		if op := p.acceptOne("DISTINCT FROM", "NOT DISTINCT FROM"); op != "" {
			return p.comparison(start, x, "IS "+op)
		}
		return finish(p, start, &IsNull{X: x, Not: p.expectOne("NULL", "NOT NULL") != "NULL"})
	}
	not := p.is("NOT", "IN") || p.is("NOT", "LIKE") || p.is("NOT", "BETWEEN")
	if not {
		p.next()
	}
	switch {
	case p.accept("IN"):
		if p.atParenQuery() {
			return finish(p, start, &In{X: x, Not: not, Query: p.parenQuery()})
		}
		return finish(p, start, &In{X: x, Not: not, List: parenList(p, p.scalar)})
	case p.accept("LIKE"):
		return finish(p, start, &Like{X: x, Not: not, Pattern: p.scalar(), Escape: p.likeEscape()})
	case p.accept("BETWEEN"):
		low := p.scalar()
		p.expect("AND")
		return finish(p, start, &Between{X: x, Not: not, Low: low, High: p.scalar()})
	}
	return x
}

func (p *parser) likeEscape() Expr {
	if p.accept("{", "ESCAPE") {
		escape := p.scalar()
		p.expect("}")
		return escape
	}
	return p.scalarAfter("ESCAPE")
}

// scalarAfter reads the words and a value, if the words come next.
func (p *parser) scalarAfter(words ...string) Expr {
	if p.accept(words...) {
		return p.scalar()
	}
	return nil
}

// conditionAfter reads the word and a condition, if the word comes next.
func (p *parser) conditionAfter(word string) Expr {
	if p.accept(word) {
		return p.expr()
	}
	return nil
}

var comparisons = map[string]string{
	"=": "=", "<": "<", ">": ">", "<=": "<=", ">=": ">=", "<>": "<>", "!=": "<>", "!<": ">=", "!>": "<=",
}

func (p *parser) comparisonOperator() string {
	// The two characters of an operator may stand apart.
	if first := p.word(); first == "<" || first == ">" || first == "!" {
		if second := p.peek(1).upper; second != "" && comparisons[first+second] != "" {
			p.pos += 2
			return comparisons[first+second]
		}
	}
	op := comparisons[p.word()]
	if op != "" {
		p.next()
	}
	return op
}

func (p *parser) comparison(start int, left Expr, op string) Expr {
	if quantifier := p.acceptOne("ALL", "ANY", "SOME"); quantifier != "" {
		return finish(p, start, &Quantified{X: left, Op: op, All: quantifier == "ALL", Query: p.parenQuery()})
	}
	return finish(p, start, &Binary{Op: op, Left: left, Right: p.scalar()})
}

var (
	additive       = newWordSet("+ - & | ^ << >> ||")
	multiplicative = newWordSet("* / %")
)

func (p *parser) scalar() Expr  { return p.binary(additive, p.product) }
func (p *parser) product() Expr { return p.binary(multiplicative, p.unary) }

func (p *parser) binary(operators wordSet, operand func() Expr) Expr {
	start := p.start()
	return p.binaryFrom(start, operand(), operators, operand)
}

func (p *parser) binaryFrom(start int, x Expr, operators wordSet, operand func() Expr) Expr {
	for n := 1; operators[p.word()]; n++ {
		p.checkChain(n)
		x = finish(p, start, &Binary{Left: x, Op: p.keyword(), Right: operand()})
	}
	return x
}

func (p *parser) unary() Expr {
	p.enter()
	defer p.leave()
	start := p.start()
	switch p.word() {
	case "+", "-": // T-SQL ranks a sign below multiplication: a / -b * c is a / -(b * c).
		return finish(p, start, &Unary{Op: p.keyword(), X: p.product()})
	case "~":
		return finish(p, start, &Unary{Op: p.keyword(), X: p.unary()})
	}
	return p.postfix(start, p.primary())
}

func (p *parser) postfix(start int, x Expr) Expr {
	for n := 0; ; n++ {
		p.checkChain(n)
		switch {
		case p.accept("COLLATE"):
			x = finish(p, start, &Collate{X: x, Collation: p.name()})
		case p.accept("AT", "TIME", "ZONE"):
			p.enter()
			x = finish(p, start, &AtTimeZone{X: x, Zone: p.primary()})
			p.leave()
		case p.accept("."):
			x = p.method(start, &Method{X: x})
		default:
			return x
		}
	}
}

func (p *parser) method(start int, m *Method) *Method {
	m.Name = p.name()
	m.Property = !p.is("(")
	if !m.Property {
		m.Args = p.arguments()
	}
	return finish(p, start, m)
}

func (p *parser) primary() Expr {
	start := p.start()
	switch t := p.peek(0); {
	case t.isLiteral(), t.Is("NULL"):
		return p.literal()
	case t.Kind == VariableToken:
		return p.variableRef()
	case p.atParenQuery():
		return finish(p, start, &Subquery{Query: p.parenQuery()})
	case t.Is("("):
		return finish(p, start, &Paren{X: inParens(p, p.expr)})
	case t.Is("{"):
		return p.odbcEscape()
	case p.accept("CASE"):
		return finish(p, start, p.caseBody())
	case p.accept("EXISTS"):
		return finish(p, start, &Exists{Query: p.parenQuery()})
	case p.accept("NEXT", "VALUE", "FOR"):
		return finish(p, start, &NextValue{Sequence: p.objectName(), Over: p.over()})
	case pseudoColumns[t.upper]:
		return finish(p, start, &ColumnRef{Parts: []string{p.keyword()}})
	case niladicFunctions[t.upper], p.peek(1).Is("(") && (t.Kind == WordToken || reservedFunctions[t.upper]):
		return p.builtInCall()
	case !t.isName() && !t.Is("."):
		p.expected("an expression")
	}
	return p.named()
}

// named reads a column, a qualified call or a static method.
func (p *parser) named() Expr {
	start := p.start()
	parts := p.nameParts()
	switch {
	case p.is("::"):
		m := &Method{Type: p.toObjectName(start, parts)}
		p.next()
		return p.method(start, m)
	case p.is("(") && !p.peek(1).Is("SELECT"):
		return p.callBody(start, &Call{Name: p.toObjectName(start, parts)})
	}
	return finish(p, start, &ColumnRef{Parts: parts})
}

func (p *parser) variableRef() Expr {
	start := p.start()
	name := p.variable()
	if strings.HasPrefix(name, "@@") {
		return finish(p, start, &SystemVariable{Name: upperASCII(name)})
	}
	return finish(p, start, &Variable{Name: name})
}

func (p *parser) literal() *Literal {
	t := p.next()
	l := &Literal{Span: t.Span, Value: t.Value()}
	first, size := utf8.DecodeRuneInString(t.Text)
	switch {
	case t.Is("NULL"):
		l.Kind, l.Value = NullLiteral, ""
	case t.Kind == StringToken && first|0x20 == 'n':
		l.Kind = NStringLiteral
	case t.Kind == StringToken:
		l.Kind = StringLiteral
	case !isDigit(first) && first != '.':
		l.Kind, l.Value = MoneyLiteral, t.Text[size:]
	case strings.ContainsAny(t.Text, "xX"):
		l.Kind, l.Value = BinaryLiteral, t.Text[2:]
	case strings.ContainsAny(t.Text, "eE"):
		l.Kind = FloatLiteral
	case strings.Contains(t.Text, "."):
		l.Kind = DecimalLiteral
	default:
		l.Kind = IntegerLiteral
	}
	return l
}

func (p *parser) stringLiteral() *Literal {
	if !p.at(StringToken) {
		p.expected("a string")
	}
	return p.literal()
}

func (p *parser) atConstant() bool {
	t := p.peek(0)
	return t.isLiteral() || t.Kind == VariableToken || t.Is("NULL") ||
		(t.Is("-") || t.Is("+")) && p.peek(1).Kind == NumberToken
}

// constant reads a variable, or a literal with any sign.
func (p *parser) constant() Expr {
	if !p.atConstant() {
		p.expected("a constant or a variable")
	}
	if p.at(VariableToken) {
		return p.variableRef()
	}
	start := p.start()
	negative := p.acceptOne("-", "+") == "-"
	l := p.literal()
	if negative {
		l.Value = "-" + l.Value
	}
	return finish(p, start, l)
}

// nameAsString reads a name where the server takes it as text.
func (p *parser) nameAsString() *Literal {
	start := p.start()
	return finish(p, start, &Literal{Kind: NStringLiteral, Value: strings.Join(p.nameParts(), ".")})
}

// valueOrDefault reads a value where DEFAULT may stand instead.
func (p *parser) valueOrDefault() Expr {
	if p.is("DEFAULT") {
		return p.keywordExpr()
	}
	return p.expr()
}

func (p *parser) keywordExpr() *Keyword {
	start := p.start()
	return finish(p, start, &Keyword{Word: p.keyword()})
}

func (p *parser) caseBody() *Case {
	c := &Case{}
	if !p.is("WHEN") {
		c.Operand = p.scalar()
	}
	for len(c.Whens) == 0 || p.is("WHEN") {
		start := p.start()
		p.expect("WHEN")
		condition := p.expr()
		p.expect("THEN")
		c.Whens = append(c.Whens, finish(p, start, &When{Condition: condition, Result: p.scalar()}))
	}
	c.Else = p.scalarAfter("ELSE")
	p.expect("END")
	return c
}

func (p *parser) odbcEscape() *ODBCEscape {
	start := p.start()
	p.expect("{")
	e := &ODBCEscape{Kind: p.expectOne("FN", "D", "T", "TS", "GUID")}
	switch {
	case e.Kind != "FN":
		e.X = p.stringLiteral()
	case p.peek(0).isWord():
		e.X = p.odbcCall()
	default:
		p.expected("a function")
	}
	p.expect("}")
	return finish(p, start, e)
}
