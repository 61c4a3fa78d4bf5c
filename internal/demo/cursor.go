package demo

import (
	"slices"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// cursor reads all its rows at OPEN, as a STATIC one does, and moves only forward.
type cursor struct {
	query *tsql.SelectStatement
	open  *capture // the rows that are left
}

func (s *session) declareCursor(st *tsql.DeclareCursor) error {
	cursors := &s.cursors
	if st.IsVariable || slices.Contains(st.Options, "LOCAL") {
		cursors = &s.frame.cursors
	}
	if (*cursors)[fold(st.Name)] != nil && !st.IsVariable {
		return engine.Errorf(16915, "A cursor with the name '%s' already exists.", st.Name)
	}
	*cursors = with(*cursors, fold(st.Name), &cursor{query: &tsql.SelectStatement{Span: st.Query.Span, Query: st.Query, Option: st.Option}})
	return nil
}

func (s *session) useCursor(st *tsql.CursorCommand) error {
	cursors, key := s.frame.cursors, fold(st.Name)
	if st.Global || cursors[key] == nil {
		cursors = s.cursors
	}
	switch c := cursors[key]; {
	case c == nil:
		return engine.Errorf(16916, "A cursor with the name '%s' does not exist.", st.Name)
	case st.Verb == "DEALLOCATE":
		delete(cursors, key)
		s.cursorRows = 0
	case st.Verb == "OPEN":
		return s.openCursor(c)
	case c.open == nil:
		return engine.Errorf(16917, "Cursor is not open.")
	case st.Verb == "CLOSE":
		c.open, s.cursorRows = nil, 0
	default:
		return s.fetch(c.open, st)
	}
	return nil
}

func (s *session) openCursor(c *cursor) error {
	if c.open != nil {
		return engine.Errorf(16905, "The cursor is already open.")
	}
	p, err := s.prepare(c.query.Query, statementCompiler(c.query))
	if err != nil {
		return err
	}
	rows := &capture{columns: p.Columns}
	if _, err = s.runPlan(p, rows.add); err == nil {
		c.open, s.cursorRows = rows, len(rows.rows)
	}
	return err
}

func (s *session) fetch(from *capture, st *tsql.CursorCommand) error {
	switch {
	case st.Direction != "NEXT" || st.Into == nil:
		return engine.Unsupported("any FETCH but FETCH NEXT .. INTO")
	case len(st.Into) != len(from.columns):
		return engine.Errorf(16924, "Cursorfetch: The number of variables declared in the INTO list must match that of selected columns.")
	case len(from.rows) == 0:
		s.fetchStatus = -1
		return nil
	}
	row := from.rows[0]
	from.rows, s.fetchStatus = from.rows[1:], 0
	for i, name := range st.Into {
		if err := s.frame.store(name, engine.Value{Type: from.columns[i].Type, Datum: row[i]}); err != nil {
			return err
		}
	}
	return nil
}
