package changestream

import (
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
)

// These bound a history's memory to about 20 MB. Past them it grows vaguer, never wrong.
const (
	maxPending = 1 << 16 // commits and their tables, counted together
	maxTables  = 1 << 15
)

// A name is a table's as PostgreSQL stores it.
type name struct{ schema, table string }

// A commit is a transaction from the stream.
type commit struct {
	id         xid
	end        pglogrepl.LSN // of its commit record
	tables     []name
	everything bool // its tables are not known
}

func (c *commit) wrote(table name) bool { return c.everything || slices.Contains(c.tables, table) }
func (c *commit) weight() int           { return 1 + len(c.tables) }

// A mark sums up commits that are no longer kept one by one.
type mark struct {
	end pglogrepl.LSN // none of them is later
	// Each of them is visible in since, or else has an id below horizon.
	since   *snapshot
	horizon xid
}

func (m mark) with(other mark) mark {
	if m.since == nil || other.since != nil && other.since.includes(m.since) {
		m.since = other.since
	}
	m.end, m.horizon = max(m.end, other.end), max(m.horizon, other.horizon)
	return m
}

// A history is what one unbroken stream has shown. It is not safe for concurrent use.
//
// The order of the stream is not the order in which commits become visible. A transaction
// writes its commit record, may then wait for a disk or a standby, and only then leaves the
// snapshots. So a commit from the stream stays pending until a probe's snapshot shows it.
type history struct {
	// position is how far the stream has come: every commit that ends at or before it is here.
	position pglogrepl.LSN
	// near is a recent transaction id.
	near xid
	// seen is the newest snapshot whose commits are all here, or nil.
	seen *snapshot
	// pending holds the commits that are not visible in seen, in the stream's order.
	pending []commit
	weight  int // of pending

	tables map[name]mark
	floor  mark // holds for every table
}

// newHistory starts at a position. The commits before it are unknown, but their ids are below next.
func newHistory(start pglogrepl.LSN, next xid) *history {
	return &history{position: start, near: next, tables: map[name]mark{}, floor: mark{end: start, horizon: next}}
}

// add takes the stream's next commit.
func (h *history) add(c commit) {
	h.position, h.near = max(h.position, c.end), max(h.near, c.id)
	h.pending = append(h.pending, c)
	h.weight += c.weight()
	// Commits pile up while nobody probes.
	for h.weight > maxPending {
		h.retireOldest()
	}
}

func (h *history) retireOldest() {
	oldest := h.pending[0]
	h.pending[0] = commit{}
	h.pending = h.pending[1:]
	h.retire(oldest, mark{end: oldest.end, horizon: oldest.id + 1})
}

func (h *history) retire(c commit, m mark) {
	h.weight -= c.weight()
	if c.everything {
		h.floor = h.floor.with(m)
	}
	for _, table := range c.tables {
		h.tables[table] = h.tables[table].with(m)
	}
	if len(h.tables) > maxTables {
		for _, forgotten := range h.tables {
			h.floor = h.floor.with(forgotten)
		}
		clear(h.tables)
	}
}

// covers reports whether every commit that is visible in s is here. No such commit ends after logEnd.
func (h *history) covers(s *snapshot, logEnd pglogrepl.LSN) bool {
	switch {
	case h.position >= logEnd:
		return true
	case h.seen == nil:
		return false
	case h.seen.includes(s):
		return true
	}
	// The log's last records may be an open transaction's, which nobody flushes and the stream
	// cannot reach. They do not matter if all that has ended since seen is a commit from the stream.
	// Rollbacks, subtransactions and other databases' transactions are not, and spoil this count.
	arrived := 0
	for i := range h.pending {
		if s.ended(h.pending[i].id) {
			arrived++
		}
	}
	return s.includes(h.seen) && arrived == s.endedSince(h.seen)
}

// advance retires the commits that are visible in a snapshot which the history covers.
func (h *history) advance(s *snapshot) {
	if h.seen != nil && h.seen.includes(s) {
		return
	}
	h.seen = s
	h.pending = slices.DeleteFunc(h.pending, func(c commit) bool {
		if !s.ended(c.id) {
			return false
		}
		h.retire(c, mark{end: c.end, since: s})
		return true
	})
}

// token describes the commits to a table that are visible in s, after advance(s): all up to
// a position, except those of some transactions. That means the same on every node and in
// every history, so equal tokens are equal sets of commits. Transactions below horizon are taken
// to have written the table. There is no token if a later snapshot has already changed it.
func (h *history) token(s *snapshot, table name, horizon xid) (token string, ok bool) {
	m := h.floor.with(h.tables[table]).with(mark{horizon: horizon})
	if !s.includes(m.since) {
		return "", false
	}
	except := s.runningBelow(m.horizon)
	for i := 0; i < len(h.pending) && h.pending[i].end < m.end; i++ {
		if h.pending[i].wrote(table) {
			except = append(except, h.pending[i].id)
		}
	}
	slices.Sort(except)
	token = fmt.Sprint(m.end, " except ", slices.Compact(except))
	if s.xmax < m.horizon {
		token += fmt.Sprint(" and from ", s.xmax)
	}
	return token, true
}
