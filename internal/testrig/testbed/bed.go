// Package testbed runs the real tdscache binary for tests, in front of the
// embedded warehouse or of the server that TDSCACHE_TEST_BACKEND names.
//
//	func TestMain(m *testing.M) { testbed.Main(m) }
//
//	func TestWrite(t *testing.T) {
//		s := testbed.New(t).Session(t)
//		s.Warm(testbed.Total) // a miss, then a hit
//		s.Direct.Exec(testbed.Raise)
//		s.Miss(testbed.Total)
//	}
//
// On a real server any write can void another test's entries, so no test calls
// t.Parallel, and several packages need go test -p 1.
package testbed

import (
	"slices"
	"testing"
)

// Statements on the tables that Backend.Sample creates.
const (
	// Total reads dbo.sales alone.
	Total = "SELECT SUM(amount) AS total, COUNT(*) AS n FROM dbo.sales"
	// Raise changes what Total returns, each time it runs.
	Raise = "UPDATE dbo.sales SET amount = amount + 1 WHERE id = 1"
	// Stores reads dbo.stores alone.
	Stores = "SELECT id, region FROM dbo.stores ORDER BY id"
)

// Bed is what most tests need: the sample tables, and a proxy with caching on
// that reaches them through a shim.
type Bed struct {
	*Backend
	*Proxy
	Shim *Shim
}

// New starts a Bed. The flags are added to those of tdscache serve.
func New(t testing.TB, flags ...string) *Bed {
	t.Helper()
	b := NewBackend(t)
	b.Sample(t)
	return b.Bed(t, flags...)
}

// Bed puts another shim and proxy in front of b. Tables of any size qualify.
func (b *Backend) Bed(t testing.TB, flags ...string) *Bed {
	t.Helper()
	shim := NewShim(t, b.Addr())
	p := b.Serve(t, shim.Route, slices.Concat([]string{"--min-table-rows", "0"}, flags)...)
	p.Enable(t)
	return &Bed{b, p, shim}
}

// Sample creates dbo.stores with 3 rows and dbo.sales with 20.
func (b *Backend) Sample(t testing.TB) {
	t.Helper()
	b.Exec(t,
		"CREATE TABLE dbo.stores (id int NOT NULL PRIMARY KEY, region varchar(20) NOT NULL)",
		"INSERT INTO dbo.stores (id, region) VALUES (1, 'North'), (2, 'South'), (3, 'Far  East')",
		`CREATE TABLE dbo.sales (id int NOT NULL PRIMARY KEY, store_id int NOT NULL, amount decimal(12, 2) NOT NULL,
			sold datetime NOT NULL, note nvarchar(40) NULL)`,
		`INSERT INTO dbo.sales (id, store_id, amount, sold, note)
			SELECT v, v % 3 + 1, v * 10, DATEADD(day, v, CAST('20240101' AS datetime)), N'größe' FROM GENERATE_SERIES(1, 20) AS g(v)`)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
