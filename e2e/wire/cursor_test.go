package wire

import (
	"slices"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

const (
	cursorHandle, statementHandle = 180150003, 1073741825
	unknownCursor                 = 7
)

func fetchFrom(cursor int64) tds.Call {
	const next = 2
	return tds.Call{ID: tds.ProcCursorFetch, Flags: tds.CallNoMetadata, Params: []tds.Param{number(cursor), number(next), number(0), number(9)}}
}

// withCursors answers the cursor procedures as SQL Server does: the columns come when the cursor
// is opened, and a fetch has only rows.
func withCursors(t *testing.T) facade {
	columns := []tds.Column{{Name: "region", Type: tds.MustType("nvarchar", 20)}, {Name: "ROWSTAT", Type: tds.MustType("int"), Flags: tds.ColumnHidden}}
	row, err := tds.AppendRow(nil, columns, []tds.Value{tds.Text("North"), tds.Int(1)})
	must(t, err)
	returned := func(n int64) []byte {
		token, err := tds.ReturnValue{Type: tds.MustType("int"), Value: tds.Int(n)}.Append(nil, tds.Dialect{})
		must(t, err)
		return token
	}
	metadata, done := tds.AppendColumns(nil, tds.Dialect{}, columns), tdstest.Done(0)
	replies := map[tds.ProcID][]byte{
		tds.ProcCursorOpen:     slices.Concat(metadata, returned(cursorHandle), done),
		tds.ProcCursorExecute:  slices.Concat(metadata, returned(cursorHandle), done),
		tds.ProcCursorPrepExec: slices.Concat(metadata, returned(statementHandle), returned(cursorHandle), done),
		tds.ProcCursorFetch:    slices.Concat([]byte{byte(tds.TokenColMetadata), 0xFF, 0xFF}, row, row, done),
		tds.ProcCursorClose:    done,
	}
	return facade{answer: func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		if len(r.Calls) > 0 && replies[r.Calls[0].ID] != nil {
			return replies[r.Calls[0].ID]
		}
		return pass()
	}}
}

// fetch does not decode the reply, which has no metadata.
func fetch(t *testing.T, c *tdstest.Client, cursor int64) {
	t.Helper()
	must(t, c.SendRPC(0, fetchFrom(cursor)))
	_, err := c.ReceiveRaw()
	must(t, err)
}

func TestCursorLeavesItsSessionAndOthersCaching(t *testing.T) {
	s := withCursors(t).site(t, "--changes=proxy", "--rules=extended")
	p, other := s.pair(t, tdstest.Options{}), s.pair(t, tdstest.Options{})
	p.warm(total)
	for _, open := range []tds.Call{
		call(tds.ProcCursorOpen, newHandle, text(testbed.Stores)),
		call(tds.ProcCursorPrepExec, newHandle, newHandle, text(""), text(testbed.Stores)),
		call(tds.ProcCursorExecute, number(statementHandle), newHandle),
	} {
		// In a transaction, nothing but reading the fetch's reply can show the session's state.
		p.Exec("BEGIN TRAN")
		must(t, p.RPC(open).Err())
		fetch(t, p.Client, cursorHandle)
		if !isHit(p.same(total)) || !isHit(other.same(total)) {
			t.Fatalf("a miss after %s: %v", open.ID, s.history(t))
		}
		p.RPC(call(tds.ProcCursorClose, number(cursorHandle)))
		p.Exec("COMMIT")
	}
	p.Exec(testbed.Raise)
	other.warm(total)
}

func TestSessionIsFollowedAgainAfterAReplyThatCouldNotBeRead(t *testing.T) {
	s := withCursors(t).site(t, "--changes=proxy", "--rules=extended")
	p, other := s.pair(t, tdstest.Options{}), s.pair(t, tdstest.Options{})
	p.warm(total)

	fetch(t, p.Client, unknownCursor)
	p.Exec(testbed.Raise)
	other.warm(total)
	p.miss(total)
	p.hitAfter(pooled(total), total)

	for name, end := range map[string]request{"commit": batch("COMMIT"), "reset": pooled(batch("SELECT 1"))} {
		p.Exec("BEGIN TRAN")
		fetch(t, p.Client, unknownCursor)
		if isHit(p.same(total)) {
			t.Errorf("a hit in a transaction that may have ended or written unseen")
		}
		p.Exec("UPDATE dbo.stores SET region = '" + name + "' WHERE id = 1")
		must(t, end(p.Client).Err())
		p.same(batch("SELECT 1"))
		other.warm(batch(testbed.Stores))
		p.hitAfter(pooled(total), total)
	}
}
