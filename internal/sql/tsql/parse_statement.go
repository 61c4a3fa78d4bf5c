package tsql

// spannedStatement is a statement that has yet to get its span.
type spannedStatement interface {
	Statement
	spanned
}

// unreservedStatements start with words that would otherwise name a procedure.
var unreservedStatements = [][]string{{"THROW"}, {"COPY", "INTO"}, {"ENABLE", "TRIGGER"}, {"DISABLE", "TRIGGER"}}

func (p *parser) batch() []Statement {
	var first []Statement
	if p.atBareCall() {
		start := p.start()
		first = []Statement{finish(p, start, p.procedureCall(&Exec{}))}
	}
	return append(first, p.statements()...)
}

func (p *parser) atBareCall() bool {
	for _, words := range unreservedStatements {
		if p.is(words...) {
			return false
		}
	}
	return p.peek(0).isName()
}

// statements reads up to an END or the end of the text.
func (p *parser) statements() []Statement {
	var list []Statement
	for p.skipSemicolons(); !p.at(EndToken) && !p.is("END"); p.skipSemicolons() {
		list = append(list, p.statement())
	}
	return list
}

func (p *parser) skipSemicolons() {
	for p.is(";") {
		p.next()
	}
}

func (p *parser) statement() Statement {
	p.enter()
	defer p.leave()
	start := p.start()
	return finish(p, start, p.statementBody())
}

func (p *parser) statementBody() spannedStatement {
	if kind := p.acceptOne("INSERT BULK", "BULK INSERT", "COPY INTO"); kind != "" {
		return p.bulkLoad(kind)
	}
	switch p.word() {
	case "SELECT", "WITH", "(", "INSERT", "UPDATE", "DELETE", "MERGE":
		return p.dataStatement()
	case "CREATE", "ALTER":
		return p.definition()
	case "GRANT", "REVOKE", "DENY":
		return p.grant()
	case "BEGIN":
		return p.begin()
	case "COMMIT", "ROLLBACK", "SAVE":
		return p.transaction(&Transaction{Kind: p.keyword()})
	case "BREAK", "CONTINUE":
		return &LoopControl{Break: p.keyword() == "BREAK"}
	case "OPEN", "FETCH", "CLOSE", "DEALLOCATE":
		return p.cursorCommand()
	case "EXEC", "EXECUTE":
		p.next()
		if p.is("AS") {
			return p.executeAs()
		}
		return p.exec()
	}
	return p.simpleStatement()
}

func (p *parser) simpleStatement() spannedStatement {
	switch {
	case p.accept("SET"):
		return p.set()
	case p.accept("DECLARE"):
		return p.declare()
	case p.accept("IF"):
		return p.ifBody()
	case p.accept("WHILE"):
		return &While{Condition: p.expr(), Body: p.statement()}
	case p.accept("RETURN"):
		return &Return{Value: p.returnValue()}
	case p.accept("PRINT"):
		return &Print{Value: p.scalar()}
	case p.accept("THROW"):
		return p.throw()
	case p.accept("RAISERROR"):
		return p.raisError()
	case p.accept("WAITFOR"):
		return &WaitFor{Kind: p.expectOne("DELAY", "TIME"), Value: p.constant()}
	case p.accept("USE"):
		return &Use{Database: p.name()}
	case p.accept("REVERT"):
		return &Revert{Cookie: p.scalarAfter("WITH", "COOKIE", "=")}
	case p.accept("TRUNCATE", "TABLE"):
		return p.truncate()
	case p.accept("DROP"):
		return p.drop()
	case p.accept("DBCC"):
		return p.dbcc()
	case p.accept("CHECKPOINT"):
		if p.at(NumberToken) {
			p.next()
		}
		return &Checkpoint{}
	}
	p.expected("a supported statement")
	return nil
}

func (p *parser) ifBody() *If {
	s := &If{Condition: p.expr(), Then: p.statement()}
	if p.accept("ELSE") || p.accept(";", "ELSE") {
		s.Else = p.statement()
	}
	return s
}

func (p *parser) begin() spannedStatement {
	p.expect("BEGIN")
	switch {
	case p.is("TRAN"), p.is("TRANSACTION"), p.is("DISTRIBUTED"):
		return p.transaction(&Transaction{Kind: "BEGIN", Distributed: p.accept("DISTRIBUTED")})
	case p.accept("TRY"):
		s := &TryCatch{Try: p.statements()}
		p.expect("END", "TRY")
		p.skipSemicolons()
		p.expect("BEGIN", "CATCH")
		s.Catch = p.statements()
		p.expect("END", "CATCH")
		return s
	}
	s := &Block{Statements: p.statements()}
	p.expect("END")
	return s
}

func (p *parser) transaction(s *Transaction) *Transaction {
	if (s.Kind == "COMMIT" || s.Kind == "ROLLBACK") && !p.is("TRAN") && !p.is("TRANSACTION") {
		p.accept("WORK")
		return s
	}
	p.expectOne("TRAN", "TRANSACTION")
	if p.peek(0).isName() || p.at(VariableToken) {
		s.Name = p.next().Value()
	}
	if s.Kind == "BEGIN" && p.accept("WITH", "MARK") && p.at(StringToken) {
		p.next()
	}
	if s.Kind == "COMMIT" {
		p.withOptions()
	}
	return s
}

var startsValue = newWordSet("( { + - ~ NULL CASE COALESCE NULLIF LEFT RIGHT CONVERT TRY_CONVERT")

func (p *parser) returnValue() Expr {
	if t := p.peek(0); t.isName() || p.atConstant() || startsValue[t.upper] || niladicFunctions[t.upper] {
		return p.scalar()
	}
	return nil
}

func (p *parser) throw() *Throw {
	if !p.atConstant() {
		return &Throw{}
	}
	return &Throw{Args: commaList(p, p.constant)}
}

func (p *parser) raisError() *RaisError {
	s := &RaisError{Args: parenList(p, p.scalar)}
	if p.accept("WITH") {
		s.Options = commaList(p, func() string { return p.expectOne("LOG", "NOWAIT", "SETERROR") })
	}
	return s
}

func (p *parser) dbcc() *DBCC {
	s := &DBCC{Command: p.unreserved("a DBCC command")}
	if p.is("(") && !p.atParenQuery() {
		s.Args = p.arguments()
	}
	if p.accept("WITH") {
		s.Options = commaList(p, p.flag)
	}
	return s
}

func (p *parser) declare() spannedStatement {
	if p.peek(0).isName() {
		return p.cursorDefinition(&DeclareCursor{Name: p.name()})
	}
	return &Declare{Variables: commaList(p, p.declaration)}
}

func (p *parser) declaration() *Parameter {
	start := p.start()
	v := &Parameter{Name: p.variable()}
	p.accept("AS")
	if p.accept("TABLE") {
		v.Table = p.tableDef()
		return finish(p, start, v)
	}
	if word := p.start(); p.accept("CURSOR") {
		v.Type = finish(p, word, &DataType{Name: CursorType})
		p.accept("VARYING")
		return finish(p, start, v)
	}
	v.Type = p.dataType()
	p.acceptOne("NULL", "NOT NULL")
	if p.accept("=") {
		v.Default = p.valueOrDefault()
	}
	return finish(p, start, v)
}

func (p *parser) parameters() []*Parameter {
	if !p.at(VariableToken) {
		return nil
	}
	return commaList(p, func() *Parameter {
		v := p.declaration()
		if word, ok := v.Default.(*ColumnRef); ok { // a bare word is a string here
			v.Default = &Literal{Span: word.Span, Kind: NStringLiteral, Value: word.Column()}
		}
		v.Output, v.ReadOnly = p.acceptOne("OUTPUT", "OUT") != "", p.accept("READONLY")
		return finish(p, v.Start, v)
	})
}

func (p *parser) set() spannedStatement {
	switch {
	case !p.at(VariableToken):
		return p.setOption()
	case p.peek(1).Is("."):
		return &SetVariable{Name: p.peek(0).Text, Value: p.unary()}
	case p.peek(1).Is("=") && p.peek(2).Is("CURSOR"):
		name := p.variable()
		p.next()
		return p.cursorDefinition(&DeclareCursor{Name: name, IsVariable: true})
	}
	return &SetVariable{Name: p.variable(), Op: p.assignmentOperator(), Value: p.scalar()}
}

// valuedOptions take a value other than ON or OFF.
var valuedOptions = newWordSet(`DATEFIRST DATEFORMAT DEADLOCK_PRIORITY LOCK_TIMEOUT LANGUAGE ROWCOUNT TEXTSIZE
	CONTEXT_INFO QUERY_GOVERNOR_COST_LIMIT FIPS_FLAGGER ERRLVL`)

func (p *parser) setOption() *SetOption {
	start := p.start()
	only := &Setting{}
	switch {
	case p.acceptOne("TRANSACTION ISOLATION LEVEL", "TRAN ISOLATION LEVEL") != "":
		only.Name = "TRANSACTION ISOLATION LEVEL"
		only.Value = p.keywordOf("READ COMMITTED", "READ UNCOMMITTED", "REPEATABLE READ", "SERIALIZABLE", "SNAPSHOT")
	case p.is("IDENTITY_INSERT"):
		only.Name, only.Table, only.Value = p.keyword(), p.objectName(), p.keywordOf("ON", "OFF")
	case p.accept("TIME", "ZONE"):
		only.Name, only.Value = "TIME ZONE", p.optionValue()
	case valuedOptions[p.word()]:
		return &SetOption{Settings: commaList(p, p.valuedSetting)}
	default:
		return &SetOption{Settings: p.switches()}
	}
	return &SetOption{Settings: []*Setting{finish(p, start, only)}}
}

func (p *parser) keywordOf(phrases ...string) *Keyword {
	start := p.start()
	return finish(p, start, &Keyword{Word: p.expectOne(phrases...)})
}

func (p *parser) valuedSetting() *Setting {
	start := p.start()
	if !valuedOptions[p.word()] {
		p.expected("an option that takes a value")
	}
	return finish(p, start, &Setting{Name: p.keyword(), Value: p.optionValue()})
}

// switches reads A, B ON. Each setting's span runs to the value that they share.
func (p *parser) switches() []*Setting {
	prefix := ""
	if p.accept("STATISTICS") {
		prefix = "STATISTICS "
	}
	settings := commaList(p, func() *Setting {
		return &Setting{Span: p.peek(0).Span, Name: prefix + p.unreserved("a SET option")}
	})
	value := p.keywordOf("ON", "OFF")
	for _, s := range settings {
		s.Value, s.End = value, value.End
	}
	return settings
}
