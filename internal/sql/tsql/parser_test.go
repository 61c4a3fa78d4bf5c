package tsql

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

func mustParse(t *testing.T, text string) *Batch {
	t.Helper()
	batch, err := Parse(text, Options{})
	if err != nil {
		t.Fatalf("%.200q: %v", text, err)
	}
	return batch
}

// understood has one statement a line.
const understood = `
SELECT .5, 1., 1e-3, $1.50, £2, 0x, 0xaB, N'a''b', [a]]b], [$Table].x, नाम, ชื่อ, type, returns FROM t WHERE (a+1)*2 > 3
;WITH a (x) AS (SELECT 1), b AS (SELECT * FROM a) SELECT TOP (5) PERCENT WITH TIES b.* FROM b ORDER BY 1 DESC;
WITH XMLNAMESPACES ('u' AS n, DEFAULT 'v') SELECT a AS '@a' FROM t FOR XML PATH('r'), ROOT, ELEMENTS XSINIL, TYPE
SELECT a COLLATE Latin1_General_BIN + b FROM t WHERE (SELECT 1) IS NULL AND a COLLATE x LIKE 'a' ESCAPE '\' FOR JSON AUTO
((SELECT 1) UNION ALL (SELECT 2)) EXCEPT SELECT ((SELECT 3) + 1) INTERSECT SELECT 4 ORDER BY 1 OFFSET 1 ROW FETCH NEXT 2 ROWS ONLY
SELECT * FROM (SELECT TOP 1 a FROM t ORDER BY a UNION ALL SELECT TOP 1 b FROM u) x
SELECT * FROM ((SELECT 1 a) AS t LEFT OUTER HASH JOIN (u CROSS JOIN v) ON 1 = 1) FULL JOIN w JOIN x ON 1 = 1 ON 2 = 2
SELECT * FROM {oj t LEFT JOIN u ON t.a = u.a} CROSS APPLY dbo.f(t.a, DEFAULT) f OUTER APPLY @x.nodes('/a') n(c), ::fn_helpcollations()
SELECT * FROM t PIVOT (SUM(a) FOR b IN ([1], [2])) p UNPIVOT (v FOR c IN ([1], [2])) AS u
SELECT SUM(a) OVER (PARTITION BY b ORDER BY c ROWS BETWEEN 1 PRECEDING AND CURRENT ROW), LAG(a) IGNORE NULLS OVER w FROM t WINDOW w AS (ORDER BY a)
SELECT STRING_AGG(a, ',') WITHIN GROUP (ORDER BY a), COUNT_BIG(DISTINCT a), COUNT(*), TRIM(LEADING 'x' FROM a), IIF(a > 1, 1, 0) FROM t
SELECT JSON_OBJECT('a':1, 'b':NULL ABSENT ON NULL), JSON_ARRAY(NULL ON NULL), JSON_VALUE(j, '$.a' RETURNING int), JSON_ARRAYAGG(a ORDER BY a)
SELECT * FROM OPENJSON(@j, '$.a') WITH (a int '$.a', b nvarchar(max) AS JSON) j, (VALUES (1, 2), (3, 4)) v(a, b), GENERATE_SERIES(1, 9) g(v)
SELECT * FROM t AS a TABLESAMPLE SYSTEM (10 PERCENT) REPEATABLE (1) WITH (NOLOCK INDEX(ix), FORCESEEK(ix(a))), u (NOLOCK), v x (READPAST)
SELECT 1 OPTION (MAXDOP 1, LABEL = 'x', USE HINT ('a', 'b'), HASH JOIN, OPTIMIZE FOR (@a = 1, @b UNKNOWN), TABLE HINT (dbo.t, NOLOCK))
SELECT * FROM t FOR SYSTEM_TIME AS OF '2020' a, u FOR SYSTEM_TIME CONTAINED IN (@a, @b) OPTION (FOR TIMESTAMP AS OF '2024-01-01')
SELECT @x.value('a', 'int'), geography::Point(1, 2, 3).Lat, (SELECT 1 FOR XML PATH, TYPE).query('.'), $PARTITION.pf(1), t.$IDENTITY, NEXT VALUE FOR s, .dbo.f(1)
SELECT {fn LEFT('a', 1)}, {ts '2020-01-01 00:00:00'}, a AT TIME ZONE 'UTC' AT TIME ZONE @z, TRY_CONVERT(double precision, a, 1), PARSE(a AS date USING 'x')
SELECT a FROM t GROUP BY GROUPING SETS ((a, b), (), ROLLUP (a, (b + 1) * 2), CUBE (a)) HAVING GROUPING(a) = 0
SELECT @a = 1, @b += a FROM t WHERE a NOT BETWEEN 1 AND 2 OR a > = ALL (SELECT 1) OR a IS NOT DISTINCT FROM b GROUP BY ALL a WITH ROLLUP
SELECT x = 1, 'y' = 2, 3 'z', IDENTITY(int, 1, 1) AS id, CASE a WHEN 1 THEN 2 ELSE 3 END INTO #t FROM db..t WHERE CONTAINS((a, b), 'x', LANGUAGE 1033)
SELECT * FROM CHANGETABLE(CHANGES dbo.t, @v) c, CONTAINSTABLE(t, *, 'x') k, OPENROWSET(BULK 'f', FORMAT = 'CSV') r, OPENROWSET('p', 'c', a.b.c) o
SELECT * FROM OPENQUERY(s, 'q') a, OPENDATASOURCE('p', 'c').d.s.t b, CHANGETABLE(VERSION t, (id), (1)) v
INSERT TOP (1) INTO t WITH (TABLOCK) (a, b) OUTPUT inserted.* INTO @o (a) OUTPUT inserted.a VALUES (1, DEFAULT), (2, 3)
INSERT t (SELECT 1) UNION SELECT 2
INSERT t DEFAULT VALUES
UPDATE t SET a += 1, @v = b = 2, c.WRITE('x', 0, 1), t.d = DEFAULT OUTPUT deleted.a FROM t JOIN u ON 1 = 1 WHERE a = 1 OPTION (RECOMPILE)
DELETE TOP (1) FROM t OUTPUT deleted.* FROM t, u WHERE 1 = 1
MERGE t a USING u ON a.x = u.x WHEN MATCHED AND 1 = 1 THEN UPDATE SET x = 1 WHEN NOT MATCHED BY TARGET THEN INSERT (x) VALUES (1) WHEN NOT MATCHED BY SOURCE THEN DELETE OUTPUT $action;
TRUNCATE TABLE t WITH (PARTITIONS (1, 3 TO 5))
INSERT BULK dbo.t ([a] Int, [b] NVarChar(10) COLLATE Latin1_General_CI_AS) WITH (TABLOCK, ROWS_PER_BATCH = 5, ORDER([a] ASC))
BULK INSERT t FROM 'f' WITH (FIRSTROW = 2)
COPY INTO t (a DEFAULT 'x' 1, b) FROM 'f', 'g' WITH (FILE_TYPE = 'CSV', CREDENTIAL = (IDENTITY = 'i', SECRET = 's'))
DECLARE @a AS int = 1, @b dbo.kind
DECLARE @t TABLE (a int PRIMARY KEY, b AS a + 1)
SET @x.modify('delete /a')
SET DATEFIRST 1, DATEFORMAT dmy
SET IDENTITY_INSERT dbo.t ON
SET RESULT_SET_CACHING OFF
IF @@TRANCOUNT > 0 COMMIT TRAN; ELSE IF EXISTS (SELECT 1) BEGIN PRINT 'a' RETURN END ELSE THROW 50000, 'x', 1
WHILE (@i < 1) BEGIN SET @i += 1 IF @i = 2 BREAK WAITFOR DELAY '00:00:01' CONTINUE END
BEGIN TRY BEGIN TRAN x WITH MARK 'm' SAVE TRAN s COMMIT WORK END TRY BEGIN CATCH ROLLBACK RAISERROR('x', 16, 1) WITH NOWAIT; THROW END CATCH
EXEC @r = db.dbo.p -1, word, @a = @b OUTPUT, @c = DEFAULT WITH RECOMPILE, RESULT SETS ((a int NOT NULL))
EXEC ('a' + @b) AS USER = 'u' AT s
EXECUTE AS LOGIN = 'l' WITH COOKIE INTO @c
REVERT WITH COOKIE = @c
CREATE TABLE t (a int IDENTITY(-1, 2) NOT NULL CONSTRAINT pk PRIMARY KEY CLUSTERED, b decimal(9, 2) DEFAULT 0 NULL, c AS a * 2 PERSISTED, d int REFERENCES u (a) ON DELETE CASCADE, e char MASKED WITH (FUNCTION = 'default()'), UNIQUE (a DESC, b) WITH (PAD_INDEX = OFF) ON [PRIMARY], FOREIGN KEY (a) REFERENCES u ON UPDATE SET NULL, CHECK (a > 0), INDEX ix (b),) ON [PRIMARY]
CREATE TABLE n WITH (DISTRIBUTION = HASH(a), CLUSTERED COLUMNSTORE INDEX) AS SELECT * FROM t
CREATE TABLE n AS CLONE OF t AT '2024-01-01'
ALTER TABLE t WITH CHECK ADD a int NULL, CONSTRAINT d DEFAULT 1 FOR a
ALTER TABLE t DROP COLUMN IF EXISTS a, b, CONSTRAINT c
BEGIN DECLARE c CURSOR LOCAL FAST_FORWARD FOR WITH w AS (SELECT a FROM t) SELECT a FROM w ORDER BY a OPTION (MAXDOP 1) OPEN c FETCH NEXT FROM c INTO @a, @b CLOSE c DEALLOCATE c END
BEGIN DECLARE c INSENSITIVE SCROLL CURSOR FOR SELECT a FROM t FOR READ ONLY OPEN GLOBAL c FETCH ABSOLUTE -1 FROM GLOBAL c FETCH c FETCH FROM c END
BEGIN DECLARE @c CURSOR, @a int SET @c = CURSOR FOR SELECT a FROM t FOR UPDATE OF a, t.b OPEN @c FETCH RELATIVE @a FROM @c END
CREATE PROCEDURE p @c CURSOR VARYING OUTPUT AS SET @c = CURSOR STATIC FOR SELECT 1
CREATE SECURITY POLICY s.p ADD FILTER PREDICATE s.f(a, 1) ON t, ADD BLOCK PREDICATE s.f(a) ON t AFTER INSERT WITH (STATE = ON, SCHEMABINDING = OFF)
BEGIN ALTER SECURITY POLICY p DROP FILTER PREDICATE ON t, ALTER FILTER PREDICATE s.f(a) ON u ALTER SECURITY POLICY p WITH (STATE = OFF) DROP SECURITY POLICY p END
ALTER TABLE t ALTER COLUMN a ADD MASKED WITH (FUNCTION = 'default()')
ALTER TABLE t ALTER COLUMN a bigint NOT NULL
ALTER TABLE t ENABLE CHANGE_TRACKING WITH (TRACK_COLUMNS_UPDATED = ON)
ALTER TABLE t SWITCH PARTITION 1 TO u PARTITION 2
CREATE OR ALTER VIEW v (a) WITH SCHEMABINDING AS WITH c AS (SELECT 1 a) SELECT a FROM c WITH CHECK OPTION
CREATE PROC p @a int = 1 OUTPUT, @t kind READONLY WITH EXECUTE AS OWNER, RECOMPILE AS SET NOCOUNT ON SELECT 1 RETURN 2
CREATE FUNCTION f (@a int) RETURNS int WITH SCHEMABINDING, RETURNS NULL ON NULL INPUT BEGIN RETURN @a END
ALTER FUNCTION f () RETURNS TABLE AS RETURN (SELECT 1 a)
CREATE FUNCTION f () RETURNS @t TABLE (a int) AS BEGIN INSERT @t VALUES (1) RETURN END
CREATE TRIGGER g ON t AFTER INSERT, UPDATE AS IF UPDATE(a) DELETE u
CREATE SYNONYM s FOR db.dbo.t
CREATE SCHEMA s AUTHORIZATION dbo
ALTER SCHEMA s TRANSFER OBJECT::dbo.t
CREATE UNIQUE NONCLUSTERED INDEX ix ON t (a DESC) INCLUDE (b) WHERE a IS NOT NULL WITH (ONLINE = ON)
ALTER INDEX ALL ON t REBUILD
DROP INDEX IF EXISTS ix ON t, u.ix
DROP TABLE IF EXISTS a, #b
CREATE DATABASE d COLLATE Latin1_General_CS_AS
ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON WITH NO_WAIT
ALTER DATABASE [d] SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 2 DAYS, AUTO_CLEANUP = ON), RECOVERY FULL, SINGLE_USER WITH ROLLBACK AFTER 5 SECONDS
CREATE LOGIN l WITH PASSWORD = 'x' MUST_CHANGE, CHECK_POLICY = OFF, DEFAULT_DATABASE = d
ALTER LOGIN l DISABLE
CREATE USER u FOR LOGIN l WITH DEFAULT_SCHEMA = s
ALTER SERVER ROLE sysadmin ADD MEMBER l
GRANT SELECT (a, b), EXEC ON OBJECT::dbo.t TO u, public WITH GRANT OPTION AS dbo
REVOKE GRANT OPTION FOR SELECT ON SCHEMA::s FROM u CASCADE
DENY VIEW SERVER STATE, ALTER ANY LOGIN TO l
DBCC CHECKIDENT ('t', RESEED, 0) WITH NO_INFOMSGS
CHECKPOINT
USE [my db]
`

const notUnderstood = `
SELECT 1e FROM t
SELECT 1UPDATE t SET a=1
SELECT 0xDELETE t
SELECT 'a
SELECT [a
SELECT 1 /* /* */
SELECT ? FROM t
SELECT 1 ＵＰＤＡＴＥ
SELECT a FROM t JOIN u
SELECT a, FROM t
SELECT (1
SELECT 1)
SELECT 1 END
SELECT * FROM a.b.c.d.e
SELECT * FROM t LIMIT 1
SELECT 1 OPTION (x (SELECT a FROM t))
SELECT 1; GO
SELECT 1; dbo.p
EXEC p;2
OPEN SYMMETRIC KEY k DECRYPTION BY PASSWORD = 'x'
CLOSE MASTER KEY
SELECT a FROM t FOR UPDATE
GOTO x
DISABLE TRIGGER g ON t
UPDATE t SET a = 1 WHERE CURRENT OF c
RESTORE DATABASE d FROM DISK = 'f'
`

func TestUnderstood(t *testing.T) {
	for _, text := range lines(understood) {
		if n := len(mustParse(t, text).Statements); n != 1 {
			t.Errorf("%s: %d statements", text, n)
		}
	}
}

func TestNotUnderstood(t *testing.T) {
	for _, text := range append(lines(notUnderstood), "SELECT a FROM t -- c\rUPDATE u SET a=1", "SELECT 1\x00") {
		if _, err := Parse(text, Options{}); err == nil {
			t.Errorf("%q was understood", text)
		}
	}
}

func TestErrorSaysWhereButShowsNoLiteral(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT a\r\nFROM WHERE":                 "not understood at line 2 near 'WHERE': expected a name",
		"CREATE LOGIN a WITH PASSWORD 'hunter2'": "not understood at line 1 near a literal: expected a supported statement",
		"\n\nSELECT 'a\n":                        "not understood at line 3: an unclosed quotation mark",
	} {
		if _, err := Parse(text, Options{}); fmt.Sprint(err) != want {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

// outline shows a node's type and text, with its children in parentheses instead if it has any.
func outline(text string, node Node) string {
	name := reflect.TypeOf(node).Elem().Name()
	var parts []string
	for _, child := range appendChildren(nil, node) {
		parts = append(parts, outline(text, child))
	}
	if parts == nil {
		return node.Bounds().In(text)
	}
	return name + "(" + strings.Join(parts, " ") + ")"
}

func TestExpressionShapes(t *testing.T) {
	for text, want := range map[string]string{
		"1 + 2 * 3 - 4":                        "Binary(Binary(1 Binary(2 3)) 4)",
		"a / -b * c":                           "Binary(a Unary(Binary(b c)))",
		"NOT a = 1 OR b = 2 AND c IS NULL":     "Logical(Unary(Binary(a 1)) Logical(Binary(b 2) IsNull(c)))",
		"a BETWEEN 1 AND 2 AND b IN (1, 2)":    "Logical(Between(a 1 2) In(b 1 2))",
		"a + b COLLATE c":                      "Binary(a Collate(b))",
		"((SELECT 1) + 2)":                     "Paren(Binary(Subquery(Query(Select(SelectItem(1)))) 2))",
		"a IN ((SELECT 1), 2)":                 "In(a Subquery(Query(Select(SelectItem(1)))) 2)",
		"CONVERT(varchar(9), a, 1)":            "Cast(a varchar(9) 1)",
		"(SELECT 1 UNION SELECT 2 ORDER BY 1)": "Subquery(Query(SetOperation(Select(SelectItem(1)) Select(SelectItem(2))) OrderItem(1)))",
	} {
		x, err := ParseExpr(text, Options{})
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := outline(text, x); got != want {
			t.Errorf("%s: %s, want %s", text, got, want)
		}
	}
}

func TestSemicolonsAreOptional(t *testing.T) {
	for text, want := range map[string]string{
		"dbo.myproc 1, 'a'":           "Exec",
		"SELECT 1 UPDATE t SET a=1":   "SelectStatement Update",
		"SELECT 1\nGO\nSELECT\u00a02": "SelectStatement SelectStatement",
		"SELECT\u30001 -- c\r\n":      "SelectStatement",
		"SELECT 1 FROM t MERGE t USING u ON 1=1 WHEN MATCHED THEN DELETE;": "SelectStatement Merge",
		"CREATE DATABASE d TRUNCATE TABLE t":                               "CreateDatabase Truncate",
		"SELECT 'a\x00b' FROM t; UPDATE u SET a=1":                         "SelectStatement Update",
		"ALTER DATABASE d SET READ_ONLY DELETE t":                          "AlterDatabase Delete",
		"DBCC USEROPTIONS WITH NO_INFOMSGS DELETE t":                       "DBCC Delete",
		"EXEC p BEGIN TRAN RETURN DELETE t COMMIT":                         "Exec Transaction Return Delete Transaction",
		"DROP TABLE t IF EXISTS (SELECT 1) DELETE t":                       "Drop If",
	} {
		var got []string
		for _, s := range mustParse(t, text).Statements {
			got = append(got, reflect.TypeOf(s).Elem().Name())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: %v, want %s", text, got, want)
		}
	}
}

func all[N Node](root Node) (found []N) {
	Inspect(root, func(node Node) bool {
		if n, ok := node.(N); ok {
			found = append(found, n)
		}
		return true
	})
	return found
}

func TestFactsThatDecideCaching(t *testing.T) {
	text := "(SELECT cast(a AS sys.[DATE]) FROM t (nolock), u FOR SYSTEM_TIME ALL) ORDER BY current_timestamp " +
		"OPTION (FOR TIMESTAMP AS OF '2024', use hint('X'))"
	batch := mustParse(t, text)
	tables, hints := all[*Table](batch), all[*OptionClause](batch)[0].Hints
	got := []string{
		all[*Call](batch)[0].BuiltIn, all[*DataType](batch)[0].Name, tables[0].Hints[0].Name, tables[1].SystemTime.Kind,
		hints[0].Name, hints[1].In(text), FindOption(hints, "USE HINT").Args[0].Text(),
	}
	want := []string{"CURRENT_TIMESTAMP", "date", "NOLOCK", "ALL", "FOR TIMESTAMP AS OF", "use hint('X')", "X"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestQuotedIdentifierActsOnTheRestOfTheText(t *testing.T) {
	batch, err := Parse(`SELECT "a" SET ANSI_NULLS, QUOTED_IDENTIFIER ON SELECT "b"`, Options{QuotedIdentifierOff: true})
	if err != nil {
		t.Fatal(err)
	}
	if s, c := all[*Literal](batch), all[*ColumnRef](batch); len(s) != 1 || s[0].Value != "a" || len(c) != 1 || c[0].Column() != "b" {
		t.Errorf("strings %v, columns %v", s, c)
	}
}

func TestParseName(t *testing.T) {
	for text, want := range map[string]string{
		"t": "[t]", ` db.."a""b" `: `[db]..[a"b]`, "s.d.dbo.[a]]b]": "[s].[d].[dbo].[a]]b]", "dbo.Order": "[dbo].[Order]",
		"": "", "a.": "", "a b": "", "a.b.c.d.e": "",
	} {
		name, err := ParseName(text)
		if (err != nil) != (want == "") || err == nil && name.String() != want {
			t.Errorf("%q: %v, %v, want %q", text, name, err, want)
		}
	}
}

func TestParseParameters(t *testing.T) {
	list, err := ParseParameters("@P0 nvarchar(max),@p1 Decimal(9,2) output, @t dbo.Kind READONLY ")
	var got []string
	for _, v := range list {
		got = append(got, fmt.Sprintln(v.Name, v.Type.Name, v.Type.Args, v.Type.Max, v.Output, v.ReadOnly))
	}
	want := "@P0 nvarchar [] true false false\n@p1 decimal [9 2] false true false\n@t Kind [] false false true\n"
	if err != nil || strings.Join(got, "") != want {
		t.Errorf("got %q, %v", got, err)
	}
	if list, err := ParseParameters(" "); list != nil || err != nil {
		t.Errorf("an empty list gave %v, %v", list, err)
	}
}

func TestLongListsAreNotNesting(t *testing.T) {
	const n = 20000
	for _, text := range []string{
		"SELECT 1 FROM t" + strings.Repeat(" UNION ALL (SELECT 1 FROM t)", n),
		"SELECT 1 FROM t WHERE 1 = 1" + strings.Repeat(" OR EXISTS (SELECT 1 FROM t)", n),
	} {
		if got := len(Reads(mustParse(t, text))); got != n+1 {
			t.Errorf("%.50s: %d reads", text, got)
		}
	}
	mustParse(t, "SELECT "+strings.Repeat("(", MaxNesting-10)+"1"+strings.Repeat(")", MaxNesting-10))
}

func TestLimits(t *testing.T) {
	for _, repeated := range [][2]string{
		{"SELECT ", "("}, {"", "("}, {"SELECT * FROM ", "("}, {"SELECT ", "- "}, {"IF ", "NOT "}, {"", "BEGIN "},
		{"SELECT ", "f("}, {"SELECT ", "{fn f("}, {"SELECT * FROM t", " JOIN t"}, {"SELECT 1 OPTION (", "a("},
		{"SELECT 1 GROUP BY ", "CUBE("}, {"", "WITH a AS ("}, {"SELECT 1", "+1"}, {"SELECT @a", ".b"},
		{"SELECT * FROM t", " CROSS JOIN t"}, {"SELECT a", " AT TIME ZONE (a"},
	} {
		_, err := Parse(repeated[0]+strings.Repeat(repeated[1], 2*MaxChain), Options{})
		var failure *NotUnderstoodError
		if !errors.As(err, &failure) || !strings.Contains(failure.Construct, "more than") {
			t.Errorf("%q: %v", repeated, err)
		}
	}
}

func BenchmarkAnalyse(b *testing.B) {
	for name, unit := range map[string]string{
		"union":  " UNION ALL (SELECT [t].[a], N'x', sum(b) FROM dbo.t WHERE (a + 1) * 2 > 3)",
		"parens": " OR " + strings.Repeat("(", 200) + "(SELECT 1) = 1" + strings.Repeat(")", 200),
	} {
		for _, size := range []int{100_000, 1_000_000} {
			text := "SELECT 1 WHERE 1 = 1" + strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					batch, err := Parse(text, Options{})
					if err != nil {
						b.Fatal(err)
					}
					batch.NormalForm()
					Effects(batch)
					Reads(batch)
				}
			})
		}
	}
}
