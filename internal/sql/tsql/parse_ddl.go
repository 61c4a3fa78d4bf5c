package tsql

// definition reads a CREATE or an ALTER.
func (p *parser) definition() spannedStatement {
	verb := p.expectOne("CREATE OR ALTER", "CREATE", "ALTER")
	switch p.acceptOne("VIEW", "PROCEDURE", "PROC", "FUNCTION", "TRIGGER") {
	case "VIEW":
		return p.view(p.module(verb))
	case "PROCEDURE", "PROC":
		return p.procedure(p.module(verb))
	case "FUNCTION":
		return p.function(p.module(verb))
	case "TRIGGER":
		return p.trigger(p.module(verb))
	}
	if verb == "CREATE OR ALTER" {
		p.expected("VIEW, PROCEDURE, FUNCTION or TRIGGER")
	}
	if kind := p.acceptOne("LOGIN", "USER", "ROLE", "SERVER ROLE"); kind != "" {
		return p.principal(verb, kind)
	}
	if p.accept("SECURITY", "POLICY") {
		return p.securityPolicy(verb)
	}
	if verb == "CREATE" {
		return p.create()
	}
	return p.alter()
}

func (p *parser) create() spannedStatement {
	switch {
	case p.accept("TABLE"):
		return p.createTable()
	case p.accept("SYNONYM"):
		name := p.objectName()
		p.expect("FOR")
		return &CreateSynonym{Name: name, Target: p.objectName()}
	case p.accept("SCHEMA"):
		return &CreateSchema{Name: p.name(), Owner: p.nameAfter("AUTHORIZATION")}
	case p.accept("DATABASE"):
		return p.createDatabase()
	}
	return p.createIndex()
}

func (p *parser) alter() spannedStatement {
	switch {
	case p.accept("TABLE"):
		return p.alterTable()
	case p.accept("DATABASE"):
		return p.alterDatabase()
	case p.accept("INDEX"):
		return p.alterIndex()
	case !p.accept("SCHEMA"):
		p.expected("a supported kind of object to alter")
	}
	s := &AlterSchema{Name: p.name()}
	p.expect("TRANSFER")
	s.Class, s.Object = p.securableClass(), p.objectName()
	return s
}

// nameAfter reads the words and a name, if the words come next.
func (p *parser) nameAfter(words ...string) string {
	if p.accept(words...) {
		return p.name()
	}
	return ""
}

func (p *parser) createIndex() *CreateIndex {
	s := &CreateIndex{
		Unique: p.accept("UNIQUE"), Clustered: p.acceptOne("CLUSTERED", "NONCLUSTERED") == "CLUSTERED",
		Columnstore: p.accept("COLUMNSTORE"),
	}
	if !p.accept("INDEX") {
		p.expected("a supported kind of object to create")
	}
	s.Name = p.name()
	p.expect("ON")
	s.Table, s.Columns = p.objectName(), p.keyColumns()
	if p.accept("INCLUDE") {
		s.Include = parenList(p, p.name)
	}
	s.Where, s.Options = p.conditionAfter("WHERE"), p.storage()
	return s
}

func (p *parser) alterIndex() *AlterIndex {
	s := &AlterIndex{}
	if !p.accept("ALL") {
		s.Name = p.name()
	}
	p.expect("ON")
	s.Table, s.Action = p.objectName(), p.expectOne("REBUILD", "REORGANIZE", "DISABLE", "SET")
	if s.Action == "SET" {
		s.Options = p.optionList()
	} else {
		s.Options = p.withOptions()
	}
	return s
}

func (p *parser) createDatabase() *CreateDatabase {
	s := &CreateDatabase{Name: p.name(), Collation: p.nameAfter("COLLATE")}
	if p.is("(") && !p.atParenQuery() {
		s.Options = p.optionList()
	}
	if p.accept("WITH") {
		s.Options = append(s.Options, commaList(p, p.bareOption)...)
	}
	return s
}

func (p *parser) alterDatabase() *AlterDatabase {
	s := &AlterDatabase{Current: p.accept("CURRENT")}
	if !s.Current {
		s.Name = p.name()
	}
	start := p.start()
	if action := p.expectOne("SET", "COLLATE", "MODIFY NAME"); action == "SET" {
		s.Options = commaList(p, p.bareOption)
	} else {
		p.accept("=")
		s.Options = []*Option{finish(p, start, &Option{Name: action, Value: p.nameAsString()})}
	}
	if p.accept("WITH") {
		s.Termination = p.expectOne("NO_WAIT", "ROLLBACK IMMEDIATE", "ROLLBACK AFTER")
	}
	if s.Termination == "ROLLBACK AFTER" {
		p.integer()
		p.accept("SECONDS")
	}
	return s
}

func (p *parser) drop() *Drop {
	s := &Drop{Kind: p.acceptOne("TABLE", "VIEW", "PROCEDURE", "PROC", "FUNCTION", "TRIGGER", "SYNONYM", "SCHEMA",
		"INDEX", "DATABASE", "LOGIN", "USER", "ROLE", "SERVER ROLE", "SEQUENCE", "TYPE", "SECURITY POLICY")}
	switch s.Kind {
	case "":
		p.expected("a supported kind of object to drop")
	case "PROC":
		s.Kind = "PROCEDURE"
	}
	s.IfExists = p.accept("IF", "EXISTS")
	s.Names = commaList(p, func() ObjectName {
		name := p.objectName()
		if s.Kind != "INDEX" {
			return name
		}
		table := ObjectName{Span: name.Span, Database: name.Server, Schema: name.Database, Object: name.Schema}
		if p.accept("ON") {
			table = p.objectName()
			p.withOptions()
		}
		s.Tables = append(s.Tables, table)
		return ObjectName{Span: name.Span, Object: name.Object}
	})
	if s.Kind == "TRIGGER" {
		p.acceptOne("ON DATABASE", "ON ALL SERVER")
	}
	return s
}
