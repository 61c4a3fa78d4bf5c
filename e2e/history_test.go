package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const history = "queryinsights.exec_requests_history"

func TestHistoryHasFabricsColumns(t *testing.T) {
	s := testbed.New(t).Session(t)
	table := s.Query("SELECT result_cache_hit, command, * FROM " + history + " ORDER BY submit_time DESC").Tables[0]
	var got []string
	for _, column := range table.Columns[2 : len(table.Columns)-1] {
		got = append(got, column.Name, strings.ToLower(column.Type))
	}
	want := `distributed_statement_id uniqueidentifier database_name varchar submit_time datetime2 start_time datetime2
		end_time datetime2 is_distributed int statement_type varchar total_elapsed_time_ms int login_name varchar row_count bigint
		status varchar session_id smallint connection_id uniqueidentifier program_name varchar batch_id uniqueidentifier
		root_batch_id uniqueidentifier query_hash varchar label varchar result_cache_hit int sql_pool_name varchar
		allocated_cpu_time_ms bigint data_scanned_remote_storage_mb decimal data_scanned_memory_mb decimal
		data_scanned_disk_mb decimal command varchar`
	equal(t, "columns", fmt.Sprint(got), fmt.Sprint(strings.Fields(want)))
	equal(t, "the last column", table.Columns[len(table.Columns)-1].Name, "result_cache_reason")
}

func TestHistoryIsRealSQL(t *testing.T) {
	bed := testbed.New(t)
	s := bed.Session(t, testbed.With("app name", "report"))
	s.Warm(stores)
	s.Hit(stores)
	s.Miss("SELECT 1 AS one")
	s.Fails("SELECT id FROM dbo.nowhere")

	// On the same connection, nothing may lag.
	const own = " FROM " + history + " WHERE program_name = 'report' AND command NOT LIKE '%queryinsights%'"
	for query, want := range map[string]string{
		"SELECT TOP 3 result_cache_hit, status, command" + own + " ORDER BY submit_time DESC":                  "[[0 Failed SELECT id FROM dbo.nowhere] [0 Succeeded SELECT 1 AS one] [2 Succeeded " + stores + "]]",
		"SELECT result_cache_hit, COUNT(*)" + own + " GROUP BY result_cache_hit ORDER BY 1":                    fmt.Sprintf("[[0 2] [1 %d] [2 2]]", 1+s.Excused),
		"SELECT DISTINCT database_name, login_name, row_count" + own + " AND result_cache_hit IN (1, 2)":       fmt.Sprintf("[[%s %s 3]]", bed.Database, bed.Target().User),
		"SELECT TOP (1) LEFT(result_cache_reason, 9)" + own + " AND result_cache_hit = 1 ORDER BY submit_time": "[[first_run]]",
	} {
		equal(t, query, fmt.Sprint(s.Query(query).Rows()), want)
	}
	equal(t, "with a parameter", s.Value("SELECT COUNT(*)"+own+" AND result_cache_hit = @p1", 2), "2")
	equal(t, "the error for a wrong column", firstError(s.Run("SELECT nothing FROM "+history)), 207)
}
