package proxy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// lastStatus is the @@ROWCOUNT and @@ERROR that the client's last request should have left. The
// backend has other values after a hit, which it never saw, and after a probe, which the client never saw.
type lastStatus struct {
	// differs says that the backend's values may be other than these.
	differs bool
	rows    int64
	// reply is set where it may hold several results, of which the last one counts.
	reply []byte
	// rerun is the request itself, where only running it tells its last statement's count.
	rerun ownRequest
	// readOnlyProof covers the procedures that rerun calls.
	readOnlyProof planner.Definitions
}

// after returns what is left to restore once the backend has run j. Freeing a handle leaves both values as they were.
func (s lastStatus) after(j *job) lastStatus {
	if len(j.Calls) == 1 && j.Calls[0].Kind == request.Unprepare && j.reset == 0 {
		return lastStatus{differs: s.differs, rows: s.rows, reply: s.reply}
	}
	return lastStatus{}
}

// noteAnswered notes a request that was answered without the backend.
func (c *connection) noteAnswered(rows int64) {
	c.status = lastStatus{differs: true, rows: rows, rerun: ownRequest{body: shrunk(c.status.rerun.body)}}
}

// noteRerun keeps the request that was just answered, so that it can be run after all.
func (c *connection) noteRerun(j *job) {
	c.status.rerun, c.status.readOnlyProof = ownRequest{j.kind, append(c.status.rerun.body, j.split.Body...)}, j.effects.ReadOnlyProof
}

// noteProbed notes the count that a probe has replaced. After a hit or an earlier probe, that was not the client's.
func (c *connection) noteProbed(rows int64) {
	if !c.status.differs {
		c.noteAnswered(rows)
	}
}

// maxRowsForCode bounds the count that is restored for a request that only might read it.
const maxRowsForCode = 100_000

// restoreStatus gives the backend the client's values if the request might look at either.
func (ch *channel) restoreStatus(j *job) error {
	status := ch.status
	if !status.differs {
		return nil
	}
	mentions := slices.ContainsFunc(j.Calls, func(c planner.Call) bool { return c.Text.Effect.UsesLastStatus })
	if !mentions && (!j.effects.MayReadStatus || status.rows > maxRowsForCode) {
		return nil
	}
	// Our query would be the transaction's first, after which the client's SET would fail.
	if ch.server.planner.Traits().QueryFixesIsolation && ch.state.BeforeFirstQuery() && slices.ContainsFunc(j.Calls, planner.Call.SetsIsolation) {
		return nil
	}
	if reply, _ := tds.DecodeReply(status.reply, ch.login.Dialect); len(reply.Results) > 0 {
		status.rows = int64(len(reply.Results[len(reply.Results)-1].Rows))
	}
	// A view or a routine can read the values too, but that chance is not worth running a whole query for.
	own := batchOf(selectRows(status.rows))
	if mentions && len(status.rerun.body) > 0 && !status.readOnlyProof.MayHaveChanged() {
		own = status.rerun
	}
	// The client's reset stays on its own request, to do to the values whatever this server's reset does.
	reset := j.reset
	j.reset = 0
	_, err := ch.ask(j, own, discard)
	j.reset = reset
	return err
}

// selectRows returns a query of n rows that reads no table.
func selectRows(n int64) string {
	if n <= 1 {
		return fmt.Sprintf("SELECT 0 WHERE %d = 1", n)
	}
	tens := make([]string, len(strconv.FormatInt(n-1, 10)))
	for i := range tens {
		tens[i] = fmt.Sprintf("(VALUES (0),(0),(0),(0),(0),(0),(0),(0),(0),(0)) AS t%d(n)", i)
	}
	return fmt.Sprintf("SELECT TOP (%d) 0 FROM %s", n, strings.Join(tens, " CROSS JOIN "))
}
