package ops

import (
	"context"
	"sync"
	"time"
)

const (
	checkInterval = 5 * time.Second
	checkTimeout  = 10 * time.Second
	// checkWait is how long a page waits for a check before it makes do with the last one.
	checkWait = 500 * time.Millisecond
)

// backendCheck asks whether the backend answers, but only while a page is being looked at. An idle
// proxy sends nothing, so it does not keep a serverless database from pausing.
type backendCheck struct {
	reach  func(context.Context) ([]string, error)
	ctx    context.Context
	cancel context.CancelFunc
	checks sync.WaitGroup

	mu        sync.Mutex
	running   bool
	ended     time.Time
	databases []string // as of the last check that succeeded
	problem   string
}

func newBackendCheck(reach func(context.Context) ([]string, error)) *backendCheck {
	c := &backendCheck{reach: reach}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// latest starts a check if one is due, and returns the newest outcome.
func (c *backendCheck) latest() (databases []string, problem string) {
	if done := c.startIfDue(); done != nil {
		select {
		case <-done:
		case <-time.After(checkWait):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.databases, c.problem
}

func (c *backendCheck) startIfDue() (done chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running || time.Since(c.ended) < checkInterval || c.ctx.Err() != nil {
		return nil
	}
	c.running, done = true, make(chan struct{})
	c.checks.Go(func() {
		defer close(done)
		c.run()
	})
	return done
}

func (c *backendCheck) run() {
	ctx, cancel := context.WithTimeout(c.ctx, checkTimeout)
	defer cancel()
	databases, err := c.reach(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running, c.ended = false, time.Now()
	switch {
	case err == nil:
		c.databases, c.problem = databases, ""
	case ctx.Err() != nil:
		c.problem = "no answer within " + checkTimeout.String()
	default:
		c.problem = err.Error()
	}
}

func (c *backendCheck) close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.checks.Wait()
}
