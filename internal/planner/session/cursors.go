package session

import (
	"maps"
	"slices"

	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// A commit can close a cursor without a word, so the oldest give way to new ones.
const (
	maxCursorColumns    = 16_384
	maxCursorStatements = 1024
)

// Cursors is what is known of a session's server cursors. A fetch returns rows without their
// metadata, so its reply can only be read with the columns that the cursor was opened with.
type Cursors struct {
	columns    map[int32][]tds.Column
	count      int // of all the columns
	statements map[int32]Prepared
}

// Open records a cursor.
func (c *Cursors) Open(cursor int32, columns []tds.Column) {
	c.Close(cursor)
	for len(c.columns) > 0 && c.count+len(columns) > maxCursorColumns {
		c.Close(oldest(c.columns))
	}
	if c.columns == nil {
		c.columns = map[int32][]tds.Column{}
	}
	c.columns[cursor] = columns
	c.count += len(columns)
}

// Columns returns a cursor's, or nil.
func (c *Cursors) Columns(cursor int32) []tds.Column { return c.columns[cursor] }

// Close forgets a cursor.
func (c *Cursors) Close(cursor int32) {
	c.count -= len(c.columns[cursor])
	delete(c.columns, cursor)
}

// Prepare records a statement that cursors are opened on.
func (c *Cursors) Prepare(handle int32, text *request.Text, database string) {
	if len(c.statements) >= maxCursorStatements {
		c.Unprepare(oldest(c.statements))
	}
	if c.statements == nil {
		c.statements = map[int32]Prepared{}
	}
	c.statements[handle] = Prepared{Text: text, Database: database}
}

// Prepared returns a handle's statement, whose Text is nil if the handle is unknown.
func (c *Cursors) Prepared(handle int32) Prepared { return c.statements[handle] }

// Unprepare forgets a statement.
func (c *Cursors) Unprepare(handle int32) { delete(c.statements, handle) }

// oldest relies on servers counting their handles up.
func oldest[V any](byHandle map[int32]V) int32 {
	return slices.Min(slices.Collect(maps.Keys(byHandle)))
}
