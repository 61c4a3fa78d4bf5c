//go:build linux

package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
	"github.com/tdscache/tdscache/tds"
)

// dayBackend is the server of the working day: the one in TDSCACHE_TEST_BACKEND, or else the warehouse.
type dayBackend struct {
	address string
	link    net.Listener // reaches it over a slow link
	process int          // whose CPU time is the server's; zero if that is not known
	config  msdsn.Config
	master  *tdstest.Conn
	viewers []tdstest.Options
	undo    []string // drops what has been made there
}

var viewerUsers = []string{"ann", "bob", "eve", "joe"}

func (l *lab) openDayBackend() (b *dayBackend, err error) {
	b = &dayBackend{process: *backendProcess}
	dsn := os.Getenv("TDSCACHE_TEST_BACKEND")
	if dsn == "" {
		dsn, b.process = backendDSN(l.warehouse), l.processes[0].Process.Pid
	}
	if b.config, err = msdsn.Parse(dsn); err != nil {
		return nil, errors.New("TDSCACHE_TEST_BACKEND is not a connection string") // The error would repeat the password.
	}
	b.address = net.JoinHostPort(b.config.Host, fmt.Sprint(cmp.Or(b.config.Port, 1433)))
	if b.master, err = tdstest.Connect(b.address, b.admin("master")); err != nil {
		return nil, err
	}
	if b.link, err = startLink(b.address); err != nil {
		return nil, errors.Join(err, b.master.Close())
	}
	for _, user := range viewerUsers {
		viewer := tdstest.Options{User: uniqueName(user), Password: "Pw1-" + rand.Text(), Encryption: tds.TLSLoginOnly}
		if err := b.create("LOGIN", viewer.User, " WITH PASSWORD = '"+viewer.Password+"'"); err != nil {
			return nil, errors.Join(err, b.close())
		}
		b.viewers = append(b.viewers, viewer)
	}
	return b, nil
}

func uniqueName(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:8]) }

func (b *dayBackend) admin(database string) tdstest.Options {
	return tdstest.Options{User: b.config.User, Password: b.config.Password, Database: database, Encryption: tds.TLSLoginOnly}
}

func (b *dayBackend) create(kind, name, options string) error {
	_, err := workday.Run(b.master, "CREATE "+kind+" "+name+options)
	if err == nil {
		b.undo = append(b.undo, "DROP "+kind+" "+name)
	}
	return err
}

// close tries each drop again, because the server takes a moment to notice that sessions have ended.
func (b *dayBackend) close() (failures error) {
	for _, drop := range slices.Backward(b.undo) {
		_, err := workday.Run(b.master, drop)
		for deadline := time.Now().Add(10 * time.Second); err != nil && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
			_, err = workday.Run(b.master, drop)
		}
		failures = errors.Join(failures, err)
	}
	return errors.Join(failures, b.master.Close(), b.link.Close())
}

// newDatabase makes a database with the day's tables, and returns its name and a writer that does not use the link.
func (b *dayBackend) newDatabase(rows int) (name string, writer *tdstest.Conn, err error) {
	name = uniqueName("tdscache")
	if err := b.create("DATABASE", name, ""); err != nil {
		return "", nil, err
	}
	if writer, err = tdstest.Connect(b.address, b.admin(name)); err != nil {
		return "", nil, err
	}
	var setup []string
	for i, user := range viewerUsers {
		setup = append(setup, "CREATE USER "+user+" FOR LOGIN "+b.viewers[i].User)
	}
	setup = append(setup, workday.Schema(rows, viewerUsers...)...)
	// PostgreSQL would otherwise plan without statistics until it gathers them, some time in the day.
	for _, table := range []string{"orders", "visits", "products", "stores"} {
		setup = append(setup, "IF SERVERPROPERTY('Babelfish') IS NOT NULL EXEC ('ANALYZE dbo."+table+"')")
	}
	for _, batch := range setup {
		if _, err := workday.Run(writer, batch); err != nil {
			return "", nil, errors.Join(err, writer.Close())
		}
	}
	return name, writer, nil
}

// monitorDSN is the proxy's --backend, which leads over the link.
func (b *dayBackend) monitorDSN(database string) string {
	params := url.Values{msdsn.Database: {database}}
	for _, name := range []string{msdsn.Encrypt, msdsn.TrustServerCertificate} {
		if value, ok := b.config.Parameters[name]; ok {
			params.Set(name, value)
		}
	}
	dsn := url.URL{Scheme: "sqlserver", Host: b.link.Addr().String(), User: url.UserPassword(b.config.User, b.config.Password), RawQuery: params.Encode()}
	return dsn.String()
}

// linkChangeStream returns the flag for the server in TDSCACHE_TEST_POSTGRES, and the link that it leads over.
func linkChangeStream(postgres string) (flag string, link net.Listener, err error) {
	stream, err := url.Parse(postgres)
	if err != nil {
		return "", nil, errors.New("TDSCACHE_TEST_POSTGRES is not a URL") // The error would repeat the password.
	}
	if link, err = startLink(net.JoinHostPort(stream.Hostname(), cmp.Or(stream.Port(), "5432"))); err != nil {
		return "", nil, err
	}
	stream.Host = link.Addr().String()
	return "--change-stream=" + stream.String(), link, nil
}
