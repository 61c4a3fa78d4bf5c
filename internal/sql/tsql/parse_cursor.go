package tsql

// CursorType is the DataType.Name of a cursor variable.
const CursorType = "cursor"

// DeclareCursor is DECLARE name CURSOR, or SET @name = CURSOR.
type DeclareCursor struct {
	statementNode
	Span
	Name string
	// IsVariable tells @c from [@c], which is an ordinary name.
	IsVariable bool
	// Options holds LOCAL, GLOBAL, FAST_FORWARD, SCROLL_LOCKS and the like, also READ_ONLY
	// for FOR READ ONLY, and "FOR UPDATE".
	Options []string
	Query   *Query
	Option  *OptionClause
}

// CursorCommand is OPEN, FETCH, CLOSE or DEALLOCATE.
type CursorCommand struct {
	statementNode
	Span
	Verb       string
	Name       string
	IsVariable bool
	Global     bool
	// The rest is for FETCH, which sends its row to the client unless it has Into.
	Direction string // NEXT, PRIOR, FIRST, LAST, ABSOLUTE or RELATIVE
	Offset    Expr
	Into      []string
}

var cursorOptions = newWordSet(`LOCAL GLOBAL FORWARD_ONLY SCROLL STATIC KEYSET DYNAMIC FAST_FORWARD
	READ_ONLY SCROLL_LOCKS OPTIMISTIC TYPE_WARNING INSENSITIVE`)

// cursorDefinition reads what follows a cursor's name.
func (p *parser) cursorDefinition(s *DeclareCursor) *DeclareCursor {
	options := func() {
		for cursorOptions[p.word()] {
			s.Options = append(s.Options, p.keyword())
		}
	}
	options()
	p.expect("CURSOR")
	options()
	p.expect("FOR")
	s.Query, s.Option = p.query(), p.optionClause()
	switch {
	case p.accept("FOR", "READ", "ONLY"):
		s.Options = append(s.Options, "READ_ONLY")
	case p.accept("FOR", "UPDATE"):
		s.Options = append(s.Options, "FOR UPDATE")
		if p.accept("OF") {
			commaList(p, p.objectName)
		}
	}
	if s.Option == nil {
		s.Option = p.optionClause()
	}
	return s
}

func (p *parser) cursorCommand() *CursorCommand {
	s := &CursorCommand{Verb: p.keyword()}
	if s.Verb == "FETCH" {
		p.fetchDirection(s)
	}
	s.Global = p.peek(1).isName() && p.accept("GLOBAL")
	if s.IsVariable = p.at(VariableToken); s.IsVariable {
		s.Name = p.variable()
	} else {
		s.Name = p.name()
	}
	if s.Verb == "FETCH" && p.accept("INTO") {
		s.Into = commaList(p, p.variable)
	}
	return s
}

func (p *parser) fetchDirection(s *CursorCommand) {
	switch s.Direction = p.acceptOne("NEXT", "PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE"); s.Direction {
	case "":
		s.Direction = "NEXT"
		p.accept("FROM")
	case "ABSOLUTE", "RELATIVE":
		s.Offset = p.constant()
		p.expect("FROM")
	default:
		p.expect("FROM")
	}
}
