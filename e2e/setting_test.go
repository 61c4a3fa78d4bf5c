package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const isOn = "SELECT is_result_set_caching_on FROM sys.databases WHERE database_id = db_id()"

func TestCachingIsOffUntilTurnedOn(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	s := b.Serve(t, nil, "--min-table-rows", "0").Session(t)
	for _, name := range []string{"CURRENT", b.Database, "[" + strings.ToUpper(b.Database) + "]"} {
		s.Uncached(eligibility.DatabaseOff, total)
		s.Exec("ALTER DATABASE " + name + "\nSET RESULT_SET_CACHING ON;")
		s.Warm(total)
		s.Exec("alter database " + name + " set result_set_caching off")
	}
}

func TestTurningOffDropsTheEntries(t *testing.T) {
	s := testbed.New(t).Session(t)
	s.Warm(total)
	s.Exec(turnOff, turnOn)
	s.Warm(total)
}

func TestSettingSurvivesARestart(t *testing.T) {
	bed := testbed.New(t)
	bed.Kill()
	bed.Start(t)
	s := bed.Session(t)
	equal(t, "the setting", s.Value(isOn), "true")
	s.Warm(total)

	s.Exec(turnOff)
	bed.Stop(t)
	bed.Start(t)
	bed.Session(t).Uncached(eligibility.DatabaseOff, total)
}

func TestSettingTakesAlterPermission(t *testing.T) {
	bed := testbed.New(t)
	admin, clerk := bed.Session(t), bed.Session(t, reader(t, bed.Backend, "clerk", "dbo.sales"))
	admin.Warm(total)
	for _, batch := range []string{turnOff, "ALTER DATABASE " + bed.Database + " SET RESULT_SET_CACHING OFF"} {
		equal(t, "the error", firstError(clerk.Run(batch)), 5011)
	}
	admin.Hit(total)

	admin.Exec(turnOff)
	equal(t, "the error", firstError(clerk.Run(turnOn)), 5011)
	equal(t, "the error for an unknown database", firstError(admin.Run("ALTER DATABASE nowhere SET RESULT_SET_CACHING ON")), 5011)
	admin.Uncached(eligibility.DatabaseOff, total)
}

func firstError(r testbed.Result) int32 { return r.ServerError().Number }

func TestSysDatabasesTellsTheSetting(t *testing.T) {
	bed := testbed.New(t)
	other := bed.NewDatabase(t)
	s := bed.Session(t)
	both := fmt.Sprintf("name IN ('%s', '%s')", bed.Database, other)
	check := func(on, off string) {
		t.Helper()
		equal(t, "select list", s.Value("SELECT d.is_result_set_caching_on FROM sys.databases AS d WHERE d.name = '"+on+"'"), "true")
		equal(t, "select list", s.Value("SELECT [is_result_set_caching_on] FROM sys.databases WHERE name = @p1", off), "false")
		equal(t, "WHERE", fmt.Sprint(s.Query("SELECT name FROM sys.databases WHERE is_result_set_caching_on = 1 AND "+both).Rows()), "[["+on+"]]")

		all := s.Query("SELECT * FROM sys.databases WHERE " + both).Tables[0]
		names := columnNames(all)
		equal(t, "columns of that name", strings.Count(fmt.Sprint(names), "is_result_set_caching_on"), 1)
		equal(t, "rows", len(all.Rows), 2)
		for _, row := range all.Rows {
			equal(t, "SELECT *", row[slices.Index(names, "is_result_set_caching_on")], fmt.Sprint(row[slices.Index(names, "name")] == on))
		}
	}
	check(bed.Database, other)
	s.Exec(turnOff, "ALTER DATABASE "+other+" SET RESULT_SET_CACHING ON")
	check(other, bed.Database)
}

func columnNames(table testbed.Table) (names []string) {
	for _, column := range table.Columns {
		names = append(names, column.Name)
	}
	return names
}

func TestADatabaseMadeAgainStartsWithCachingOff(t *testing.T) {
	const setting = "SELECT is_result_set_caching_on FROM sys.databases WHERE name = @p1"
	bed := smallTable(t, nil)
	for _, firstAsks := range []string{"a query", "sys.databases"} {
		bed.Enable(t)
		s := bed.Session(t)
		s.Warm(sumOfT)
		s.Close()
		s.Direct.Close()
		bed.Shim.CutMonitors()
		master := bed.Connect(t, testbed.With("database", "master"))
		testbed.Eventually(t, "the drop", func() bool { return master.Run("DROP DATABASE "+bed.Database).Err == nil })
		master.Exec("CREATE DATABASE " + bed.Database)
		bed.Exec(t, "CREATE TABLE dbo.t (n int)", "INSERT INTO dbo.t VALUES (5)")
		s = bed.Session(t)
		if firstAsks == "a query" {
			s.Miss(sumOfT)
			s.Miss(sumOfT)
		}
		equal(t, "the setting after "+firstAsks, s.Value(setting, bed.Database), "false")
		s.Close()
		s.Direct.Close()
	}
}
