package tsql

// Insert is an INSERT. Its source is one of Rows, Query, Exec and DefaultValues.
type Insert struct {
	statementNode
	Span
	With          *With
	Top           *Top
	Target        TableSource // a *Table, or a *TableFunction such as OPENQUERY
	Columns       []string
	Outputs       []*Output
	Rows          []*Row
	Query         *Query
	Exec          *Exec
	DefaultValues bool
	Option        *OptionClause
}

// Update is an UPDATE. Target may name an alias of From, or a CTE.
type Update struct {
	statementNode
	Span
	With    *With
	Top     *Top
	Target  TableSource
	Set     []*Assignment
	Outputs []*Output
	From    []TableSource
	Where   Expr
	Option  *OptionClause
}

// Assignment is Column Op Value, Variable Op Value, or Variable = Column Op Value.
// For a mutator such as c.WRITE(..), only Value is set.
type Assignment struct {
	Span
	Variable string
	Column   *ColumnRef
	Op       string // "=", "+=" and so on
	Value    Expr
}

// Delete is a DELETE. Target may name an alias of From, or a CTE.
type Delete struct {
	statementNode
	Span
	With    *With
	Top     *Top
	Target  TableSource
	Outputs []*Output
	From    []TableSource
	Where   Expr
	Option  *OptionClause
}

// Merge is a MERGE.
type Merge struct {
	statementNode
	Span
	With    *With
	Top     *Top
	Target  *Table
	Using   TableSource
	On      Expr
	Whens   []*MergeWhen
	Outputs []*Output
	Option  *OptionClause
}

// MergeWhen is one WHEN of a Merge.
type MergeWhen struct {
	Span
	Match     string // "MATCHED", "NOT MATCHED" (by target) or "NOT MATCHED BY SOURCE"
	Condition Expr
	Action    string // UPDATE, DELETE or INSERT
	Set       []*Assignment
	Columns   []string
	Values    *Row // nil for DEFAULT VALUES
}

// Output is an OUTPUT clause.
type Output struct {
	Span
	Items   []*SelectItem
	Into    *Table
	Columns []string
}

// Truncate is TRUNCATE TABLE.
type Truncate struct {
	statementNode
	Span
	Table      ObjectName
	Partitions []Expr // the bounds of WITH (PARTITIONS (..))
}

// BulkLoad is a statement that loads a table from a stream or from files.
type BulkLoad struct {
	statementNode
	Span
	Kind    string // "INSERT BULK", "BULK INSERT" or "COPY INTO"
	Table   ObjectName
	Columns []*ColumnDef // Type is nil in COPY INTO
	Files   []*Literal
	Options []*Option
}

// Declare is a DECLARE of variables or of one table variable.
type Declare struct {
	statementNode
	Span
	Variables []*Parameter
}

// Parameter declares a variable, or a parameter of a module or of sp_executesql.
type Parameter struct {
	Span
	Name             string    // with the @
	Type             *DataType // nil if Table is set
	Table            *TableDef
	Default          Expr // the initial or default value
	Output, ReadOnly bool
}

// SetVariable is SET @v = Value. For SET @v.method(..), Op is empty.
type SetVariable struct {
	statementNode
	Span
	Name  string
	Op    string // "=", "+=" and so on
	Value Expr
}

// SetOption is a SET of session options.
type SetOption struct {
	statementNode
	Span
	Settings []*Setting
}

// Setting is one option of a SetOption; SET A, B ON has two.
type Setting struct {
	Span
	// Name is such as "NOCOUNT", "STATISTICS IO", "TRANSACTION ISOLATION LEVEL" or "RESULT_SET_CACHING".
	Name string
	// Value is a *Keyword (ON, OFF, "READ COMMITTED", US_ENGLISH), a *Literal or a *Variable.
	Value Expr
	// Table is the table of IDENTITY_INSERT.
	Table ObjectName
}

// If is IF .. ELSE.
type If struct {
	statementNode
	Span
	Condition  Expr
	Then, Else Statement
}

// While is a WHILE loop.
type While struct {
	statementNode
	Span
	Condition Expr
	Body      Statement
}

// LoopControl is BREAK or CONTINUE.
type LoopControl struct {
	statementNode
	Span
	Break bool
}

// Block is BEGIN .. END.
type Block struct {
	statementNode
	Span
	Statements []Statement
}

// TryCatch is BEGIN TRY .. END TRY BEGIN CATCH .. END CATCH.
type TryCatch struct {
	statementNode
	Span
	Try, Catch []Statement
}

// Return is RETURN, with or without a value.
type Return struct {
	statementNode
	Span
	Value Expr
}

// Print is PRINT.
type Print struct {
	statementNode
	Span
	Value Expr
}

// Throw is THROW, with no arguments or with number, message and state.
type Throw struct {
	statementNode
	Span
	Args []Expr
}

// RaisError is RAISERROR (message, severity, state, ...).
type RaisError struct {
	statementNode
	Span
	Args    []Expr
	Options []string // LOG, NOWAIT, SETERROR
}

// WaitFor is WAITFOR DELAY or WAITFOR TIME.
type WaitFor struct {
	statementNode
	Span
	Kind  string // DELAY or TIME
	Value Expr
}

// Transaction begins, ends or marks a transaction.
type Transaction struct {
	statementNode
	Span
	Kind        string // BEGIN, COMMIT, ROLLBACK or SAVE
	Name        string // a name, a @variable, or empty
	Distributed bool
}

// Use is USE.
type Use struct {
	statementNode
	Span
	Database string
}

// Exec calls a procedure, with EXEC or as a batch's bare first statement, or
// runs dynamic SQL. One of Procedure, ProcedureVariable and Dynamic is set.
type Exec struct {
	statementNode
	Span
	ReturnVariable    string
	Procedure         ObjectName
	ProcedureVariable string
	// Dynamic holds the strings and variables of EXEC (a + b).
	Dynamic []Expr
	Args    []*Argument
	// As is the AS USER or AS LOGIN of dynamic SQL, and At its linked server.
	As *ExecuteAs
	At string
	// Options holds "RECOMPILE" and "RESULT SETS".
	Options []string
}

// Argument is one argument of an Exec.
type Argument struct {
	Span
	Name string // with the @; empty if passed by position
	// Value is a *Literal (a bare word is an NStringLiteral), a *Variable, a
	// *SystemVariable, an *ODBCEscape or the *Keyword DEFAULT.
	Value  Expr
	Output bool
}

// ExecuteAs is EXECUTE AS.
type ExecuteAs struct {
	statementNode
	Span
	Kind     string // USER, LOGIN or CALLER
	Name     Expr
	NoRevert bool
	Cookie   string // the variable of WITH COOKIE INTO
}

// Revert is REVERT.
type Revert struct {
	statementNode
	Span
	Cookie Expr
}

// DBCC is DBCC Command (Args) WITH Options.
type DBCC struct {
	statementNode
	Span
	Command string
	Args    []Expr
	Options []*Option
}

// Checkpoint is CHECKPOINT.
type Checkpoint struct {
	statementNode
	Span
}
