// Package drivers runs real client programs through the proxy, and compares
// their answers with those that they get directly.
package drivers

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

type driver struct {
	name      string
	run       client
	tls, mars bool
	// uncached is the reason why none of its queries is cached, if so.
	uncached string
	// noPrelogin says that it sends PRELOGIN only for TLS. Babelfish never answers it otherwise.
	noPrelogin bool
	// notOnBabelfish is why it cannot work there even on a direct connection, if so.
	notOnBabelfish string
}

var drivers = []driver{
	{name: "go-mssqldb pooled", run: goPool, tls: true},
	{name: "sqlcmd", run: sqlcmd, tls: true},
	{name: "SqlClient pooled", run: sqlClient("pooled"), tls: true},
	{name: "SqlClient Prepare", run: sqlClient("prepare")},
	{name: "SqlClient MARS", run: sqlClient("mars"), tls: true, mars: true},
	{name: "tedious", run: tedious(), tls: true},
	{name: "tedious prepare", run: tedious("prepare")},
	{name: "tsql", run: tsql},
	{name: "pyodbc", run: python("pyodbc")},
	{name: "pyodbc MARS", run: python("pyodbc", "mars"), mars: true},
	{name: "pymssql", run: python("pymssql")},
	{name: "python-tds", run: python("pytds")},
	{name: "python-tds MARS", run: python("pytds", "mars"), mars: true},
	{name: "PHP PDO", run: pdo},
	{name: "PHP sqlsrv", run: sqlsrv(), tls: true, notOnBabelfish: "sqlsrv takes the unnumbered message of Babelfish's login for an error"},
	{name: "PHP sqlsrv MARS", run: sqlsrv("mars"), tls: true, mars: true},
	{name: "Perl DBI", run: perl},
	{name: "jTDS", run: jtds, uncached: "TDS below 7.2", noPrelogin: true},
	{name: "jTDS TLS", run: jtds, tls: true, uncached: "TDS below 7.2", noPrelogin: true},
	{name: "JDBC largest packets", run: jdbc("packetSize=0"), tls: true},
	{name: "JDBC", run: jdbc(), tls: true},
	{name: "ODBC 18", run: odbc18(), tls: true},
	{name: "ODBC 18 MARS", run: odbc18("mars"), tls: true, mars: true},
}

func TestMissHitWriteMiss(t *testing.T) { runMatrix(t, "fabric", drivers) }

// By default these drivers keep a transaction open.
func TestDefaultConnectionsHitUnderExtendedRules(t *testing.T) {
	runMatrix(t, "extended", []driver{
		{name: "pyodbc", run: python("pyodbc", "defaults")},
		{name: "ODBC 18", run: odbc18("defaults"), tls: true},
		{name: "pymssql", run: python("pymssql", "defaults")},
		{name: "python-tds", run: python("pytds", "defaults")},
	})
}

func runMatrix(t *testing.T, rules string, drivers []driver) {
	backend := testbed.NewBackend(t)
	backend.Sample(t)
	// The proxy reaches the backend itself, since a shim cannot carry MARS.
	proxy := backend.Serve(t, nil, "--min-table-rows", "0", "--rules", rules)
	proxy.Enable(t)
	for _, d := range drivers {
		t.Run(d.name, func(t *testing.T) {
			if d.mars && backend.Platform == testbed.Babelfish {
				t.Skip("Babelfish has no MARS")
			}
			if d.notOnBabelfish != "" && backend.Platform == testbed.Babelfish {
				t.Skip(d.notOnBabelfish)
			}
			if err := backend.Quietly(func() error { return d.round(t, backend, proxy) }); err != nil {
				t.Error(err)
			}
		})
	}
}

// round fails the test for a wrong answer, and returns an error for a wrong mix of hits and misses.
func (d driver) round(t *testing.T, backend *testbed.Backend, proxy *testbed.Proxy) error {
	marker := "id_" + rand.Text()[:8]
	query := "SELECT s.id AS " + marker + ", s.amount, s.sold, s.note FROM dbo.sales AS s JOIN dbo.stores AS t ON t.id = s.store_id"
	filtered := query + " WHERE s.id = 1 OR t.region = @region ORDER BY s.id"
	reads := []step{{SQL: query + " ORDER BY s.id"}, {filtered, "North"}, {filtered, "South"}}

	direct := newPlan(t, backend.Target(), reads)
	through := newPlan(t, backend.Target(proxy.Through), slices.Concat(reads, reads, []step{{SQL: testbed.Raise}}, reads, reads))
	direct.Encrypt, through.Encrypt = d.noPrelogin && backend.Platform == testbed.Babelfish, d.tls

	before := direct.answers(t, d.run(t, direct))
	got := through.answers(t, d.run(t, through))
	after := direct.answers(t, d.run(t, direct))

	if distinct := slices.Compact(slices.Sorted(slices.Values(slices.Concat(before, after)))); len(distinct) != 2*len(reads) || !strings.Contains(before[0], "größe") {
		t.Fatalf("the direct answers should have rows and differ:\n%q\n%q", before, after)
	}
	got = slices.Delete(got, 2*len(reads), 2*len(reads)+1)
	for i, want := range slices.Concat(before, before, after, after) {
		if got[i] != want {
			t.Fatalf("read %d, through the proxy:\n%s\ndirectly:\n%s", i+1, got[i], want)
		}
	}
	if d.uncached != "" {
		return checkUncached(backend.Connect(t, proxy.Through), marker, d.uncached)
	}
	return checkHistory(backend.Connect(t, proxy.Through), marker, "111222111222")
}

// checkHistory compares result_cache_hit of the marked requests, leaving out those that only prepare.
func checkHistory(c *testbed.Conn, marker, want string) error {
	rows := c.Query(`SELECT result_cache_hit, result_cache_reason FROM queryinsights.exec_requests_history
		WHERE CHARINDEX(@p1, command) > 0 ORDER BY submit_time`, marker).Rows()
	var got string
	for _, row := range rows {
		if !strings.Contains(row[1], "sp_prepare") {
			got += row[0]
		}
	}
	if got != want {
		return fmt.Errorf("result_cache_hit is %s, want %s: %q", got, want, rows)
	}
	return nil
}

func checkUncached(c *testbed.Conn, marker, reason string) error {
	rows := c.Query(`SELECT DISTINCT result_cache_hit, result_cache_reason FROM queryinsights.exec_requests_history
		WHERE CHARINDEX(@p1, command) > 0 AND CHARINDEX('sp_prepare', result_cache_reason) = 0`, marker).Rows()
	if len(rows) != 1 || rows[0][0] != "0" || !strings.Contains(rows[0][1], reason) {
		return fmt.Errorf("the history has %q, want only %q", rows, reason)
	}
	return nil
}
