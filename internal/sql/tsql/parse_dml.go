package tsql

// dataStatement reads SELECT, INSERT, UPDATE, DELETE or MERGE, after any WITH.
func (p *parser) dataStatement() spannedStatement {
	start := p.start()
	with := p.with()
	switch {
	case p.accept("INSERT"):
		return p.insert(with)
	case p.accept("UPDATE"):
		return p.update(with)
	case p.accept("DELETE"):
		return p.delete(with)
	case p.accept("MERGE"):
		return p.merge(with)
	}
	return &SelectStatement{Query: p.queryAfter(start, with), Option: p.optionClause()}
}

func (p *parser) target() TableSource {
	if p.is("OPENQUERY") || p.is("OPENROWSET") || p.is("OPENDATASOURCE") {
		return p.builtInRowset()
	}
	return p.targetTable()
}

func (p *parser) targetTable() *Table {
	t := p.tableName()
	if p.is("WITH", "(") {
		p.hints(t)
	}
	return finish(p, t.Start, t)
}

// targetColumns reads the columns that an INSERT fills; the server ignores their qualifiers.
func (p *parser) targetColumns() []string {
	if !p.is("(") || p.atParenQuery() {
		return nil
	}
	return parenList(p, func() string { return p.columnRef().Column() })
}

func (p *parser) insert(with *With) *Insert {
	s := &Insert{With: with, Top: p.top()}
	p.accept("INTO")
	s.Target, s.Columns, s.Outputs = p.target(), p.targetColumns(), p.outputs()
	switch start := p.start(); {
	case p.is("VALUES"):
		s.Rows = p.values()
	case p.accept("DEFAULT", "VALUES"):
		s.DefaultValues = true
	case p.acceptOne("EXEC", "EXECUTE") != "":
		s.Exec = finish(p, start, p.exec())
	default:
		s.Query = p.queryAfter(start, nil)
	}
	s.Option = p.optionClause()
	return s
}

func (p *parser) update(with *With) *Update {
	return &Update{
		With: with, Top: p.top(), Target: p.target(), Set: p.assignments(), Outputs: p.outputs(),
		From: p.fromClause(), Where: p.conditionAfter("WHERE"), Option: p.optionClause(),
	}
}

func (p *parser) assignments() []*Assignment {
	p.expect("SET")
	return commaList(p, p.assignment)
}

func (p *parser) assignment() *Assignment {
	start := p.start()
	a := &Assignment{}
	if p.at(VariableToken) {
		a.Variable, a.Op, a.Value = p.variable(), p.assignmentOperator(), p.scalar()
		if column, ok := a.Value.(*ColumnRef); ok && assignmentOperators[p.word()] {
			a.Column, a.Op, a.Value = column, p.keyword(), p.scalar()
		}
		return finish(p, start, a)
	}
	left := p.named()
	if column, ok := left.(*ColumnRef); ok {
		a.Column, a.Op, a.Value = column, p.assignmentOperator(), p.valueOrDefault()
	} else {
		a.Value = left
	}
	return finish(p, start, a)
}

func (p *parser) assignmentOperator() string {
	if !assignmentOperators[p.word()] {
		p.expected("=")
	}
	return p.keyword()
}

func (p *parser) delete(with *With) *Delete {
	s := &Delete{With: with, Top: p.top()}
	p.accept("FROM")
	s.Target, s.Outputs, s.From = p.target(), p.outputs(), p.fromClause()
	s.Where, s.Option = p.conditionAfter("WHERE"), p.optionClause()
	return s
}

func (p *parser) merge(with *With) *Merge {
	s := &Merge{With: with, Top: p.top()}
	p.accept("INTO")
	s.Target = p.targetTable()
	if !p.is("USING") {
		s.Target.Alias = p.alias()
		finish(p, s.Target.Start, s.Target)
	}
	p.expect("USING")
	s.Using = p.tableSource()
	p.expect("ON")
	s.On = p.expr()
	for len(s.Whens) == 0 || p.is("WHEN") {
		s.Whens = append(s.Whens, p.mergeWhen())
	}
	s.Outputs, s.Option = p.outputs(), p.optionClause()
	return s
}

func (p *parser) mergeWhen() *MergeWhen {
	start := p.start()
	p.expect("WHEN")
	w := &MergeWhen{Match: p.expectOne("MATCHED", "NOT MATCHED BY SOURCE", "NOT MATCHED")}
	p.accept("BY", "TARGET")
	w.Condition = p.conditionAfter("AND")
	p.expect("THEN")
	switch w.Action = p.expectOne("UPDATE", "DELETE", "INSERT"); w.Action {
	case "UPDATE":
		w.Set = p.assignments()
	case "INSERT":
		w.Columns = p.targetColumns()
		if p.expectOne("VALUES", "DEFAULT VALUES") == "VALUES" {
			w.Values = p.row()
		}
	}
	return finish(p, start, w)
}

func (p *parser) outputs() []*Output {
	var outputs []*Output
	for start := p.start(); p.accept("OUTPUT"); start = p.start() {
		o := &Output{Items: commaList(p, p.selectItem)}
		if p.accept("INTO") {
			o.Into, o.Columns = p.tableName(), p.targetColumns()
		}
		outputs = append(outputs, finish(p, start, o))
	}
	return outputs
}

func (p *parser) truncate() *Truncate {
	s := &Truncate{Table: p.objectName()}
	if p.accept("WITH", "(", "PARTITIONS", "(") {
		for more := true; more; more = p.acceptOne(",", "TO") != "" {
			s.Partitions = append(s.Partitions, p.scalar())
		}
		p.expect(")", ")")
	}
	return s
}

func (p *parser) bulkLoad(kind string) *BulkLoad {
	s := &BulkLoad{Kind: kind, Table: p.objectName()}
	switch {
	case kind == "INSERT BULK" && p.is("("):
		s.Columns = parenList(p, p.columnDef)
	case kind == "COPY INTO" && p.is("("):
		s.Columns = parenList(p, p.copyColumn)
	}
	if kind != "INSERT BULK" {
		p.expect("FROM")
		s.Files = commaList(p, p.stringLiteral)
	}
	s.Options = p.withOptions()
	return s
}

func (p *parser) copyColumn() *ColumnDef {
	start := p.start()
	c := &ColumnDef{Name: p.name()}
	if p.accept("DEFAULT") {
		c.Default = p.constant()
	}
	if p.at(NumberToken) {
		p.next() // the field's position in the file
	}
	return finish(p, start, c)
}
