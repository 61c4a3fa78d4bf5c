package catalog

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tdscache/tdscache/internal/backend/dsn"
)

const (
	// An open connection keeps its database from being dropped, restored or paused.
	idleLimit = time.Minute
	// Closing an anonymous connection voids the database's entries, so the one for probes is kept longer.
	anonymousIdleLimit = time.Hour
)

var errClosed = errors.New("the monitor is closed")

// A pool lends a bounded number of connections to one database.
type pool struct {
	backend        dsn.Backend
	database       string
	keepsAnonymous bool
	slots          chan struct{}

	mu     sync.Mutex
	open   []*conn // lent or idle
	idle   []*conn
	reaper *time.Timer // set while anything is idle
	closed bool
}

func newPool(backend dsn.Backend, database string, size int) *pool {
	return &pool{backend: backend, database: database, slots: make(chan struct{}, size)}
}

// with lends a connection to read, which runs again on a new one if the first had died while idle.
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
		result, broken, err := lend(p, c, read)
		if err == nil {
			return result, nil
		}
		if _, raised := serverError(err); !reused || !broken || raised || ctx.Err() != nil {
			return none, err
		}
	}
}

// lend takes the connection back even if read panics. It may then be in the middle of a reply, and is closed.
func lend[T any](p *pool, c *conn, read func(*conn) (T, error)) (result T, broken bool, err error) {
	broken = true
	defer func() {
		c.broken = broken
		p.giveBack(c)
	}()
	result, err = read(c)
	return result, c.broken, err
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
	c, err := connect(ctx, p.backend, p.database)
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
		if c.anonymous && p.keepsAnonymous {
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
