package engine_test

import (
	"testing"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/testrig/sqlitehost"
)

// SQLite was in use before this test's first Open, since sqlitehost is imported.
func TestLimitMemoryBindsOneConnection(t *testing.T) {
	const sortTenMegabytes = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
		SELECT hex(randomblob(5000)) AS text FROM n ORDER BY text`
	open := func(limit int64) *engine.Conn {
		c, err := engine.Open(":memory:")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { c.Close() })
		if err := c.Script(t.Context(), "PRAGMA temp_store = MEMORY"); err != nil {
			t.Fatal(err)
		}
		c.LimitMemory(func(bytes int64) bool {
			if bytes > limit {
				return false
			}
			limit -= bytes
			return true
		})
		return c
	}
	small, large := open(4<<20), open(32<<20)
	if _, err := small.Exec(t.Context(), sortTenMegabytes); err == nil {
		t.Error("a sort of 10 MB ran in 4 MB")
	}
	if _, err := small.Exec(t.Context(), "SELECT 1"); err != nil {
		t.Errorf("after running out of memory: %v", err)
	}
	var sorted int
	if err := sqlitehost.DB.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM ("+sortTenMegabytes+" LIMIT 1000)").Scan(&sorted); err != nil || sorted != 1000 {
		t.Errorf("the host's own connection sorted %d rows, want 1000: %v", sorted, err)
	}
	for range 5 { // what is freed must count no longer
		if _, err := large.Exec(t.Context(), sortTenMegabytes); err != nil {
			t.Fatal(err)
		}
	}
}
