//go:build linux

package tools

import (
	"fmt"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// loadRows reach every store, product and day, so that a load changes every chart.
const loadRows = 1000

// shop is the database of the dashboards.
type shop struct {
	*testbed.Backend
	writer *testbed.Conn
}

func newShop(t *testing.T) *shop {
	b := testbed.NewBackend(t)
	b.Exec(t,
		"CREATE TABLE dbo.stores (id int NOT NULL PRIMARY KEY, region nvarchar(20) NOT NULL)",
		"INSERT INTO dbo.stores SELECT v, CHOOSE(v % 4 + 1, N'North', N'South', N'Süd', N'West') FROM GENERATE_SERIES(1, 20) AS g(v)",
		`CREATE TABLE dbo.sales (id int NOT NULL PRIMARY KEY, store_id int NOT NULL, product_id int NOT NULL, customer_id int NOT NULL,
			quantity int NOT NULL, amount decimal(12, 2) NOT NULL, sold datetime NOT NULL)`,
		loadSales(1, *rows),
		"CREATE TABLE dbo.visits (id int IDENTITY PRIMARY KEY, n int)",
		"CREATE TABLE dbo.drafts (id int IDENTITY PRIMARY KEY, n int)")
	switch b.Platform {
	case testbed.Babelfish:
		// Otherwise autovacuum does this during one of the measurements.
		b.Postgres(t).Exec("VACUUM ANALYZE sales, stores")
	default:
		b.Install(t, testbed.Tracking, "sales", "stores")
	}
	return &shop{b, b.Connect(t)}
}

func loadSales(first, last int) string {
	return fmt.Sprintf(`INSERT INTO dbo.sales SELECT v, v %% 20 + 1, v %% 47 + 1, v / 3, v %% 7 + 1, v %% 997 + 0.25,
		DATEADD(day, v %% 730, CAST('20230101' AS datetime)) FROM GENERATE_SERIES(%d, %d) AS g(v)`, first, last)
}

// serve starts a proxy with a change source that tells tables apart.
func (s *shop) serve(t *testing.T, rules string) *testbed.Proxy {
	flags := []string{"--rules", rules, "--min-table-rows", "0"}
	if s.Platform == testbed.Babelfish {
		flags = append(flags, "--change-stream", s.PostgresURL(t))
	}
	proxy := s.Serve(t, nil, flags...)
	if s.Platform == testbed.Babelfish {
		proxy.AwaitStream(t, 1)
	}
	proxy.Enable(t)
	return proxy
}
