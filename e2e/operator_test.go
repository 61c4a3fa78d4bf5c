package e2e

import (
	"fmt"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestInvalidateAfterALoad(t *testing.T) {
	const viewed = "SELECT SUM(amount) AS total FROM dbo.v"
	bed := testbed.New(t, testbed.Traffic.Flag())
	s := bed.Session(t)
	s.Exec("CREATE VIEW dbo.v AS SELECT amount FROM dbo.sales")
	s.Warm(stores)
	for _, table := range []string{"dbo.sales", "[DBO].[Sales]", "sales"} {
		changes(t, s, viewed, func() {
			s.Direct.Exec(raise)
			bed.Post(t, "/api/invalidate", fmt.Sprintf(`{"database":%q,"tables":[%q]}`, bed.Database, table))
		})
		s.Hit(stores)
	}
	bed.Post(t, "/api/invalidate", fmt.Sprintf(`{"database":%q}`, bed.Database))
	s.Miss(stores)
	s.Recorded(testbed.Created, eligibility.Invalidated)
	s.Warm(viewed)
}

func TestInvalidateDuringAFill(t *testing.T) {
	bed := testbed.New(t, testbed.Traffic.Flag())
	s := bed.Session(t)
	reply := bed.Shim.HoldReply(t, testbed.Marked("AS total"))
	fill := s.Go(t.Context(), total)
	reply.Wait()
	s.Direct.Exec(raise)
	bed.Post(t, "/api/invalidate", fmt.Sprintf(`{"database":%q,"tables":["dbo.sales"]}`, bed.Database))
	reply.Release()
	must(t, (<-fill).Err)
	s.Warm(total)
}

func TestBypassSwitch(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		s := bed.Session(t)
		s.Warm(total)
		bed.Post(t, "/api/bypass", `{"bypass":true}`)
		s.Uncached(eligibility.BypassSwitch, total)
		s.Exec(raise) // must still be noticed
		bed.Post(t, "/api/bypass", `{"bypass":false}`)
		s.Warm(total)
	})
}

func TestConfigFile(t *testing.T) {
	const ranked = "SELECT id, ROW_NUMBER() OVER (ORDER BY id) AS n FROM dbo.sales ORDER BY id"
	b := testbed.NewBackend(t)
	b.Sample(t)
	other := b.NewDatabase(t)
	b.Connect(t, testbed.With("database", other)).Exec("CREATE TABLE dbo.sales (id int NOT NULL)", "CREATE TABLE dbo.stores (id int NOT NULL, region varchar(20))")
	b.Exec(t, "CREATE VIEW dbo.regions AS SELECT region FROM dbo.stores")
	loader := b.NewLogin(t, "loader")
	b.Exec(t, "GRANT SELECT, UPDATE ON dbo.sales TO loader")
	p := b.Serve(t, nil, "--config", writeFile(t, "tdscache.yaml", fmt.Sprintf(`
min-table-rows: 0
exclude-logins: [%s]
exclude-applications:
  - Nightly Load
databases:
  %s:
    changes: proxy
    exclude-tables: [dbo.stores]
  %s:
    rules: extended
    max-staleness: 1h
`, loader.Name, b.Database, other)))
	here, there := p.Session(t), p.Session(t, testbed.With("database", other))
	here.Exec(turnOn)
	there.Exec(turnOn)

	here.Uncached(eligibility.WindowFunction, ranked)
	here.Uncached(eligibility.Excluded, stores)
	here.Uncached(eligibility.Excluded, "SELECT COUNT(*) AS n FROM dbo.regions")
	for _, excluded := range []testbed.Option{testbed.As(loader), testbed.With("app name", "nightly load")} {
		s := p.Session(t, excluded)
		changes(t, here, total, func() {
			s.Uncached(eligibility.Excluded, total)
			s.Exec(raise) // an excluded session's writes still count
		})
	}

	there.Warm(stores)
	there.Warm(ranked)
	there.Direct.Exec("INSERT INTO dbo.sales (id) VALUES (1)")
	equal(t, "a hit within the database's own staleness", there.Query(ranked).Hit, true)
	here.Direct.Exec(raise)
	equal(t, "a hit under the database's own source", here.Query(total).Hit, true)
}
