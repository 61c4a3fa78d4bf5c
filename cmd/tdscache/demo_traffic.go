package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
)

// tiles are the queries of a sales dashboard, which is filtered by region. The fabric rules refuse
// the ranking, and only a staleness bound accepts the clock, so the page has advice to give.
var tiles = []string{
	`SELECT SUM(f.amount) AS revenue, COUNT(*) AS orders FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id WHERE s.region = @p1`,
	`SELECT p.category, SUM(f.amount) AS revenue FROM dbo.sales f JOIN dbo.products p ON p.id = f.product_id JOIN dbo.stores s ON s.id = f.store_id ` +
		`WHERE s.region = @p1 GROUP BY p.category ORDER BY p.category`,
	`SELECT YEAR(f.sale_date) AS year, SUM(f.amount) AS revenue FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id ` +
		`WHERE s.region = @p1 GROUP BY YEAR(f.sale_date) ORDER BY YEAR(f.sale_date)`,
	`SELECT s.name, RANK() OVER (ORDER BY SUM(f.amount) DESC) AS place FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id ` +
		`WHERE s.region = @p1 AND f.id <= 100000 GROUP BY s.name ORDER BY s.name`,
	`SELECT COUNT(*) AS orders FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id WHERE s.region = @p1 AND f.id <= 50000 AND f.sale_date < GETDATE()`,
}

var regions = []string{"North", "South", "West"}

const (
	viewers = 2
	// Each pause follows the work, so that a slow machine gets less of it.
	viewPause, notePause, loadPause = time.Second, time.Second, time.Minute

	editNote  = `UPDATE dbo.notes SET body = N'Seen' WHERE id = 1`
	loadSales = `INSERT INTO dbo.sales (id, sale_date, product_id, store_id, customer_id, quantity, amount)
SELECT (SELECT MAX(id) FROM dbo.sales) + id, sale_date, product_id, store_id, customer_id, quantity, amount FROM dbo.sales WHERE id <= 500`
)

// playTraffic has viewers read a dashboard through the proxy while jobs write around it, until ctx ends.
func playTraffic(ctx context.Context, proxyAddress, warehouseDSN string, logger *slog.Logger) {
	proxied, proxiedErr := mssql.NewConnector(fmt.Sprintf(
		"Server=%s;User ID=sa;Password=demo;Database=demo;Encrypt=true;TrustServerCertificate=true;App Name=Sales dashboard", proxyAddress))
	direct, directErr := mssql.NewConnector(warehouseDSN)
	if err := errors.Join(proxiedErr, directErr); err != nil {
		logger.Error("--traffic cannot start", "error", err)
		return
	}
	dashboard, jobs := sql.OpenDB(proxied), sql.OpenDB(direct)
	defer dashboard.Close()
	defer jobs.Close()
	run := func(db *sql.DB, statement string, args ...any) {
		if _, err := db.ExecContext(ctx, statement, args...); err != nil && ctx.Err() == nil {
			logger.Warn("a statement of --traffic failed", "error", err)
		}
	}
	var players sync.WaitGroup
	repeat := func(pause time.Duration, work func()) {
		players.Go(func() {
			for {
				select {
				case <-time.After(pause):
					work()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	run(dashboard, "ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON")
	for range viewers {
		repeat(viewPause, func() {
			region := regions[rand.IntN(len(regions))]
			for _, tile := range tiles {
				run(dashboard, tile, region)
			}
		})
	}
	repeat(notePause, func() { run(jobs, editNote) })
	repeat(loadPause, func() { run(jobs, loadSales) })
	players.Wait()
}
