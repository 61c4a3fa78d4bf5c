// Package workday plays a working day for the benchmark and for a test: several logins are
// shown one dashboard again and again, while an unrelated table is written before every
// query and the dashboard's own tables are loaded now and then. No write passes the proxy.
package workday

import (
	"fmt"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

// Schema returns the batches that make the day's tables, with so many rows in each of the
// two large ones, and let the users read them. No table has Change Tracking, and visits is a heap.
func Schema(rows int, users ...string) []string {
	batches := []string{
		`CREATE TABLE dbo.orders (id int PRIMARY KEY, ordered datetime NOT NULL, product_id int NOT NULL, store_id int NOT NULL,
			quantity int NOT NULL, amount decimal(12, 2) NOT NULL);
		CREATE TABLE dbo.visits (id int NOT NULL, store_id int NOT NULL, minutes int NOT NULL);
		CREATE TABLE dbo.products (id int PRIMARY KEY, category nvarchar(30) NOT NULL, price decimal(10, 2) NOT NULL);
		CREATE TABLE dbo.stores (id int PRIMARY KEY, region nvarchar(30) NOT NULL);
		CREATE TABLE dbo.audit_log (id int IDENTITY PRIMARY KEY, event nvarchar(50) NOT NULL)`,
		`INSERT INTO dbo.products SELECT n, CHOOSE(n % 4 + 1, N'Bikes', N'Books', N'Food', N'Toys'), n * 1.25 FROM GENERATE_SERIES(1, 40) AS g(n);
		INSERT INTO dbo.stores SELECT n, CHOOSE(n % 3 + 1, N'North', N'South', N'East') FROM GENERATE_SERIES(1, 20) AS g(n)`,
		insertOrders(1, rows),
		insertVisits(1, rows),
		"CREATE VIEW dbo.large_orders AS SELECT id, store_id, amount FROM dbo.orders WHERE quantity >= 4",
	}
	for _, user := range users {
		for _, object := range []string{"orders", "visits", "products", "stores", "large_orders"} {
			batches = append(batches, fmt.Sprintf("GRANT SELECT ON dbo.%s TO %s", object, user))
		}
	}
	return batches
}

func insertOrders(first, last int) string {
	return fmt.Sprintf(`INSERT INTO dbo.orders SELECT n, DATEADD(day, n %% 730, CAST('20230101' AS datetime)), n %% 40 + 1, n / 7 %% 20 + 1,
		n / 3 %% 5 + 1, n %% 1009 * 0.25 FROM GENERATE_SERIES(%d, %d) AS g(n)`, first, last)
}

func insertVisits(first, last int) string {
	return fmt.Sprintf("INSERT INTO dbo.visits SELECT n, n %% 20 + 1, n %% 47 + 1 FROM GENERATE_SERIES(%d, %d) AS g(n)", first, last)
}

// UnrelatedWrite changes a table that no query reads.
const UnrelatedWrite = "INSERT INTO dbo.audit_log (event) VALUES (N'A page was shown')"

// load returns the day's nth load, counted from 0, and the table that it writes. It changes the answer of every tile on that table.
func load(n, rows int) (table, batch string) {
	const rowsPerLoad = 200
	first := rows + n*rowsPerLoad + 1
	switch n % 3 {
	case 0:
		return "orders", insertOrders(first, first+rowsPerLoad-1)
	case 1:
		return "visits", insertVisits(first, first+rowsPerLoad-1)
	}
	return "products", "UPDATE dbo.products SET price = price + 1"
}

// tile is one query of the dashboard.
type tile struct {
	name, text string
	params     []tds.Param // if there are any, it is sent with sp_executesql
	// tables are those that it reads. They are nil if the rules refuse the query.
	tables []string
	// partition, if set, tells the viewers who share an answer from those who do not.
	partition func(viewer int) int
}

var fabricTiles = []tile{
	{name: "revenue", text: "SELECT SUM(amount) AS revenue, COUNT(*) AS orders FROM dbo.orders", tables: []string{"orders"}},
	{name: "by day", text: "SELECT ordered, COUNT(*) AS orders FROM dbo.orders WHERE quantity > 1 GROUP BY ordered ORDER BY ordered", tables: []string{"orders"}},
	{name: "by region", text: `SELECT s.region, SUM(o.amount) AS revenue FROM dbo.orders o JOIN dbo.stores s ON s.id = o.store_id
		GROUP BY s.region ORDER BY s.region`, tables: []string{"orders", "stores"}},
	{name: "at list price", text: `SELECT p.category, SUM(o.quantity * p.price) AS worth FROM dbo.orders o JOIN dbo.products p ON p.id = o.product_id
		GROUP BY p.category ORDER BY p.category`, tables: []string{"orders", "products"}},
	{name: "large orders", text: "SELECT store_id, COUNT(*) AS orders FROM dbo.large_orders GROUP BY store_id ORDER BY store_id", tables: []string{"orders"}},
	{name: "one basket size", text: "SELECT product_id, SUM(amount) AS revenue FROM dbo.orders WHERE quantity = @quantity GROUP BY product_id ORDER BY product_id",
		params: []tds.Param{tdstest.Param("@quantity", tds.Int(2))}, tables: []string{"orders"}},
	{name: "visits", text: "SELECT COUNT(*) AS visits, SUM(minutes) AS minutes FROM dbo.visits", tables: []string{"visits"}},
	{name: "visits by region", text: `SELECT s.region, COUNT(*) AS visits FROM dbo.visits v JOIN dbo.stores s ON s.id = v.store_id
		GROUP BY s.region ORDER BY s.region`, tables: []string{"visits", "stores"}},
	{name: "the store filter", text: "SELECT id, region FROM dbo.stores ORDER BY id"},
	{name: "overdue", text: "SELECT COUNT(*) AS overdue FROM dbo.orders WHERE id <= 500 AND ordered < GETDATE()"},
}
