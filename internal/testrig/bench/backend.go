//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/tdscache/tdscache/internal/testrig/cputime"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
	"github.com/tdscache/tdscache/tds"
)

// backend is the server in TDSCACHE_TEST_BACKEND, or else the warehouse.
type backend struct {
	near, far endpoints // directly, and over the link
	link      *link
	process   int // whose CPU time is the server's; zero if that is not known
	config    msdsn.Config
	master    *tdstest.Conn
	viewers   []tdstest.Options
	undo      []string // drops what has been made there

	// These are set by share.
	database  string
	writer    *tdstest.Conn
	writesCPU float64 // the cores that the unrelated writes alone keep busy

	busy bool // whether those writes are running
}

// endpoints are a server's address, and the URL for --change-stream if it has one.
type endpoints struct{ address, stream string }

// largeRows passes the default of --min-table-rows, so that the proxy can run with its defaults.
const largeRows = 110_000

var viewerUsers = []string{"ann", "bob", "eve", "joe"}

func (l *lab) openBackend() (err error) {
	b, dsn := &backend{process: *backendProcess, link: newLink()}, realServer
	if realServer == "" {
		dsn, b.process = backendDSN(l.warehouse), l.processes[0].Process.Pid
	} else {
		b.near.stream = os.Getenv("TDSCACHE_TEST_POSTGRES")
	}
	if b.process != 0 && cputime.Of(b.process) == 0 {
		return fmt.Errorf("-backend-pid: there is no process %d", b.process)
	}
	b.config, err = msdsn.Parse(dsn)
	if err != nil {
		return errors.New("TDSCACHE_TEST_BACKEND is not a connection string") // The error would repeat the password.
	}
	b.near.address = net.JoinHostPort(b.config.Host, fmt.Sprint(cmp.Or(b.config.Port, 1433)))
	b.master, err = tdstest.Connect(b.near.address, b.admin("master"))
	if err != nil {
		return err
	}
	l.backend = b
	for _, user := range viewerUsers {
		viewer := tdstest.Options{User: uniqueName(user), Password: "Pw1-" + rand.Text(), Encryption: tds.TLSLoginOnly}
		err := b.create("LOGIN", viewer.User, " WITH PASSWORD = '"+viewer.Password+"'")
		if err != nil {
			return err
		}
		b.viewers = append(b.viewers, viewer)
	}
	return b.openLink()
}

func (b *backend) openLink() (err error) {
	b.far.address, err = b.link.to(b.near.address)
	if err != nil || b.near.stream == "" {
		return err
	}
	stream, err := url.Parse(b.near.stream)
	if err != nil {
		return errors.New("TDSCACHE_TEST_POSTGRES is not a URL") // The error would repeat the password.
	}
	stream.Host, err = b.link.to(net.JoinHostPort(stream.Hostname(), cmp.Or(stream.Port(), "5432")))
	b.far.stream = stream.String()
	return err
}

func uniqueName(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:8]) }

func (b *backend) admin(database string) tdstest.Options {
	return tdstest.Options{User: b.config.User, Password: b.config.Password, Database: database, Encryption: tds.TLSLoginOnly}
}

func (b *backend) create(kind, name, options string) error {
	_, err := workday.Run(b.master, "CREATE "+kind+" "+name+options)
	if err == nil {
		b.undo = append(b.undo, "DROP "+kind+" "+name)
	}
	return err
}

// close tries each drop again, because the server takes a moment to notice that sessions have ended.
func (b *backend) close() (failures error) {
	b.link.close()
	if b.writer != nil {
		failures = b.writer.Close()
	}
	for _, drop := range slices.Backward(b.undo) {
		_, err := workday.Run(b.master, drop)
		for deadline := time.Now().Add(10 * time.Second); err != nil && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
			_, err = workday.Run(b.master, drop)
		}
		failures = errors.Join(failures, err)
	}
	return errors.Join(failures, b.master.Close())
}

// newDatabase makes a database with the day's tables, and returns its name and a writer that does not use the link.
func (b *backend) newDatabase() (name string, writer *tdstest.Conn, err error) {
	name = uniqueName("tdscache")
	err = b.create("DATABASE", name, "")
	if err != nil {
		return "", nil, err
	}
	writer, err = tdstest.Connect(b.near.address, b.admin(name))
	if err != nil {
		return "", nil, err
	}
	var setup []string
	for i, user := range viewerUsers {
		setup = append(setup, "CREATE USER "+user+" FOR LOGIN "+b.viewers[i].User)
	}
	setup = append(setup, workday.Schema(largeRows, viewerUsers...)...)
	for _, batch := range setup {
		if _, err := workday.Run(writer, batch); err != nil {
			return "", nil, errors.Join(err, writer.Close())
		}
	}
	if err := b.analyze(name); err != nil {
		return "", nil, errors.Join(err, writer.Close())
	}
	return name, writer, nil
}

// analyze keeps PostgreSQL from planning without statistics until it gathers them, some time in
// the day. Babelfish has no statement for that, so it needs PostgreSQL's own port.
func (b *backend) analyze(database string) error {
	if b.near.stream == "" {
		return nil
	}
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, b.near.stream)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, `SELECT set_config('search_path', quote_ident(n.nspname), false)
		FROM sys.babelfish_namespace_ext n JOIN sys.babelfish_sysdatabases d USING (dbid) WHERE n.orig_name = 'dbo' AND d.name = '`+database+`';
		ANALYZE orders, visits, products, stores`).ReadAll()
	return errors.Join(err, conn.Close(ctx))
}

// monitorDSN is the proxy's --backend.
func (b *backend) monitorDSN(address, database string) string {
	params := url.Values{msdsn.Database: {database}}
	for _, name := range []string{msdsn.Encrypt, msdsn.TrustServerCertificate} {
		if value, ok := b.config.Parameters[name]; ok {
			params.Set(name, value)
		}
	}
	dsn := url.URL{Scheme: "sqlserver", Host: address, User: url.UserPassword(b.config.User, b.config.Password), RawQuery: params.Encode()}
	return dsn.String()
}
