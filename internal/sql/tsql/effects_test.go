package tsql

import (
	"fmt"
	"strings"
	"testing"
)

var unbracket = strings.NewReplacer("[", "", "]", "")

func readNames(batch *Batch) string {
	var names []string
	for _, read := range Reads(batch) {
		names = append(names, unbracket.Replace(read.Name.String()))
	}
	return strings.Join(names, " ")
}

// cases reads lines of the form: text => result.
func cases(t *testing.T, table string, result func(text string) string) {
	t.Helper()
	for _, line := range lines(table) {
		text, want, _ := strings.Cut(line, " =>")
		if got := result(text); got != strings.TrimSpace(want) {
			t.Errorf("%s\n got %s\nwant%s", text, got, want)
		}
	}
}

func TestReads(t *testing.T) {
	cases(t, `
SELECT a FROM t /* /* */ -- */ JOIN u ON t.a=u.a => t u
SELECT a FROM t UNION SELECT a FROM u ORDER BY a OFFSET (SELECT n FROM v) ROWS => t u v
SELECT a FROM t output JOIN u ON 1=1 => t u
SELECT TOP (SELECT 1 FROM a) SUM(x) OVER (ORDER BY (SELECT 1 FROM b)) INTO n FROM db..c, s.f((SELECT 1 FROM d)) => a b db..c s.f d
SELECT * FROM @t, #t, OPENJSON(@j), dbo.string_split(@j), @x.nodes('a') n(c), CHANGETABLE(CHANGES t, 1) c => #t dbo.string_split t
WITH c AS (SELECT * FROM t) SELECT * FROM c, dbo.c, C, c() => t dbo.c C c
WITH a AS (SELECT * FROM b), b AS (SELECT * FROM a) SELECT * FROM b => b
WITH c AS (SELECT * FROM c) SELECT * FROM c => c
WITH r AS (SELECT 1 n FROM t UNION ALL SELECT n FROM r) SELECT * FROM r => t
WITH c AS (SELECT 1 a) SELECT * FROM c SELECT * FROM c => c
SELECT * FROM (WITH c AS (SELECT 1 a) SELECT * FROM c) d, c => c
WITH c AS (SELECT * FROM t) INSERT u OUTPUT 1 INTO o SELECT * FROM c => t
UPDATE a SET x = 1 FROM t a => t
DELETE t WHERE a IN (SELECT a FROM u) => t u
CREATE VIEW v AS SELECT * FROM t => t`, func(text string) string { return readNames(mustParse(t, text)) })
}

func summary(e Effect) string {
	var words []string
	for _, name := range e.Writes {
		words = append(words, unbracket.Replace(name.String()))
	}
	for i, set := range []bool{e.Opaque, e.ChangesSession && !e.Opaque, e.ReadOnly, e.UsesLastStatus, e.Prepares, e.Unprepares} {
		if set {
			words = append(words, []string{"OPAQUE", "SESSION", "READ", "STATUS", "PREPARES", "UNPREPARES"}[i])
		}
	}
	return strings.Join(words, " ")
}

func TestEffects(t *testing.T) {
	cases(t, `
DECLARE @a int = 1 IF @a = 1 SELECT * FROM t => READ
SELECT n FROM c UPDATE c SET n+=1 DELETE c => c
UPDATE a SET x = 1 FROM dbo.t a JOIN u ON 1 = 1 => dbo.t
UPDATE A SET x = 1 FROM dbo.t a => dbo.t A
UPDATE é SET x = 1 FROM dbo.t e => dbo.t é
DELETE t FROM (u JOIN sales.t ON 1 = 1) => sales.t
DELETE a FROM t WHERE EXISTS (SELECT 1 FROM u a) => a
UPDATE d SET x = 1 FROM (SELECT * FROM t JOIN u ON 1 = 1) d, v => t u
WITH a AS (SELECT * FROM t), b AS (SELECT * FROM a), z AS (SELECT * FROM u) DELETE b => t
WITH c AS (SELECT * FROM t) UPDATE x SET a = 1 FROM c x => t
WITH c AS (SELECT * FROM t) INSERT C VALUES (1) => C t
WITH a AS (SELECT * FROM b), b AS (SELECT 1 x) DELETE a => b
UPDATE f SET a = 1 FROM dbo.fn(1) f => dbo.fn
MERGE db.s.t USING u ON 1 = 1 WHEN MATCHED THEN DELETE OUTPUT deleted.a INTO o; => db.s.t o
INSERT a SELECT * FROM (DELETE b OUTPUT deleted.*) d => a b
TRUNCATE TABLE t COPY INTO u FROM 'f' BULK INSERT v FROM 'f' => t u v
INSERT BULK t (a int) => t SESSION
INSERT #t SELECT * FROM t => SESSION
DELETE x FROM @t x => SESSION
SELECT * INTO #t FROM t CREATE INDEX i ON #t (a) ALTER TABLE #t ADD b int DROP TABLE #t => SESSION
SELECT * INTO n FROM t => OPAQUE
DROP TABLE #t, t => OPAQUE
DROP USER #u => OPAQUE
ALTER TABLE #t SWITCH TO t => OPAQUE
CREATE TABLE n AS SELECT 1 a => OPAQUE
CREATE TABLE n AS CLONE OF t => OPAQUE
CREATE PROC p AS DELETE t => OPAQUE
GRANT SELECT ON t TO u => OPAQUE
DBCC CHECKIDENT (t) => OPAQUE
DBCC USEROPTIONS => SESSION
USE d => SESSION
USE d DELETE t => t OPAQUE
EXECUTE AS USER = 'u' DELETE t => t OPAQUE
DELETE s.d.dbo.t => OPAQUE
SELECT * FROM OPENQUERY(s, 'EXEC p') => OPAQUE
SELECT * FROM OPENROWSET(BULK 'f', SINGLE_BLOB) b => READ
SELECT NEXT VALUE FOR s =>
BEGIN TRAN => SESSION
dbo.myproc 1, 'a' => OPAQUE
INSERT t EXEC p => t OPAQUE
EXEC @p => OPAQUE
EXEC (@sql) => OPAQUE
EXEC ('SELECT 1') AT s => OPAQUE
EXEC ('SELECT ''ʼ''') => OPAQUE
EXEC ('GOTO x SELECT @@ERROR') => OPAQUE STATUS
EXEC ('DEL' + 'ETE t') => t
EXEC ('DELETE t') AS USER = 'u' => t OPAQUE
sp_executesql N'EXEC (''UPDATE t SET a = @@rowcount'')' => t STATUS
EXEC d..sp_executesql N'DELETE t' => t OPAQUE
EXEC sp_executesql @stmt = N'SELECT @a', @params = N'@a int', @a = 1 => READ
CREATE TABLE #v (a int) INSERT #v EXEC master.dbo.xp_msver EXEC master.sys.xp_instance_regread N'a', @v OUTPUT => SESSION
BEGIN TRY EXEC sp_executesql N'BEGIN TRAN SELECT 1 COMMIT TRAN' END TRY BEGIN CATCH END CATCH => SESSION
EXEC sp_helpdesk_close => OPAQUE
EXEC app.sp_help => OPAQUE
EXEC sp_unprepare 1 => UNPREPARES
EXEC sp_prepexec @h OUTPUT, NULL, N'DELETE t' => OPAQUE PREPARES
SELECT ROWCOUNT_BIG() => READ STATUS`, func(text string) string { return summary(Effects(mustParse(t, text))) })
}

func TestProcedureEffects(t *testing.T) {
	cases(t, `
sys.sp_datatype_info_100 => true SESSION
tempdb..SP_TABLECOLLATIONS_100 => true SESSION
sp_executesql => false OPAQUE
linked.d.sys.sp_who => false OPAQUE`, func(text string) string {
		name, err := ParseName(text)
		if err != nil {
			t.Fatal(err)
		}
		return fmt.Sprint(IsReadOnlyProcedure(name), " ", summary(ProcedureEffects(name)))
	})
}

// settings shows an unknown value as ?, and a conditional SET in parentheses.
func settings(e Effect) string {
	var words []string
	for _, s := range e.Sets {
		word := s.Name + "=" + s.Value
		if !s.Known {
			word += "?"
		}
		if !s.Unconditional {
			word = "(" + word + ")"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestSets(t *testing.T) {
	cases(t, `
set nocount, ansi_nulls on SET LOCK_TIMEOUT -1 SET LANGUAGE N'us_english' => NOCOUNT=ON ANSI_NULLS=ON LOCK_TIMEOUT=-1 LANGUAGE=US_ENGLISH
SET TRAN ISOLATION LEVEL read committed SET STATISTICS IO, TIME OFF => TRANSACTION ISOLATION LEVEL=READ COMMITTED STATISTICS IO=OFF STATISTICS TIME=OFF
SET ROWCOUNT @n => ROWCOUNT=?
IF 1 = 1 BEGIN SET FMTONLY ON END BEGIN SET ROWCOUNT 1 END => (FMTONLY=ON) ROWCOUNT=1
SET ROWCOUNT 1 IF 1 = 1 RETURN SET ROWCOUNT 0 => ROWCOUNT=1 (ROWCOUNT=0)
SET NOEXEC ON SET ROWCOUNT 0 => NOEXEC=ON (ROWCOUNT=0)
EXEC ('SET ROWCOUNT 1') =>
CREATE PROC p AS SET ROWCOUNT 1 =>`, func(text string) string { return settings(Effects(mustParse(t, text))) })
}

func TestLexicalEffects(t *testing.T) {
	cases(t, `
GOTO x SET NOCOUNT, FMTONLY ON SET @a = 1 UPDATE t SET a = 1, b = @@ROWCOUNT => OPAQUE STATUS (NOCOUNT=?) (FMTONLY=?)
GOTO x SET LOCK_TIMEOUT -1, DATEFIRST 1 SET STATISTICS XML ON => OPAQUE (LOCK_TIMEOUT=?) (DATEFIRST=?) (STATISTICS XML=?)
SELECT 1eSET TRANSACTION ISOLATION LEVEL SNAPSHOT EXEC [sp_unprepare] 1 => OPAQUE UNPREPARES (TRANSACTION ISOLATION LEVEL=?)
ALTER DATABASE d SET QUERY_STORE CLEAR ALL => OPAQUE`, func(text string) string {
		e := LexicalEffects(text, Options{})
		return strings.TrimSpace(summary(e) + " " + settings(e))
	})
}

func TestStatementTypeAndLabel(t *testing.T) {
	cases(t, `
DECLARE @a int; WITH c AS (SELECT 1 a) SELECT * FROM c OPTION (label = 'Daily') => SELECT/Daily
WITH c AS (SELECT 1 a) DELETE c => DELETE/
set nocount on => SET/
create or alter proc p as return => CREATE PROCEDURE/
sp_who => EXECUTE/`, func(text string) string {
		e := Effects(mustParse(t, text))
		return e.StatementType + "/" + e.Label
	})
}
