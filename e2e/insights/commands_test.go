package insights_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const (
	dropCache = "DBCC DROPRESULTSETCACHE"
	showSpace = "DBCC SHOWRESULTCACHESPACEUSED"
)

func plainUser(t *testing.T, bed *testbed.Bed) (*testbed.Session, testbed.Login) {
	t.Helper()
	login := bed.NewLogin(t, "ann")
	bed.Exec(t, "GRANT SELECT ON dbo.sales TO ann")
	return bed.Session(t, testbed.As(login)), login
}

func TestSessionSwitch(t *testing.T) {
	bed := testbed.New(t)
	ann, _ := plainUser(t, bed)
	other := bed.Session(t)
	ann.Warm(total)
	ann.Exec("set result_set_caching off;")
	ann.Uncached(eligibility.SessionOff, total)
	other.Hit(total)
	ann.Exec("SET RESULT_SET_CACHING ON")
	ann.Hit(total)

	ann.Exec("SET RESULT_SET_CACHING OFF")
	ann.Recycle() // the pool's next borrower starts afresh
	ann.Hit(total)

	other.Exec("ALTER DATABASE CURRENT SET RESULT_SET_CACHING OFF")
	ann.Exec("SET RESULT_SET_CACHING ON")
	ann.Uncached(eligibility.DatabaseOff, total)
}

func TestDropResultSetCache(t *testing.T) {
	bed := testbed.New(t)
	ann, _ := plainUser(t, bed)
	admin := bed.Session(t)
	ann.Warm(total)
	mentions(t, ann.Run(dropCache).ServerError().Message, "does not have permission")
	ann.Hit(total)

	admin.Exec(dropCache)
	expectRows(t, admin.Conn, "SELECT tier FROM queryinsights.result_cache_entries", "[]")
	ann.Miss(total)
	ann.Recorded(testbed.Created, eligibility.Invalidated)
	ann.Hit(total)

	bed.Connect(t, bed.Through, testbed.With("database", "master")).Exec(dropCache)
	ann.Hit(total)
}

func TestShowResultCacheSpaceUsed(t *testing.T) {
	bed := testbed.New(t)
	ann, login := plainUser(t, bed)
	admin := bed.Session(t)
	empty := admin.Query(showSpace).Tables[0]
	var columns []string
	for _, column := range empty.Columns {
		columns = append(columns, column.Name, column.Type)
	}
	expect(t, "an empty cache", fmt.Sprint(columns, empty.Rows), "[reserved_space BIGINT data_space BIGINT index_space BIGINT unused_space BIGINT] [[0 0 0 0]]")

	admin.Warm("SELECT id, CAST(REPLICATE('x', 1024) AS varchar(1024)) AS pad FROM dbo.sales ORDER BY id")
	used := admin.Query(showSpace).Rows()[0]
	expect(t, "data_space for 20 rows of 1 KB", used[1], "21")
	if reserved, _ := strconv.Atoi(used[0]); reserved < 21 {
		t.Errorf("reserved_space is less than the data: %v", used)
	}
	expect(t, "the error without VIEW SERVER STATE", ann.Run(showSpace).ServerError().Number, "300")

	t.Run("with VIEW SERVER STATE", func(t *testing.T) {
		bed.Need(t, testbed.MonitorGrants)
		bed.Connect(t, testbed.With("database", "master")).Exec("GRANT VIEW SERVER STATE TO " + login.Name)
		expect(t, showSpace, ann.Query(showSpace).Rows()[0], fmt.Sprint(used))
	})
}
