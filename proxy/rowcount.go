package proxy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// owedStatus is how to give the backend the @@ROWCOUNT and @@ERROR of a request that it never saw.
type owedStatus struct {
	owed bool
	rows int64
	// reply is set where it may hold several results, of which the last one counts.
	reply []byte
	// rerun is the request itself, where only running it tells its last statement's count.
	rerun   ownRequest
	vouched voucher // for the procedures that rerun calls
}

// after is what is still owed once the backend has run j. Freeing a handle leaves both values as they were.
func (s owedStatus) after(j *job) owedStatus {
	if len(j.calls) == 1 && j.calls[0].Kind == request.Unprepare && j.reset == 0 {
		return owedStatus{owed: s.owed, rows: s.rows, reply: s.reply}
	}
	return owedStatus{}
}

// restoreStatus settles the debt if the request might look at either value.
func (ch *channel) restoreStatus(j *job) error {
	status := ch.status
	if !status.owed {
		return nil
	}
	mentions := slices.ContainsFunc(j.calls, func(c call) bool { return c.text.Effect.UsesLastStatus })
	// A procedure can start by reading them, but is not worth running a whole query for.
	if !mentions && !slices.ContainsFunc(j.calls, func(c call) bool { return c.text.Effect.Opaque }) {
		return nil
	}
	if reply, _ := tds.DecodeReply(status.reply, ch.login.Dialect); len(reply.Results) > 0 {
		status.rows = int64(len(reply.Results[len(reply.Results)-1].Rows))
	}
	own := batchOf(selectRows(status.rows))
	if mentions && len(status.rerun.body) > 0 && !status.vouched.lapsed() {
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

// owe notes a request that was answered without the backend.
func (c *connection) owe(rows int64) {
	c.status = owedStatus{owed: true, rows: rows, rerun: ownRequest{body: shrunk(c.status.rerun.body)}}
}

// oweRerun adds the request itself to the debt.
func (c *connection) oweRerun(j *job) {
	c.status.rerun, c.status.vouched = ownRequest{j.kind, append(c.status.rerun.body, j.split.Body...)}, j.vouched
}
