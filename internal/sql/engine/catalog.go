// Package engine runs parsed T-SQL on SQLite and encodes the rows as TDS.
//
// Compile infers every expression's type as SQL Server does and writes SQLite text, in which a user's names never
// appear and a user's literals appear only quoted. What SQLite's own operators would get wrong is done by Go
// closures that the text calls by number. A statement can reach nothing but what its Catalog returns.
package engine

import "github.com/tdscache/tdscache/internal/sql/tsql"

// Catalog gives names their meaning while a statement is compiled.
// A nil result without an error means that there is no such thing, which the engine reports with SQL Server's number.
type Catalog interface {
	// Relation resolves a table, view, table variable or table-valued function. It is asked once for each reference.
	Relation(ref Reference) (*Relation, error)
	// Function resolves a scalar function that the engine does not have itself.
	// An argument's Datum is set if it is a literal, so that the result's type may depend on it.
	Function(name tsql.ObjectName, args []Value) (*Function, error)
	// Variable resolves @name, as written, or @@NAME, in upper case. Its Call gets no arguments.
	Variable(name string) (*Function, error)
}

// Reference is a use of a relation's name.
type Reference struct {
	Name tsql.ObjectName
	// Function is set for a table-valued function; CHANGETABLE has its table in Function.Table.
	Function *tsql.TableFunction
}

// Function is a scalar function or a variable of the caller's.
type Function struct {
	Type Type
	// Params are the types to which the leading arguments are converted; further ones keep theirs.
	Params []Type
	// Call runs at execution, once for each row or, if its arguments are constant, perhaps only once. It also gets NULLs.
	// args is lent.
	Call func(args []Value) (Datum, error)
}

// Column is a column of a relation or of a result.
type Column struct {
	Name    string
	Type    Type
	NotNull bool
	Hidden  bool // selectable by name, but not part of *

	// The rest is for the columns of a Table.

	Stored    string    // its name in SQLite, if that is not Name
	Collation string    // a T-SQL collation's name; only whether it ignores case matters
	Default   tsql.Expr // for an INSERT that leaves it out
	Computed  tsql.Expr // over the other columns, in the place of a stored value
	Mask      *Mask     // set if the reader may not see the values
	// Identity gives the next value of an identity column, which an INSERT may name only under IdentityInsert.
	Identity func() (int64, error)
}

// Relation is anything with rows. One of Table, SQL, Scan and Query is set.
type Relation struct {
	// Name is for messages.
	Name string
	// Columns describes the rows. For a Query it is optional, and only the names count.
	Columns []Column
	// Params are the types to which a function's leading arguments are converted.
	// For a Query they are the inline function's parameters, named with their @, and with any Default.
	Params []Column

	// Table is a SQLite table with row ids, spelled for SQLite: t12, temp."a b". Only a Table can be written.
	Table          string
	IdentityInsert bool
	// Filter, if set, is a condition on the Table's columns that hides the other rows. Scope resolves its names.
	Filter tsql.Expr

	// SQL is a SQLite SELECT with a column of each name in Columns. ?1, ?2... stand for the function's arguments.
	SQL string

	// Scan computes the rows at execution, perhaps many times in one statement. It may have up to 128 columns.
	Scan func(Scan) (Cursor, error)
	// Key optionally names a column stored as an Int, whose bounds Scan is told. It is taken to be cheap to look up,
	// unless KeyOrdered says that Scan instead reads ranges of it, in either order.
	Key        string
	KeyOrdered bool
	// TextKey optionally names a string column that is cheap to look up by equality.
	TextKey string

	// Query is a view or an inline function, whose names are resolved by Scope, or else by the same Catalog.
	Query *tsql.Query
	Scope Catalog

	// Authorize, if set, is called once the statement has compiled, and its error fails the compilation.
	Authorize func(Access) error
}

// Access is what a statement does through one reference to a relation.
type Access struct {
	Verb    string   // SELECT, or for the target INSERT, UPDATE or DELETE
	Read    []string // the columns read; none for COUNT(*)
	Written []string
}

// Scan is a request for computed rows.
type Scan struct {
	Args []Value // of a table-valued function
	// Low and High bound the Key, inclusively. Rows outside may be returned too.
	Low, High int64
	// Text, unless NULL, is what the TextKey must equal, but for case and trailing spaces. Other rows may be returned too.
	Text Datum
	// Descending asks a KeyOrdered relation for the highest key first; otherwise it must give the lowest first.
	Descending bool
}

// Cursor yields computed rows.
type Cursor interface {
	// Next moves to the next row, at first to the first.
	Next() (bool, error)
	// Column returns a value of the current row. It is called only for the columns in use.
	Column(i int) Datum
	Close()
}

// Rows returns a Cursor over rows.
func Rows(rows ...[]Datum) Cursor { return &sliceCursor{rest: rows} }

type sliceCursor struct {
	row  []Datum
	rest [][]Datum
}

func (c *sliceCursor) Next() (bool, error) {
	if len(c.rest) == 0 {
		return false, nil
	}
	c.row, c.rest = c.rest[0], c.rest[1:]
	return true, nil
}

func (c *sliceCursor) Column(i int) Datum { return c.row[i] }
func (c *sliceCursor) Close()             {}

// Settings are a session's SET options. The zero value is us_english's defaults.
type Settings struct {
	DateFirst int   // 1 is Monday; 0 means 7
	RowCount  int64 // 0 is no limit
	DayFirst  bool  // DATEFORMAT dmy
}

// Env is what a statement is compiled against. A Statement must be compiled again if the Settings change.
type Env struct {
	Catalog  Catalog
	Settings Settings
	// Text is the batch that the syntax tree came from, for the line numbers of errors. It may be empty.
	Text string
}
