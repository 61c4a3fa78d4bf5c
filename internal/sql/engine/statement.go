package engine

import (
	"context"
	"errors"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Statement is a compiled statement. It may be run many times, on any Conn, but by one goroutine at a time.
// It reads variables afresh on every run.
type Statement struct {
	// Columns describes a SELECT's rows. SELECT INTO compiles as a plain SELECT; see CompileInto.
	Columns []Column
	// Assigns names the variable that each column of SELECT @v = ... is for. The column has the variable's type,
	// and the sink does the assigning.
	Assigns []string
	// Verb is SELECT, INSERT, UPDATE or DELETE, and Target the relation written.
	Verb   string
	Target *Relation

	sql      string
	closures []rowFunc
	scans    []func(Scan) (Cursor, error)
	masks    []*Mask // for each of Columns
	rowLimit int64
	text     string
	start    int

	// These belong to the current run.
	now  time.Time
	runs uint64 // tells a closure that what it remembers is from an earlier run
	args []Datum
}

// Compile compiles a SELECT, INSERT, UPDATE or DELETE. Its errors are *Error, or else the Catalog's own.
func Compile(env Env, statement tsql.Statement) (*Statement, error) {
	return compile(env, statement, func(c *compiler, top *scope) {
		switch s := statement.(type) {
		case *tsql.SelectStatement:
			c.selectStatement(top, s)
		case *tsql.Insert:
			c.insert(top, s)
		case *tsql.Update:
			c.update(top, s)
		case *tsql.Delete:
			c.delete(top, s)
		default:
			fail(Unsupported(nodeName(statement)))
		}
	})
}

// CompileInto compiles the filling of target, just created with the Columns of this same SELECT INTO.
func CompileInto(env Env, statement *tsql.SelectStatement, target *Relation) (*Statement, error) {
	return compile(env, statement, func(c *compiler, top *scope) { c.selectInto(top, statement, target) })
}

// CompileExpr compiles a scalar expression as a SELECT of one value. See Statement.Value.
func CompileExpr(env Env, e tsql.Expr) (*Statement, error) {
	return compile(env, e, func(c *compiler, top *scope) { c.selectValue(c.scalar(top, e)) })
}

// CompileComputed compiles a SELECT of a new computed column of table, to check it and to learn its type.
func CompileComputed(env Env, table *Relation, e tsql.Expr) (*Statement, error) {
	return compile(env, e, func(c *compiler, top *scope) {
		top.add(c.relation(top, table, tsql.ObjectName{}, nil))
		c.selectValue(c.scalar(top, e))
	})
}

// CompileCondition compiles the condition of an IF or a WHILE as a SELECT of one bit, which is 1 only if it is true.
func CompileCondition(env Env, e tsql.Expr) (*Statement, error) {
	return compile(env, e, func(c *compiler, top *scope) {
		c.selectValue(expr{sql: "(" + c.condition(top, e).sql + " IS TRUE)", typ: Bit, notNull: true})
	})
}

// CompileAssignment compiles the new value of SET name op e, where op is "=", "+=" and so on, in the variable's type.
func CompileAssignment(env Env, name, op string, e tsql.Expr) (*Statement, error) {
	return compile(env, e, func(c *compiler, top *scope) {
		variable := c.variable(top, name)
		c.selectValue(c.convert(c.assigned(variable, op, c.scalar(top, e)), variable.typ))
	})
}

var errRowLimit = errors.New("row limit reached")

// Run executes the statement, lends each row of a SELECT to sink, and returns the number of rows selected or written.
// Its errors are *Error, *SQLiteError, ctx's, or those of the caller's own callbacks.
func (s *Statement) Run(ctx context.Context, c *Conn, sink func(row []Datum) error) (count int64, err error) {
	outer := c.running
	c.running, s.now = s, c.Now()
	s.runs++
	defer func() { c.running = outer }()
	if s.Target != nil {
		count, err = c.Exec(ctx, s.sql)
		return count, s.explain(err)
	}
	err = c.Query(ctx, s.sql, nil, func(row []Datum) error {
		for i, d := range row {
			if err := checkOverflow(d, s.Columns[i].Type); err != nil {
				return err
			}
			var err error
			if row[i], err = s.masks[i].apply(d, s.Columns[i].Type); err != nil {
				return err
			}
		}
		if err := sink(row); err != nil {
			return err
		}
		if count++; count == s.rowLimit {
			return errRowLimit
		}
		return nil
	})
	if errors.Is(err, errRowLimit) {
		return count, nil
	}
	return count, s.explain(err)
}

// explain gives SQLite's failures SQL Server's numbers, and errors their line.
func (s *Statement) explain(err error) error {
	if failure, ok := errors.AsType[*SQLiteError](err); ok {
		err = s.translate(failure)
	}
	return located(err, s.text, s.start)
}

func (s *Statement) translate(e *SQLiteError) error {
	switch {
	case s.Target == nil:
	case e.Code == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY || e.Code == sqlite3.SQLITE_CONSTRAINT_UNIQUE:
		kind := map[bool]string{true: "UNIQUE", false: "PRIMARY"}[e.Code == sqlite3.SQLITE_CONSTRAINT_UNIQUE]
		return Errorf(2627, "Violation of %s KEY constraint. Cannot insert duplicate key in object '%s'.", kind, s.Target.Name).withClass(14)
	case e.Code&0xff == sqlite3.SQLITE_CONSTRAINT:
		return Errorf(547, "The %s statement conflicted with a constraint on '%s': %s.", s.Verb, s.Target.Name, e.Message)
	}
	switch {
	case e.Message == "integer overflow":
		return errOverflow(BigInt)
	case e.Code == sqlite3.SQLITE_NOMEM:
		return Errorf(NumberNoMemory, "There is insufficient memory to run this query.")
	case e.Code == sqlite3.SQLITE_TOOBIG:
		return errTooLong()
	case e.Code == sqlite3.SQLITE_ERROR:
		return Unsupported("the form of this statement (" + e.Message + ")")
	}
	return e
}

// located returns err with the line of that offset, unless it has one.
func located(err error, text string, offset int) error {
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Line != 0 {
		return err
	}
	withLine := *e
	withLine.Line = tsql.Line(text, min(offset, len(text)))
	return &withLine
}

// DeclaredType returns the type that t spells in a declaration.
func DeclaredType(t *tsql.DataType) (Type, error) {
	if t.Max {
		return NamedType(t.Name, Max)
	}
	return NamedType(t.Name, t.Args...)
}
