package catalog

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tdscache/tdscache/internal/backend/cost"
	"github.com/tdscache/tdscache/internal/backend/sharedrun"
)

const (
	// An open connection keeps its database from being dropped, restored or paused.
	idleLimit = time.Minute
	// Closing an anonymous connection voids the database's entries, so the one for probes is kept longer.
	anonymousIdleLimit = time.Hour
)

var (
	errClosed = errors.New("the monitor is closed")
	errSilent = errors.New("the monitor's connection has gone silent")
)

// A pool lends a bounded number of connections to one database.
type pool struct {
	monitor      *Monitor
	database     string
	kind         cost.Kind // Probe or Catalog
	slots        chan struct{}
	silenceLimit time.Duration
	slow         slowBatches
	admits       func(*conn) bool // or nil

	mu     sync.Mutex
	open   []*conn // lent or idle
	idle   []*conn
	reaper *time.Timer // set while anything is idle
	closed bool
}

func newPool(m *Monitor, database string, kind cost.Kind, size int) *pool {
	return &pool{monitor: m, database: database, kind: kind, slots: make(chan struct{}, size), silenceLimit: silenceLimit}
}

// keeps reports whether closing the connection would void the database's entries.
func (p *pool) keeps(c *conn) bool { return c.anonymous && p.kind == cost.Probe }

// with lends a connection to read, which runs again on a new one if the first was old, and dead or silent.
func with[T any](ctx context.Context, p *pool, read func(*conn) (T, error)) (T, error) {
	var none T
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	for c := p.takeIdle(); ; c = nil {
		reused := c != nil
		if !reused {
			var err error
			if c, err = p.connect(ctx); err != nil {
				return none, err
			}
		}
		c.reused = reused
		result, broken, err := lend(ctx, p, c, read)
		if err == nil {
			return result, nil
		}
		if _, raised := serverError(err); !reused || !broken || raised || ctx.Err() != nil {
			return none, err
		}
	}
}

// lend takes the connection back even if read panics. It may then be in the middle of a reply, and is closed.
func lend[T any](ctx context.Context, p *pool, c *conn, read func(*conn) (T, error)) (result T, broken bool, err error) {
	broken = true
	defer func() {
		c.broken = broken
		p.giveBack(c)
	}()
	if p.admits != nil && !p.admits(c) {
		return result, true, errOtherReplica
	}
	if p.kind != cost.Probe {
		result, err = read(c)
		return result, c.broken, err
	}
	noTurn := p.monitor.budget.spend(ctx, sharedrun.Crowded(ctx), c.roundTrip, func() time.Duration {
		c.backendTime = 0
		result, err = read(c)
		return c.backendTime
	})
	return result, c.broken, cmp.Or(noTurn, err)
}

// query runs a batch on one of the pool's connections, and keeps account of it.
func (p *pool) query(ctx context.Context, c *conn, batch string, parameters []driver.NamedValue) ([][]Row, error) {
	sent, limit := time.Now(), p.silenceLimit
	defer p.monitor.cost.Add(p.kind, sent)
	if p.keeps(c) {
		limit = anonymousSilenceLimit
	}
	if c.reused {
		c.watchdog.start(sent.Add(p.slow.timeLimit(batch, limit)), c.hangUp)
	}
	sets, err := c.exchange(ctx, batch, parameters)
	took := time.Since(sent)
	if c.watchdog.stop() {
		c.broken = true
		p.discardIdle() // They have most likely gone silent with it.
		return nil, errSilent
	}
	// An old connection that was given up on may have been silent too, so its time says nothing.
	if err == nil || !c.reused {
		p.slow.note(batch, took, limit)
	}
	if err == nil {
		c.roundTrip = min(c.roundTrip, took)
		c.backendTime += took - c.roundTrip
	}
	return sets, err
}

func (p *pool) discardIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		p.discard(c)
	}
	p.idle = nil
}

func (p *pool) takeIdle() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

func (p *pool) connect(ctx context.Context) (*conn, error) {
	if p.isClosed() {
		return nil, errClosed
	}
	c, err := p.logIn(ctx)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.hangUp()
		return nil, errClosed
	}
	p.open = append(p.open, c)
	return c, nil
}

func (p *pool) logIn(ctx context.Context) (*conn, error) {
	defer p.monitor.cost.Add(cost.Login, time.Now())
	c, err := connect(ctx, p.monitor.backend, p.database)
	if err != nil {
		return nil, err
	}
	if p.kind == cost.Probe { // The budget must tell the network's time from the backend's, even if every probe is slow.
		sent := time.Now()
		if _, err := c.Query(ctx, "SELECT 0"); err != nil {
			c.hangUp()
			return nil, err
		}
		c.roundTrip = time.Since(sent)
	}
	c.pool = p
	return c, nil
}

func (p *pool) isClosed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.closed
}

func (p *pool) giveBack(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.broken || p.closed {
		p.discard(c)
		return
	}
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	p.armReaper()
}

func (p *pool) discard(c *conn) {
	c.hangUp()
	p.open = slices.DeleteFunc(p.open, func(other *conn) bool { return other == c })
}

func (p *pool) armReaper() {
	if p.reaper == nil && len(p.idle) > 0 {
		p.reaper = time.AfterFunc(idleLimit/3, func() { p.reap(time.Now()) })
	}
}

func (p *pool) reap(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		limit := idleLimit
		if p.keeps(c) {
			limit = anonymousIdleLimit
		}
		expired := now.Sub(c.idleSince) >= limit
		if expired {
			p.discard(c)
		}
		return expired
	})
	p.reaper = nil
	p.armReaper()
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.open {
		c.hangUp()
	}
	if p.reaper != nil {
		p.reaper.Stop()
	}
	p.closed, p.open, p.idle = true, nil, nil
}
