package tsql

func (p *parser) module(verb string) Module { return Module{Verb: verb, Name: p.objectName()} }

func (p *parser) moduleOptions() []*Option {
	if !p.accept("WITH") {
		return nil
	}
	return commaList(p, func() *Option {
		start := p.start()
		if p.acceptOne("EXECUTE AS", "EXEC AS") != "" {
			return finish(p, start, &Option{Name: "EXECUTE AS", Value: p.optionValue()})
		}
		if name := p.acceptOne("RETURNS NULL ON NULL INPUT", "CALLED ON NULL INPUT"); name != "" {
			return finish(p, start, &Option{Name: name})
		}
		o := p.flag()
		if p.accept("=") {
			o.Value = p.optionValue()
		}
		return finish(p, start, o)
	})
}

func (p *parser) view(m Module) *CreateView {
	s := &CreateView{Module: m, Columns: p.optionalNames()}
	s.Options = p.moduleOptions()
	p.expect("AS")
	s.Query, s.CheckOption = p.query(), p.accept("WITH", "CHECK", "OPTION")
	return s
}

func (p *parser) procedure(m Module) *CreateProcedure {
	s := &CreateProcedure{Module: m}
	if p.is("(") {
		s.Parameters = inParens(p, p.parameters)
	} else {
		s.Parameters = p.parameters()
	}
	s.Options = p.moduleOptions()
	p.accept("FOR", "REPLICATION")
	p.expect("AS")
	s.Body = p.statements()
	return s
}

func (p *parser) function(m Module) *CreateFunction {
	s := &CreateFunction{Module: m, Parameters: inParens(p, p.parameters)}
	p.expect("RETURNS")
	inline := p.accept("TABLE")
	switch {
	case inline:
	case p.at(VariableToken):
		s.ReturnsTable = p.declaration()
	default:
		s.Returns = p.dataType()
	}
	s.Options = p.moduleOptions()
	p.accept("AS")
	if !inline {
		p.expect("BEGIN")
		s.Body = p.statements()
		p.expect("END")
		return s
	}
	p.expect("RETURN")
	s.Query = p.query()
	return s
}

func (p *parser) trigger(m Module) *CreateTrigger {
	s := &CreateTrigger{Module: m}
	p.expect("ON")
	if p.acceptOne("DATABASE", "ALL SERVER") == "" {
		s.Table = p.objectName()
	}
	s.Options = p.moduleOptions()
	s.InsteadOf = p.expectOne("FOR", "AFTER", "INSTEAD OF") == "INSTEAD OF"
	s.Events = commaList(p, func() string {
		if dmlVerbs[p.word()] {
			return p.keyword()
		}
		return p.unreserved("an event")
	})
	p.accept("NOT", "FOR", "REPLICATION")
	p.expect("AS")
	s.Body = p.statements()
	return s
}
