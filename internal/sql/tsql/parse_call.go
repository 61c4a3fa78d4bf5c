package tsql

var (
	niladicFunctions  = newWordSet("CURRENT_TIMESTAMP CURRENT_DATE CURRENT_TIME CURRENT_USER SESSION_USER SYSTEM_USER USER")
	reservedFunctions = newWordSet("COALESCE NULLIF LEFT RIGHT CONVERT TRY_CONVERT CONTAINS FREETEXT UPDATE IDENTITY TSEQUAL")
	castFunctions     = newWordSet("CAST TRY_CAST CONVERT TRY_CONVERT PARSE TRY_PARSE")
	// datePartFunctions take a date part, not a column, as their first argument.
	datePartFunctions = newWordSet(`DATEADD DATEDIFF DATEDIFF_BIG DATENAME DATEPART DATETRUNC DATE_BUCKET
		TIMESTAMPADD TIMESTAMPDIFF EXTRACT`)
)

// builtInName reads the name of a built-in function.
func (p *parser) builtInName() *Call {
	t := p.peek(0)
	return &Call{Name: ObjectName{Span: t.Span, Object: t.Text}, BuiltIn: p.keyword()}
}

func (p *parser) builtInCall() Expr {
	start := p.start()
	if castFunctions[p.word()] {
		return finish(p, start, p.cast())
	}
	c := p.builtInName()
	c.NoParens = niladicFunctions[c.BuiltIn]
	if c.NoParens {
		return finish(p, start, c)
	}
	return p.callBody(start, c)
}

// odbcCall reads the call in {fn ..}, where any word names a function.
func (p *parser) odbcCall() *Call {
	start := p.start()
	c := p.builtInName()
	c.NoParens = !p.is("(")
	if c.NoParens {
		return finish(p, start, c)
	}
	return p.callBody(start, c)
}

func (p *parser) cast() *Cast {
	c := &Cast{Func: p.keyword()}
	p.expect("(")
	if c.Func == "CONVERT" || c.Func == "TRY_CONVERT" {
		c.Type = p.dataType()
		p.expect(",")
		c.X, c.Style = p.scalar(), p.scalarAfter(",")
	} else {
		c.X = p.scalar()
		p.expect("AS")
		c.Type, c.Style = p.dataType(), p.scalarAfter("USING")
	}
	p.expect(")")
	return c
}

func (p *parser) callBody(start int, c *Call) *Call {
	p.expect("(")
	if !p.is(")") {
		p.callArguments(c)
	}
	p.expect(")")
	p.modifier(c, "IGNORE NULLS", "RESPECT NULLS")
	if p.accept("WITHIN", "GROUP") {
		c.WithinGroup = inParens(p, p.orderBy)
	}
	c.Over = p.over()
	return finish(p, start, c)
}

func (p *parser) modifier(c *Call, phrases ...string) bool {
	phrase := p.acceptOne(phrases...)
	if phrase != "" {
		c.Modifiers = append(c.Modifiers, phrase)
	}
	return phrase != ""
}

func (p *parser) callArguments(c *Call) {
	switch c.BuiltIn {
	case "TRIM":
		p.trimArguments(c)
		return
	case "IDENTITY":
		for c.Type = p.dataType(); p.accept(","); {
			c.Args = append(c.Args, p.scalar())
		}
		return
	case "CONTAINS", "FREETEXT":
		c.Args = p.fullTextArguments()
		return
	}
	c.Distinct = p.acceptOne("DISTINCT", "ALL") == "DISTINCT"
	if datePartFunctions[c.BuiltIn] && p.peek(0).isName() && (p.peek(1).Is(",") || p.peek(1).Is("FROM")) {
		part := p.peek(0)
		c.Args = []Expr{&Keyword{Span: part.Span, Word: upperASCII(part.Value())}}
		p.keyword()
		p.next()
	}
	pairs := c.BuiltIn == "JSON_OBJECT" || c.BuiltIn == "JSON_OBJECTAGG"
	for more := !p.is("NULL", "ON") && !p.is("ABSENT", "ON"); more; more = p.accept(",") || pairs && p.accept(":") {
		c.Args = append(c.Args, p.argument())
	}
	if p.is("ORDER") {
		c.WithinGroup = p.orderBy()
	}
	p.modifier(c, "NULL ON NULL", "ABSENT ON NULL", "WITH ARRAY WRAPPER")
	if p.accept("RETURNING") {
		c.Type = p.dataType()
	}
}

func (p *parser) trimArguments(c *Call) {
	// Unreserved, so TRIM(leading) and TRIM(both + 'x') are about columns.
	if after := p.peek(1); after.Kind != SymbolToken || after.Is("(") {
		if p.modifier(c, "LEADING", "TRAILING", "BOTH") && p.accept("FROM") {
			c.Args = []Expr{p.scalar()}
			return
		}
	}
	c.Args = []Expr{p.scalar()}
	if p.accept("FROM") {
		c.Args = append(c.Args, p.scalar())
	}
}

// fullTextArguments reads columns, a search and any LANGUAGE, as one list.
func (p *parser) fullTextArguments() []Expr {
	var args []Expr
	if p.is("(") {
		args = parenList(p, p.argument)
	} else {
		args = []Expr{p.argument()}
	}
	for p.accept(",") {
		if p.peek(1).Kind != SymbolToken {
			p.accept("LANGUAGE")
		}
		args = append(args, p.argument())
	}
	return args
}

func (p *parser) argument() Expr {
	if star := p.star(); star != nil {
		return star
	}
	return p.valueOrDefault()
}

// arguments reads a list in parentheses, which may be empty.
func (p *parser) arguments() []Expr {
	if p.accept("(", ")") {
		return nil
	}
	return parenList(p, p.argument)
}

// star reads * or t.* if that comes next.
func (p *parser) star() *Star {
	const longestQualifier = 8 // tokens in a.b.c.d.
	n := 0
	for n < longestQualifier && (p.peek(n).isName() || p.peek(n).Is(".")) {
		n++
	}
	if !p.peek(n).Is("*") || n > 0 && !p.peek(n-1).Is(".") {
		return nil
	}
	start := p.start()
	s := &Star{}
	if n > 0 {
		s.Qualifier = p.nameParts()
		p.expect(".")
	}
	p.expect("*")
	return finish(p, start, s)
}

func (p *parser) over() *Window {
	if !p.accept("OVER") {
		return nil
	}
	start := p.start()
	if !p.is("(") {
		return finish(p, start, &Window{Base: p.name()})
	}
	return finish(p, start, inParens(p, p.windowBody))
}

func (p *parser) windowBody() *Window {
	w := &Window{}
	if p.peek(0).isName() && !p.is("PARTITION", "BY") && !p.is("ROWS") && !p.is("RANGE") {
		w.Base = p.name()
	}
	if p.accept("PARTITION", "BY") {
		w.PartitionBy = commaList(p, p.scalar)
	}
	if p.is("ORDER") {
		w.OrderBy = p.orderBy()
	}
	w.FrameUnit = p.acceptOne("ROWS", "RANGE")
	if w.FrameUnit == "" {
		return w
	}
	between := p.accept("BETWEEN")
	w.FrameStart = p.frameBound()
	if between {
		p.expect("AND")
		w.FrameEnd = p.frameBound()
	}
	return w
}

func (p *parser) frameBound() *FrameBound {
	start := p.start()
	if kind := p.acceptOne("UNBOUNDED PRECEDING", "UNBOUNDED FOLLOWING", "CURRENT ROW"); kind != "" {
		return finish(p, start, &FrameBound{Kind: kind})
	}
	return finish(p, start, &FrameBound{Offset: p.scalar(), Kind: p.expectOne("PRECEDING", "FOLLOWING")})
}
