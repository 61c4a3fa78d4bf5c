package testbed

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	stormTables, stormReaders = 2, 6
	// lag widens the windows in which a careless cache goes wrong.
	lag = 4 * time.Millisecond
)

// Storm reads through proxies while writers commit, roll back, cancel and drop
// their connections, and monitors are cut off. Each table holds one number that
// only rises, so a read can be judged against what was known when it began.
type Storm struct {
	Seed uint64
	// The storm lasts until it has made both so many reads and so many writes.
	Reads, Writes int64
	Source        Source
	// ReadsPerWrite paces each writer by the readers, so that the share of hits does not depend on the machine. Zero is 150.
	ReadsPerWrite int64
	// Bystander adds a writer of a table that nobody reads, at four times the pace of the others.
	// The share of hits then shows whether the source tells tables apart.
	Bystander bool
	// Stream, if set, leads to the proxies' change stream. Writers then also commit asynchronously, and hold it up or cut it.
	Stream *StreamRelay
	// MaxStaleness is the proxies' own setting.
	MaxStaleness time.Duration
	// Meanwhile, if set, disturbs the storm, which lasts until it has returned. It may kill the Mortals.
	Meanwhile func()
	Mortals   []*Mortal
}

// Tally is what a storm saw.
type Tally struct {
	Reads, Hits, Stale, Writes int64
	// Unrelated counts the bystander's statements, which are not among Writes.
	Unrelated int64
}

// Prepare creates the storm's tables, and returns the flags that its proxies need.
func (s Storm) Prepare(t testing.TB, b *Backend) (flags []string) {
	t.Helper()
	var names []string
	for i := range stormTables {
		names = append(names, stormTable(i))
	}
	if s.Bystander {
		names = append(names, asideTable)
	}
	for _, name := range names {
		b.Exec(t, "CREATE TABLE dbo."+name+" (id int NOT NULL PRIMARY KEY, n bigint NOT NULL)", "INSERT INTO dbo."+name+" (id, n) VALUES (1, 0)")
	}
	b.Install(t, s.Source, names...)
	flags = []string{s.Source.Flag(), "--max-staleness", s.MaxStaleness.String()}
	if s.Stream != nil {
		flags = append(flags, s.Stream.Flag())
	}
	return flags
}

func stormTable(i int) string { return "storm" + strconv.Itoa(i) }

// tempest is one run of a Storm.
type tempest struct {
	Storm
	t      testing.TB
	beds   []*Bed
	ctx    context.Context
	stop   context.CancelFunc
	gauges [stormTables]gauge

	asidePace   chan struct{}
	asideWrites atomic.Int64

	reads, hits, stale, writes atomic.Int64
	disturbing                 atomic.Bool
}

// Run fails the test for any stale read, and if fewer than half of the reads are hits.
// The beds share one backend.
func (s Storm) Run(t testing.TB, beds ...*Bed) Tally {
	t.Helper()
	run := &tempest{Storm: s, t: t, beds: beds, asidePace: make(chan struct{}, 1)}
	run.ctx, run.stop = context.WithCancel(t.Context())
	if warehouse := beds[0].Warehouse; warehouse != nil {
		// Fills get time to fall between a commit's log record and its visibility.
		warehouse.OnCommit(func() { time.Sleep(rand.N(4 * lag)) })
		defer warehouse.OnCommit(nil)
	}
	var crew sync.WaitGroup
	defer crew.Wait()
	defer run.stop()
	run.disturbing.Store(s.Meanwhile != nil)
	for i := range run.gauges {
		run.gauges[i] = gauge{table: stormTable(i), pace: make(chan struct{}, 1)}
	}
	for i := range stormTables + stormReaders {
		random := rand.New(rand.NewPCG(s.Seed, uint64(i)))
		if i < stormTables {
			crew.Go(func() { run.end((&writer{tempest: run, gauge: &run.gauges[i], random: random}).work()) })
		} else {
			bed := beds[i%len(beds)]
			crew.Go(func() { run.end(run.reader(bed.Backend, bed.Through, atBeds, random)) })
		}
	}
	if s.Bystander {
		crew.Go(func() { run.end(run.bystander(rand.New(rand.NewPCG(s.Seed, ^uint64(0))))) })
	}
	for i, m := range slices.Repeat(s.Mortals, stormReaders) {
		crew.Go(func() { run.end(run.mortalReader(m, rand.New(rand.NewPCG(^s.Seed, uint64(i))))) })
	}
	if s.Meanwhile != nil {
		s.Meanwhile()
		run.disturbing.Store(false)
	}
	crew.Wait()
	tally := Tally{run.reads.Load(), run.hits.Load(), run.stale.Load(), run.writes.Load(), run.asideWrites.Load()}
	t.Logf("seed %d: %+v", s.Seed, tally)
	if tally.Stale > 0 || tally.Hits*2 < tally.Reads || tally.Writes == 0 {
		t.Errorf("want writes, no stale read, and at least half hits")
	}
	return tally
}

func (s *tempest) end(err error) {
	if err != nil {
		s.t.Error(err)
	}
	s.stop()
}

func (s *tempest) reader(b *Backend, through Option, at vantage, random *rand.Rand) error {
	c, err := b.TryConnect(s.t, through)
	for err == nil && s.goesOn() {
		err = s.read(c, &s.gauges[random.IntN(stormTables)], at)
	}
	return err
}

func (s *tempest) read(c *Conn, g *gauge, at vantage) error {
	least := g.promised[at].floor(time.Now())
	n, hit, err := g.read(c)
	if err != nil {
		return err
	}
	if hit {
		s.hits.Add(1)
	}
	if most := g.issued.Load(); (n < least || n > most) && s.stale.Add(1) <= 3 {
		s.t.Errorf("read %d from %s (hit: %t), want %d to %d", n, g.table, hit, least, most)
	}
	// The writers take turns, half a period apart.
	period := cmp.Or(s.ReadsPerWrite, 150) / stormTables
	count := s.reads.Add(1)
	if count%period == 0 {
		nudge(s.gauges[count/period%stormTables].pace)
	}
	if count%max(period/2, 1) == 0 {
		nudge(s.asidePace)
	}
	return nil
}

// gauge is what is known of one table's number.
type gauge struct {
	table    string
	pace     chan struct{}
	issued   atomic.Int64 // the highest that was ever sent
	promised [vantages]promises
}

// vantage is where a read is made. No write passes a Mortal, so there the staleness bound excuses every one.
type vantage int

const (
	atBeds vantage = iota
	atMortals
	vantages
)

type promises struct {
	mu      sync.Mutex
	least   int64
	pending []promise
}

// promise says that no read which begins after due may be below n.
type promise struct {
	n   int64
	due time.Time
}

func (g *promises) add(n int64, grace time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pending = append(g.pending, promise{n, time.Now().Add(grace)})
}

func (g *promises) floor(now time.Time) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pending = slices.DeleteFunc(g.pending, func(p promise) bool {
		if p.due.After(now) {
			return false
		}
		g.least = max(g.least, p.n)
		return true
	})
	return g.least
}

func (g *gauge) read(c *Conn) (n int64, hit bool, err error) {
	r := c.Run("SELECT MAX(n) AS n FROM dbo." + g.table)
	if r.Err != nil {
		return 0, false, fmt.Errorf("reading %s: %w", g.table, r.Err)
	}
	n, err = strconv.ParseInt(r.Value(), 10, 64)
	return n, r.Hit, err
}
