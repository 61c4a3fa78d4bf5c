package tsql

func (p *parser) parenQuery() *Query { return inParens(p, p.query) }

func (p *parser) query() *Query {
	start := p.start()
	return p.queryAfter(start, p.with())
}

func (p *parser) queryAfter(start int, with *With) *Query {
	p.enter()
	defer p.leave()
	q := &Query{With: with}
	intersection := func() QueryBody {
		return p.setOperation(func() QueryBody { return p.arm(q) }, "INTERSECT")
	}
	q.Body = p.setOperation(intersection, "UNION ALL", "UNION", "EXCEPT")
	q.For = p.forClause()
	return finish(p, start, q)
}

func (p *parser) with() *With {
	start := p.start()
	if !p.accept("WITH") {
		return nil
	}
	w := &With{}
	if p.is("XMLNAMESPACES", "(") {
		p.keyword()
		w.Namespaces = parenList(p, p.xmlNamespace)
		if !p.accept(",") {
			return finish(p, start, w)
		}
	}
	w.CTEs = commaList(p, p.cte)
	return finish(p, start, w)
}

func (p *parser) xmlNamespace() *Literal {
	if p.accept("DEFAULT") {
		return p.stringLiteral()
	}
	uri := p.stringLiteral()
	p.expect("AS")
	p.name()
	return uri
}

func (p *parser) cte() *CTE {
	p.enter()
	defer p.leave()
	start := p.start()
	c := &CTE{Name: p.name(), Columns: p.optionalNames()}
	p.expect("AS")
	c.Query = p.parenQuery()
	return finish(p, start, c)
}

func (p *parser) setOperation(arm func() QueryBody, operators ...string) QueryBody {
	start := p.start()
	first := arm()
	op := p.acceptOne(operators...)
	if op == "" {
		return first
	}
	s := &SetOperation{Arms: []QueryBody{first}}
	for ; op != ""; op = p.acceptOne(operators...) {
		s.Ops, s.Arms = append(s.Ops, op), append(s.Arms, arm())
	}
	s.Span = Span{start, p.armEnd}
	return s
}

// arm reads one arm of outer and any ORDER BY after it. That orders the arm if
// a set operator follows, which a subquery allows, and otherwise all of outer.
func (p *parser) arm(outer *Query) QueryBody {
	start := p.start()
	var body QueryBody
	if p.is("(") {
		body = p.parenQuery()
	} else {
		body = p.selectBody()
	}
	end := p.from(start).End
	if p.is("ORDER") {
		orderBy := p.orderBy()
		offset, fetch := p.offsetFetch()
		if p.is("UNION") || p.is("EXCEPT") || p.is("INTERSECT") {
			return finish(p, start, &Query{Body: body, OrderBy: orderBy, Offset: offset, Fetch: fetch})
		}
		outer.OrderBy, outer.Offset, outer.Fetch = orderBy, offset, fetch
	}
	p.armEnd = end
	return body
}

func (p *parser) orderBy() []*OrderItem {
	p.expect("ORDER", "BY")
	return commaList(p, func() *OrderItem {
		start := p.start()
		return finish(p, start, &OrderItem{Expr: p.scalar(), Desc: p.acceptOne("ASC", "DESC") == "DESC"})
	})
}

func (p *parser) offsetFetch() (offset, fetch Expr) {
	offset = p.scalarAfter("OFFSET")
	if offset == nil {
		return nil, nil
	}
	p.expectOne("ROWS", "ROW")
	if p.acceptOne("FETCH NEXT", "FETCH FIRST") != "" {
		fetch = p.scalar()
		p.expectOne("ROWS ONLY", "ROW ONLY")
	}
	return offset, fetch
}

func (p *parser) forClause() *ForClause {
	start := p.start()
	if p.is("FOR", "UPDATE") || p.is("FOR", "READ") || !p.accept("FOR") { // those two belong to a cursor
		return nil
	}
	f := &ForClause{Kind: p.expectOne("XML", "JSON", "BROWSE")}
	if f.Kind != "BROWSE" {
		f.Options = commaList(p, p.forOption)
	}
	return finish(p, start, f)
}

func (p *parser) forOption() *Option {
	start := p.start()
	o := &Option{Name: p.acceptOne("BINARY BASE64", "ELEMENTS XSINIL", "ELEMENTS ABSENT")}
	if o.Name == "" {
		o.Name = p.unreserved("an option of FOR XML or FOR JSON")
	}
	p.optionArguments(o)
	return finish(p, start, o)
}

func (p *parser) selectBody() *Select {
	start := p.start()
	p.expect("SELECT")
	s := &Select{Distinct: p.acceptOne("ALL", "DISTINCT") == "DISTINCT", Top: p.top(), Items: commaList(p, p.selectItem)}
	if p.accept("INTO") {
		s.Into = p.tableName()
	}
	s.From, s.Where = p.fromClause(), p.conditionAfter("WHERE")
	if p.accept("GROUP", "BY") {
		s.GroupByAll, s.GroupBy = p.accept("ALL"), p.groupBy()
	}
	s.Having = p.conditionAfter("HAVING")
	if p.atWindowClause() {
		p.keyword()
		s.Windows = commaList(p, p.namedWindow)
	}
	return finish(p, start, s)
}

func (p *parser) atWindowClause() bool {
	return p.is("WINDOW") && p.peek(1).isName() && p.peek(2).Is("AS")
}

func (p *parser) namedWindow() *Window {
	start := p.start()
	name := p.name()
	p.expect("AS")
	w := inParens(p, p.windowBody)
	w.Name = name
	return finish(p, start, w)
}

func (p *parser) top() *Top {
	start := p.start()
	if !p.accept("TOP") {
		return nil
	}
	t := &Top{}
	switch {
	case p.atParenQuery():
		t.Count = p.primary()
	case p.is("("):
		t.Count = inParens(p, p.scalar)
	default:
		t.Count = p.constant()
	}
	t.Percent, t.WithTies = p.accept("PERCENT"), p.accept("WITH", "TIES")
	return finish(p, start, t)
}

var assignmentOperators = newWordSet("= += -= *= /= %= &= |= ^= ||=")

func (p *parser) selectItem() *SelectItem {
	start := p.start()
	if star := p.star(); star != nil {
		return finish(p, start, &SelectItem{Expr: star})
	}
	item := &SelectItem{}
	switch first := p.peek(0); {
	case first.Kind == VariableToken && assignmentOperators[p.peek(1).upper]:
		item.Variable, item.Op, item.Expr = p.variable(), p.keyword(), p.scalar()
	case (first.isName() || first.Kind == StringToken) && p.peek(1).Is("="):
		p.pos += 2
		item.Alias, item.Expr = first.Value(), p.scalar()
	default:
		item.Expr = p.scalar()
		if p.at(StringToken) || p.is("AS") && p.peek(1).Kind == StringToken {
			p.accept("AS")
			item.Alias = p.next().Value()
		} else {
			item.Alias = p.alias()
		}
	}
	return finish(p, start, item)
}

func (p *parser) alias() string {
	if p.accept("AS") || p.peek(0).isName() && !p.atWindowClause() {
		return p.name()
	}
	return ""
}

func (p *parser) groupBy() []Expr {
	start := p.start()
	items := commaList(p, func() Expr { return p.groupingItem(false) })
	if with := p.acceptOne("WITH ROLLUP", "WITH CUBE"); with != "" {
		return []Expr{finish(p, start, &Grouping{Kind: with[len("WITH "):], Items: items})}
	}
	return items
}

func (p *parser) groupingItem(nested bool) Expr {
	p.enter()
	defer p.leave()
	start := p.start()
	inner := func() Expr { return p.groupingItem(true) }
	switch {
	case p.is("ROLLUP", "("), p.is("CUBE", "("), p.is("GROUPING", "SETS"):
		return finish(p, start, &Grouping{Kind: p.acceptOne("ROLLUP", "CUBE", "GROUPING SETS"), Items: parenList(p, inner)})
	case p.accept("(", ")"):
		return finish(p, start, &Grouping{})
	case !nested || !p.is("(") || p.atParenQuery():
		return p.scalar()
	}
	items := parenList(p, inner)
	if len(items) > 1 {
		return finish(p, start, &Grouping{Items: items})
	}
	// (a + b) * c: the parenthesis was only the start of an expression.
	x := p.postfix(start, finish(p, start, &Paren{X: items[0]}))
	return p.binaryFrom(start, p.binaryFrom(start, x, multiplicative, p.unary), additive, p.product)
}
