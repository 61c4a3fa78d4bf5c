package tsql

import "strings"

func (p *parser) principal(verb, kind string) spannedStatement {
	s := &Principal{Verb: verb, Kind: kind, Name: p.name()}
	if verb == "ALTER" && strings.HasSuffix(kind, "ROLE") && !p.is("WITH") {
		add := p.expectOne("ADD MEMBER", "DROP MEMBER") == "ADD MEMBER"
		return &RoleMember{Server: kind == "SERVER ROLE", Add: add, Role: s.Name, Member: p.name()}
	}
	switch p.acceptOne("FOR LOGIN", "FROM LOGIN", "WITHOUT LOGIN", "FROM", "AUTHORIZATION") {
	case "FOR LOGIN", "FROM LOGIN":
		s.Login = p.name()
	case "WITHOUT LOGIN":
		s.WithoutLogin = true
	case "FROM":
		s.From = p.expectOne("WINDOWS", "EXTERNAL PROVIDER")
	case "AUTHORIZATION":
		s.Owner = p.name()
	}
	if verb == "ALTER" && (p.is("ENABLE") || p.is("DISABLE")) {
		s.Options = []*Option{p.flag()}
	} else if p.accept("WITH") {
		for more := true; more; more = p.accept(",") || spacedLoginOptions[p.word()] {
			s.Options = append(s.Options, p.principalOption())
		}
	}
	return s
}

// spacedLoginOptions follow a password without a comma.
var spacedLoginOptions = newWordSet("HASHED MUST_CHANGE UNLOCK OLD_PASSWORD")

func (p *parser) principalOption() *Option {
	o := p.flag()
	if !p.accept("=") {
		return o
	}
	if p.peek(0).isName() {
		o.Value = p.nameAsString()
	} else {
		o.Value = p.optionValue()
	}
	return finish(p, o.Start, o)
}

func (p *parser) grant() *Grant {
	s := &Grant{Verb: p.keyword(), GrantOption: p.accept("GRANT", "OPTION", "FOR"), Permissions: commaList(p, p.permission)}
	if p.accept("ON") {
		s.Class, s.On = p.securableClass(), p.objectName()
		if columns := p.optionalNames(); columns != nil {
			for _, permission := range s.Permissions {
				permission.Columns = append(permission.Columns, columns...)
			}
		}
	}
	p.expectOne("TO", "FROM")
	s.Principals = commaList(p, func() string {
		if p.accept("PUBLIC") {
			return "public"
		}
		return p.name()
	})
	s.GrantOption = p.accept("WITH", "GRANT", "OPTION") || s.GrantOption
	s.Cascade, s.As = p.accept("CASCADE"), p.nameAfter("AS")
	return s
}

func (p *parser) permission() *Permission {
	start := p.start()
	var words []string
	for p.peek(0).isWord() && !p.is("ON") && !p.is("TO") && !p.is("FROM") {
		words = append(words, p.keyword())
	}
	name := strings.Join(words, " ")
	switch name {
	case "":
		p.expected("a permission")
	case "EXEC":
		name = "EXECUTE"
	case "ALL PRIVILEGES":
		name = "ALL"
	}
	return finish(p, start, &Permission{Name: name, Columns: p.optionalNames()})
}

// securableClass reads the words before ::, if there are any.
func (p *parser) securableClass() string {
	const longestClass = 3 // XML SCHEMA COLLECTION
	for n := 1; n <= longestClass && p.peek(n-1).isWord(); n++ {
		if p.peek(n).Is("::") {
			words := make([]string, n)
			for i := range words {
				words[i] = p.keyword()
			}
			p.next()
			return strings.Join(words, " ")
		}
	}
	return "OBJECT"
}
