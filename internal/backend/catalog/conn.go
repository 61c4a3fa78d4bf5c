package catalog

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/internal/wire/socket"
	"github.com/tdscache/tdscache/invalidation"
)

const loginTimeout = 15 * time.Second

// A conn is one monitor connection. It bypasses database/sql, whose pool resets the session on
// every use and starts a goroutine for every query.
type conn struct {
	driver driver.Conn
	// hangUp ends whatever is running. The driver's own cancellation waits for a server that may be dead.
	hangUp func()
	broken bool

	pool *pool // nil until it has logged in
	// reused says that it had been idle when it was lent, so that it may have gone silent.
	reused   bool
	watchdog watchdog
	// roundTrip is its quickest reply, and backendTime what its replies took beyond that.
	roundTrip, backendTime time.Duration

	*dialect
	login, user, database, server string
	// incarnation is read once: a restart, failover, restore or drop ends the connection.
	incarnation string
	// anonymous says that the incarnation is this connection's own, and is lost with it.
	anonymous bool
	// isLakehouse says that the database is the SQL endpoint of a Fabric lakehouse.
	isLakehouse       bool
	opened, idleSince time.Time

	readOnly *readOnly // set by the first probe that finds the database so
	// writerlessAt holds the last tokens after which no write transaction was open.
	writerlessAt invalidation.Tokens
	// expectsWriters says that the last probe had to ask for the open writers.
	expectsWriters bool
}

// sockets dials for the driver, and keeps what it dialled.
type sockets struct {
	net.Dialer
	mu     sync.Mutex
	opened []net.Conn
}

func (s *sockets) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := s.Dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened = append(s.opened, conn)
	return socket.Direct(conn), nil
}

func (s *sockets) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.opened {
		_ = conn.Close()
	}
}

// connect logs in to the backend or to its failover partner.
func connect(ctx context.Context, backend dsn.Backend, database string) (*conn, error) {
	logIn := func(ctx context.Context, server dsn.Backend) (*conn, error) { return connectTo(ctx, server, database) }
	return dsn.Reach(ctx, backend, logIn, func(late *conn) { late.hangUp() })
}

func connectTo(ctx context.Context, backend dsn.Backend, database string) (*conn, error) {
	connector, err := backend.Connector(database)
	if err != nil {
		return nil, err
	}
	dialer := &sockets{Dialer: net.Dialer{KeepAlive: backend.Config.KeepAlive}}
	if connector, ok := connector.(*mssql.Connector); ok {
		connector.Dialer = dialer
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, dialer.close)
	c := &conn{hangUp: dialer.close}
	c.driver, err = connector.Connect(ctx)
	stop()
	if err == nil {
		c.opened = time.Now()
		err = c.introduce(ctx)
	}
	if err != nil {
		dialer.close()
		return nil, fmt.Errorf("the monitor cannot log in to %s: %w", backend, cmp.Or(ctx.Err(), dsn.ExplainTLS(err)))
	}
	return c, nil
}

func (c *conn) introduce(ctx context.Context) error {
	platform, err := Detect(ctx, c)
	if err != nil {
		return err
	}
	c.dialect = platform.dialect()
	r := c.ask(ctx, c, c.setup+";\n"+c.pack(principalSQL+";\n"+c.identity)).one()
	c.login, c.user, c.database, c.server = r.text(), r.text(), r.text(), r.text()
	c.incarnation = c.server
	for _, part := range r.one().row {
		c.incarnation += " " + part.String
		c.anonymous = c.anonymous || !part.Valid
	}
	if c.anonymous {
		c.incarnation += rand.Text()
	}
	if err := r.end(); err != nil || c.lakehouse == "" {
		return err
	}
	r = ask(ctx, c, c.lakehouse)
	c.isLakehouse = r.one().bool()
	return r.end()
}

// grant writes a GRANT statement for this connection's login or user.
func (c *conn) grant(statement string) string {
	return expand(statement, "{login}", tsql.QuoteName(c.login), "{user}", tsql.QuoteName(c.user))
}

// Query runs a batch. Any error breaks the connection, because the driver leaves the rest of a
// failed batch's reply unread.
func (c *conn) Query(ctx context.Context, batch string) ([][]Row, error) {
	return c.queryWith(ctx, batch, nil)
}

// queryWith is Query for a batch that has the parameters @p1, @p2 and so on.
func (c *conn) queryWith(ctx context.Context, batch string, parameters []driver.NamedValue) ([][]Row, error) {
	if c.pool == nil {
		return c.exchange(ctx, batch, parameters)
	}
	return c.pool.query(ctx, c, batch, parameters)
}

func (c *conn) exchange(ctx context.Context, batch string, parameters []driver.NamedValue) ([][]Row, error) {
	stop := context.AfterFunc(ctx, c.hangUp)
	sets, err := c.run(context.WithoutCancel(ctx), batch, parameters)
	if !stop() {
		sets, err = nil, ctx.Err()
	}
	c.broken = c.broken || err != nil
	return sets, err
}

func (c *conn) run(ctx context.Context, batch string, parameters []driver.NamedValue) (sets [][]Row, err error) {
	statement, err := c.driver.Prepare(batch)
	if err != nil {
		return nil, err
	}
	rows, err := statement.(driver.StmtQueryContext).QueryContext(ctx, parameters)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, rows.Close()) }()
	for len(rows.Columns()) > 0 {
		set, err := readSet(rows)
		if err != nil {
			c.hangUp()
			return nil, err
		}
		sets = append(sets, set)
		if rows.(driver.RowsNextResultSet).NextResultSet() != nil {
			break
		}
	}
	return sets, nil
}

var bits = map[bool]string{false: "0", true: "1"}

func readSet(rows driver.Rows) ([]Row, error) {
	var set []Row
	values := make([]driver.Value, len(rows.Columns()))
	for {
		// Only io.EOF itself ends a result set. An error that wraps it is a lost connection.
		if err := rows.Next(values); err == io.EOF { //nolint:errorlint
			return set, nil
		} else if err != nil {
			return nil, err
		}
		row := make(Row, len(values))
		for i, value := range values {
			if bit, ok := value.(bool); ok {
				value = bits[bit]
			}
			if err := row[i].Scan(value); err != nil {
				return nil, err
			}
		}
		set = append(set, row)
	}
}

// serverError returns the number of the error that the server raised, if it raised one.
func serverError(err error) (int32, bool) {
	raised, ok := errors.AsType[mssql.Error](err)
	return raised.Number, ok
}

// denied reports whether the server refused for want of a permission.
func denied(err error) bool {
	const objectDenied, columnDenied, babelfishDenied = 229, 230, 33557097
	n, _ := serverError(err)
	return n == objectDenied || n == columnDenied || n == babelfishDenied
}
