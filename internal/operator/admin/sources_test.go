package admin

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/invalidation"
)

// replace has the shim put a shorter text in the place of another.
func replace(shim *testbed.Shim, old, replacement string) (undo func()) {
	return shim.OnRequest(func(r *testbed.Request) { r.Replace(old, fmt.Sprintf("%-*s", len(old), replacement)) })
}

// asFabric makes the demo give Fabric's answers to the questions that tell the platforms apart.
func asFabric(t *testing.T, b *testbed.Backend, edition string) testbed.Option {
	shim := testbed.NewShim(t, b.Addr())
	replace(shim, "SERVERPROPERTY('EngineEdition')", "11")
	replace(shim, "DATABASEPROPERTYEX(DB_NAME(), 'Edition')", "'"+edition+"'")
	return shim.Route
}

func TestVerdictNamesTheTablesAndTheCure(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	b.Exec(t, "SELECT id INTO dbo.keyless FROM dbo.sales")
	shim, writer := testbed.NewShim(t, b.Addr()), b.Connect(t)
	shim.OnRequest(func(r *testbed.Request) {
		if r.Contains("delayed_durability") {
			writer.Run("UPDATE dbo.stores SET region = 'x'")
		}
	})
	verdicts := check(t, backendOf(t, b, shim.Route), b.Database, CheckOptions{}).Verdicts
	equal(t, "verdicts with counters", verdicts, []Verdict{{Text: "expect hits on every table above, until that table itself is written"}})

	replace(shim, "u.database_id = 2", "u.database_id = 0")
	var out strings.Builder
	must(t, Check(t.Context(), backendOf(t, b, shim.Route), CheckOptions{Databases: []string{b.Database}, Proxy: under(invalidation.Auto)}, &out))
	contains(t, out.String(), "Verdict: expect no hits on these 2 tables: the database is written at least every ",
		"Why [dbo].[keyless], [dbo].[sales]: the counters are not proven for any table (UPDATE: the counters missed a write)",
		"tdscache track --backend DSN --database '"+b.Database+"' '[dbo].[sales]'", "--version-table --database '"+b.Database+"' '[dbo].[keyless]'")
}

func TestARecordedProofStandsInForTemporaryTables(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	shim, folder := testbed.NewShim(t, b.Addr()), t.TempDir()
	replace(shim, "u.database_id = 2", "u.database_id = 0")
	backend := backendOf(t, b, shim.Route)
	settings := under(invalidation.Auto)
	settings.DataDir = folder
	follows := func(when, want string) {
		t.Helper()
		equal(t, "sources "+when, sources(check(t, backend, b.Database, CheckOptions{Proxy: settings})), []string{"[dbo].[sales] " + want})
	}
	follows("without a proof", "log")
	check(t, backend, b.Database, CheckOptions{Proxy: settings, Prove: true})
	follows("after the proof", "counters")
	b.Warehouse.ClearUsage()
	follows("while no usage statistics are kept", "log")
	b.Exec(t, testbed.Raise)

	mend := replace(shim, "u.database_id = DB_ID()", "u.database_id = 0")
	err := Check(t.Context(), backend, CheckOptions{Databases: []string{b.Database}, Proxy: settings, Prove: true}, &strings.Builder{})
	equal(t, "the second proof fails", errors.Is(err, ErrMissed), true)
	mend()
	follows("after a proof has failed", "log")
	equal(t, "leftovers", b.Connect(t).Value(leftovers), "0")
}

func TestTrackExpandsViews(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	b.Exec(t, "CREATE TABLE dbo.unread (id int)", "CREATE VIEW dbo.inner_view AS SELECT store_id FROM dbo.sales",
		"CREATE VIEW dbo.report AS SELECT region FROM dbo.inner_view JOIN dbo.stores ON id = store_id")
	_, do, _ := track(t, leastPrivilege(t, b), TrackOptions{Database: b.Database, Tables: []string{"Report", "sales"}, VersionTable: true})
	b.Exec(t, do...)
	listed := b.Connect(t).Query("SELECT table_name FROM tdscache.table_versions ORDER BY table_name").Rows()
	equal(t, "listed tables", fmt.Sprint(listed), "[[sales] [stores]]")
}

func TestTrackGivesATableWithTextAVersionTable(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Exec(t, "CREATE TABLE dbo.t (id int NOT NULL PRIMARY KEY, body ntext NULL)")
	if text, _, _ := track(t, backendOf(t, b), TrackOptions{Tables: []string{"t"}}); strings.Contains(text, "ENABLE CHANGE_TRACKING") || !strings.Contains(text, versionTable) {
		t.Errorf("script:\n%s", text)
	}
}

func TestOnFabricAJobInsertsItsVersion(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	backend := backendOf(t, b, asFabric(t, b, "DataWarehouse"))
	text, do, _ := track(t, backend, TrackOptions{Tables: []string{"sales"}})
	_, raise, _ := strings.Cut(text, "in the same transaction:\n-- ")
	if !strings.HasPrefix(raise, "INSERT INTO "+versionTable) {
		t.Errorf("script:\n%s", text)
	}
	b.Exec(t, do...)
	noticed := 0
	for _, proof := range check(t, backend, b.Database, CheckOptions{Prove: true}).Proofs {
		for _, trial := range proof.Trials {
			if trial.Outcome == Noticed {
				noticed++
			}
		}
	}
	equal(t, "changes that the version table noticed", noticed, 7)
}

func TestALakehouseIsFollowedOnlyByTheProxyWithATTL(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	b.Install(t, testbed.VersionTable, "sales")
	backend := backendOf(t, b, asFabric(t, b, "LakeWarehouse"))
	for _, c := range []struct {
		source invalidation.Source
		ttl    bool
		want   string
	}{{invalidation.Auto, true, ""}, {invalidation.VersionTable, true, ""}, {invalidation.Proxy, false, ""}, {invalidation.Proxy, true, "proxy"}} {
		settings := under(c.source)
		if c.ttl {
			settings.Settings.Caching.TTL = 1
		}
		report := check(t, backend, b.Database, CheckOptions{Proxy: settings})
		equal(t, fmt.Sprint(c), sources(report), []string{"[dbo].[sales] " + c.want})
		contains(t, report.Freshness, "--ttl")
	}
	if err := Track(t.Context(), backend, TrackOptions{Tables: []string{"sales"}}, &strings.Builder{}); err == nil || !strings.Contains(err.Error(), "--ttl") {
		t.Errorf("error = %v", err)
	}
}

func TestAPartitionedTableIsCheckedAndTrackedWithItsPartitions(t *testing.T) {
	b := testbed.NewBackend(t)
	// No partition is large enough by itself.
	b.Postgres(t).Exec(`CREATE TABLE events (n int) PARTITION BY RANGE (n);
		CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (6);
		CREATE TABLE high PARTITION OF events FOR VALUES FROM (6) TO (100) PARTITION BY RANGE (n);
		CREATE TABLE middle PARTITION OF high FOR VALUES FROM (6) TO (20);
		CREATE TABLE small (n int);
		INSERT INTO events SELECT generate_series(0, 11)`)
	backend := backendOf(t, b)
	_, do, _ := track(t, backend, TrackOptions{Tables: []string{"events"}})
	b.Exec(t, do...)
	equal(t, "sources", sources(check(t, backend, b.Database, CheckOptions{Proxy: under(invalidation.VersionTable)})),
		[]string{"[dbo].[events] version-table", "[dbo].[high] version-table", "[dbo].[low] version-table", "[dbo].[middle] version-table"})
}

func TestChangeTrackingIsNotAdvisedWhereThereIsNone(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	onFabric := check(t, backendOf(t, b, asFabric(t, b, "DataWarehouse")), b.Database, CheckOptions{})
	equal(t, "freshness on Fabric", onFabric.Freshness, "nothing is cached")
	contains(t, fmt.Sprint(onFabric.Verdicts), "expect no hits on this table", "--version-table")

	inTempdb := check(t, backendOf(t, b), "tempdb", CheckOptions{})
	equal(t, "freshness in tempdb", inTempdb.Freshness, "nothing is cached")
	contains(t, inTempdb.LogUnavailable, "does not flush the log")

	b.Exec(t, "USE master", "CREATE TABLE dbo.t (id int NOT NULL PRIMARY KEY)")
	text, _, _ := track(t, backendOf(t, b), TrackOptions{Tables: []string{"master.dbo.t"}})
	if strings.Contains(text, "ENABLE CHANGE_TRACKING") || !strings.Contains(text, versionTable) {
		t.Errorf("the script for a system database:\n%s", text)
	}
}
