package request

import (
	"github.com/tdscache/tdscache/tds"
)

// CursorOp is what a call does with a server cursor.
type CursorOp uint8

// The operations. Call.Handle is the statement's or the cursor's, whichever the procedure takes first.
const (
	NoCursor             CursorOp = iota
	OpenCursor                    // It returns a cursor.
	PrepareCursor                 // It returns a statement.
	PrepareAndOpenCursor          // It returns a statement, and then a cursor.
	OpenPreparedCursor            // It takes a statement, and returns a cursor.
	UnprepareCursor               // It takes a statement.
	ReadCursor                    // It takes a cursor, and may return rows without their metadata.
	ConfigureCursor               // It takes a cursor.
	CloseCursor                   // It takes a cursor.
)

var cursorOps = map[tds.ProcID]CursorOp{
	tds.ProcCursorOpen: OpenCursor, tds.ProcCursorPrepare: PrepareCursor, tds.ProcCursorPrepExec: PrepareAndOpenCursor,
	tds.ProcCursorExecute: OpenPreparedCursor, tds.ProcCursorUnprepare: UnprepareCursor,
	tds.ProcCursorFetch: ReadCursor, tds.ProcCursor: ReadCursor, tds.ProcCursorOption: ConfigureCursor, tds.ProcCursorClose: CloseCursor,
}

// Opens reports whether the reply describes a new cursor's columns.
func (op CursorOp) Opens() bool {
	return op == OpenCursor || op == PrepareAndOpenCursor || op == OpenPreparedCursor
}

// ReturnsNothing reports whether the reply has neither a result nor an output value.
func (op CursorOp) ReturnsNothing() bool {
	return op == UnprepareCursor || op == ConfigureCursor || op == CloseCursor
}

func (c *Call) readCursor(rpc tds.Call) {
	if c.Cursor = cursorOps[rpc.ID]; c.Cursor != NoCursor && len(rpc.Params) > 0 {
		c.Handle = int32(rpc.Params[0].Value.Int())
	}
}
