package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/tdscache/tdscache/internal/demo"
)

type demoCommand struct {
	BackendListen string     `default:"127.0.0.1:14331" help:"Where the warehouse itself listens (database demo, login sa, password demo)."`
	SalesRows     uint32     `default:"1000000" help:"Rows in dbo.sales."`
	Traffic       bool       `help:"Play a small dashboard and its loads, so that the status page has something to show."`
	Proxy         proxyFlags `embed:""`
}

func (c *demoCommand) Run(in *invocation) error {
	defer in.hearHangups()()
	if err := c.Proxy.defaultDataDir("demo"); err != nil {
		return err
	}
	ports, err := c.Proxy.listen()
	if err != nil {
		return err
	}
	defer ports.close()
	logger := c.Proxy.logger(in)
	warehouse, err := demo.Start(in.ctx, demo.Options{
		Listen:    c.BackendListen,
		SalesRows: int(c.SalesRows),
		Logger:    logger,
		Progress: func(done, total int) {
			fmt.Fprintf(in.stdout, "\rGenerating dbo.sales: %s of %s rows", humanize.Comma(int64(done)), humanize.Comma(int64(total)))
		},
	})
	if err != nil {
		return fmt.Errorf("starting the warehouse (--backend-listen): %w", err)
	}
	defer warehouse.Close()
	fmt.Fprintf(in.stdout, "\nThe warehouse is listening on %s\n", warehouse.Addr())
	var traffic sync.WaitGroup
	defer traffic.Wait()
	ctx, stop := context.WithCancel(in.ctx)
	defer stop()
	return c.Proxy.serve(in, ports, warehouse.DSN(), func() {
		fmt.Fprintf(in.stdout, demoHints, sqlcmdAddress(ports.tds))
		if c.Traffic {
			fmt.Fprintln(in.stdout, "Caching is being turned on for two viewers of a dashboard. dbo.sales is loaded every minute.")
			traffic.Go(func() { playTraffic(ctx, sqlcmdAddress(ports.tds), warehouse.DSN(), logger) })
		}
	})
}

const demoHints = `
Connect from another terminal:

  sqlcmd -S %s -U sa -P demo -d demo -C -I

Turn caching on, run a query twice, and see what the cache did:

  ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON;
  GO
  SELECT s.region, SUM(f.amount) AS total FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id GROUP BY s.region ORDER BY s.region;
  GO 2
  SELECT result_cache_hit, LEFT(command, 40) AS command, LEFT(result_cache_reason, 60) AS reason FROM queryinsights.exec_requests_history ORDER BY submit_time DESC;
  GO

`
