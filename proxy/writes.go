package proxy

import (
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/invalidation"
)

// uncertainWriteGrace is how long a write whose end cannot be seen is taken to go on.
const uncertainWriteGrace = 30 * time.Second

// beginWrite counts a request's writes from before it is forwarded.
func (c *connection) beginWrite(j *job) {
	if c.server.ledger == nil {
		return
	}
	if c.beginUnseenCommit(j); !j.mayWrite {
		return
	}
	for _, call := range j.calls {
		if call.text.Effect.Opaque || call.elsewhere && call.text.MayWrite() {
			c.begin(invalidation.Target{})
		}
		for _, target := range call.text.Targets {
			if target.Database != "" {
				c.begin(target)
				continue
			}
			c.begin(invalidation.Target{Database: c.database().folded, Name: target.Name})
			if other := c.state.OtherDatabase(); other != "" {
				c.begin(invalidation.Target{Database: c.server.database(other).folded, Name: target.Name})
			}
		}
	}
}

// maxUnsettled bounds a session's memory of its writes. Further ones count against everything.
const maxUnsettled = 256

func (c *connection) begin(target invalidation.Target) {
	c.server.ledger.Begin(&c.write, target)
	if c.unsettled == nil {
		c.unsettled = map[invalidation.Target]struct{}{}
	}
	if len(c.unsettled) >= maxUnsettled {
		target = invalidation.Target{}
	}
	c.unsettled[target] = struct{}{}
}

// beginUnseenCommit counts earlier writes again for a request that could commit
// them. On Babelfish, nothing in the replies tells that they were in a transaction.
func (c *connection) beginUnseenCommit(j *job) {
	if !c.state.WroteUnseen() && c.unsafe == 0 {
		clear(c.unsettled)
	}
	mayCommit := slices.ContainsFunc(j.calls, func(c call) bool { return c.text.Effect.ChangesSession })
	if !mayCommit || j.harmless || !c.database().policy().Babelfish {
		return
	}
	for target := range c.unsettled {
		c.server.ledger.Begin(&c.write, target)
	}
}

// settleWrite ends the write if its transaction has ended.
func (c *connection) settleWrite() {
	if !c.write.Open() || c.unsafe > 0 || c.state.Lost {
		return
	}
	// A distributed transaction commits elsewhere, some time after the session has left it.
	c.writeUncertain = c.writeUncertain || c.state.Distributed()
	if !c.state.Wrote() {
		c.endWrite()
	}
}

// abandonWrite ends the write of a closed session. An open transaction is rolled back, which changes nothing.
func (c *connection) abandonWrite() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.write.Open() {
		c.endWrite()
	}
}

func (c *connection) endWrite() {
	ledger := c.server.ledger
	if !c.writeUncertain {
		ledger.End(&c.write)
		return
	}
	lingering := c.write
	c.write, c.writeUncertain = invalidation.Write{}, false
	time.AfterFunc(uncertainWriteGrace, func() { ledger.End(&lingering) })
}

// mayWriteBySelect keeps a transaction from counting as read-only on Babelfish, where
// a function, also one inside a view, can write. SQL Server's functions cannot.
func (c *connection) mayWriteBySelect(j *job, text *request.Text) bool {
	platform := c.server.platform.Load()
	return !j.harmless && !j.proven && (platform == nil || *platform == catalog.Babelfish) && text.Query(true).MayCall
}
