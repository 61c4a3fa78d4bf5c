package tsql

// SecurityPolicy is CREATE or ALTER SECURITY POLICY.
type SecurityPolicy struct {
	statementNode
	Span
	Verb       string // CREATE or ALTER
	Name       ObjectName
	Predicates []*SecurityPredicate
	// Options holds STATE and SCHEMABINDING.
	Options []*Option
}

// SecurityPredicate adds, alters or drops one predicate of a SecurityPolicy.
type SecurityPredicate struct {
	Span
	Verb     string         // ADD, ALTER or DROP
	Kind     string         // FILTER or BLOCK
	Function *TableFunction // nil for DROP
	Table    ObjectName
}

func (p *parser) securityPolicy(verb string) *SecurityPolicy {
	s := &SecurityPolicy{Verb: verb, Name: p.objectName()}
	if p.peek(1).Is("PREDICATE") || p.peek(2).Is("PREDICATE") {
		s.Predicates = commaList(p, p.securityPredicate)
	}
	s.Options = p.withOptions()
	p.accept("NOT", "FOR", "REPLICATION")
	return s
}

func (p *parser) securityPredicate() *SecurityPredicate {
	start := p.start()
	s := &SecurityPredicate{Verb: p.expectOne("ADD", "ALTER", "DROP"), Kind: "FILTER"}
	if p.acceptOne("FILTER", "BLOCK") == "BLOCK" {
		s.Kind = "BLOCK"
	}
	p.expect("PREDICATE")
	if call := p.start(); s.Verb != "DROP" {
		s.Function = finish(p, call, &TableFunction{Name: p.objectName(), Args: p.arguments()})
	}
	p.expect("ON")
	s.Table = p.objectName()
	p.acceptOne("AFTER INSERT", "AFTER UPDATE", "BEFORE UPDATE", "BEFORE DELETE")
	return finish(p, start, s)
}
