package invalidation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/backend/sharedrun"
)

// Target is what a write names: a database and a bare object name, both in lower
// case. Leaving out the schema makes every spelling of a name one target. The
// zero Target stands for a write that could touch anything.
type Target struct{ Database, Name string }

// Reach is what a write to one name can change.
type Reach struct {
	Tables []int64
	// Everything says that there is no telling: a trigger fires, another database is involved,
	// or the name is not that of any object.
	Everything bool
}

// Resolver follows names through views, synonyms, cascades and triggers. It is called for several
// databases at once, and must return once its context ends.
type Resolver func(ctx context.Context, database string, names []string) (map[string]Reach, error)

// maxTargets bounds the ledger. Writes to further names count against everything.
const maxTargets = 1 << 16

const (
	// resolveWait is how long a reader waits for names to be resolved. After that, they count against everything.
	resolveWait = 3 * time.Second
	// failurePause spares a database that cannot be asked, and the readers who would wait for it.
	failurePause = 10 * time.Second
)

var errUnresolved = errors.New("the backend has not resolved the written names in time")

// Ledger follows the writes that pass the proxy. Writers only note names, and
// never wait for the backend; the next reader resolves them to tables.
type Ledger struct {
	resolve Resolver

	lastWrite  atomic.Int64 // with openWrites, lets readers skip the locks while nothing is written
	openWrites atomic.Int64

	mu        sync.Mutex // never held while the backend is asked
	targets   map[Target]*target
	pending   map[*target]struct{} // written since they were last resolved
	tables    map[tableKey]*writers
	resolvers map[string]*sharedrun.Runner[struct{}] // by database
}

// A tableKey without an id stands for every table of its database, and its zero value for every table.
type tableKey struct {
	database string
	id       int64
}

type target struct {
	Target
	open     int
	last     Moment // the latest begin or end of a write
	resolved Moment // when reach was asked for
	reach    []tableKey
}

// writers are the targets that reach one table.
type writers struct {
	current map[*target]struct{}
	former  Moment // the last write of targets that no longer do
}

// NewLedger returns an empty ledger.
func NewLedger(resolve Resolver) *Ledger {
	l := &Ledger{
		resolve:   resolve,
		resolvers: map[string]*sharedrun.Runner[struct{}]{},
		targets:   map[Target]*target{{}: {}},
		pending:   map[*target]struct{}{},
		tables:    map[tableKey]*writers{},
	}
	l.link(l.targets[Target{}], []tableKey{{}})
	return l
}

// Write is the set of targets that one session's transaction has written.
// The zero value is empty.
type Write struct{ targets map[*target]struct{} }

// Open reports whether the write has begun and not ended.
func (w *Write) Open() bool { return len(w.targets) > 0 }

// Begin adds a target to w. Call it before the request is forwarded.
func (l *Ledger) Begin(w *Write, name Target) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.targets[name]
	switch {
	case t != nil:
	case len(l.targets) < maxTargets:
		t = &target{Target: name}
		l.targets[name] = t
	default:
		t = l.targets[Target{}]
	}
	if _, ok := w.targets[t]; !ok {
		if w.targets == nil {
			w.targets = map[*target]struct{}{}
		}
		w.targets[t] = struct{}{}
		t.open++
		l.openWrites.Add(1)
	}
	l.touch(t)
}

// End empties w. Call it once the transaction has ended, and before the client is told so.
func (l *Ledger) End(w *Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for t := range w.targets {
		// QuietSince takes no lock. The write's end is noted before it stops counting
		// as open, so that such a reader sees at least one of the two.
		l.touch(t)
		t.open--
		l.openWrites.Add(-1)
	}
	clear(w.targets)
}

func (l *Ledger) touch(t *target) {
	t.last = tick()
	l.lastWrite.Store(int64(t.last))
	if t.Target != (Target{}) {
		l.pending[t] = struct{}{}
	}
}

// QuietSince reports that no write at all is open or has passed since m.
func (l *Ledger) QuietSince(m Moment) bool {
	return l.openWrites.Load() == 0 && Moment(l.lastWrite.Load()) < m
}

// Written returns the last begin or end of a write that reaches the tables, and
// whether one is open. What a name reaches is asked again once it is older than maxAge.
func (l *Ledger) Written(_ context.Context, database string, tables []Table, maxAge time.Duration) (last Moment, open bool) {
	// The names written in every database count, since a trigger in one may write to another.
	for _, request := range l.startResolving(maxAge) {
		if _, err := request.run.Wait(); err != nil {
			l.record(request.targets, nil, request.asked)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	visit := func(key tableKey) {
		if w := l.tables[key]; w != nil {
			last = max(last, w.former)
			for t := range w.current {
				last, open = max(last, t.last), open || t.open > 0
			}
		}
	}
	visit(tableKey{})
	visit(tableKey{database: database})
	for _, table := range tables {
		visit(tableKey{database, table.ID})
	}
	return last, open
}

// A resolution is a reader's wait for the names written in one database.
type resolution struct {
	targets   []*target
	lastWrite Moment
	asked     Moment
	run       *sharedrun.Run[struct{}]
}

// startResolving asks all databases with unresolved writes at once. A target stays pending until
// its answer is recorded, so a reader who comes in between waits for that answer too.
func (l *Ledger) startResolving(maxAge time.Duration) map[string]*resolution {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 {
		return nil
	}
	// DDL counts as a write to anything, and changes what names reach.
	anything, now := l.targets[Target{}], time.Now()
	requests := map[string]*resolution{}
	for t := range l.pending {
		if t.resolved > anything.last && t.resolved.Within(maxAge, now) {
			delete(l.pending, t)
			continue
		}
		if requests[t.Database] == nil {
			requests[t.Database] = &resolution{asked: tick()}
		}
		request := requests[t.Database]
		request.targets, request.lastWrite = append(request.targets, t), max(request.lastWrite, t.last)
	}
	for database, request := range requests {
		request.run = l.resolver(database).After(int64(request.lastWrite))
	}
	return requests
}

func (l *Ledger) resolver(database string) *sharedrun.Runner[struct{}] {
	if l.resolvers[database] == nil {
		l.resolvers[database] = sharedrun.New(context.Background(), sharedrun.Options[struct{}]{
			Run:  func(ctx context.Context) (struct{}, error) { return struct{}{}, l.resolvePending(ctx, database) },
			Wait: resolveWait, ErrStalled: errUnresolved, Timeout: resolveWait,
			FirstPause: failurePause, LongestPause: failurePause,
		})
	}
	return l.resolvers[database]
}

func (l *Ledger) resolvePending(ctx context.Context, database string) error {
	targets, asked := l.pendingIn(database)
	if len(targets) == 0 {
		return nil
	}
	reaches, err := l.resolve(ctx, database, slices.Sorted(maps.Keys(targets)))
	if err == nil {
		l.record(slices.Collect(maps.Values(targets)), reaches, asked)
	}
	return err
}

func (l *Ledger) pendingIn(database string) (byName map[string]*target, now Moment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	byName = map[string]*target{}
	for t := range l.pending {
		if t.Database == database {
			byName[t.Name] = t
		}
	}
	return byName, tick()
}

// record notes what the targets reached when that was asked. One without an answer reaches everything.
func (l *Ledger) record(targets []*target, reaches map[string]Reach, asked Moment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range targets {
		if _, pending := l.pending[t]; !pending {
			continue // another reader has recorded it, or its database is forgotten
		}
		reach, found := reaches[t.Name]
		t.resolved = asked
		if !found {
			t.resolved, reach = 0, Reach{Everything: true}
		}
		l.link(t, reach.keys(t.Database))
		if t.last < asked {
			delete(l.pending, t)
		}
	}
}

// Forget frees what is known of a database that was dropped or is no longer used, but for its open
// writes. Should it come back, Written never answers with an earlier moment than before.
func (l *Ledger) Forget(database string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.resolvers, database)
	for name, t := range l.targets {
		if name.Database != database || name == (Target{}) || t.open > 0 {
			continue
		}
		if _, pending := l.pending[t]; pending {
			l.link(t, []tableKey{{}}) // nobody can tell any more what this write reached
		}
		l.link(t, nil)
		delete(l.pending, t)
		delete(l.targets, name)
	}
	var last Moment
	for key, w := range l.tables {
		if key.database == database && len(w.current) == 0 {
			last = max(last, w.former)
			delete(l.tables, key)
		}
	}
	if last != 0 {
		l.tables[tableKey{database: database}] = &writers{former: last}
	}
}

func (r Reach) keys(database string) []tableKey {
	if r.Everything {
		return []tableKey{{}}
	}
	keys := make([]tableKey, len(r.Tables))
	for i, id := range r.Tables {
		keys[i] = tableKey{database, id}
	}
	return keys
}

// link replaces what t reaches. An open write keeps its former tables too.
func (l *Ledger) link(t *target, reach []tableKey) {
	if t.open == 0 {
		for _, key := range t.reach {
			w := l.tables[key]
			w.former = max(w.former, t.last)
			delete(w.current, t)
		}
		t.reach = nil
	}
	for _, key := range reach {
		w := l.tables[key]
		if w == nil {
			w = &writers{current: map[*target]struct{}{}}
			l.tables[key] = w
		}
		if _, linked := w.current[t]; !linked {
			w.current[t] = struct{}{}
			t.reach = append(t.reach, key)
		}
	}
}
