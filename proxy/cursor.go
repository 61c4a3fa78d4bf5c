package proxy

import (
	"slices"

	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// cursorUse is what the reader of a reply must know of the request's server cursors.
type cursorUse struct {
	// opens says that the reply's first metadata describes a new cursor.
	opens bool
	// columns describe the rows that come without metadata.
	columns []tds.Column
}

// findCursorTexts gives a prepared cursor its statement, so that opening it does not count as a write to everything.
func (c *connection) findCursorTexts(j *job) {
	for i := range j.Calls {
		call := &j.Calls[i]
		if call.Cursor == request.PrepareCursor || call.Cursor == request.PrepareAndOpenCursor {
			return // It may give a later call's handle another text.
		}
		if call.Cursor != request.OpenPreparedCursor {
			continue
		}
		if prepared := c.state.Cursors.Prepared(call.Handle); prepared.Text != nil && len(prepared.Text.Steps) == 0 {
			call.Text, call.Elsewhere = prepared.Text, call.Elsewhere || prepared.Database != c.state.Database
		}
	}
}

// cursorUseOf returns nil for a request that has no cursor.
func (c *connection) cursorUseOf(j *job) *cursorUse {
	if !slices.ContainsFunc(j.Calls, func(call planner.Call) bool { return call.Cursor != request.NoCursor }) {
		return nil
	}
	use := &cursorUse{opens: opening(j.Calls) != nil}
	var read []int32
	for _, call := range j.Calls {
		if call.Cursor == request.ReadCursor {
			read = append(read, call.Handle)
		}
	}
	// Nothing in a reply says which of several cursors some rows come from.
	if len(slices.Compact(read)) == 1 {
		use.columns = c.state.Cursors.Columns(read[0])
	}
	return use
}

// opening returns the call that the reply's first metadata and output values belong to, if it opens a cursor.
func opening(calls []planner.Call) *planner.Call {
	at := slices.IndexFunc(calls, func(call planner.Call) bool { return !call.Cursor.ReturnsNothing() })
	if at < 0 || !calls[at].Cursor.Opens() {
		return nil
	}
	return &calls[at]
}

// noteCursors follows the cursors and their statements that a request has made and freed.
func (c *connection) noteCursors(j *job, reply *summary) {
	cursors := &c.state.Cursors
	for _, call := range j.Calls {
		switch call.Cursor {
		case request.CloseCursor:
			cursors.Close(call.Handle)
		case request.UnprepareCursor:
			cursors.Unprepare(call.Handle)
		case request.PrepareCursor, request.PrepareAndOpenCursor:
			cursors.Unprepare(call.Handle)
			for _, handle := range reply.returned {
				cursors.Unprepare(handle)
			}
		}
	}
	opener, returned := opening(j.Calls), reply.returned
	if opener == nil || reply.failed || reply.cursorColumns == nil {
		return
	}
	if opener.Cursor == request.PrepareAndOpenCursor && len(returned) > 0 {
		if returned[0] != 0 && len(j.Calls) == 1 {
			cursors.Prepare(returned[0], opener.Text, c.state.Database)
		}
		returned = returned[1:]
	}
	if len(returned) > 0 && returned[0] != 0 {
		cursors.Open(returned[0], reply.cursorColumns)
	}
}

// noteCursorMetadata keeps a new cursor's columns, or supplies those that a fetch has left out.
func (r *replyReader) noteCursorMetadata(token tds.Token) {
	use := r.cursor.Load()
	if use == nil {
		return
	}
	columns, err := tds.ParseColumns(slices.Clone(token.Raw), r.scanner.Dialect())
	switch {
	case err != nil:
	case columns == nil:
		r.scanner.UseColumns(use.columns)
	case use.opens && r.cursorColumns == nil:
		r.cursorColumns = columns
	}
}
