package catalog

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tdscache/tdscache/internal/backend/changestream"
	"github.com/tdscache/tdscache/internal/backend/cost"
	"github.com/tdscache/tdscache/internal/backend/dsn"
)

// factConnections bounds a database's connections besides the one for its probes.
const factConnections = 4

// A Monitor reads a backend's catalogs as the login of its connection string. It is safe for
// concurrent use, and connects only when asked something.
type Monitor struct {
	backend dsn.Backend
	dialect atomic.Pointer[dialect]
	stream  *changestream.Stream // or nil
	budget  *budget
	cost    *cost.Meter

	mu        sync.Mutex
	databases map[string]*Database
	closed    bool
}

// A Database is the monitor's view of one database.
type Database struct {
	monitor *Monitor
	name    string
	// Probes have a connection of their own, so that they never wait behind another question.
	probes, facts *pool
	memory        atomic.Pointer[memory]
	streamed      atomic.Bool // see ReadForStream
}

// memory is what is remembered between calls. It lasts for one incarnation, and a call that
// began in an earlier one writes only to that one's.
type memory struct {
	incarnation              string
	isLakehouse, hasCounters bool
	isReadOnly               atomic.Bool
	lastProbe                atomic.Pointer[changestream.Probe]

	mu      sync.Mutex
	counts  map[int64]count
	cursors map[int64]cursor
	usage   usageEpoch
}

func newMemory(incarnation string) *memory {
	return &memory{incarnation: incarnation, counts: map[int64]count{}, cursors: map[int64]cursor{}}
}

// Open returns a monitor for the backend.
func Open(backend dsn.Backend) *Monitor {
	return &Monitor{backend: backend, budget: newBudget(), cost: new(cost.Meter), databases: map[string]*Database{}}
}

// Cost is the backend's one meter. The monitor adds its own requests to it.
func (m *Monitor) Cost() *cost.Meter { return m.cost }

// Close ends every connection, and any query that is running.
func (m *Monitor) Close() {
	if m.stream != nil {
		m.stream.Close()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	for _, d := range m.databases {
		d.close()
	}
}

// Database returns the monitor's view of a database. An empty name is the login's own.
func (m *Monitor) Database(name string) *Database {
	m.mu.Lock()
	defer m.mu.Unlock()
	d := m.databases[name]
	if d == nil {
		d = &Database{monitor: m, name: name, probes: newPool(m, name, cost.Probe, 1), facts: newPool(m, name, cost.Catalog, factConnections)}
		d.memory.Store(newMemory(""))
		d.facts.admits = d.onProbedServer
		m.databases[name] = d
	}
	if m.closed {
		d.close()
	}
	return d
}

// Close ends the database's connections, and makes the monitor forget it. The next call of
// Monitor.Database with its name starts afresh.
func (d *Database) Close() {
	m := d.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.databases[d.name] == d {
		delete(m.databases, d.name)
	}
	d.close()
}

func (d *Database) close() {
	d.probes.close()
	d.facts.close()
}

// Platform says what the backend is. Only the first call that succeeds asks it.
func (m *Monitor) Platform(ctx context.Context) (Platform, error) {
	if known := m.dialect.Load(); known != nil {
		return known.platform, nil
	}
	return with(ctx, m.Database("").facts, func(c *conn) (Platform, error) {
		m.dialect.Store(c.dialect)
		return c.platform, nil
	})
}

// Databases lists the online databases that the monitor may enter, system databases included.
func (m *Monitor) Databases(ctx context.Context) ([]string, error) {
	return with(ctx, m.Database("").facts, func(c *conn) ([]string, error) {
		var names []string
		r := ask(ctx, c, c.databases)
		for range r.rows() {
			names = append(names, r.text())
		}
		return names, r.end()
	})
}

// KnownPlatform returns the platform if Platform has found it. It does no I/O.
func (m *Monitor) KnownPlatform() (platform Platform, known bool) {
	if d := m.dialect.Load(); d != nil {
		return d.platform, true
	}
	return 0, false
}
