package invalidation

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Target is what a write names: a database and a bare object name, both in lower
// case. Leaving out the schema makes every spelling of a name one target. The
// zero Target stands for a write that could touch anything.
type Target struct{ Database, Name string }

// Reach is what a write to one name can change.
type Reach struct {
	Tables     []int64
	Everything bool
}

// Resolver follows names through views, synonyms, cascades and triggers.
type Resolver func(ctx context.Context, database string, names []string) (map[string]Reach, error)

// maxTargets bounds the ledger. Writes to further names count against everything.
const maxTargets = 1 << 16

const failurePause = 10 * time.Second

// Ledger follows the writes that pass the proxy. Writers only note names, and
// never wait for the backend; the next reader resolves them to tables.
type Ledger struct {
	resolve Resolver

	lastWrite  atomic.Int64 // with openWrites, lets readers skip the locks while nothing is written
	openWrites atomic.Int64

	resolving sync.Mutex           // taken before mu
	failed    map[string]time.Time // by database; guarded by resolving
	mu        sync.Mutex
	targets   map[Target]*target
	pending   map[*target]struct{} // written since they were last resolved
	tables    map[tableKey]*writers
}

// tableKey's zero value stands for every table.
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
		resolve: resolve,
		failed:  map[string]time.Time{},
		targets: map[Target]*target{{}: {}},
		pending: map[*target]struct{}{},
		tables:  map[tableKey]*writers{},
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
		l.touch(t) // first, so that a reader without the lock sees the one or the other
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
func (l *Ledger) Written(ctx context.Context, database string, tables []Table, maxAge time.Duration) (last Moment, open bool) {
	l.settle(ctx, maxAge)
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
	for _, table := range tables {
		visit(tableKey{database, table.ID})
	}
	return last, open
}

// settle resolves the pending targets of every database, since a trigger in one
// may write to another.
func (l *Ledger) settle(ctx context.Context, maxAge time.Duration) {
	l.resolving.Lock()
	defer l.resolving.Unlock()
	asked, byDatabase := l.takePending(maxAge)
	for database, targets := range byDatabase {
		reaches := l.ask(ctx, database, slices.Sorted(maps.Keys(targets)))
		l.mu.Lock()
		for name, t := range targets {
			reach, found := reaches[name]
			if t.resolved = asked; !found {
				t.resolved, reach = 0, Reach{Everything: true}
			}
			l.link(t, reach.keys(database))
		}
		l.mu.Unlock()
	}
}

// ask leaves a database alone for a while after a failure, since readers of every database queue behind it.
func (l *Ledger) ask(ctx context.Context, database string, names []string) map[string]Reach {
	maps.DeleteFunc(l.failed, func(_ string, at time.Time) bool { return time.Since(at) >= failurePause })
	if _, failing := l.failed[database]; failing {
		return nil
	}
	reaches, err := l.resolve(ctx, database, names)
	if err != nil {
		l.failed[database] = time.Now()
		return nil
	}
	return reaches
}

func (l *Ledger) takePending(maxAge time.Duration) (asked Moment, byDatabase map[string]map[string]*target) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 {
		return 0, nil
	}
	// DDL counts as a write to anything, and changes what names reach.
	anything, now := l.targets[Target{}], time.Now()
	byDatabase = map[string]map[string]*target{}
	for t := range l.pending {
		if t.resolved > anything.last && t.resolved.Within(maxAge, now) {
			continue
		}
		if byDatabase[t.Database] == nil {
			byDatabase[t.Database] = map[string]*target{}
		}
		byDatabase[t.Database][t.Name] = t
	}
	l.pending = map[*target]struct{}{}
	return tick(), byDatabase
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
