package demo

import (
	"slices"
	"strconv"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// objectKind is the type column of sys.objects.
type objectKind string

const (
	kindTable     objectKind = "U"
	kindView      objectKind = "V"
	kindSynonym   objectKind = "SN"
	kindFunction  objectKind = "IF"
	kindScalar    objectKind = "FN"
	kindProcedure objectKind = "P"
	kindPolicy    objectKind = "SP"
)

var kindDescriptions = map[objectKind]string{
	kindTable: "USER_TABLE", kindView: "VIEW", kindSynonym: "SYNONYM", kindPolicy: "SECURITY_POLICY",
	kindFunction: "SQL_INLINE_TABLE_VALUED_FUNCTION", kindScalar: "SQL_SCALAR_FUNCTION", kindProcedure: "SQL_STORED_PROCEDURE",
}

var moduleKinds = []objectKind{kindView, kindFunction, kindScalar, kindProcedure}

// object is anything in a schema, a #temporary table, or a table variable.
type object struct {
	id, database, schema int // database is 0 for a system view, which is in all of them
	name                 string
	kind                 objectKind
	created, modified    time.Time
	columns              []*column

	lastColumn   int // column ids are not used twice
	indexes      []*index
	foreignKeys  []*foreignKey
	referencedBy []*foreignKey
	tracking     *tracking
	counters     *counters
	hides        *object // the temporary table of the same name that a caller made

	module *module
	policy *policy
	target tsql.ObjectName // of a synonym
	system *systemView
}

type column struct {
	id           int
	name         string
	typ          engine.Type
	textType     int // the type's id if it was declared as text, ntext or image, which the engine takes for the max types
	nullable     bool
	collation    string
	defaultValue tsql.Expr
	defaultName  string
	identity     *tsql.Identity
	computed     tsql.Expr
	computedText string
	mask         *engine.Mask
	maskFunction string
}

// index is an index, a primary key or a unique constraint.
type index struct {
	id                          int
	name                        string
	columns                     []int
	unique, primary, constraint bool
	rowID                       bool // SQLite's own row id serves as this key
}

type foreignKey struct {
	id                          int
	name                        string
	child, parent               int
	childColumns, parentColumns []int
	onDelete, onUpdate          string
}

// tracking is a table's Change Tracking state.
type tracking struct{ begin, minValid int64 }

// asOwner is how sys.sql_modules spells WITH EXECUTE AS OWNER.
const asOwner = -2

// module is the definition of a view, a function or a procedure.
type module struct {
	definition             string
	batch                  string // the text that the syntax tree's positions refer to
	options                int    // @@OPTIONS at its creation
	schemaBound, encrypted bool
	executeAs              int // the user of WITH EXECUTE AS, or asOwner; 0 for the caller
	references             []tsql.ObjectName
	parameters             []*tsql.Parameter
	query                  *tsql.Query
	body                   []tsql.Statement
	returns                engine.Type
}

func (o *object) temporary() bool { return o.database == tempdbID }

func (o *object) isVariable() bool { return o.temporary() && o.name[0] == '@' }

// isAny reports whether the object is of one of the kinds. No kinds stand for all.
func (o *object) isAny(kinds []objectKind) bool {
	return len(kinds) == 0 || slices.Contains(kinds, o.kind)
}

// altered returns a copy to change, with a later modify_date.
func (o *object) altered() *object {
	next := *o
	next.modified = later(o.modified)
	return &next
}

func (o *object) column(id int) *column {
	return first(o.columns, func(c *column) bool { return c.id == id })
}

func (o *object) columnNamed(name string) *column {
	return first(o.columns, func(c *column) bool { return sameName(c.name, name) })
}

func (o *object) columnIDs(names []string) ([]int, error) {
	var ids []int
	for _, name := range names {
		c := o.columnNamed(name)
		if c == nil {
			return nil, engine.Errorf(1911, "Column name '%s' does not exist in the target table or view.", name)
		}
		ids = append(ids, c.id)
	}
	return ids, nil
}

// editColumn replaces a column with a copy that the caller may change.
func (o *object) editColumn(old *column) *column {
	next := *old
	o.columns = replaced(o.columns, old, &next)
	return &next
}

func (o *object) identityColumn() *column {
	return first(o.columns, func(c *column) bool { return c.identity != nil })
}

func (o *object) primaryKey() *index {
	return first(o.indexes, func(x *index) bool { return x.primary })
}

func (o *object) indexNamed(name string) *index {
	return first(o.indexes, func(x *index) bool { return sameName(x.name, name) })
}

// heapOrClustered is the index id under which the table's rows are listed.
func (o *object) heapOrClustered() engine.Datum { return truth(o.primaryKey() != nil) }

// SQLite knows things by their ids alone, so renaming never reaches it and no user's text is spliced into its SQL.

func (o *object) stored() string        { return "t" + strconv.Itoa(o.id) }
func (o *object) storedChanges() string { return "changes" + strconv.Itoa(o.id) }
func (x *index) stored() string         { return "i" + strconv.Itoa(x.id) }
func storedColumn(id int) string        { return "k" + strconv.Itoa(id) }

// file is the SQLite database that holds the table, with its dot.
func (o *object) file() string {
	if o.temporary() {
		return "temp."
	}
	return "main."
}
