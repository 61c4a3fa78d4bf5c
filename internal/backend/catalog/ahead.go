package catalog

import (
	"context"
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// Wanted lists what requests are about to need, so that one batch can read all of it.
type Wanted struct {
	// Marked are the objects whose Marks are wanted.
	Marked []int64
	// These are the tables for TrackedVersions, CounterVersions, LoadVersions and LockedTables.
	Tracked, Counted, Listed, Locked []Table
}

// maxWanted keeps a batch's parameters below SQL Server's limit of 2,100.
const maxWanted = 400

// Add joins other to w, unless that would be too much for one batch.
func (w *Wanted) Add(other Wanted) (added bool) {
	joined := Wanted{
		distinct(slices.Concat(w.Marked, other.Marked)), union(w.Tracked, other.Tracked), union(w.Counted, other.Counted),
		union(w.Listed, other.Listed), union(w.Locked, other.Locked),
	}
	if len(joined.Marked) > maxWanted || len(joined.Tracked)+len(joined.Counted)+len(joined.Locked) > maxWanted {
		return false
	}
	*w = joined
	return true
}

func union(a, b []Table) []Table {
	all := slices.SortedStableFunc(slices.Values(slices.Concat(a, b)), func(x, y Table) int { return int(x.ID - y.ID) })
	return slices.CompactFunc(all, func(x, y Table) bool { return x.ID == y.ID })
}

// Ahead holds what was read ahead of its use. A part is nil if it was not wanted or could not be
// read at once, and must then be asked for by itself.
type Ahead struct {
	Wanted
	Marks          *Marks
	Changes, Loads map[int64]invalidation.Version
	Counters       map[int64]Counted
	Locks          map[int64]bool
}

// These one-row results separate the parts of a batch.
const (
	partsBegin = "tdscache: parts"
	partEnds   = "tdscache: end of part"
	partFailed = "tdscache: failed"
)

// A joinedBatch asks several questions in one round trip.
type joinedBatch struct {
	conn  *conn
	parts []part
	// parameters keep the text the same from one batch to the next, so that SQL Server compiles it once.
	parameters []driver.NamedValue
	// condition, if set, must hold for any part to run.
	condition string
	sent      bool
	ahead     *Ahead // nil unless the parts ran
}

// A part's read stores its answer, unless the reply has an error.
type part struct {
	sql  string
	read func(*reply, *Ahead)
}

func (b *joinedBatch) parameter(value driver.Value) string {
	b.parameters = append(b.parameters, driver.NamedValue{Ordinal: len(b.parameters) + 1, Value: value})
	return "@p" + strconv.Itoa(len(b.parameters))
}

// Babelfish keeps no plan of a batch, so parameters would gain nothing there.
func (b *joinedBatch) number(n int64) string {
	if b.conn.traits.slowParser {
		return number(n)
	}
	return b.parameter(n)
}

func (b *joinedBatch) text(s string) string {
	if b.conn.traits.slowParser {
		return "'" + strings.ReplaceAll(s, "'", "''") + "'"
	}
	return b.parameter(s)
}

// forIDs repeats the last id up to a power of two, so that there are few different texts.
func (b *joinedBatch) forIDs(query string, ids []int64) string {
	ids = slices.Clone(ids)
	for len(ids)&(len(ids)-1) != 0 {
		ids = append(ids, ids[len(ids)-1])
	}
	return expand(query, "{ids}", join(ids, ", ", b.number))
}

func (b *joinedBatch) add(sql string, read func(*reply, *Ahead)) {
	b.parts = append(b.parts, part{sql, read})
}

// sql gives up on a part that would wait for a lock, so that the other parts' requests do not wait with it.
func (b *joinedBatch) sql() string {
	say := func(marker string) string { return "SELECT " + tsql.QuoteString(marker) + ";\n" }
	text := say(partsBegin)
	if !b.conn.traits.slowParser {
		text += "SET LOCK_TIMEOUT 0;\n"
	}
	for i, part := range b.parts {
		if i > 0 {
			text += say(partEnds)
		}
		if b.conn.traits.slowParser {
			text += part.sql + ";\n"
		} else {
			text += "BEGIN TRY\n" + part.sql + ";\nEND TRY BEGIN CATCH " + say(partFailed) + "END CATCH;\n"
		}
	}
	if b.condition == "" {
		return text
	}
	return "IF " + b.condition + " BEGIN\n" + text + "END"
}

// Query sends the parts after the first batch that it is given, and returns only that batch's results.
func (b *joinedBatch) Query(ctx context.Context, batch string) ([][]Row, error) {
	if b.sent {
		return b.conn.Query(ctx, batch)
	}
	b.sent = true
	if batch != "" {
		batch += ";\n"
	}
	sets, err := b.conn.queryWith(ctx, batch+b.sql(), b.parameters)
	own, rest, ran := cutAt(sets, partsBegin)
	if err != nil || !ran {
		return sets, err
	}
	b.ahead = &Ahead{}
	for _, part := range b.parts {
		var answer [][]Row
		answer, rest, _ = cutAt(rest, partEnds)
		if _, _, failed := cutAt(answer, partFailed); !failed {
			part.read(b.conn.unpacked(&reply{sets: answer}), b.ahead)
		}
	}
	return own, nil
}

func cutAt(sets [][]Row, marker string) (before, after [][]Row, found bool) {
	at := slices.IndexFunc(sets, func(set []Row) bool { return len(set) == 1 && len(set[0]) == 1 && set[0][0].String == marker })
	if at < 0 {
		return sets, nil, false
	}
	return sets[:at], sets[at+1:], true
}

// newJoinedBatch puts the marks first. If they show a change, the other answers may be about other tables.
func (d *Database) newJoinedBatch(c *conn, w Wanted, connectedSince func(time.Time) bool) *joinedBatch {
	b, memory := &joinedBatch{conn: c}, d.memory.Load()
	b.add(c.pack(b.forIDs(c.withLabels(c.marks), w.Marked)), func(r *reply, a *Ahead) {
		a.Wanted = w
		if marks := c.readMarks(r, w.Marked); r.end() == nil {
			a.Marks = marks
		}
	})
	if len(w.Tracked) > 0 {
		cursors := memory.cursorsOf(w.Tracked)
		b.add(changesSQL(w.Tracked, cursors, b.number), func(r *reply, a *Ahead) {
			a.Changes, _ = readChanges(r, w.Tracked, cursors)
			if a.Changes != nil {
				memory.keepCursors(cursors)
			}
		})
	}
	if ids := tableIDs(w.Counted); len(ids) > 0 {
		count := memory.startCount(c, connectedSince)
		b.add(b.forIDs(expand(countersSQL, inThisDatabase...), ids), func(r *reply, a *Ahead) { a.Counters, _ = count(r, ids) })
	}
	if len(w.Listed) > 0 {
		b.add(loadsSQL(w.Listed), func(r *reply, a *Ahead) {
			if loads, err := readLoads(r); err == nil {
				a.Loads = loads
			}
		})
	}
	if len(w.Locked) > 0 && c.gate != "" {
		b.add("IF EXISTS ("+c.gate+")\n"+b.forIDs(expand(lockedTablesSQL, inThisDatabase...), tableIDs(w.Locked)), func(r *reply, a *Ahead) {
			if !r.more() {
				a.Locks = map[int64]bool{}
			} else if locks, err := readLocks(r); err == nil {
				a.Locks = locks
			}
		})
	}
	return b
}

// ReadAhead reads what is wanted in one round trip. At least one object must be Marked.
func (d *Database) ReadAhead(ctx context.Context, w Wanted) (*Ahead, error) {
	return with(ctx, d.facts, func(c *conn) (*Ahead, error) {
		b := d.newJoinedBatch(c, w, func(since time.Time) bool { return d.connectedSince(ctx, since) })
		_, err := b.Query(ctx, "")
		return b.ahead, err
	})
}

// TokensAnd is Tokens, followed in the same round trip by ReadAhead. It skips the latter while the
// data token is still unlessData. The Ahead is nil if nothing was read.
func (d *Database) TokensAnd(ctx context.Context, w Wanted, unlessData string) (tokens invalidation.Tokens, ahead *Ahead, err error) {
	ahead, err = with(ctx, d.probes, func(c *conn) (_ *Ahead, err error) {
		d.noteIncarnation(c)
		// A failure ends the connection, and an anonymous one would take the database's entries with it.
		if c.anonymous || c.marks == "" {
			tokens, err = d.tokensOn(ctx, c, c)
			return nil, err
		}
		// This is the connection that connectedSince would ask.
		b := d.newJoinedBatch(c, w, func(time.Time) bool { return false })
		if unlessData != "" && c.readOnly == nil {
			b.condition = c.dataToken + " <> " + b.text(unlessData)
		}
		// The open writers must be read before the parts are.
		c.expectsWriters = c.gate != ""
		tokens, err = d.tokensOn(ctx, c, b)
		return b.ahead, err
	})
	return tokens, ahead, err
}
