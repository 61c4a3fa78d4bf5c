package tsql

import "strings"

// Hints and settings are read by their shape, not from a list, as every
// version adds some. No shape has room for a query or a statement.

var neverInOption = newWordSet("SELECT INSERT UPDATE DELETE EXEC EXECUTE FROM ON OFF")

func (p *parser) atOptionWord() bool {
	return p.peek(0).isWord() && !neverInOption[p.word()] && !p.peek(1).Is(".")
}

func (p *parser) optionClause() *OptionClause {
	start := p.start()
	if !p.accept("OPTION") {
		return nil
	}
	return finish(p, start, &OptionClause{Hints: p.optionList()})
}

// optionList reads options in parentheses.
func (p *parser) optionList() []*Option { return parenList(p, p.option) }

// withOptions reads WITH (options) if that comes next.
func (p *parser) withOptions() []*Option {
	if !p.is("WITH", "(") {
		return nil
	}
	p.next()
	return p.optionList()
}

func (p *parser) option() *Option { return p.optionNamedBy(p.keyword) }

// innerOption is an option within another, whose words may be names: INDEX (ix).
func (p *parser) innerOption() *Option {
	return p.optionNamedBy(func() string { return p.next().upper })
}

func (p *parser) optionNamedBy(word func() string) *Option {
	p.enter()
	defer p.leave()
	start := p.start()
	var words []string
	for p.atOptionWord() {
		words = append(words, word())
	}
	o := &Option{Name: strings.Join(words, " ")}
	if hasValue := p.accept("=") || o.Name == "" || !p.is(",") && !p.is(")"); hasValue && !p.is("(") {
		o.Value = p.optionValue()
		switch {
		case p.accept("="): // OPTIMIZE FOR (@p = 1)
			o.Args = []*Option{p.innerOption()}
		case p.atOptionWord():
			o.Unit = p.keyword()
		}
	}
	p.optionArguments(o)
	return finish(p, start, o)
}

func (p *parser) optionArguments(o *Option) {
	if p.is("(") && !p.atParenQuery() && !p.accept("(", ")") {
		o.Args = parenList(p, p.innerOption)
	}
}

func (p *parser) optionValue() Expr {
	switch {
	case p.atConstant():
		return p.constant()
	case p.is("ON"), p.is("OFF"), p.atOptionWord():
		t := p.next() // it may be a name, so the normal form keeps its case
		return &Keyword{Span: t.Span, Word: t.upper}
	}
	return p.nameAsString()
}

// tableHints reads hints in parentheses. Each is one word, and commas are optional.
func (p *parser) tableHints() []*Option {
	p.expect("(")
	var hints []*Option
	for more := true; more; more = p.accept(",") || !p.is(")") {
		if !p.atOptionWord() {
			p.expected("a table hint")
		}
		start := p.start()
		hint := &Option{Name: p.keyword()}
		if p.accept("=") && !p.is("(") {
			hint.Value = p.optionValue()
		}
		p.optionArguments(hint)
		hints = append(hints, finish(p, start, hint))
	}
	p.expect(")")
	return hints
}

// bareOption reads an option with no parentheses around its list, and so must
// not run on into the next statement: one word, and at most one value.
func (p *parser) bareOption() *Option {
	start := p.start()
	o := &Option{Name: p.unreserved("an option")}
	if p.accept("=") || p.is("ON") || p.is("OFF") || p.is("FULL") || p.at(WordToken) || p.peek(0).isLiteral() {
		o.Value = p.optionValue()
	}
	p.optionArguments(o)
	return finish(p, start, o)
}

// flag reads an option of one word.
func (p *parser) flag() *Option {
	start := p.start()
	if !p.is("ALL") && !p.at(WordToken) {
		p.expected("an option")
	}
	return finish(p, start, &Option{Name: p.keyword()})
}
