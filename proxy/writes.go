package proxy

import (
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// uncertainWriteGrace is how long a write whose end cannot be seen is taken to go on.
const uncertainWriteGrace = 30 * time.Second

// maxUncommitted bounds a session's memory of its writes. Further ones count against everything.
const maxUncommitted = 256

// sessionWrites is what a session has written, as far as the ledger needs to know.
type sessionWrites struct {
	ledger *invalidation.Ledger // nil until a request is forwarded
	open   invalidation.Write
	// uncertain says that the backend may still commit the write without our seeing it.
	uncertain bool
	// uncommitted holds what has been written while session.State.WroteUnseen.
	uncommitted map[invalidation.Target]struct{}
}

// beginWrite counts a request's writes from before it is forwarded.
func (c *connection) beginWrite(j *job, mayWrite bool) {
	c.writes.ledger = c.server.planner.Ledger()
	c.beginUnseenCommit(j)
	if !mayWrite {
		return
	}
	for _, call := range j.Calls {
		effect := &call.Text.Effect
		if effect.Opaque && len(effect.Procedures) == 0 || call.Elsewhere && call.Text.MayWrite() {
			c.writes.begin(invalidation.Target{})
		}
		c.beginWritesTo(effect.Writes)
		c.beginWritesTo(effect.Procedures)
		if c.server.planner.Traits().PostgreSQLNames {
			c.beginWritesTo(effect.BabelfishWrites)
		}
	}
}

// beginWritesTo keeps each object's name as it was written, because only the backend can compare it.
func (c *connection) beginWritesTo(names []tsql.ObjectName) {
	for _, name := range names {
		if name.Database != "" {
			c.writes.begin(invalidation.Target{Database: tsql.FoldName(name.Database), Name: name.Object})
			continue
		}
		for _, database := range []string{c.state.Database, c.state.OtherDatabase()} {
			if database != "" {
				c.writes.begin(invalidation.Target{Database: c.server.planner.Database(database).LedgerName, Name: name.Object})
			}
		}
	}
}

func (w *sessionWrites) begin(target invalidation.Target) {
	w.ledger.Begin(&w.open, target)
	if w.uncommitted == nil {
		w.uncommitted = map[invalidation.Target]struct{}{}
	}
	if len(w.uncommitted) >= maxUncommitted {
		target = invalidation.Target{}
	}
	w.uncommitted[target] = struct{}{}
}

// beginUnseenCommit counts earlier writes again for a request that could commit them. Without
// that, this would happen on a backend that does not announce its transactions:
//
//  1. A session begins a transaction and writes. No reply shows the transaction, so the write seems to end.
//  2. Another session reads the old rows, and stores them as the state after that write.
//  3. The first session commits, and nothing voids the entry.
func (c *connection) beginUnseenCommit(j *job) {
	if !c.state.WroteUnseen() && c.unsafe == 0 {
		clear(c.writes.uncommitted)
	}
	mayCommit := slices.ContainsFunc(j.Calls, func(c planner.Call) bool { return c.Text.Effect.ChangesSession })
	if !mayCommit || j.effects.Harmless || !c.server.planner.Traits().UnannouncedTransactions {
		return
	}
	for target := range c.writes.uncommitted {
		c.writes.ledger.Begin(&c.writes.open, target)
	}
}

// endWriteIfDone ends the write if its transaction has ended.
func (c *connection) endWriteIfDone() {
	if !c.writes.open.Open() || c.unsafe > 0 || c.state.Lost {
		return
	}
	// A distributed transaction commits elsewhere, some time after the session has left it.
	c.writes.uncertain = c.writes.uncertain || c.state.Distributed()
	if !c.state.Wrote() {
		c.writes.end()
	}
}

// abandonWrite ends the write of a closed session. An open transaction is rolled back, which changes nothing.
func (c *connection) abandonWrite() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writes.open.Open() {
		c.writes.end()
	}
}

func (w *sessionWrites) end() {
	if !w.uncertain {
		w.ledger.End(&w.open)
		return
	}
	ledger, lingering := w.ledger, w.open
	w.open, w.uncertain = invalidation.Write{}, false
	time.AfterFunc(uncertainWriteGrace, func() { ledger.End(&lingering) })
}
