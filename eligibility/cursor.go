package eligibility

import (
	"slices"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A request with a cursor is never a hit. Even a LOCAL one leaves @@FETCH_STATUS and @@CURSOR_ROWS changed for the
// whole connection, for as long as no other cursor moves, and nothing but the query itself can set them. It is still
// worth reading, because a procedure that only walks a cursor then counts as one that writes nothing.

const cursorDetail = "a cursor, which sets @@FETCH_STATUS"

func (r *reader) declareCursor(n *tsql.DeclareCursor) {
	r.note(ChangesSession, cursorDetail, n)
	r.scan(n)
	r.cursors = append(r.cursors, n.Name)
}

func (r *reader) useCursor(n *tsql.CursorCommand) {
	if n.Global || !slices.Contains(r.cursors, n.Name) {
		// The query of a cursor from elsewhere is out of sight, and on Babelfish its functions can write.
		r.refuse(ChangesSession, cursorDetail, n)
	}
}
