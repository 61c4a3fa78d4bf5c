package demo

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
)

func start(t testing.TB, salesRows int) *Server {
	t.Helper()
	srv, err := Start(t.Context(), Options{SalesRows: salesRows})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := srv.Close(); err != nil {
			t.Error(err)
		}
	})
	return srv
}

func pool(t testing.TB, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlserver", dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// tester is one session.
type tester struct {
	t testing.TB
	*sql.Conn
}

func connectTo(t testing.TB, dsn string) tester {
	t.Helper()
	conn, err := pool(t, dsn).Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return tester{t, conn}
}

func connect(t testing.TB, srv *Server) tester {
	t.Helper()
	return connectTo(t, srv.DSN())
}

func dsnAs(srv *Server, login, password string) string {
	return strings.Replace(srv.DSN(), "sa:demo", login+":"+password, 1)
}

// newAnn makes the login ann with a user in the database demo, and connects as it.
func (c tester) newAnn(srv *Server) tester {
	c.t.Helper()
	c.do("CREATE LOGIN ann WITH PASSWORD = 'secret'; CREATE USER ann FOR LOGIN ann")
	return connectTo(c.t, dsnAs(srv, "ann", "secret"))
}

// ask spells an answer with commas between values, semicolons between rows and bars between result sets, or as "error N".
func (c tester) ask(query string, args ...any) string {
	answer, err := c.try(context.Background(), query, args...)
	if failure, ok := errors.AsType[mssql.Error](err); ok {
		return fmt.Sprint("error ", failure.Number, " ", failure.Message)
	}
	if err != nil {
		return "error " + err.Error()
	}
	return answer
}

func (c tester) try(ctx context.Context, query string, args ...any) (string, error) {
	rows, err := c.QueryContext(ctx, query, args...)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var sets []string
	for more := true; more; more = rows.NextResultSet() {
		var lines []string
		for rows.Next() {
			line, err := spellRow(rows)
			if err != nil {
				return "", err
			}
			lines = append(lines, line)
		}
		sets = append(sets, strings.Join(lines, ";"))
	}
	return strings.Join(sets, "|"), rows.Err()
}

func spellRow(rows *sql.Rows) (string, error) {
	names, err := rows.Columns()
	if err != nil {
		return "", err
	}
	targets := make([]any, len(names))
	for i := range targets {
		targets[i] = &sql.NullString{}
	}
	err = rows.Scan(targets...)
	for i, target := range targets {
		if names[i] = "NULL"; target.(*sql.NullString).Valid {
			names[i] = target.(*sql.NullString).String
		}
	}
	return strings.Join(names, ","), err
}

// do runs each batch, which must succeed.
func (c tester) do(batches ...string) {
	c.t.Helper()
	for _, batch := range batches {
		if _, err := c.ExecContext(context.Background(), batch); err != nil {
			c.t.Fatalf("%s: %v", batch, err)
		}
	}
}

func (c tester) want(query, want string, args ...any) {
	c.t.Helper()
	if got := c.ask(query, args...); got != want {
		c.t.Errorf("%s\n got %s\nwant %s", query, got, want)
	}
}

// fails checks the number of a batch's last error.
func (c tester) fails(batch string, number int32) {
	c.t.Helper()
	if _, err := c.ExecContext(context.Background(), batch); errorNumber(err) != number {
		c.t.Errorf("%s\n got error %d (%v)\nwant error %d", batch, errorNumber(err), err, number)
	}
}

func errorNumber(err error) int32 {
	failure, _ := errors.AsType[mssql.Error](err)
	return failure.Number
}

// awaits asks until the answer comes, for what another session does in its own time.
func (c tester) awaits(query, want string) {
	c.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); c.ask(query) != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("%s\n got %s\nwant %s", query, c.ask(query), want)
		}
	}
}
