package testbed

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/golang-sql/sqlexp"
	mssql "github.com/microsoft/go-mssqldb"
)

// HitMessage comes with a reply from the cache.
const HitMessage = "Result set cache was used"

// Result is everything that a driver's user can see of one reply.
type Result struct {
	Tables   []Table
	Counts   []int64
	Messages []string // all but HitMessage
	Hit      bool
	Err      error // the first one
}

// Table is one result set. A cell is its value as text, or "NULL".
type Table struct {
	Columns []Column
	Rows    [][]string
}

// Column is a column's metadata.
type Column struct {
	Name, Type               string
	Length, Precision, Scale int64
	Nullable                 bool
}

// Rows are those of the first result set.
func (r Result) Rows() [][]string {
	if len(r.Tables) == 0 {
		return nil
	}
	return r.Tables[0].Rows
}

// Value is the first cell, or "" if there is none.
func (r Result) Value() string {
	if rows := r.Rows(); len(rows) > 0 {
		return rows[0][0]
	}
	return ""
}

// ServerError is the error that the server sent, or a zero one.
func (r Result) ServerError() mssql.Error {
	var err mssql.Error
	errors.As(r.Err, &err)
	return err
}

// Same reports whether two replies are alike in all but Hit.
func (r Result) Same(other Result) bool {
	return reflect.DeepEqual(r.Tables, other.Tables) && slices.Equal(r.Counts, other.Counts) &&
		slices.Equal(r.Messages, other.Messages) && r.failure() == other.failure()
}

func (r Result) failure() string {
	if e := r.ServerError(); e.Number != 0 {
		return fmt.Sprintf("error %d on line %d: %s", e.Number, e.LineNo, e.Message)
	}
	return fmt.Sprint(r.Err)
}

func (r Result) String() string {
	return fmt.Sprintf("%.800s counts %v, messages %q, hit %t, error %s", fmt.Sprint(r.Tables), r.Counts, r.Messages, r.Hit, r.failure())
}

func (r *Result) fail(err error) {
	if r.Err == nil {
		r.Err = err
	}
}

func (r *Result) read(ctx context.Context, conn *sql.Conn, query string, args []any) error {
	messages := &sqlexp.ReturnMessage{}
	rows, err := conn.QueryContext(ctx, query, append([]any{messages}, args...)...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for more := true; more && ctx.Err() == nil; {
		switch m := messages.Message(ctx).(type) {
		case sqlexp.MsgNotice:
			if text := m.Message.String(); text == HitMessage {
				r.Hit = true
			} else {
				r.Messages = append(r.Messages, text)
			}
		case sqlexp.MsgError:
			r.fail(m.Error)
		case sqlexp.MsgRowsAffected:
			r.Counts = append(r.Counts, m.Count)
		case sqlexp.MsgNext:
			r.fail(r.readTable(rows))
		case sqlexp.MsgNextResultSet:
			more = rows.NextResultSet()
		}
	}
	r.fail(ctx.Err())
	return rows.Err()
}

func (r *Result) readTable(rows *sql.Rows) error {
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	var table Table
	cells, targets := make([]sql.NullString, len(types)), make([]any, len(types))
	for i, c := range types {
		column := Column{Name: c.Name(), Type: c.DatabaseTypeName()}
		column.Length, _ = c.Length()
		column.Precision, column.Scale, _ = c.DecimalSize()
		column.Nullable, _ = c.Nullable()
		table.Columns, targets[i] = append(table.Columns, column), &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		row := slices.Repeat([]string{"NULL"}, len(cells))
		for i, cell := range cells {
			if cell.Valid {
				row[i] = cell.String
			}
		}
		table.Rows = append(table.Rows, row)
	}
	r.Tables = append(r.Tables, table)
	return rows.Err()
}
