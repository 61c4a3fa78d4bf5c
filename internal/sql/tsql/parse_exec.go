package tsql

// exec reads what follows EXEC.
func (p *parser) exec() *Exec {
	if p.is("(") {
		return p.dynamicExec()
	}
	s := &Exec{}
	if p.at(VariableToken) && p.peek(1).Is("=") {
		s.ReturnVariable = p.variable()
		p.next()
	}
	return p.procedureCall(s)
}

func (p *parser) procedureCall(s *Exec) *Exec {
	if p.at(VariableToken) {
		s.ProcedureVariable = p.variable()
	} else {
		s.Procedure = p.objectName()
	}
	if p.is(";") && p.peek(1).Kind == NumberToken {
		p.fail("a numbered procedure")
	}
	if p.atConstant() || p.peek(0).isName() || p.is("DEFAULT") || p.is("{") {
		s.Args = commaList(p, p.execArgument)
	}
	s.Options = p.execOptions()
	return s
}

func (p *parser) execArgument() *Argument {
	start := p.start()
	a := &Argument{}
	if p.at(VariableToken) && p.peek(1).Is("=") {
		a.Name = p.variable()
		p.next()
	}
	switch {
	case p.is("DEFAULT"):
		a.Value = p.keywordExpr()
	case p.is("{"):
		a.Value = p.odbcEscape()
	case p.peek(0).isName():
		a.Value = p.nameAsString()
	default:
		a.Value = p.constant()
	}
	a.Output = p.acceptOne("OUTPUT", "OUT") != ""
	return finish(p, start, a)
}

func (p *parser) dynamicExec() *Exec {
	s := &Exec{}
	p.expect("(")
	for more := true; more; more = p.accept("+") {
		s.Dynamic = append(s.Dynamic, p.constant())
	}
	if p.accept(",") {
		s.Args = commaList(p, p.execArgument)
	}
	p.expect(")")
	if start := p.start(); p.is("AS") {
		s.As = finish(p, start, p.executeAs())
	}
	if p.accept("AT") {
		s.At = p.name()
	}
	s.Options = p.execOptions()
	return s
}

func (p *parser) execOptions() []string {
	if !p.is("WITH", "RECOMPILE") && !p.is("WITH", "RESULT", "SETS") {
		return nil
	}
	p.next()
	return commaList(p, func() string {
		option := p.expectOne("RECOMPILE", "RESULT SETS")
		if option == "RESULT SETS" && p.acceptOne("NONE", "UNDEFINED") == "" {
			parenList(p, p.resultSetDef)
		}
		return option
	})
}

// resultSetDef returns the names of the columns of one of WITH RESULT SETS.
func (p *parser) resultSetDef() []string {
	return parenList(p, func() string {
		name := p.name()
		p.dataType()
		if p.accept("COLLATE") {
			p.name()
		}
		p.acceptOne("NULL", "NOT NULL")
		return name
	})
}

func (p *parser) executeAs() *ExecuteAs {
	p.expect("AS")
	s := &ExecuteAs{Kind: p.expectOne("USER", "LOGIN", "CALLER")}
	if s.Kind == "CALLER" {
		return s
	}
	p.expect("=")
	s.Name = p.primary()
	s.NoRevert = p.accept("WITH", "NO", "REVERT")
	if p.accept("WITH", "COOKIE", "INTO") {
		s.Cookie = p.variable()
	}
	return s
}
