package demo

import (
	"database/sql"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"
)

func TestControlFlow(t *testing.T) {
	c := connect(t, start(t, 10))
	c.want(`DECLARE @i int = 0, @sum int = 0
		WHILE 1 = 1 BEGIN SET @i += 1 IF @i = 2 CONTINUE IF @i > 4 BREAK ELSE SET @sum += @i END SELECT @sum`, "8")
	c.want("IF 1 = 0 BEGIN DECLARE @skipped int = 5 END SELECT @skipped", "NULL")
	c.want("DECLARE @n nvarchar(50); SELECT @n = name FROM stores WHERE id = 7; SELECT @n; RETURN; SELECT 2", "Store 7")
	c.want("DECLARE @t TABLE (a int); INSERT @t VALUES (1), (2); SELECT SUM(a) FROM @t", "3")
	c.want("DECLARE @t TABLE (a int); INSERT @t VALUES (1), (2); SELECT SUM(a) FROM @t", "3")
	c.want("EXEC ('SELECT ' + '4')", "4")
	c.want("DECLARE @n int; EXEC sp_executesql N'SET @o = @i * 2', N'@i int, @o int OUTPUT', 21, @n OUTPUT; SELECT @n", "42")
	c.want("BEGIN TRY EXEC ('THROW 50001, ''inner'', 3') END TRY BEGIN CATCH SELECT ERROR_NUMBER(), ERROR_MESSAGE(), ERROR_STATE() END CATCH", "50001,inner,3")
	c.want("BEGIN TRY SELECT 1 / 0 END TRY BEGIN CATCH SELECT ERROR_NUMBER() END CATCH", "|8134")
	c.want("RAISERROR ('%s has %d%%', 16, 1, 'x', 5)", "error 50000 x has 5%")
	c.fails("BEGIN TRY SELECT 1 / 0 END TRY BEGIN CATCH THROW END CATCH", 8134)
	c.fails("SELECT @nothing", 137)
	c.fails("SELEC 1 1", 102)
	c.fails("CHECKPOINT", 40517)
}

func TestWhatAnErrorEnds(t *testing.T) {
	c := connect(t, start(t, 0))
	c.fails("INSERT notes VALUES (1, 'twice'); INSERT notes VALUES (10, 'the batch goes on')", 2627)
	c.fails("SELECT * FROM missing; INSERT notes VALUES (11, 'the batch has ended')", 208)
	c.fails("EXEC ('SELECT * FROM missing'); INSERT notes VALUES (12, 'only the string has ended')", 208)
	c.fails("SET XACT_ABORT ON; BEGIN TRAN; INSERT notes VALUES (13, ''); SELECT 1 / 0; INSERT notes VALUES (14, '')", 8134)
	c.want("SELECT id FROM notes WHERE id > 3; SELECT @@TRANCOUNT", "10;12|0")
	c.want("BEGIN TRY BEGIN TRAN; SELECT 1 WHERE 1 / 0 = 1 END TRY BEGIN CATCH SELECT XACT_STATE(); ROLLBACK END CATCH", "|-1")
}

func TestLastStatusSurvivesTheBatch(t *testing.T) {
	c := connect(t, start(t, 0))
	c.do("SELECT * FROM notes")
	c.want("SELECT @@ROWCOUNT, ROWCOUNT_BIG(), @@ERROR", "3,3,0")
	c.fails("SELECT 1 / 0", 8134)
	c.want("SELECT @@ROWCOUNT, @@ERROR", "0,8134")
	c.want("SELECT id FROM notes WHERE id < @p1", "1;2", 3)
	c.want("SELECT @@ROWCOUNT, @@ERROR", "2,0")
	c.want("SET NOCOUNT ON; SELECT @@ROWCOUNT", "0")
}

func TestSettings(t *testing.T) {
	c := connect(t, start(t, 0))
	c.want("SELECT @@OPTIONS, @@LANGUAGE, @@DATEFIRST", "5432,us_english,7")
	c.want("EXEC ('SET ARITHABORT ON; SET DATEFIRST 2; USE master'); SELECT @@OPTIONS, @@DATEFIRST, DB_NAME()", "5432,7,demo")
	c.want("SET ROWCOUNT 2; SELECT id FROM notes; SET ROWCOUNT 0", "1;2")
	c.want("SET FMTONLY ON; DELETE notes; SELECT id FROM notes; SET FMTONLY OFF; SELECT COUNT(*) FROM notes", "|3")
	c.want("SET TEXTSIZE 6; SELECT CAST('abcdefgh' AS nvarchar(max)), CAST('abcdefgh' AS varchar(max))", "abc,abcdef")
	c.want("SET LANGUAGE German; SELECT @@LANGUAGE, @@DATEFIRST, MONTH(CAST('02/03/2024' AS datetime))", "Deutsch,1,3")
	c.do("SET QUOTED_IDENTIFIER OFF; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
	c.want(`SELECT "text", date_format, transaction_isolation_level FROM sys.dm_exec_sessions WHERE session_id = @@SPID`, "text,dmy,4")
	c.want("EXEC sp_set_session_context N'tenant', 7; SELECT CAST(SESSION_CONTEXT(N'tenant') AS int)", "7")
	c.fails("SET SHOWPLAN_XML ON", 40517)
}

func TestProcedures(t *testing.T) {
	c := connect(t, start(t, 0))
	c.do(`CREATE PROCEDURE dbo.report @low int = 2, @n int = NULL OUTPUT AS
		SET NOCOUNT ON
		SELECT id INTO #kept FROM notes WHERE id >= @low
		SELECT @n = COUNT(*) FROM #kept
		SELECT id FROM #kept
		RETURN 7`, "CREATE SYNONYM dbo.alias FOR dbo.report", "CREATE PROCEDURE endless AS EXEC endless")
	c.want("DECLARE @n int, @r int; EXEC @r = report @n = @n OUTPUT; SELECT @n, @r, OBJECT_ID('tempdb..#kept'), @@OPTIONS", "2;3|2,7,NULL,5432")
	c.want("EXEC alias 3", "3")
	c.want("DECLARE @t TABLE (id int); INSERT @t EXEC report 1; SELECT SUM(id) FROM @t", "6")
	c.fails("EXEC report 1, 2, 3", 8144)
	c.fails("EXEC report @other = 1", 8145)
	c.fails("EXEC nothing", 2812)
	c.fails("EXEC endless", 217)

	var n int
	var status mssql.ReturnStatus
	if _, err := c.ExecContext(t.Context(), "dbo.report", sql.Named("low", 1), sql.Named("n", sql.Out{Dest: &n}), &status); err != nil || n != 3 || status != 7 {
		t.Errorf("by RPC: output %d, status %d, error %v; want 3 and 7", n, status, err)
	}
}

func TestFunctions(t *testing.T) {
	c := connect(t, start(t, 0))
	c.do("CREATE FUNCTION dbo.notes_from (@low int) RETURNS TABLE AS RETURN SELECT id FROM notes WHERE id >= @low",
		"CREATE FUNCTION dbo.factorial (@n int) RETURNS int AS BEGIN IF @n < 2 RETURN 1 RETURN @n * dbo.factorial(@n - 1) END",
		"CREATE FUNCTION dbo.twice (@n int) RETURNS int WITH SCHEMABINDING AS BEGIN RETURN ABS(@n) * 2 END",
		"CREATE FUNCTION dbo.today () RETURNS date WITH SCHEMABINDING AS BEGIN RETURN GETDATE() END")
	c.want("SELECT dbo.factorial(id + 1), dbo.twice(id) FROM dbo.notes_from(2)", "6,4;24,6")
	c.want("SELECT name, OBJECTPROPERTY(object_id, 'IsDeterministic') FROM sys.objects WHERE type = 'FN'", "factorial,0;twice,1;today,0")
	c.fails("SELECT dbo.factorial(20)", 8115)
	c.fails("CREATE FUNCTION dbo.writes () RETURNS int AS BEGIN DELETE notes RETURN 1 END", 443)
}

func TestTransactions(t *testing.T) {
	srv := start(t, 0)
	c, other := connect(t, srv), connect(t, srv)
	c.do("BEGIN TRAN; SAVE TRAN early; DELETE notes; ROLLBACK TRAN early")
	other.do("INSERT notes VALUES (4, 'a transaction that has nothing to undo holds nobody up')")
	c.do("INSERT notes VALUES (5, ''); SAVE TRAN s; CREATE TABLE gone (a int); INSERT notes VALUES (6, ''); ROLLBACK TRAN s")
	c.fails("INSERT notes VALUES (7, ''), (1, '')", 2627)
	c.want("SELECT MAX(id), OBJECT_ID('gone'), @@TRANCOUNT FROM notes", "5,NULL,1")
	other.want("SELECT MAX(id) FROM notes", "4")
	c.do("BEGIN TRAN; COMMIT; COMMIT")
	other.want("SELECT MAX(id) FROM notes; SELECT rows FROM sys.partitions WHERE object_id = OBJECT_ID('notes')", "5|5")
	c.fails("COMMIT", 3902)

	c.want("CREATE TABLE #t (a int); BEGIN TRAN; INSERT #t VALUES (1); DROP TABLE #t; ROLLBACK; SELECT COUNT(*) FROM #t", "0")
	other.fails("SELECT * FROM #t", 208)
	c.want("SET IMPLICIT_TRANSACTIONS ON; SELECT @@TRANCOUNT; SELECT COUNT(*) FROM notes; SELECT @@TRANCOUNT", "0|5|1")
}
