package tsql

import "strings"

func (p *parser) fromClause() []TableSource {
	if !p.accept("FROM") {
		return nil
	}
	return commaList(p, p.tableSource)
}

func (p *parser) tableSource() TableSource {
	p.enter()
	defer p.leave()
	start := p.start()
	source := p.tablePrimary()
	for n := 0; ; n++ {
		p.checkChain(n)
		if p.is("PIVOT") || p.is("UNPIVOT") {
			source = finish(p, start, p.pivot(source))
		} else if join := p.join(source); join != nil {
			source = finish(p, start, join)
		} else {
			return source
		}
	}
}

func (p *parser) join(left TableSource) *Join {
	if kind := p.acceptOne("CROSS JOIN", "CROSS APPLY", "OUTER APPLY"); kind != "" {
		return &Join{Kind: strings.TrimSuffix(kind, " JOIN"), Left: left, Right: p.tablePrimary()}
	}
	kind, hint := p.acceptOne("INNER", "LEFT", "RIGHT", "FULL"), ""
	switch {
	case kind != "":
		p.accept("OUTER")
		hint = p.acceptOne("LOOP", "HASH", "MERGE", "REMOTE", "REDUCE", "REPLICATE", "REDISTRIBUTE")
	case p.is("JOIN"):
		kind = "INNER"
	default:
		return nil
	}
	p.expect("JOIN")
	// The right side takes joins of its own until an ON: a JOIN b JOIN c ON .. ON ..
	right := p.tableSource()
	p.expect("ON")
	return &Join{Kind: kind, Hint: hint, Left: left, Right: right, On: p.expr()}
}

func (p *parser) pivot(source TableSource) *Pivot {
	v := &Pivot{Source: source, Unpivot: p.keyword() == "UNPIVOT"}
	p.expect("(")
	v.Value = p.scalar()
	p.expect("FOR")
	v.For = p.columnRef()
	p.expect("IN")
	v.In = parenList(p, func() string { return p.columnRef().Column() })
	p.expect(")")
	v.Alias = p.alias()
	return v
}

var dmlVerbs = newWordSet("INSERT UPDATE DELETE MERGE")

func (p *parser) tablePrimary() TableSource {
	start := p.start()
	switch {
	case p.atParenQuery():
		return finish(p, start, &DerivedTable{Query: p.parenQuery(), Alias: p.alias(), Columns: p.optionalNames()})
	case p.is("(", "VALUES"):
		return finish(p, start, &ValuesTable{Rows: inParens(p, p.values), Alias: p.alias(), Columns: p.optionalNames()})
	case p.is("(") && dmlVerbs[p.peek(1).upper]:
		return finish(p, start, &DMLTable{Statement: inParens(p, p.statement), Alias: p.alias(), Columns: p.optionalNames()})
	case p.is("("):
		return finish(p, start, &ParenTable{Source: inParens(p, p.tableSource)})
	case p.accept("{", "OJ"):
		source := p.tableSource()
		p.expect("}")
		return finish(p, start, &ParenTable{Source: source})
	case p.at(VariableToken) && p.peek(1).Is("."):
		receiver := p.variableRef()
		p.next()
		return p.tableFunction(start, &TableFunction{Receiver: receiver, Name: p.objectName()})
	case builtInTableFunctions[p.word()] && p.peek(1).Is("("):
		return p.builtInTableFunction()
	case p.accept("::"):
		return p.tableFunction(start, &TableFunction{Name: p.objectName()})
	}
	t := p.tableName()
	if p.is("(") && !p.atOldHints() && !t.IsVariable {
		return p.tableFunction(start, &TableFunction{Name: t.Name})
	}
	t.SystemTime = p.systemTime()
	p.hints(t)
	t.Alias, t.Sample = p.alias(), p.tableSample()
	p.hints(t)
	return finish(p, start, t)
}

// tableName reads the name of a table or a table variable.
func (p *parser) tableName() *Table {
	if p.at(VariableToken) {
		t := p.next()
		return &Table{Span: t.Span, Name: ObjectName{Span: t.Span, Object: t.Text}, IsVariable: true}
	}
	name := p.objectName()
	return &Table{Span: name.Span, Name: name}
}

// oldHints may be written without WITH: FROM t (NOLOCK).
var oldHints = newWordSet(`NOLOCK READUNCOMMITTED UPDLOCK REPEATABLEREAD SERIALIZABLE READCOMMITTED READCOMMITTEDLOCK
	TABLOCK TABLOCKX PAGLOCK ROWLOCK NOWAIT READPAST XLOCK SNAPSHOT NOEXPAND HOLDLOCK INDEX FORCESEEK FORCESCAN FASTFIRSTROW`)

func (p *parser) atOldHints() bool {
	return p.is("(") && oldHints[p.peek(1).upper] && !p.peek(2).Is(".")
}

func (p *parser) hints(t *Table) {
	switch {
	case p.is("WITH", "("):
		p.next()
		t.Hints = append(t.Hints, p.tableHints()...)
	case p.atOldHints():
		// If t is a function, these words are columns, whose case may matter.
		first := p.pos
		t.Hints = append(t.Hints, p.tableHints()...)
		for i := first; i < p.pos; i++ {
			p.tokens[i].keyword = false
		}
	case p.is("HOLDLOCK"):
		start := p.start()
		t.Hints = append(t.Hints, finish(p, start, &Option{Name: p.keyword()}))
	}
}

func (p *parser) systemTime() *SystemTime {
	start := p.start()
	if !p.accept("FOR", "SYSTEM_TIME") {
		return nil
	}
	s := &SystemTime{Kind: p.expectOne("AS OF", "FROM", "BETWEEN", "CONTAINED IN", "ALL")}
	switch s.Kind {
	case "AS OF":
		s.From = p.scalar()
	case "FROM", "BETWEEN":
		s.From = p.scalar()
		p.expectOne("TO", "AND")
		s.To = p.scalar()
	case "CONTAINED IN":
		p.expect("(")
		s.From = p.scalar()
		p.expect(",")
		s.To = p.scalar()
		p.expect(")")
	}
	return finish(p, start, s)
}

func (p *parser) tableSample() *TableSample {
	start := p.start()
	if !p.accept("TABLESAMPLE") {
		return nil
	}
	p.accept("SYSTEM")
	p.expect("(")
	s := &TableSample{Size: p.scalar(), Rows: p.acceptOne("PERCENT", "ROWS") == "ROWS"}
	p.expect(")")
	if p.accept("REPEATABLE") {
		s.Seed = inParens(p, p.scalar)
	}
	return finish(p, start, s)
}

func (p *parser) values() []*Row {
	p.expect("VALUES")
	return commaList(p, p.row)
}

func (p *parser) row() *Row {
	start := p.start()
	return finish(p, start, &Row{Values: parenList(p, p.valueOrDefault)})
}

var builtInTableFunctions = newWordSet(`OPENJSON STRING_SPLIT GENERATE_SERIES REGEXP_MATCHES REGEXP_SPLIT_TO_TABLE
	OPENXML OPENQUERY OPENROWSET OPENDATASOURCE CHANGETABLE CONTAINSTABLE FREETEXTTABLE
	SEMANTICKEYPHRASETABLE SEMANTICSIMILARITYTABLE SEMANTICSIMILARITYDETAILSTABLE`)

func (p *parser) tableFunction(start int, f *TableFunction) *TableFunction {
	f.Args = p.arguments()
	return p.tableFunctionTail(start, f)
}

func (p *parser) builtInTableFunction() *TableFunction {
	start := p.start()
	return p.tableFunctionTail(start, p.builtInRowset())
}

// builtInRowset reads a built-in table function up to its closing parenthesis.
func (p *parser) builtInRowset() *TableFunction {
	name := p.next()
	f := &TableFunction{Name: ObjectName{Span: name.Span, Object: name.Text}, BuiltIn: name.upper}
	p.expect("(")
	switch {
	case f.BuiltIn == "CHANGETABLE":
		p.changeTableArguments(f)
	case f.BuiltIn == "OPENROWSET":
		p.openRowsetArguments(f)
	case strings.HasSuffix(f.BuiltIn, "TABLE") && name.Kind == ReservedToken:
		f.Table = p.tableName()
		p.expect(",")
		f.Args = p.fullTextArguments()
	default:
		f.Args = commaList(p, p.argument)
	}
	p.expect(")")
	if f.BuiltIn == "OPENDATASOURCE" {
		p.expect(".")
		f.Remote = p.objectName()
	}
	return finish(p, name.Start, f)
}

func (p *parser) changeTableArguments(f *TableFunction) {
	start := p.start()
	f.Options = []*Option{finish(p, start, &Option{Name: p.expectOne("CHANGES", "VERSION")})}
	f.Table = p.tableName()
	for p.accept(",") {
		if f.Options[0].Name == "VERSION" && p.is("(") {
			f.Args = append(f.Args, parenList(p, p.scalar)...)
		} else {
			f.Args = append(f.Args, p.scalar())
		}
	}
}

func (p *parser) openRowsetArguments(f *TableFunction) {
	if !p.at(StringToken) {
		f.Options = commaList(p, p.option)
		return
	}
	for more := true; more; more = p.acceptOne(",", ";") != "" {
		if !p.at(StringToken) {
			f.Remote = p.objectName()
			return
		}
		f.Args = append(f.Args, p.literal())
	}
}

func (p *parser) tableFunctionTail(start int, f *TableFunction) *TableFunction {
	if f.BuiltIn != "" && p.is("WITH", "(") {
		p.next()
		f.Schema = parenList(p, p.schemaColumn)
	}
	f.Alias = p.alias()
	if f.Alias != "" {
		f.Columns = p.optionalNames()
	}
	return finish(p, start, f)
}

func (p *parser) schemaColumn() *SchemaColumn {
	start := p.start()
	c := &SchemaColumn{Name: p.name(), Type: p.dataType()}
	if p.accept("COLLATE") {
		c.Collation = p.name()
	}
	if p.peek(0).isLiteral() {
		c.Path = p.literal()
	}
	c.AsJSON = p.accept("AS", "JSON")
	return finish(p, start, c)
}
