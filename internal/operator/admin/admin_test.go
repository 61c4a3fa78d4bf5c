package admin

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/invalidation"
)

const leftovers = "SELECT (SELECT COUNT(*) FROM sys.tables WHERE name LIKE 'tdscache%' OR name = 'table_versions') + (SELECT COUNT(*) FROM sys.schemas WHERE name = 'tdscache')"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func backendOf(t *testing.T, b *testbed.Backend, options ...testbed.Option) dsn.Backend {
	t.Helper()
	backend, err := dsn.Parse(b.DSN(options...))
	must(t, err)
	return backend
}

func check(t *testing.T, backend dsn.Backend, database string, options CheckOptions) DatabaseReport {
	t.Helper()
	var out strings.Builder
	options.Databases, options.JSON = []string{database}, true
	if options.Settings.Caching.Policy.MinTableRows == 0 {
		options.Proxy = under(invalidation.Auto)
	}
	err := Check(t.Context(), backend, options, &out)
	var report Report
	if json.Unmarshal([]byte(out.String()), &report) != nil || errors.Is(err, ErrNoDatabase) != (report.Databases[0].Error != "") {
		t.Fatalf("Check returned %v, and printed:\n%s", err, &out)
	}
	if !errors.Is(err, ErrNoDatabase) {
		must(t, err)
	}
	return report.Databases[0]
}

func under(source invalidation.Source) Proxy {
	return Proxy{Settings: planner.Settings{Caching: planner.Caching{Policy: eligibility.Policy{MinTableRows: 10}, Changes: source}}}
}

func sources(report DatabaseReport) []string {
	var all []string
	for _, table := range report.Tables {
		all = append(all, table.Name+" "+table.Source)
	}
	return all
}

// track prints the script, and returns its batches and those of its undo.
func track(t *testing.T, backend dsn.Backend, options TrackOptions) (text string, do, undo []string) {
	t.Helper()
	var out strings.Builder
	must(t, Track(t.Context(), backend, options, &out))
	script, undoing, _ := strings.Cut(out.String(), "-- To undo:\n")
	do = strings.Split(script, "\nGO\n")
	for line := range strings.Lines(undoing) {
		undo = append(undo, strings.TrimPrefix(line, "-- "))
	}
	return out.String(), do[:len(do)-1], undo
}

// leastPrivilege makes a login with no user, and runs the statements that Check asks for.
func leastPrivilege(t *testing.T, b *testbed.Backend) dsn.Backend {
	t.Helper()
	login := b.NewLogin(t, "watcher")
	b.Exec(t, "DROP USER watcher")
	backend := backendOf(t, b, testbed.As(login))
	backend.Config.Database = "master"
	report := check(t, backend, b.Database, CheckOptions{})
	contains(t, report.Error, "may not enter")
	b.Exec(t, report.Grants...)
	if grant := check(t, backend, b.Database, CheckOptions{}).ServerGrant; grant != "" {
		b.Connect(t).Exec(grant)
	}
	return backend
}

func TestCheckAsksForExactlyTheGrantsThatSuffice(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	report := check(t, leastPrivilege(t, b), b.Database, CheckOptions{})
	want := "[dbo].[sales] log"
	if b.Has(testbed.Counters) {
		want = "[dbo].[sales] counters"
	}
	if report.Error != "" || report.Grants != nil || report.ServerGrant != "" || !slices.Contains(sources(report), want) {
		t.Errorf("after the grants: %+v", report)
	}
	contains(t, report.Freshness, "never stale")
}

func TestCheckSaysWhenNothingIsCached(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Need(t, testbed.MonitorGrants)
	login := b.NewLogin(t, "watcher")
	var out strings.Builder
	must(t, Check(t.Context(), backendOf(t, b, testbed.As(login)), CheckOptions{Listen: "cache.example.com:1433"}, &out))
	contains(t, out.String(), "nothing is cached", "GRANT VIEW DEFINITION TO [watcher];", "GRANT VIEW SERVER STATE TO ["+login.Name+"];",
		"GRANT SELECT ON sys.sql_expression_dependencies TO [watcher];", "setspn -S MSSQLSvc/cache.example.com:1433 ")
}

func TestCheckCountsMovesAndMakesNone(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	b.Install(t, testbed.Tracking, "sales")
	equal(t, "moves when quiet", check(t, backendOf(t, b), b.Database, CheckOptions{}).LogMoves, 0)

	shim, writer := testbed.NewShim(t, b.Addr()), b.Connect(t)
	probes := 0
	shim.OnRequest(func(r *testbed.Request) {
		if r.Contains("delayed_durability") {
			if probes++; probes == 4 {
				writer.Run(testbed.Raise)
			} else if probes == 7 {
				writer.Run("UPDATE dbo.stores SET region = 'x'")
			}
		}
	})
	report := check(t, backendOf(t, b, shim.Route), b.Database, CheckOptions{})
	equal(t, "log moves", report.LogMoves, 2)
	equal(t, "tables", report.Tables, []TableReport{{Name: "[dbo].[sales]", Rows: 20, Source: "change-tracking", Moves: 1}})
}

func TestTrackScriptsWorkAndUndo(t *testing.T) {
	for _, source := range []invalidation.Source{invalidation.ChangeTracking, invalidation.VersionTable} {
		t.Run(source.String(), func(t *testing.T) {
			b := testbed.NewBackend(t)
			warning := "UPDATE tdscache.table_versions SET version = version + 1 WHERE schema_name = N'dbo' AND table_name = N'sales';"
			if source == invalidation.ChangeTracking {
				b.Need(t, testbed.ChangeTracking)
				warning = "forbids partition SWITCH"
			}
			b.Sample(t)
			backend := leastPrivilege(t, b)
			covered := func() bool {
				return slices.Contains(sources(check(t, backend, b.Database, CheckOptions{Proxy: under(source)})), "[dbo].[sales] "+source.String())
			}
			options := TrackOptions{Tables: []string{" SALES", b.Database + ".[dbo].sales"}, VersionTable: source == invalidation.VersionTable}
			text, do, undo := track(t, backend, options)
			contains(t, text, warning)
			equal(t, "covered by printing", covered(), false)
			b.Exec(t, do...)
			equal(t, "covered", covered(), true)
			_, again, _ := track(t, backend, options)
			b.Exec(t, again...)
			b.Exec(t, undo...)
			equal(t, "covered after the undo", covered(), false)
			equal(t, "leftovers", b.Connect(t).Value(leftovers), "0")
		})
	}
}

func TestTrackRefusals(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Exec(t, "CREATE SCHEMA s", "CREATE TABLE s.t (id int)", "CREATE TABLE dbo.t (id int)", "CREATE TABLE dbo.[a\nDROP TABLE t] (id int)")
	for cause, tables := range map[string][]string{
		"at least one": nil, "not a table's name": {"my table"}, "sees no table": {"missing"},
		"could be [dbo].[t] or [s].[t]": {"t"}, "one database at a time": {"a.dbo.t", "b.dbo.t"},
	} {
		var out strings.Builder
		if err := Track(t.Context(), backendOf(t, b), TrackOptions{Tables: tables}, &out); err == nil || !strings.Contains(err.Error(), cause) || out.Len() > 0 {
			t.Errorf("%q: error = %v, want %q", tables, err, cause)
		}
	}
	_, do, _ := track(t, backendOf(t, b), TrackOptions{Tables: []string{"[a\nDROP TABLE t]"}})
	b.Exec(t, do...)
	equal(t, "version of a table without a key", b.Connect(t).Value("SELECT table_name FROM tdscache.table_versions"), "a\nDROP TABLE t")
}

func TestProveNoticesEverythingAndCleansUp(t *testing.T) {
	b := testbed.NewBackend(t)
	want := []invalidation.Source{invalidation.Log, invalidation.VersionTable}
	if b.Platform != testbed.Babelfish {
		b.Install(t, testbed.Tracking)
		want = provable
	}
	var tried []invalidation.Source
	for _, proof := range check(t, backendOf(t, b), b.Database, CheckOptions{Prove: true}).Proofs {
		for _, trial := range proof.Trials {
			want := Noticed
			movesEarly := proof.Source == invalidation.Counters
			if !movesEarly && (trial.Change == "write left open" || trial.Change == "rollback during a fill") {
				want = NotNeeded
			}
			if b.Platform == testbed.Embedded && strings.Contains(trial.Change, "columnstore") {
				want = NotRun
			}
			if trial.Outcome != want && trial.Change != "SWITCH" {
				t.Errorf("%s: %+v", proof.Source, trial)
			}
		}
		if proof.Trials != nil {
			tried = append(tried, proof.Source)
		}
	}
	equal(t, "sources tried", tried, want)
	equal(t, "leftovers", b.Connect(t).Value(leftovers), "0")
}

func TestProveFailsOnABlindSource(t *testing.T) {
	b := testbed.NewEmbedded(t)
	shim := testbed.NewShim(t, b.Addr())
	// The monitor is shown master's log, which a write to the scratch table does not move.
	shim.OnRequest(func(r *testbed.Request) { r.Replace("log_stats(DB_ID())", "log_stats(1      )") })
	var out strings.Builder
	err := Check(t.Context(), backendOf(t, b, shim.Route), CheckOptions{Prove: true}, &out)
	if !errors.Is(err, ErrMissed) {
		t.Errorf("error = %v", err)
	}
	contains(t, out.String(), "MISSED: the token did not move")
	equal(t, "leftovers", b.Connect(t).Value(leftovers), "0")
}

func TestInterruptedProofCleansUp(t *testing.T) {
	b := testbed.NewEmbedded(t)
	backend := backendOf(t, b)
	monitor := catalog.Open(backend)
	defer monitor.Close()
	ctx, cancel := context.WithCancel(t.Context())
	s, err := checker{backend: backend, monitor: monitor}.openScratch(ctx, b.Database, invalidation.VersionTable)
	must(t, err)
	must(t, steps(s.create, s.exec("BEGIN TRANSACTION"), s.announce)(ctx))
	cancel()
	must(t, s.remove(ctx))
	equal(t, "leftovers", b.Connect(t).Value(leftovers), "0")
}

func TestProveWithoutRightsSaysSo(t *testing.T) {
	b := testbed.NewEmbedded(t)
	err := Check(t.Context(), leastPrivilege(t, b), CheckOptions{Prove: true, Databases: []string{b.Database}}, &strings.Builder{})
	if err == nil || !strings.Contains(err.Error(), "may create tables") {
		t.Errorf("error = %v", err)
	}
}
