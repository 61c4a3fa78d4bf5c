package tsql

func (p *parser) createTable() *CreateTable {
	s := &CreateTable{Name: p.objectName()}
	if p.peek(2).Is(",") || p.peek(2).Is(")") {
		s.Columns = p.optionalNames()
	} else if p.is("(") {
		s.Def = p.tableDef()
	}
	s.Options = p.storage()
	if s.Def != nil {
		return s
	}
	p.expect("AS")
	if !p.accept("CLONE", "OF") {
		s.Query, s.Option = p.query(), p.optionClause()
		return s
	}
	s.CloneOf = p.objectName()
	if start := p.start(); p.accept("AT") {
		s.Options = append(s.Options, finish(p, start, &Option{Name: "AT", Value: p.stringLiteral()}))
	}
	return s
}

// storage reads where and how a table or an index is stored, and returns its WITH options.
func (p *parser) storage() []*Option {
	var options []*Option
	for {
		switch start := p.start(); {
		case p.is("WITH", "("):
			options = append(options, p.withOptions()...)
		case p.accept("WITH", "FILLFACTOR", "="):
			options = append(options, finish(p, start, &Option{Name: "FILLFACTOR", Value: p.constant()}))
		case (p.peek(1).isName() || p.peek(1).Kind == StringToken) && p.acceptOne("ON", "TEXTIMAGE_ON", "FILESTREAM_ON") != "":
			p.next()
			p.optionalNames()
		default:
			return options
		}
	}
}

func (p *parser) tableDef() *TableDef {
	start := p.start()
	return finish(p, start, inParens(p, p.tableElements))
}

var startsConstraint = newWordSet("CONSTRAINT PRIMARY UNIQUE FOREIGN REFERENCES CHECK INDEX DEFAULT")

func (p *parser) tableElements() *TableDef {
	start := p.start()
	def := &TableDef{}
	for more := true; more; more = p.accept(",") && !p.is(")") { // a trailing comma is allowed
		if startsConstraint[p.word()] || p.is("PERIOD", "FOR") {
			def.Constraints = append(def.Constraints, p.constraint())
		} else {
			def.Columns = append(def.Columns, p.columnDef())
		}
	}
	return finish(p, start, def)
}

func (p *parser) columnDef() *ColumnDef {
	start := p.start()
	c := &ColumnDef{Name: p.name()}
	c.Computed = p.scalarAfter("AS")
	if c.Computed == nil {
		c.Type = p.dataType()
	}
	for more := true; more; {
		more = p.columnAttribute(c)
	}
	return finish(p, start, c)
}

func (p *parser) columnAttribute(c *ColumnDef) bool {
	switch start := p.start(); {
	case p.accept("NULL"):
		c.Null = true
	case p.accept("NOT", "NULL"):
		c.NotNull = true
	case p.accept("PERSISTED"):
		c.Persisted = true
	case p.accept("COLLATE"):
		c.Collation = p.name()
	case p.accept("IDENTITY"):
		c.Identity = finish(p, start, p.identity())
	case startsConstraint[p.word()]:
		k := p.constraint()
		if k.Columns == nil {
			k.Columns = []string{c.Name}
		}
		if k.Kind == "DEFAULT" {
			c.Default = k.Expr
		} else {
			c.Constraints = append(c.Constraints, k)
		}
	case p.is("MASKED", "WITH"), p.is("ENCRYPTED", "WITH"):
		c.Options = append(c.Options, finish(p, start, &Option{Name: p.keyword(), Args: p.withOptions()}))
	default:
		name := p.acceptOne("SPARSE", "ROWGUIDCOL", "HIDDEN", "FILESTREAM", "NOT FOR REPLICATION",
			"GENERATED ALWAYS AS ROW START", "GENERATED ALWAYS AS ROW END")
		if name == "" {
			return false
		}
		c.Options = append(c.Options, finish(p, start, &Option{Name: name}))
	}
	return true
}

func (p *parser) identity() *Identity {
	id := &Identity{Seed: 1, Increment: 1}
	if p.accept("(") {
		id.Seed = p.integer()
		p.expect(",")
		id.Increment = p.integer()
		p.expect(")")
	}
	return id
}

func (p *parser) constraint() *Constraint {
	start := p.start()
	k := &Constraint{Name: p.nameAfter("CONSTRAINT"), Kind: "FOREIGN KEY"}
	if !p.is("REFERENCES") {
		k.Kind = p.expectOne("PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK", "DEFAULT", "INDEX", "PERIOD")
	}
	switch k.Kind {
	case "FOREIGN KEY":
		p.foreignKey(k)
	case "CHECK":
		p.accept("NOT", "FOR", "REPLICATION")
		k.Expr = inParens(p, p.expr)
	case "DEFAULT":
		k.Expr = p.scalar()
		if p.accept("FOR") {
			k.Columns = []string{p.name()}
		}
		p.accept("WITH", "VALUES")
	case "PERIOD":
		p.expect("FOR", "SYSTEM_TIME")
		k.Columns = parenList(p, p.name)
	default:
		p.key(k)
	}
	k.NotEnforced = p.accept("NOT", "ENFORCED")
	return finish(p, start, k)
}

// key reads the rest of a primary key, a unique constraint or an index.
func (p *parser) key(k *Constraint) {
	if k.Kind == "INDEX" {
		k.Name = p.name()
		p.accept("UNIQUE")
	}
	p.acceptOne("CLUSTERED", "NONCLUSTERED")
	p.acceptOne("COLUMNSTORE", "HASH")
	k.Columns = p.keyColumns()
	if k.Kind == "INDEX" {
		if p.accept("INCLUDE") {
			parenList(p, p.name)
		}
		k.Expr = p.conditionAfter("WHERE")
	}
	p.storage()
}

func (p *parser) keyColumns() []string {
	if !p.is("(") || p.atParenQuery() {
		return nil
	}
	return parenList(p, func() string {
		name := p.name()
		p.acceptOne("ASC", "DESC")
		return name
	})
}

func (p *parser) foreignKey(k *Constraint) {
	k.Columns = p.optionalNames()
	p.expect("REFERENCES")
	k.References, k.ReferencedColumns = p.objectName(), p.optionalNames()
	for p.accept("ON") {
		action := &k.OnUpdate
		if p.expectOne("UPDATE", "DELETE") == "DELETE" {
			action = &k.OnDelete
		}
		*action = p.expectOne("CASCADE", "SET NULL", "SET DEFAULT", "NO ACTION")
	}
	p.accept("NOT", "FOR", "REPLICATION")
}

func (p *parser) alterTable() *AlterTable {
	s := &AlterTable{Name: p.objectName()}
	p.acceptOne("WITH CHECK", "WITH NOCHECK")
	s.Action = p.expectOne("ADD", "ALTER COLUMN", "DROP", "ENABLE CHANGE_TRACKING", "DISABLE CHANGE_TRACKING",
		"ENABLE TRIGGER", "DISABLE TRIGGER", "CHECK CONSTRAINT", "NOCHECK CONSTRAINT", "SWITCH", "SET", "REBUILD")
	switch s.Action {
	case "ADD":
		s.Def = p.tableElements()
	case "ALTER COLUMN":
		p.alterColumn(s)
	case "DROP":
		p.dropFromTable(s)
	case "ENABLE TRIGGER", "DISABLE TRIGGER", "CHECK CONSTRAINT", "NOCHECK CONSTRAINT":
		if !p.accept("ALL") {
			s.Constraints = commaList(p, p.name)
		}
	case "SWITCH":
		p.partition(s)
		p.expect("TO")
		s.SwitchTo = p.objectName()
		p.partition(s)
	case "SET":
		s.Options = p.optionList()
	case "REBUILD":
		p.partition(s)
	}
	s.Options = append(s.Options, p.withOptions()...)
	return s
}

func (p *parser) alterColumn(s *AlterTable) {
	start := p.start()
	if !p.peek(1).Is("ADD") && !p.peek(1).Is("DROP") {
		s.Def = finish(p, start, &TableDef{Columns: []*ColumnDef{p.columnDef()}})
		return
	}
	// The change, such as "ADD MASKED", is given as an option of a column with no type.
	c := &ColumnDef{Name: p.name()}
	change := p.start()
	c.Options = []*Option{finish(p, change, &Option{Name: p.keyword() + " " + p.keyword(), Args: p.withOptions()})}
	s.Def = finish(p, start, &TableDef{Columns: []*ColumnDef{finish(p, start, c)}})
}

func (p *parser) partition(s *AlterTable) {
	if p.accept("PARTITION") && !p.accept("=", "ALL") {
		p.accept("=")
		s.Partitions = append(s.Partitions, p.scalar())
	}
}

func (p *parser) dropFromTable(s *AlterTable) {
	names := &s.Constraints
	for more := true; more; more = p.accept(",") {
		switch p.acceptOne("COLUMN", "CONSTRAINT") {
		case "COLUMN":
			names = &s.Columns
		case "CONSTRAINT":
			names = &s.Constraints
		}
		s.IfExists = p.accept("IF", "EXISTS") || s.IfExists
		*names = append(*names, p.name())
	}
}
