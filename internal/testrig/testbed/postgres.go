package testbed

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// StartPostgres runs a plain PostgreSQL on loopback until the test ends, and returns its
// superuser's URL. It decodes its log, unless the settings, such as "wal_level=replica", say otherwise.
func StartPostgres(t testing.TB, settings ...string) string {
	t.Helper()
	programs := postgresPrograms(t)
	// The folders above t.TempDir are closed to another user.
	data, err := os.MkdirTemp("", "tdscache-postgres-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(data) })
	var prefix []string
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		const nobody = 65534
		must(t, os.Chown(data, nobody, nobody))
		prefix = []string{Tool(t, "setpriv"), fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups"}
	}
	run := func(program string, args ...string) {
		line := slices.Concat(prefix, []string{filepath.Join(programs, program), "--pgdata", data}, args)
		command := exec.Command(line[0], line[1:]...)
		command.Dir = data
		if output, err := command.CombinedOutput(); err != nil {
			log, _ := os.ReadFile(filepath.Join(data, "log"))
			t.Fatalf("%s: %v\n%s%s", program, err, output, log)
		}
	}
	run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync", "--wal-segsize=1")
	port := strconv.Itoa(freePort(t))
	options := "-p " + port + " -h 127.0.0.1 -c unix_socket_directories= -c fsync=off -c autovacuum=off -c wal_level=logical"
	for _, setting := range settings {
		options += " -c " + setting
	}
	run("pg_ctl", "start", "--wait", "--log", filepath.Join(data, "log"), "--options", options)
	t.Cleanup(func() { run("pg_ctl", "stop", "--mode=immediate") })
	return "postgres://postgres@127.0.0.1:" + port + "/postgres?sslmode=disable"
}

// postgresPrograms finds the folder of the server's programs, which Debian keeps off the PATH.
func postgresPrograms(t testing.TB) string {
	t.Helper()
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return filepath.Dir(Tool(t, "initdb"))
}

func freePort(t testing.TB) int {
	t.Helper()
	listener, err := net.Listen("tcp", anyPort)
	must(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// PostgresURL is the URL of Babelfish's PostgreSQL port. Without one the test is skipped.
func (b *Backend) PostgresURL(t testing.TB) string {
	t.Helper()
	address := os.Getenv("TDSCACHE_TEST_POSTGRES")
	if b.Platform != Babelfish || address == "" {
		t.Skip("this needs Babelfish, and the URL of its PostgreSQL port in TDSCACHE_TEST_POSTGRES")
	}
	return address
}

// StreamRole makes the role of docs/change-stream.md until the test ends, and returns its URL.
func (b *Backend) StreamRole(t testing.TB) *url.URL {
	t.Helper()
	address, err := url.Parse(b.PostgresURL(t))
	if err != nil {
		t.Fatal("TDSCACHE_TEST_POSTGRES is not a URL") // the error would repeat the password
	}
	admin, name, password := ConnectPostgres(t, address.String()), unique("tdscache_stream"), rand.Text()
	admin.Exec("CREATE ROLE " + name + " LOGIN REPLICATION PASSWORD '" + password + "'")
	t.Cleanup(func() { admin.Exec("DROP ROLE " + name) })
	address.User = url.UserPassword(name, password)
	return address
}

// Asynchronously returns a batch for Babelfish that commits a write without flushing the log.
func Asynchronously(write string) string {
	return "BEGIN TRAN; SELECT set_config('synchronous_commit', 'off', true); " + write + "; COMMIT"
}

// PostgresConn is one connection in PostgreSQL's own protocol.
type PostgresConn struct {
	t    testing.TB
	conn *pgconn.PgConn
}

// ConnectPostgres logs in until the test ends.
func ConnectPostgres(t testing.TB, address string) *PostgresConn {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return &PostgresConn{t, conn}
}

// Postgres connects to Babelfish's PostgreSQL port, as the test database's dbo and in that schema.
func (b *Backend) Postgres(t testing.TB) *PostgresConn {
	t.Helper()
	c := ConnectPostgres(t, b.PostgresURL(t))
	c.Exec(`SELECT set_config('search_path', quote_ident(n.nspname), false), set_config('role', n.nspname::text, false)
		FROM sys.babelfish_namespace_ext n JOIN sys.babelfish_sysdatabases d USING (dbid)
		WHERE n.orig_name = 'dbo' AND d.name = '` + b.Database + `'`)
	return c
}

// For lends the connection to a subtest.
func (c *PostgresConn) For(t testing.TB) *PostgresConn { return &PostgresConn{t, c.conn} }

// Run sends statements, which form one transaction unless they say otherwise, and returns the last one's rows.
func (c *PostgresConn) Run(statements string) ([][]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), WaitLimit)
	defer cancel()
	results, err := c.conn.Exec(ctx, statements).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	var rows [][]string
	for _, values := range results[len(results)-1].Rows {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = string(value)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// Exec runs each text in turn, expects success, and returns the last one's rows.
func (c *PostgresConn) Exec(texts ...string) (rows [][]string) {
	c.t.Helper()
	for _, text := range texts {
		var err error
		if rows, err = c.Run(text); err != nil {
			c.t.Fatalf("%s: %v", text, err)
		}
	}
	return rows
}

// Value returns a query's first value.
func (c *PostgresConn) Value(query string) string {
	c.t.Helper()
	rows := c.Exec(query)
	if len(rows) == 0 {
		c.t.Fatalf("%s: no rows", query)
	}
	return rows[0][0]
}
