package testbed

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"
)

// Conn is one go-mssqldb connection, which is never replaced or reset behind the test's back.
type Conn struct {
	// SQL is for what the methods do not cover, such as bulk load.
	SQL *sql.Conn

	t       testing.TB
	backend *Backend
	pool    *sql.DB
	socket  *socket
}

// Connect logs in, directly and as the administrator unless the options say otherwise.
func (b *Backend) Connect(t testing.TB, options ...Option) *Conn {
	t.Helper()
	c, err := b.TryConnect(t, options...)
	must(t, err)
	return c
}

// TryConnect is Connect for a login that may fail, or for another goroutine.
func (b *Backend) TryConnect(t testing.TB, options ...Option) (*Conn, error) {
	connector, err := mssql.NewConnector(b.DSN(options...))
	if err != nil {
		return nil, err
	}
	c := &Conn{t: t, backend: b}
	connector.Dialer = dialer{c}
	c.pool = sql.OpenDB(connector)
	t.Cleanup(c.Close)
	return c, c.checkOut()
}

type dialer struct{ conn *Conn }

func (d dialer) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: conn}
	s.alive, s.lose = context.WithCancelCause(context.Background())
	d.conn.socket = s
	return s, nil
}

// socket tells when the connection is lost. The driver's message queue does not,
// and would keep a request waiting.
type socket struct {
	net.Conn
	alive context.Context
	lose  context.CancelCauseFunc
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err != nil {
		s.lose(err)
	}
	return n, err
}

func (c *Conn) checkOut() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), WaitLimit)
	defer cancel()
	c.SQL, err = c.pool.Conn(ctx)
	return err
}

// Recycle gives the connection back to its pool and borrows it again, so that
// the next request carries the reset bit.
func (c *Conn) Recycle() {
	c.t.Helper()
	socket := c.socket
	must(c.t, c.SQL.Close())
	must(c.t, c.checkOut())
	if c.socket != socket {
		c.t.Fatal("the pool has replaced the connection")
	}
}

// Close drops the connection at once, also in the middle of a request.
func (c *Conn) Close() {
	if c.socket != nil {
		c.socket.Close()
	}
	if c.SQL != nil {
		c.SQL.Close()
	}
	c.pool.Close()
}

// Run sends a batch or, given arguments, calls sp_executesql. It never fails the
// test, and so can be used from any goroutine.
func (c *Conn) Run(query string, args ...any) Result {
	return c.RunContext(context.Background(), query, args...)
}

// RunContext is Run with a way to cancel.
func (c *Conn) RunContext(ctx context.Context, query string, args ...any) Result {
	ctx, cancel := context.WithTimeout(ctx, WaitLimit)
	defer cancel()
	defer context.AfterFunc(c.socket.alive, cancel)()
	var r Result
	r.fail(r.read(ctx, c.SQL, query, args))
	if lost := context.Cause(c.socket.alive); lost != nil && errors.Is(r.Err, context.Canceled) {
		r.Err = lost
	}
	return r
}

// Go starts Run in the background.
func (c *Conn) Go(ctx context.Context, query string, args ...any) <-chan Result {
	done := make(chan Result, 1)
	go func() { done <- c.RunContext(ctx, query, args...) }()
	return done
}

// Query is Run for a request that must succeed.
func (c *Conn) Query(query string, args ...any) Result {
	c.t.Helper()
	r := c.Run(query, args...)
	if r.Err != nil {
		c.t.Fatalf("%s: %v", query, r.Err)
	}
	return r
}

// Value is the first cell of a query that must succeed.
func (c *Conn) Value(query string, args ...any) string {
	c.t.Helper()
	return c.Query(query, args...).Value()
}

// Exec runs batches that must succeed. Send every write through it, so that it is
// not mistaken for one that Babelfish made by itself.
func (c *Conn) Exec(batches ...string) {
	c.t.Helper()
	for _, batch := range batches {
		c.Write(func() { c.Query(batch) })
	}
}

// Write runs a write that Exec cannot express.
func (c *Conn) Write(write func()) {
	c.t.Helper()
	c.backend.drift.during(write)
}
