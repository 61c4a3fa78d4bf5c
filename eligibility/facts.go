package eligibility

import "time"

// Session is what the backend says of a session, and what was seen of it on the wire.
type Session struct {
	Options    int    // @@OPTIONS
	Language   string // "us_english"
	DateFormat string // "mdy"
	DateFirst  int
	Isolation  Isolation
	TextSize   int
	// RowCount is the value of SET ROWCOUNT: zero for none, negative when unknown.
	RowCount int64
	// Modes names the other SET options that are not at their default and that
	// change what a query does: FMTONLY, NOEXEC, STATISTICS IO, SHOWPLAN_XML and so on.
	Modes []string

	InTransaction bool
	// OnlyRead says that every request of the open transaction was proven read-only.
	OnlyRead     bool
	Impersonated bool // by EXECUTE AS or an application role
}

// Isolation is a transaction isolation level, numbered as in sys.dm_exec_sessions.
type Isolation uint8

// The isolation levels.
const (
	ReadUncommitted Isolation = iota + 1
	ReadCommitted
	RepeatableRead
	Serializable
	Snapshot
)

// Kind is the kind of an Object.
type Kind uint8

// The kinds of object. Other is anything whose changes cannot be followed: CLR
// modules, and external, memory-optimized and file tables.
const (
	Other Kind = iota
	Table
	View
	Synonym
	InlineFunction
	ScalarFunction
	TableFunction // multi-statement
	Procedure
)

// Object is what the catalog says of one object that a statement reaches.
type Object struct {
	ID           int64
	Schema, Name string
	Kind         Kind
	// Database is the object's own. Three-part names in Definition may name no other.
	Database string

	// Definition is the CREATE statement of a view, function or procedure, or
	// empty when it is encrypted or hidden.
	Definition string
	// QuotedIdentifier is the setting that Definition was created under.
	QuotedIdentifier bool
	// Computed holds the expressions of a table's computed columns that are not persisted.
	Computed []string
	// Dates are a table's columns of type date, and CaseSensitive says that their case may matter.
	Dates         []string
	CaseSensitive bool
	// Masks lists the masked columns of a Masked table, and those computed from them.
	Masks []Mask
	// Predicates are T-SQL expressions that read all that the filters of RowSecurity do, if that is known.
	Predicates []string
	// Base is the quoted name that a synonym stands for.
	Base string
	// Rows is a table's size. A negative size is unknown, which counts as large.
	Rows int64

	RowSecurity bool
	Masked      bool
	Encrypted   bool // has Always Encrypted columns
	Audited     bool
	System      bool
	ExecuteAs   bool
	Outside     bool // refers to another database or server
	Unresolved  bool // has a missing, ambiguous or caller-dependent reference
}

// Result describes a whole reply.
type Result struct {
	Rows, Bytes int64
	Duration    time.Duration // the time that the backend took
	// Types holds the SQL type names of the columns, in lower case and without
	// lengths: "int", "nvarchar". Any CLR type is "udt".
	Types []string
}

// Needs is what a cache must do, beyond following the tables, to serve a
// statement that a Policy has accepted. Under Fabric's rules it is always zero.
type Needs struct {
	// PerPrincipal: a procedure runs, so the entry must not be shared between users.
	PerPrincipal bool
	// LocalDate and UTCDate: the backend's current date, by that clock, belongs
	// in the key, and must be the same before and after the fill.
	LocalDate, UTCDate bool
	// DirtyReads: the fill may be stored only if no uncommitted row can have been
	// read. The same holds in any session at ReadUncommitted.
	DirtyReads bool
	// ClearsCorrelationID: the batch leaves the session context key
	// client_correlation_id NULL, so it may hit only where that key is NULL already.
	ClearsCorrelationID bool
	// NoTemporaryTables: a procedure drops a temporary table if there is one, which
	// could be its caller's. It may hit or be stored only in a session that has none.
	NoTemporaryTables bool
	// NoTransaction: a procedure sets an isolation level above READ COMMITTED, whose
	// locks or snapshot would last as long as its caller's transaction.
	NoTransaction bool
}
