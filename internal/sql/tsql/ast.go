// Package tsql reads T-SQL: a strict lexer and parser, a normal form for cache
// keys, and what a batch reads, writes and sets.
//
// The parser consumes every token or returns a *NotUnderstoodError, because a
// dropped table or write would be a stale result. It checks grammar, not
// meaning, so it accepts some text that a server rejects.
//
// In the syntax tree every node is a pointer and embeds its Span. Names keep
// their case and lose their quotes. Keywords held in strings are upper case,
// with one space between words. An absent clause is nil or empty.
package tsql

import "strings"

// Span is the byte range [Start, End) of the source text.
type Span struct{ Start, End int }

// Bounds returns the span itself, which makes every type that embeds it a Node.
func (s Span) Bounds() Span { return s }

// In returns the part of text that the span covers.
func (s Span) In(text string) string { return text[s.Start:s.End] }

// Node is any part of the syntax tree.
type Node interface{ Bounds() Span }

// Statement is one statement. Its span excludes the closing semicolon.
type Statement interface {
	Node
	isStatement()
}

// Expr is a scalar expression or a condition.
type Expr interface {
	Node
	isExpr()
}

// TableSource is anything that may follow FROM.
type TableSource interface {
	Node
	isTableSource()
}

// QueryBody is a *Select, a *SetOperation, or a *Query in parentheses.
type QueryBody interface {
	Node
	isQueryBody()
}

type (
	statementNode struct{}
	exprNode      struct{}
	sourceNode    struct{}
	bodyNode      struct{}
)

func (statementNode) isStatement() {}
func (exprNode) isExpr()           {}
func (sourceNode) isTableSource()  {}
func (bodyNode) isQueryBody()      {}

// Batch is the whole text of one request.
type Batch struct {
	Span
	Text       string
	Statements []Statement

	tokens  []Token
	options Options
}

// ObjectName is a name of one to four parts; the parts left out are empty.
// It is a plain value, which Inspect does not visit.
type ObjectName struct {
	Span
	Server, Database, Schema, Object string
}

// IsTemp reports whether the name is that of a #local or ##global temporary object.
func (n ObjectName) IsTemp() bool { return strings.HasPrefix(n.Object, "#") }

// IsBare reports whether the name has only its last part.
func (n ObjectName) IsBare() bool { return n.Server == "" && n.Database == "" && n.Schema == "" }

// String returns the name with every part quoted, such as [db]..[t].
func (n ObjectName) String() string {
	var b strings.Builder
	for _, part := range []string{n.Server, n.Database, n.Schema} {
		if part != "" {
			b.WriteString(QuoteName(part))
		}
		if b.Len() > 0 {
			b.WriteByte('.')
		}
	}
	return b.String() + QuoteName(n.Object)
}

// DataType is a type as written in CAST, DECLARE or a column definition.
type DataType struct {
	Span
	// Schema is empty unless written. A built-in type has none, even as sys.int.
	Schema string
	// Name is lower case for a built-in type, with synonyms resolved
	// (INTEGER is "int", DOUBLE PRECISION "float"); otherwise as written.
	Name    string
	BuiltIn bool
	// Args holds the length, or the precision and scale.
	Args []int
	// Max is set for (MAX).
	Max bool
}

// Option is one entry of a list of hints or settings: NOLOCK, MAXDOP 1,
// LABEL = 'x', USE HINT ('a', 'b'), CHANGE_TRACKING = ON (AUTO_CLEANUP = ON).
type Option struct {
	Span
	// Name is the leading words: "NOLOCK", "USE HINT", "HASH JOIN". It is
	// empty for a bare value, such as each string of USE HINT.
	Name string
	// Value is a *Literal, a *Variable, a *Keyword (ON, OFF or other words), or nil.
	Value Expr
	// Unit is the word after a number, as in CHANGE_RETENTION = 2 DAYS.
	Unit string
	// Args is the list in parentheses.
	Args []*Option
}

// Text returns the option's value if that is a literal or a keyword.
func (o *Option) Text() string {
	switch v := o.Value.(type) {
	case *Literal:
		return v.Value
	case *Keyword:
		return v.Word
	}
	return ""
}

// FindOption returns the first option of that upper-case name, or nil.
func FindOption(options []*Option, name string) *Option {
	for _, o := range options {
		if o.Name == name {
			return o
		}
	}
	return nil
}
