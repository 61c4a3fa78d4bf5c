// Package extended tests --rules extended on the real binary: each rule's
// boundary, replays of BI tools, and random traffic.
package extended

import (
	"slices"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	fabric   = "--rules=fabric"
	extended = "--rules=extended"
)

// newBed has the sample tables and the given objects, under the extended rules.
func newBed(t *testing.T, objects []string, flags ...string) *testbed.Bed {
	t.Helper()
	b := testbed.NewBackend(t)
	b.Sample(t)
	b.Exec(t, objects...)
	return b.Bed(t, slices.Concat([]string{extended}, flags)...)
}

// scratchSource is a source that temporary tables and table variables do not
// disturb. On Babelfish they move the snapshot, and so void every entry.
func scratchSource(b *testbed.Backend) testbed.Source {
	if b.Platform == testbed.Babelfish {
		return testbed.Traffic
	}
	return testbed.Auto
}

// newStar makes the demo's star schema, with fewer rows.
func newStar(t *testing.T) *testbed.Backend {
	t.Helper()
	b := testbed.NewBackend(t)
	b.Exec(t, `
CREATE TABLE dbo.sales (id int PRIMARY KEY, sale_date date NOT NULL, product_id int NOT NULL, store_id int NOT NULL,
	customer_id int NOT NULL, quantity int NOT NULL, amount decimal(12, 2) NOT NULL);
CREATE TABLE dbo.products (id int PRIMARY KEY, name nvarchar(50) NOT NULL, category nvarchar(30) NOT NULL, price decimal(10, 2) NOT NULL);
CREATE TABLE dbo.stores (id int PRIMARY KEY, name nvarchar(50) NOT NULL, region nvarchar(30) NOT NULL);
CREATE TABLE dbo.customers (id int PRIMARY KEY, name nvarchar(50) NOT NULL, segment nvarchar(30) NOT NULL);
CREATE TABLE dbo.dates (date date PRIMARY KEY, year int NOT NULL, quarter int NOT NULL, month int NOT NULL, day int NOT NULL)`, `
INSERT INTO dbo.products SELECT n, CONCAT(N'Product ', n), CHOOSE(n % 4 + 1, N'Bikes', N'Books', N'Food', N'Toys'), n * 1.25
	FROM GENERATE_SERIES(1, 12) AS g(n);
INSERT INTO dbo.stores SELECT n, CONCAT(N'Store ', n), CHOOSE(n % 3 + 1, N'North', N'South', N'East') FROM GENERATE_SERIES(1, 7) AS g(n);
INSERT INTO dbo.customers SELECT n, CONCAT(N'Customer ', n), CHOOSE(n % 3 + 1, N'Consumer', N'Business', N'Public')
	FROM GENERATE_SERIES(1, 23) AS g(n);
INSERT INTO dbo.dates SELECT d, YEAR(d), DATEPART(quarter, d), MONTH(d), DAY(d)
	FROM (SELECT DATEADD(day, n * 11, CAST('20230101' AS date)) AS d FROM GENERATE_SERIES(0, 96) AS g(n)) AS days;
INSERT INTO dbo.sales SELECT n, DATEADD(day, n % 97 * 11, CAST('20230101' AS date)), n % 12 + 1, n % 7 + 1, n % 23 + 1, n % 5 + 1, n * 37 % 1009 * 0.25
	FROM GENERATE_SERIES(1, 300) AS g(n)`)
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}
