package tsql

// CreateTable is CREATE TABLE. One of Def, Query (AS SELECT) and CloneOf is set.
type CreateTable struct {
	statementNode
	Span
	Name    ObjectName
	Def     *TableDef
	Options []*Option
	Columns []string // the names before AS SELECT
	Query   *Query
	Option  *OptionClause
	CloneOf ObjectName
}

// TableDef is a list of columns and constraints.
type TableDef struct {
	Span
	Columns     []*ColumnDef
	Constraints []*Constraint
}

// ColumnDef defines a column.
type ColumnDef struct {
	Span
	Name      string
	Type      *DataType // nil for a computed column
	Computed  Expr
	Persisted bool
	Collation string
	// Null and NotNull say which was written, if either.
	Null, NotNull bool
	Default       Expr
	Identity      *Identity
	// Constraints are those written on the column; their Columns name it.
	Constraints []*Constraint
	// Options holds SPARSE, ROWGUIDCOL, HIDDEN, MASKED (FUNCTION = ..),
	// ENCRYPTED (..), "GENERATED ALWAYS AS ROW START" and the like.
	Options []*Option
}

// Identity is IDENTITY (Seed, Increment); both are 1 unless written.
type Identity struct {
	Span
	Seed, Increment int64
}

// Constraint is a constraint, or an index written inside a table definition.
type Constraint struct {
	Span
	Name    string
	Kind    string // "PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK", "DEFAULT", "INDEX" or "PERIOD"
	Columns []string
	// Expr is the condition of CHECK, the value of DEFAULT or the filter of INDEX.
	Expr              Expr
	References        ObjectName
	ReferencedColumns []string
	// OnDelete and OnUpdate are "CASCADE", "SET NULL", "SET DEFAULT", "NO ACTION" or empty.
	OnDelete, OnUpdate string
	NotEnforced        bool
}

// AlterTable is ALTER TABLE.
type AlterTable struct {
	statementNode
	Span
	Name ObjectName
	// Action is "ADD", "ALTER COLUMN", "DROP", "ENABLE CHANGE_TRACKING",
	// "DISABLE CHANGE_TRACKING", "ENABLE TRIGGER", "DISABLE TRIGGER",
	// "CHECK CONSTRAINT", "NOCHECK CONSTRAINT", "SWITCH", "SET" or "REBUILD".
	Action string
	// Def holds what is added, or the one altered column.
	Def *TableDef
	// Columns and Constraints are those dropped. Constraints also names the
	// constraints or triggers turned on or off; it is empty for ALL.
	Columns, Constraints []string
	IfExists             bool
	SwitchTo             ObjectName
	// Partitions holds the partition numbers of SWITCH and REBUILD.
	Partitions []Expr
	Options    []*Option
}

// Module is what the definitions of views, procedures, functions and triggers share.
type Module struct {
	Verb string // "CREATE", "ALTER" or "CREATE OR ALTER"
	Name ObjectName
	// Options holds SCHEMABINDING, ENCRYPTION, "EXECUTE AS" (with its Value) and the like.
	Options []*Option
}

// CreateView is CREATE or ALTER VIEW.
type CreateView struct {
	statementNode
	Span
	Module
	Columns     []string
	Query       *Query
	CheckOption bool
}

// CreateProcedure is CREATE or ALTER PROCEDURE.
type CreateProcedure struct {
	statementNode
	Span
	Module
	Parameters []*Parameter
	Body       []Statement
}

// CreateFunction is CREATE or ALTER FUNCTION. A scalar function has Returns and
// Body, an inline one Query, and a multi-statement one ReturnsTable and Body.
type CreateFunction struct {
	statementNode
	Span
	Module
	Parameters   []*Parameter
	Returns      *DataType
	ReturnsTable *Parameter
	Query        *Query
	Body         []Statement
}

// CreateTrigger is CREATE or ALTER TRIGGER.
type CreateTrigger struct {
	statementNode
	Span
	Module
	Table     ObjectName // empty for a trigger on the database or the server
	InsteadOf bool
	Events    []string // INSERT, UPDATE, DELETE or DDL events
	Body      []Statement
}

// CreateSynonym is CREATE SYNONYM.
type CreateSynonym struct {
	statementNode
	Span
	Name, Target ObjectName
}

// CreateSchema is CREATE SCHEMA.
type CreateSchema struct {
	statementNode
	Span
	Name, Owner string
}

// AlterSchema is ALTER SCHEMA Name TRANSFER Object.
type AlterSchema struct {
	statementNode
	Span
	Name   string
	Class  string // OBJECT unless written
	Object ObjectName
}

// CreateIndex is CREATE INDEX.
type CreateIndex struct {
	statementNode
	Span
	Name                           string
	Table                          ObjectName
	Unique, Clustered, Columnstore bool
	Columns, Include               []string
	Where                          Expr
	Options                        []*Option
}

// AlterIndex is ALTER INDEX.
type AlterIndex struct {
	statementNode
	Span
	Name    string // empty for ALL
	Table   ObjectName
	Action  string // REBUILD, REORGANIZE, DISABLE or SET
	Options []*Option
}

// CreateDatabase is CREATE DATABASE.
type CreateDatabase struct {
	statementNode
	Span
	Name, Collation string
	Options         []*Option
}

// AlterDatabase is ALTER DATABASE with SET, COLLATE or MODIFY.
type AlterDatabase struct {
	statementNode
	Span
	Name    string // empty if Current
	Current bool
	// Options are those after SET. RESULT_SET_CACHING ON has that Name and the
	// Text "ON", with or without an equals sign. COLLATE x is the option COLLATE,
	// and MODIFY NAME = x the option "MODIFY NAME".
	Options []*Option
	// Termination is "NO_WAIT", "ROLLBACK IMMEDIATE", "ROLLBACK AFTER" or empty.
	Termination string
}

// Principal is CREATE or ALTER of a login, a user or a role.
type Principal struct {
	statementNode
	Span
	Verb string // CREATE or ALTER
	Kind string // "LOGIN", "USER", "ROLE" or "SERVER ROLE"
	Name string
	// Login follows FOR LOGIN or FROM LOGIN.
	Login        string
	WithoutLogin bool
	// From is "WINDOWS" or "EXTERNAL PROVIDER".
	From  string
	Owner string
	// Options holds PASSWORD, DEFAULT_SCHEMA, NAME, ENABLE, DISABLE and the like.
	// A value that is a name is an NStringLiteral, so that it keeps its case.
	Options []*Option
}

// RoleMember is ALTER [SERVER] ROLE Role ADD|DROP MEMBER Member.
type RoleMember struct {
	statementNode
	Span
	Server, Add  bool
	Role, Member string
}

// Drop is any DROP statement.
type Drop struct {
	statementNode
	Span
	// Kind is TABLE, VIEW, PROCEDURE, FUNCTION, TRIGGER, SYNONYM, SCHEMA, INDEX,
	// DATABASE, LOGIN, USER, ROLE, "SERVER ROLE", SEQUENCE, TYPE or "SECURITY POLICY".
	Kind     string
	IfExists bool
	Names    []ObjectName
	// Tables[i] is the table of the index Names[i].
	Tables []ObjectName
}

// Grant is GRANT, REVOKE or DENY.
type Grant struct {
	statementNode
	Span
	Verb        string // GRANT, REVOKE or DENY
	Permissions []*Permission
	// Class is OBJECT, SCHEMA, DATABASE, LOGIN... It is empty without ON, that
	// is, for a permission on the current database or the server.
	Class      string
	On         ObjectName
	Principals []string
	// GrantOption is WITH GRANT OPTION, or REVOKE's GRANT OPTION FOR.
	GrantOption, Cascade bool
	As                   string
}

// Permission is one permission of a Grant.
type Permission struct {
	Span
	Name string // such as "SELECT" or "VIEW DATABASE STATE"; EXEC is given as "EXECUTE"
	// Columns are those written after the permission or after the object.
	Columns []string
}
