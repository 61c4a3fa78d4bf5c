package tsql

// LiteralKind says how a literal was written.
type LiteralKind uint8

// The kinds of literal.
const (
	NullLiteral    LiteralKind = iota
	IntegerLiteral             // 12, of any size
	DecimalLiteral             // 1.5, .5, 1.
	FloatLiteral               // 1e3
	MoneyLiteral               // $1.50; Value has no currency sign
	StringLiteral              // 'a'; Value has no quotes or escapes
	NStringLiteral             // N'a'
	BinaryLiteral              // 0xAB; Value is the digits after 0x
)

// Literal is a constant. In an expression a sign is a *Unary around it; in a
// SET option, an Option or an EXEC argument, a minus sign is part of Value.
type Literal struct {
	exprNode
	Span
	Kind  LiteralKind
	Value string
}

// IsString reports whether the literal is 'text' or N'text'.
func (l *Literal) IsString() bool { return l.Kind == StringLiteral || l.Kind == NStringLiteral }

// Variable is @name. Name includes the @.
type Variable struct {
	exprNode
	Span
	Name string
}

// SystemVariable is @@name. Name is upper case and includes the @@.
type SystemVariable struct {
	exprNode
	Span
	Name string
}

// ColumnRef is a column, after any qualifiers: t.a is {"t", "a"}. The
// pseudo-columns ($action, $IDENTITY, IDENTITYCOL...) are columns too.
type ColumnRef struct {
	exprNode
	Span
	Parts []string
}

// Column returns the last part of the reference.
func (c *ColumnRef) Column() string { return c.Parts[len(c.Parts)-1] }

// Star is * or t.* in a select list, or the * of COUNT(*).
type Star struct {
	exprNode
	Span
	Qualifier []string
}

// Keyword is a word in the place of a value: DEFAULT, ON, or the date part of
// DATEADD and its kin (upper case, abbreviations kept as written).
type Keyword struct {
	exprNode
	Span
	Word string
}

// Paren is an expression in parentheses.
type Paren struct {
	exprNode
	Span
	X Expr
}

// Unary is "+", "-", "~" or "NOT" before X.
type Unary struct {
	exprNode
	Span
	Op string
	X  Expr
}

// Binary is arithmetic (+ - * / % & | ^ << >> ||) or a comparison (= <> < <= > >=,
// "IS DISTINCT FROM", "IS NOT DISTINCT FROM"). != is given as <>, !< as >= and !> as <=.
type Binary struct {
	exprNode
	Span
	Op          string
	Left, Right Expr
}

// Logical is two or more terms joined by one of "AND" and "OR".
type Logical struct {
	exprNode
	Span
	Op    string
	Terms []Expr
}

// IsNull is X IS [NOT] NULL.
type IsNull struct {
	exprNode
	Span
	X   Expr
	Not bool
}

// Between is X [NOT] BETWEEN Low AND High.
type Between struct {
	exprNode
	Span
	X, Low, High Expr
	Not          bool
}

// Like is X [NOT] LIKE Pattern [ESCAPE Escape].
type Like struct {
	exprNode
	Span
	X, Pattern, Escape Expr
	Not                bool
}

// In is X [NOT] IN, with either a List or a Query.
type In struct {
	exprNode
	Span
	X     Expr
	List  []Expr
	Query *Query
	Not   bool
}

// Quantified is X Op ALL|ANY|SOME (Query).
type Quantified struct {
	exprNode
	Span
	X     Expr
	Op    string
	All   bool
	Query *Query
}

// Exists is EXISTS (Query).
type Exists struct {
	exprNode
	Span
	Query *Query
}

// Subquery is a query used as a value.
type Subquery struct {
	exprNode
	Span
	Query *Query
}

// Case is a CASE expression. Operand is nil in the searched form.
type Case struct {
	exprNode
	Span
	Operand Expr
	Whens   []*When
	Else    Expr
}

// When is one WHEN .. THEN .. of a Case.
type When struct {
	Span
	Condition, Result Expr
}

// Cast is a conversion.
type Cast struct {
	exprNode
	Span
	// Func is CAST, TRY_CAST, CONVERT, TRY_CONVERT, PARSE or TRY_PARSE.
	Func string
	X    Expr
	Type *DataType
	// Style is CONVERT's style or PARSE's culture.
	Style Expr
}

// Call is a function call. CURRENT_TIMESTAMP, CURRENT_USER, USER and the other
// functions written without parentheses are calls too, as are LEFT, COALESCE,
// IIF, CONTAINS and UPDATE(column). A method of a column, such as
// t.doc.value(..), cannot be told from a function in a schema and is a Call.
type Call struct {
	exprNode
	Span
	Name ObjectName
	// BuiltIn is the upper-case name if the name has one unquoted part, as
	// only a built-in function's can; otherwise it is empty.
	BuiltIn  string
	NoParens bool
	Distinct bool
	// Args are in the order written, so TRIM(c FROM s) has {c, s}, and
	// JSON_OBJECT(k: v) has {k, v}.
	Args []Expr
	// Modifiers are other words of the call: LEADING, TRAILING, BOTH,
	// "IGNORE NULLS", "RESPECT NULLS", "NULL ON NULL", "ABSENT ON NULL"...
	Modifiers []string
	// Type follows RETURNING, or is the first argument of IDENTITY.
	Type *DataType
	// WithinGroup is WITHIN GROUP (ORDER BY ..), or an ORDER BY among the arguments.
	WithinGroup []*OrderItem
	Over        *Window
}

// Window is what follows OVER, or one definition of a WINDOW clause.
type Window struct {
	Span
	// Name is the name being defined; Base is the named window referred to.
	Name, Base  string
	PartitionBy []Expr
	OrderBy     []*OrderItem
	// FrameUnit is "ROWS", "RANGE" or empty. FrameEnd is nil without BETWEEN.
	FrameUnit            string
	FrameStart, FrameEnd *FrameBound
}

// FrameBound is one end of a window frame.
type FrameBound struct {
	Span
	// Kind is "UNBOUNDED PRECEDING", "PRECEDING", "CURRENT ROW", "FOLLOWING" or "UNBOUNDED FOLLOWING".
	Kind   string
	Offset Expr
}

// Method is X.Name(Args), the property X.Name, or the static Type::Name(Args).
type Method struct {
	exprNode
	Span
	X        Expr
	Type     ObjectName
	Name     string
	Args     []Expr
	Property bool
}

// Collate is X COLLATE Collation.
type Collate struct {
	exprNode
	Span
	X         Expr
	Collation string
}

// AtTimeZone is X AT TIME ZONE Zone.
type AtTimeZone struct {
	exprNode
	Span
	X, Zone Expr
}

// NextValue is NEXT VALUE FOR Sequence.
type NextValue struct {
	exprNode
	Span
	Sequence ObjectName
	Over     *Window
}

// ODBCEscape is {fn Call}, or {d ..}, {t ..}, {ts ..} or {guid ..} around a string.
type ODBCEscape struct {
	exprNode
	Span
	Kind string // FN, D, T, TS or GUID
	X    Expr
}

// Grouping is ROLLUP (..), CUBE (..) or GROUPING SETS (..) in a GROUP BY, or,
// with an empty Kind, a list in parentheses inside one: () or (a, b).
type Grouping struct {
	exprNode
	Span
	Kind  string
	Items []Expr
}
