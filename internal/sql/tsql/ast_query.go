package tsql

// SelectStatement is a query as a statement.
type SelectStatement struct {
	statementNode
	Span
	Query  *Query
	Option *OptionClause
}

// OptionClause is OPTION (hint, ...). Its span runs from OPTION to the parenthesis.
type OptionClause struct {
	Span
	Hints []*Option
}

// Query is a query with the clauses that apply to it as a whole. Its span
// excludes any parentheses around it.
type Query struct {
	bodyNode
	Span
	With          *With
	Body          QueryBody
	OrderBy       []*OrderItem
	Offset, Fetch Expr
	For           *ForClause
}

// With is a WITH clause.
type With struct {
	Span
	// Namespaces holds the URIs of XMLNAMESPACES.
	Namespaces []*Literal
	CTEs       []*CTE
}

// CTE is one common table expression.
type CTE struct {
	Span
	Name    string
	Columns []string
	Query   *Query
}

// SetOperation is two or more arms, combined from left to right: Ops[i] stands
// between Arms[i] and Arms[i+1]. INTERSECT binds tighter than the others, so
// a run of it is a SetOperation of its own.
type SetOperation struct {
	bodyNode
	Span
	Arms []QueryBody
	Ops  []string // "UNION", "UNION ALL", "EXCEPT" or "INTERSECT"
}

// Select is one SELECT .. FROM .. WHERE .. GROUP BY .. HAVING.
type Select struct {
	bodyNode
	Span
	Distinct bool
	Top      *Top
	Items    []*SelectItem
	Into     *Table
	From     []TableSource
	Where    Expr
	// GroupBy holds WITH ROLLUP and WITH CUBE as one *Grouping.
	GroupBy    []Expr
	GroupByAll bool
	Having     Expr
	Windows    []*Window
}

// Top is a TOP clause. Count is without its parentheses.
type Top struct {
	Span
	Count             Expr
	Percent, WithTies bool
}

// SelectItem is one entry of a select list or an OUTPUT clause.
type SelectItem struct {
	Span
	Expr  Expr // a *Star for * and t.*
	Alias string
	// Variable and Op are set for an assignment: @v = Expr, @v += Expr.
	Variable, Op string
}

// OrderItem is one entry of an ORDER BY.
type OrderItem struct {
	Span
	Expr Expr
	Desc bool
}

// ForClause is FOR XML, FOR JSON or FOR BROWSE.
type ForClause struct {
	Span
	Kind    string    // XML, JSON or BROWSE
	Options []*Option // the mode first: PATH ('row'), ROOT, TYPE...
}

// Table is a named table, view, synonym or CTE, as a source or a target.
type Table struct {
	sourceNode
	Span
	// Name.Object includes the @ of a table variable.
	Name       ObjectName
	IsVariable bool
	SystemTime *SystemTime
	Alias      string
	Sample     *TableSample
	Hints      []*Option
}

// SystemTime is FOR SYSTEM_TIME.
type SystemTime struct {
	Span
	Kind     string // "AS OF", "FROM", "BETWEEN", "CONTAINED IN" or "ALL"
	From, To Expr
}

// TableSample is a TABLESAMPLE clause.
type TableSample struct {
	Span
	Size Expr
	Rows bool
	Seed Expr
}

// TableFunction is a function in FROM: a user's, or one such as OPENJSON,
// STRING_SPLIT, GENERATE_SERIES, OPENROWSET, OPENQUERY or x.nodes(..).
type TableFunction struct {
	sourceNode
	Span
	Name ObjectName
	// BuiltIn is the upper-case name if the server itself provides the
	// function under that one-part name; otherwise it is empty.
	BuiltIn string
	// Receiver is the variable of @x.nodes(..).
	Receiver Expr
	Args     []Expr
	// Options holds the named arguments of OPENROWSET (BULK ..).
	Options []*Option
	// Table is the table that CHANGETABLE, CONTAINSTABLE and their kin look at.
	Table *Table
	// Remote is the name after OPENDATASOURCE (..), or the last argument of OPENROWSET.
	Remote ObjectName
	// Schema is the WITH (..) of OPENJSON, OPENXML or OPENROWSET.
	Schema  []*SchemaColumn
	Alias   string
	Columns []string
}

// SchemaColumn is one column of a table function's WITH clause.
type SchemaColumn struct {
	Span
	Name      string
	Type      *DataType
	Collation string
	Path      *Literal
	AsJSON    bool
}

// DerivedTable is (Query) AS Alias (Columns).
type DerivedTable struct {
	sourceNode
	Span
	Query   *Query
	Alias   string
	Columns []string
}

// ValuesTable is (VALUES ..) AS Alias (Columns).
type ValuesTable struct {
	sourceNode
	Span
	Rows    []*Row
	Alias   string
	Columns []string
}

// Row is one row of VALUES.
type Row struct {
	Span
	Values []Expr
}

// DMLTable is a statement whose OUTPUT rows feed an INSERT: (DELETE .. OUTPUT ..) AS Alias.
type DMLTable struct {
	sourceNode
	Span
	Statement Statement
	Alias     string
	Columns   []string
}

// Join is a join or an APPLY.
type Join struct {
	sourceNode
	Span
	Kind        string // INNER, LEFT, RIGHT, FULL, CROSS, "CROSS APPLY" or "OUTER APPLY"
	Hint        string // LOOP, HASH, MERGE, REMOTE...
	Left, Right TableSource
	On          Expr
}

// ParenTable is a join in parentheses, or in ODBC's {oj ..}.
type ParenTable struct {
	sourceNode
	Span
	Source TableSource
}

// Pivot is Source PIVOT (Value FOR For IN (In)) AS Alias, or the same with UNPIVOT.
type Pivot struct {
	sourceNode
	Span
	Source  TableSource
	Unpivot bool
	Value   Expr // the aggregate; for UNPIVOT, the value column
	For     *ColumnRef
	In      []string
	Alias   string
}
