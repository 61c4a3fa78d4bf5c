package testbed

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/tdscache/tdscache/internal/demo"
)

// Backend is an empty database of the test's own.
type Backend struct {
	Platform Platform
	Database string
	// Warehouse is the embedded server, or nil if there is none in this process.
	Warehouse *demo.Server

	admin             Target
	databases, logins []string // to drop
	drift             drift
}

// Login is a login and its user in the test's database.
type Login struct{ Name, User, Password string }

// NewBackend makes a database on the server that TDSCACHE_TEST_BACKEND names, or else on a new embedded one.
func NewBackend(t testing.TB) *Backend {
	t.Helper()
	dsn := os.Getenv("TDSCACHE_TEST_BACKEND")
	if dsn == "" {
		return NewEmbedded(t)
	}
	b := &Backend{Platform: SQLServer, Database: "master", admin: parseAdmin(t, dsn)}
	master := b.Connect(t)
	if master.Value("SELECT CAST(SERVERPROPERTY('Babelfish') AS nvarchar(10))") == "1" {
		b.Platform, b.drift.conn = Babelfish, b.Connect(t)
	}
	t.Cleanup(func() { b.dropAll(master) })
	b.Database = b.NewDatabase(t)
	return b
}

// NewEmbedded is NewBackend for a test that needs a server of its own.
func NewEmbedded(t testing.TB) *Backend {
	t.Helper()
	b := &Backend{Platform: Embedded, Database: "master"}
	b.startWarehouse(t, anyPort)
	t.Cleanup(func() { b.Warehouse.Close() })
	b.Database = b.NewDatabase(t)
	return b
}

func (b *Backend) startWarehouse(t testing.TB, listen string) {
	t.Helper()
	server, err := demo.Start(context.Background(), demo.Options{Listen: listen, SalesRows: 1, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	b.Warehouse, b.admin = server, demoAdmin(server.Addr().String())
}

// Reincarnate replaces the embedded server with a new one at the same address.
// The database is there again, empty, and every counter starts over.
func (b *Backend) Reincarnate(t testing.TB) {
	t.Helper()
	b.Warehouse.Close()
	b.startWarehouse(t, b.Addr())
	b.createDatabase(t, b.Database)
}

func demoAdmin(addr string) Target {
	return Target{Addr: addr, User: "sa", Password: "demo", Params: url.Values{}}
}

func parseAdmin(t testing.TB, dsn string) Target {
	t.Helper()
	config, err := msdsn.Parse(dsn)
	if err != nil {
		t.Fatal("TDSCACHE_TEST_BACKEND is not a connection string") // the error would repeat the password
	}
	admin := Target{Addr: net.JoinHostPort(config.Host, fmt.Sprint(cmp.Or(config.Port, 1433))), User: config.User, Password: config.Password, Params: url.Values{}}
	for _, name := range []string{msdsn.Encrypt, msdsn.TrustServerCertificate} {
		if value, ok := config.Parameters[name]; ok {
			admin.Params.Set(name, value)
		}
	}
	return admin
}

// Addr is where the server listens.
func (b *Backend) Addr() string { return b.admin.Addr }

func unique(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:8]) }

// NewDatabase makes a further empty database, and returns its name.
func (b *Backend) NewDatabase(t testing.TB) string {
	t.Helper()
	name := unique("tdscache")
	b.databases = append(b.databases, name)
	b.createDatabase(t, name)
	return name
}

func (b *Backend) createDatabase(t testing.TB, name string) {
	t.Helper()
	master := b.Connect(t, With("database", "master"))
	defer master.Close()
	master.Exec("CREATE DATABASE " + name)
	if b.Platform == SQLServer {
		// Tests read a table while a write to it is open, which blocks without this.
		master.Exec("ALTER DATABASE " + name + " SET READ_COMMITTED_SNAPSHOT ON")
	}
}

// NewLogin makes a login whose user has the given name and no rights.
func (b *Backend) NewLogin(t testing.TB, user string) Login {
	t.Helper()
	login := Login{Name: unique(user), User: user, Password: "Pw1-" + rand.Text()}
	b.logins = append(b.logins, login.Name)
	b.Exec(t, fmt.Sprintf("CREATE LOGIN %s WITH PASSWORD = '%s'", login.Name, login.Password),
		fmt.Sprintf("CREATE USER %s FOR LOGIN %s", user, login.Name))
	return login
}

// Exec runs batches as the administrator, around every proxy.
func (b *Backend) Exec(t testing.TB, batches ...string) {
	t.Helper()
	c := b.Connect(t)
	defer c.Close()
	c.Exec(batches...)
}

// dropAll tries again, because the server takes a moment to notice that the killed proxy's sessions are gone.
func (b *Backend) dropAll(master *Conn) {
	var drops []string
	for _, name := range b.databases {
		drops = append(drops, "DROP DATABASE IF EXISTS "+name)
	}
	for _, name := range b.logins {
		drops = append(drops, "DROP LOGIN "+name)
	}
	for _, drop := range drops {
		Eventually(master.t, drop, func() bool { return master.Run(drop).Err == nil })
	}
}
