package demo

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"
)

const (
	logEnd    = "SELECT log_end_lsn FROM sys.dm_db_log_stats(DB_ID())"
	masterEnd = "SELECT log_end_lsn FROM sys.dm_db_log_stats(1)"
	inFlight  = `SELECT (SELECT COUNT(*) FROM sys.dm_tran_database_transactions WHERE database_id = DB_ID() AND database_transaction_log_record_count > 0),
		(SELECT COUNT(*) FROM sys.dm_tran_locks WHERE resource_associated_entity_id = OBJECT_ID('notes'))`
	notesCounters = `SELECT (SELECT user_updates FROM sys.dm_db_index_usage_stats WHERE object_id = OBJECT_ID('notes')), leaf_update_count
		FROM sys.dm_db_index_operational_stats(DB_ID(), OBJECT_ID('notes'), NULL, NULL)`
)

func TestWhatMovesTheLog(t *testing.T) {
	c := connect(t, start(t, 0))
	for _, step := range []struct {
		batch        string
		demo, master bool
	}{
		{"SELECT * FROM notes; SET NOCOUNT ON; BEGIN TRAN; COMMIT", false, false},
		{"CREATE TABLE #t (a int); INSERT #t SELECT id FROM notes; BEGIN TRAN; DELETE #t; COMMIT; DROP TABLE #t", false, false},
		{"UPDATE notes SET body = '' WHERE id = 99; DROP TABLE IF EXISTS missing", false, false},
		{"UPDATE notes SET body = ''", true, false},
		{"BEGIN TRAN; DELETE notes", false, false},
		{"ROLLBACK", false, false},
		{"BEGIN TRAN; INSERT notes SELECT value, '' FROM GENERATE_SERIES(10, 1000)", true, false},
		{"COMMIT", true, false},
		{"TRUNCATE TABLE notes", true, false},
		{"CREATE VIEW v AS SELECT 1 AS a", true, false},
		{"GRANT SELECT ON v TO public", true, false},
		{"CREATE LOGIN ann WITH PASSWORD = 'x'", false, true},
		{"ALTER SERVER ROLE sysadmin ADD MEMBER ann", false, true},
	} {
		demo, master := c.ask(logEnd), c.ask(masterEnd)
		c.do(step.batch)
		if movedDemo, movedMaster := c.ask(logEnd) > demo, c.ask(masterEnd) > master; movedDemo != step.demo || movedMaster != step.master {
			t.Errorf("%s: demo moved %t, master moved %t", step.batch, movedDemo, movedMaster)
		}
	}
}

func TestTheCommitRecordPrecedesVisibility(t *testing.T) {
	srv := start(t, 0)
	writer, reader := connect(t, srv), connect(t, srv)
	const seen = "SELECT body, CHANGE_TRACKING_CURRENT_VERSION() FROM notes WHERE id = 1"
	writer.do("BEGIN TRAN; UPDATE notes SET body = 'new' WHERE id < 3")
	reader.want(notesCounters, "1,2")
	written, atCommit := reader.ask(logEnd), make(chan string, 1)
	srv.OnCommit(func() {
		reader.want(inFlight, "1,1")
		reader.want(seen, "Note 1,0")
		atCommit <- reader.ask(logEnd)
	})
	writer.do("COMMIT")
	recorded := <-atCommit
	if recorded <= written {
		t.Errorf("the commit record left the log at %s, after %s", recorded, written)
	}
	reader.want(logEnd, recorded)
	reader.want(notesCounters, "1,2")
	reader.want(inFlight, "0,0")
	reader.want(seen, "new,1")
}

func TestChangeTracking(t *testing.T) {
	c := connect(t, start(t, 0))
	const changes = "SELECT id, SYS_CHANGE_OPERATION, SYS_CHANGE_VERSION FROM CHANGETABLE(CHANGES dbo.notes, @p1) AS c ORDER BY id"
	const valid = "SELECT min_valid_version, CHANGE_TRACKING_CURRENT_VERSION() FROM sys.change_tracking_tables WHERE object_id = OBJECT_ID('notes')"
	c.do("INSERT notes VALUES (4, '')", "BEGIN TRAN; DELETE notes; ROLLBACK", "BEGIN TRAN; UPDATE notes SET body = 'x' WHERE id IN (1, 4); UPDATE notes SET id = 5 WHERE id = 2; COMMIT")
	c.want(changes, "1,U,2;2,D,2;4,I,2;5,I,2", 0)
	c.want(changes, "1,U,2;2,D,2;4,U,2;5,I,2", 1)
	c.want(changes, "", 2)
	c.want(valid, "0,2")
	c.do("TRUNCATE TABLE notes")
	c.want(valid, "2,2")
	c.want(changes, "", 0)
	c.do("INSERT notes VALUES (8, '')")
	c.want(changes, "8,I,3", 2)
	c.fails("CREATE TABLE keyless (a int); ALTER TABLE keyless ENABLE CHANGE_TRACKING", 4997)
	c.fails("ALTER DATABASE demo SET CHANGE_TRACKING = OFF", 22115)
	c.fails("ALTER TABLE notes DISABLE CHANGE_TRACKING; DELETE notes; SELECT * FROM CHANGETABLE(CHANGES notes, 0) AS c", 22105)
}

// Each commit raises the version and the row by one, so whichever is read later must not be lower.
func TestVersionsAndRowsAppearTogether(t *testing.T) {
	srv := start(t, 0)
	connect(t, srv).do("UPDATE notes SET body = '1' WHERE id = 1")
	var sessions sync.WaitGroup
	for range 3 {
		writer, reader := connect(t, srv), connect(t, srv)
		sessions.Go(func() {
			for range 50 {
				writer.want("UPDATE notes SET body = CAST(body AS int) + 1 WHERE id = 1", "")
			}
		})
		sessions.Go(func() {
			for range 100 {
				reader.want(`DECLARE @before bigint = CHANGE_TRACKING_CURRENT_VERSION(); DECLARE @row int = (SELECT body FROM notes WHERE id = 1)
					SELECT IIF(@row BETWEEN @before AND CHANGE_TRACKING_CURRENT_VERSION(), 'in order', 'out of order')`, "in order")
			}
		})
	}
	sessions.Wait()
	connect(t, srv).want("SELECT body FROM notes WHERE id = 1", "151")
}

func TestModifyDateAlwaysRises(t *testing.T) {
	c := connect(t, start(t, 0))
	const date = "SELECT CONVERT(varchar(30), modify_date, 121) FROM sys.objects WHERE name = 'notes';"
	c.want("DECLARE @d TABLE (d varchar(30)); DECLARE @i int = 0; WHILE @i < 10 BEGIN EXEC sp_rename 'notes', 'notes'; INSERT @d "+date+
		"SET @i += 1 END SELECT COUNT(DISTINCT d) FROM @d", "10")
}

func TestAWaitingWriterCanGiveUp(t *testing.T) {
	srv := start(t, 0)
	holder, waiter := connect(t, srv), connect(t, srv)
	holder.do("BEGIN TRAN; DELETE notes")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := waiter.ExecContext(ctx, "INSERT notes VALUES (8, '')"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want a cancel", err)
	}
	waiter = connect(t, srv)
	waiter.fails("SET LOCK_TIMEOUT 0; INSERT notes VALUES (9, '')", 1222)
	holder.do("ROLLBACK")
	waiter.want("SELECT COUNT(*) FROM notes", "3")
}
