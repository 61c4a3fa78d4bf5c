package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

// history is what moves in one database as it is written.
type history struct {
	records atomic.Int64 // the length of its log
	flushed atomic.Int64 // how much of the log is on disk
	version int64        // Change Tracking's; guarded by store.visible
}

// blockRecords is how many log records fill a block, which is then flushed without a commit.
const blockRecords = 500

// endLSN spells the end of the flushed log as sys.dm_db_log_stats does.
func (h *history) endLSN() string {
	n := h.flushed.Load() + 1
	return fmt.Sprintf("%08X:%08X:%04X", 1+n>>32, n>>8&0xFFFFFF, n&0xFF)
}

// counters belong to one table. As on SQL Server, they move with the statement and not with the commit.
type counters struct {
	rows                       atomic.Int64
	inserted, updated, deleted atomic.Int64
	statements                 atomic.Int64
	lastStatement              atomic.Int64 // Unix nanoseconds
	identities                 atomic.Int64 // how many steps its identity column has taken
	trackedChanges             atomic.Int64 // about how many rows its Change Tracking has recorded
}

// evict clears the leaf counts, as SQL Server does when a table leaves its metadata cache or is truncated.
func (c *counters) evict() {
	c.inserted.Store(0)
	c.updated.Store(0)
	c.deleted.Store(0)
}

// count notes one row, by what it adds to the table's size.
func (c *counters) count(rows int) {
	c.rows.Add(int64(rows))
	[...]*atomic.Int64{&c.deleted, &c.updated, &c.inserted}[rows+1].Add(1)
}

// activity is what the management views show of the transaction that is writing.
type activity struct {
	session     int
	transaction int64
	began       time.Time
	command     string        // of its statement that is running
	committed   bool          // its changes are about to be visible
	records     map[int]int64 // by database
	locks       map[int]lock  // by object
}

type lock struct {
	database int
	mode     string
}

// store is what all sessions share: one SQLite file, which one transaction at a time may write, and the committed catalog.
type store struct {
	path   string
	turn   chan struct{} // holds a token while a transaction is writing
	lastID atomic.Int64  // of objects and transactions

	// visible is held from before SQLite commits until the catalog and the Change Tracking
	// versions have followed, so that nobody who has seen one of the three can read the others older.
	visible sync.RWMutex
	world   *world

	mu         sync.Mutex
	writer     activity
	turns      int64 // numbers the writing transactions
	commitHook func()
}

func newStore(path string, started time.Time) *store {
	st := &store{path: path, turn: make(chan struct{}, 1), world: newWorld(started)}
	st.lastID.Store(1000)
	return st
}

// connect opens the file. It is thrown away on Close, so nothing is synced.
func (st *store) connect() (*engine.Conn, error) {
	conn, err := engine.Open(st.path)
	if err != nil {
		return nil, err
	}
	const pragmas = "PRAGMA busy_timeout = 10000; PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY"
	if err := conn.Script(context.Background(), pragmas); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (st *store) nextID() int { return int(st.lastID.Add(1)) }

func (st *store) committed() *world {
	st.visible.RLock()
	defer st.visible.RUnlock()
	return st.world
}

func (st *store) trackingVersion(db *database) int64 {
	st.visible.RLock()
	defer st.visible.RUnlock()
	return db.history.version
}

// takeTurn waits until nobody else is writing. A negative timeout waits for ever.
func (st *store) takeTurn(ctx context.Context, timeout time.Duration, session int) error {
	var expired <-chan time.Time
	if timeout >= 0 {
		expired = time.After(timeout + time.Millisecond) // a free turn must win over a timeout of 0
	}
	select {
	case st.turn <- struct{}{}:
	case <-expired:
		return engine.Errorf(1222, "Lock request time out period exceeded.")
	case <-ctx.Done():
		return ctx.Err()
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.turns++
	st.writer = activity{session: session, transaction: st.turns, began: time.Now().UTC(), records: map[int]int64{}, locks: map[int]lock{}}
	return nil
}

func (st *store) endTurn() {
	st.mu.Lock()
	st.writer = activity{}
	st.mu.Unlock()
	<-st.turn
}

// log adds a record for the writer. Whoever sees the log move also finds the transaction listed.
func (st *store) log(db *database) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.writer.records[db.id]++
	if db.history.records.Add(1)-db.history.flushed.Load() >= blockRecords {
		db.history.flush()
	}
}

func (h *history) flush() { h.flushed.Store(h.records.Load()) }

// logOutcome adds the commit or abort record to every log that the writer has touched. Only a commit
// waits for the disk, and not in tempdb, which is never recovered.
func (st *store) logOutcome(w *world, commit bool) {
	for id := range st.activity().records {
		if db := w.database(id); db != nil {
			st.log(db)
			if commit && id != tempdbID {
				db.history.flush()
			}
		}
	}
}

func (st *store) running(command string) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.writer.command = command
}

func (st *store) lock(o *object, mode string) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.writer.locks[o.id].mode != schemaLock {
		st.writer.locks[o.id] = lock{o.database, mode}
	}
}

const (
	writeLock  = "IX"
	schemaLock = "Sch-M"
)

func (st *store) activity() activity {
	st.mu.Lock()
	defer st.mu.Unlock()
	a := st.writer
	a.records, a.locks = maps.Clone(a.records), maps.Clone(a.locks)
	return a
}

// commit makes the writer's work visible. The commit record comes first, as on SQL Server.
func (st *store) commit(conn *engine.Conn, w *world, tracked map[*history]bool) error {
	st.logOutcome(w, true)
	st.mu.Lock()
	hook, logged := st.commitHook, len(st.writer.records) > 0
	st.mu.Unlock()
	if hook != nil && logged {
		hook()
	}
	// When SQL Server first reports a transaction as committed is not documented, so it comes as late as it can.
	st.mu.Lock()
	st.writer.committed = true
	st.mu.Unlock()
	st.visible.Lock()
	defer st.visible.Unlock()
	if _, err := conn.Exec(context.Background(), "COMMIT"); err != nil {
		return err
	}
	st.world = w
	for h := range tracked {
		h.version++
	}
	return nil
}
