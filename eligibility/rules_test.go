package eligibility

import (
	"strings"
	"testing"
	"time"
)

const (
	plain   = "SELECT region, SUM(amount) FROM dbo.sales GROUP BY region"
	guid    = "N'6f1c2a9e-0000-4000-8000-000000000001'"
	setID   = "EXEC sys.sp_set_session_context N'client_correlation_id', "
	clearID = "; " + setID + "NULL"
)

// A request is everything that the stages see. Its parts default to a cacheable query.
type request struct {
	text, parameters, value string
	policy                  func(*Policy)
	session                 func(*Session)
	sales                   func(*Object)
	modules                 []Object
	result                  Result
}

func testPolicy(rules RuleSet) *Policy {
	return &Policy{Rules: rules, MinTableRows: 100_000, MaxResultRows: 10_000, MaxResultBytes: 1 << 20, MinDuration: 20 * time.Millisecond}
}

func atLogin() Session {
	return Session{Options: 5432, Language: "us_english", DateFormat: "mdy", DateFirst: 7, Isolation: ReadCommitted, TextSize: -1}
}

func salesTable() Object {
	return Object{ID: 1, Database: "demo", Schema: "dbo", Name: "sales", Kind: Table, Rows: 100_000}
}

func module(kind Kind, name, definition string) Object {
	return Object{Database: "demo", Schema: "dbo", Name: name, Kind: kind, Definition: definition, QuotedIdentifier: true}
}

func query(text string) request { return request{text: text} }

func where(condition string) request { return query("SELECT id FROM dbo.sales WHERE " + condition) }

func view(body string) request {
	return request{text: "SELECT a FROM dbo.v", modules: []Object{module(View, "v", "CREATE VIEW dbo.v AS "+body)}}
}

func procedure(body string, more ...Object) request {
	return request{text: "EXEC dbo.p 1", modules: append(more, module(Procedure, "p", "CREATE PROCEDURE dbo.p @n int AS "+body))}
}

func function(body string) request {
	definition := "CREATE FUNCTION dbo.f(@n int) RETURNS int AS BEGIN " + body + " END"
	return request{text: "SELECT dbo.f(id) FROM dbo.sales", modules: []Object{module(ScalarFunction, "f", definition)}}
}

func session(change func(*Session)) request { return request{session: change} }

func sales(change func(*Object)) request { return request{sales: change} }

func babelfish(r request) request {
	r.policy = func(p *Policy) { p.Babelfish = true }
	return r
}

func (r request) closure() *Closure {
	table := salesTable()
	if r.sales != nil {
		r.sales(&table)
	}
	return NewClosure(append([]Object{table}, r.modules...))
}

func (r request) judge(rules RuleSet) Verdict {
	p, facts := testPolicy(rules), atLogin()
	if r.policy != nil {
		r.policy(p)
	}
	if r.session != nil {
		r.session(&facts)
	}
	if r.text == "" {
		r.text = plain
	}
	s, c := Analyze(r.text, true).WithParameters(r.parameters), r.closure()
	for _, v := range []Verdict{p.Statement(s, "demo"), p.Value(r.value), p.Session(s, facts), p.Objects(s, c)} {
		if !v.Cacheable() {
			return v
		}
	}
	return p.Result(c, r.result)
}

// boundaries gives, for each rule, requests that fail it and near ones that do not.
var boundaries = []struct {
	rule Rule
	// under is the rule set in which the rule is the reason. A Fabric rule must
	// also hold under Extended unless it is FabricOnly, and then must not.
	under         RuleSet
	fails, passes []request
}{
	{NotUnderstood, Fabric,
		[]request{query("SELECT id FROM dbo.sales WHERE"), query("SELECT 'a FROM dbo.sales"), view("SELECT FROM"), {parameters: "@p"},
			sales(func(o *Object) { o.Computed = []string{"(1+"} })},
		[]request{{}, query("/* a */ select [id] from \"dbo\".sales; -- b")}},
	{BypassHint, Fabric,
		[]request{query(plain + " OPTION ( USE HINT ('DISABLE_RESULT_SET_CACHE') );"),
			query(plain + " option (maxdop 1, use hint ('X', N'disable_result_set_cache'))")},
		[]request{query(plain + " OPTION (USE HINT ('DISABLE_OPTIMIZER_ROWGOAL'), LABEL = 'now')"), where("c = 'DISABLE_RESULT_SET_CACHE'")}},
	{BypassComment, Fabric,
		[]request{query("/* tdscache:off */ " + plain), query(plain + " --TDSCACHE:OFF until Monday"), view("SELECT a FROM sales /*tdscache:off*/")},
		[]request{where("c = '/* tdscache:off */'")}},
	{NotSelect, Fabric,
		[]request{query("SELECT id INTO copy FROM dbo.sales"), query("SELECT id INTO #copy FROM dbo.sales"), query("CREATE TABLE c AS " + plain),
			query("SELECT n FROM sales UPDATE sales SET n += 1"), query("WITH c AS (SELECT id FROM sales) DELETE c OUTPUT deleted.id"),
			query("SELECT @p = id FROM dbo.sales"), query("SET NOCOUNT ON"), query("-- nothing"),
			query("DECLARE @t TABLE (id int); INSERT @t SELECT id FROM (DELETE sales OUTPUT deleted.id) d; SELECT id FROM @t"),
			query("DECLARE @t TABLE (id int); DELETE @t OUTPUT deleted.id INTO sales; " + plain)},
		[]request{query("WITH c AS (SELECT id FROM sales) SELECT id FROM c UNION SELECT 1")}},
	{DynamicSQL, Fabric,
		[]request{query("EXEC ('" + plain + "')"), query("EXEC sp_executesql N'" + plain + "'"), query("EXEC @name")}, []request{{}}},
	{ChangesSession, Fabric,
		[]request{query("USE other; " + plain), query("BEGIN TRAN; " + plain + "; COMMIT"), query("SET LANGUAGE German " + plain),
			query("SET CONTEXT_INFO 0x01 " + plain), query("SET FMTONLY ON " + plain), query("SET ROWCOUNT @n " + plain),
			query(setID + guid + "; " + plain), query(setID + guid + "; " + plain + "; RETURN" + clearID),
			query(strings.ReplaceAll(setID+guid+"; "+plain+clearID, "client_correlation_id", "tenant"))},
		[]request{{}}},
	{ChangesSession, Extended,
		[]request{query("SET NOCOUNT ON " + plain), query("SET DATEFIRST 1 " + plain), query("SET ROWCOUNT 5 " + plain), query("SET TEXTSIZE 9 " + plain),
			query("SET DATEFORMAT dmy " + plain), query("SET TRANSACTION ISOLATION LEVEL SNAPSHOT " + plain),
			procedure("SET CONTEXT_INFO 0x01 " + plain), procedure("BEGIN TRAN " + plain),
			babelfish(procedure("SET TRANSACTION ISOLATION LEVEL SNAPSHOT " + plain))},
		[]request{query("SET NOCOUNT, ARITHABORT OFF SET DATEFIRST 7 SET ROWCOUNT 0 SET DATEFORMAT mdy SET FMTONLY OFF SET TEXTSIZE -1 " + plain),
			query("SET TRANSACTION ISOLATION LEVEL READ COMMITTED " + plain), procedure("SET NOCOUNT ON SET ROWCOUNT @n " + plain),
			procedure("SET TRANSACTION ISOLATION LEVEL SNAPSHOT " + plain),
			{text: "SET NOCOUNT ON " + plain, session: func(s *Session) { s.Options |= 512 }}}},
	{WhileLoop, Fabric, []request{query("WHILE 1 = 1 BEGIN " + plain + " BREAK END")}, []request{{}}},
	{SystemObject, Fabric,
		[]request{where("id IN (SELECT object_id FROM sys.objects)"), query("SELECT * FROM INFORMATION_SCHEMA.TABLES"), query("SELECT * FROM master..sysprocesses"),
			view("SELECT a FROM sales, dbo.sysobjects"), where("id = pg_catalog.random()"), where("$PARTITION.pf(id) = 1"), sales(func(o *Object) { o.System = true })},
		[]request{query("SELECT id FROM dbo.system_sales")}},
	{RuntimeConstant, Extended,
		[]request{query("DECLARE @d datetime = GETDATE() " + plain), procedure("SET @n = GETDATE() " + plain),
			query("DECLARE @d date, @D datetime SET @D = GETDATE() " + plain), query("DECLARE @d date = DATEADD(hour, 1, GETDATE()) " + plain)},
		[]request{query("DECLARE @d date = GETDATE() " + plain), procedure("DECLARE @d date SET @d = DATEADD(day, -7, SYSDATETIME()) " + plain)}},
	{MetadataFunction, Extended,
		[]request{procedure("IF OBJECT_ID('tempdb..#u') IS NOT NULL DROP TABLE #t " + plain), procedure("IF OBJECT_ID('tempdb..#t') IS NULL DROP TABLE #t " + plain),
			procedure("IF OBJECT_ID('tempdb..##t') IS NOT NULL DROP TABLE ##t " + plain), procedure("IF OBJECT_ID('tempdb..t') IS NOT NULL DROP TABLE t " + plain),
			procedure("IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE #t ELSE RETURN " + plain)},
		[]request{procedure("IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE #t " + plain),
			procedure("IF (OBJECT_ID(N'TempDB.dbo.[#T]', 'U') IS NOT NULL) BEGIN DROP TABLE #T END " + plain)}},
	{TemporaryTable, Fabric,
		[]request{query("SELECT id FROM sales, #t"), query("SELECT id FROM tempdb..##t"), query("SELECT id FROM sales, @t")},
		[]request{query("SELECT id AS [#t] FROM sales")}},
	{TemporaryTable, Extended,
		[]request{procedure("SELECT id FROM sales, #t"), procedure("IF @n = 1 CREATE TABLE #t (id int) SELECT id FROM sales, #t"),
			procedure("SELECT id INTO #t FROM sales, #t"), procedure("SELECT id INTO #t FROM sales IF @n = 1 DROP TABLE #t SELECT id FROM #t")},
		[]request{procedure("SELECT id INTO #t FROM sales SELECT id FROM #t DROP TABLE #t")}},
	{MetadataFunction, Fabric,
		[]request{where("id = OBJECT_ID('x')"), query("SELECT DB_NAME(1)"), view("SELECT COL_LENGTH('a', 'b') a FROM sales")}, []request{where("object_id = 1")}},
	{NoTable, Fabric,
		[]request{query("SELECT 1"), query("WITH sales AS (SELECT 1 a) SELECT a FROM sales"), query("SELECT value FROM GENERATE_SERIES(1, 9)"),
			sales(func(o *Object) { o.Kind, o.Definition = View, "CREATE VIEW sales AS SELECT 1 a" })},
		[]request{query("SELECT (SELECT MAX(id) FROM sales)")}},
	{CrossDatabase, Fabric,
		[]request{query("SELECT id FROM other.dbo.sales"), query("SELECT id FROM srv.demo.dbo.sales"), where("id = other.dbo.f(1)"),
			query("SELECT * FROM OPENQUERY(srv, 'x')"), view("SELECT a FROM other..sales"), sales(func(o *Object) { o.Outside = true })},
		[]request{query("SELECT TOP (1000) [id] FROM [DEMO].[dbo].[sales]"), view("SELECT a FROM demo..sales")}},
	{VariantCast, Fabric,
		[]request{where("CAST(id AS sql_variant) = 1"), {text: "SELECT CONVERT(int, @p) FROM sales", parameters: "@P sql_variant"}},
		[]request{{text: "SELECT id FROM sales WHERE v = @p", parameters: "@p sql_variant"}}},
	{RuntimeConstant, Fabric,
		[]request{where("d < GETDATE()"), where("d < current_timestamp"), where("u = CURRENT_USER"), where("u = USER"), where("id = SCOPE_IDENTITY()"),
			where("id = @@SPID"), where("u = SUSER_SNAME()"), query(plain + " UNION ALL SELECT 'x', SESSION_CONTEXT(N'k')"), view("SELECT GETDATE() a FROM sales"),
			where("DATEPART(hour, GETDATE()) = 1"), where("DATEDIFF(minute, d, GETDATE()) < 5"), where("d = CAST(DATEADD(hour, -5, GETDATE()) AS date)"),
			where("d = CAST(GETDATE() - 0.5 AS date)"), where("d > DATEADD(day, -1, GETDATE())"), where("c = CONVERT(char(13), GETDATE(), 120)"),
			where("c = CONVERT(datetime, GETDATE(), 112)"), where("d = CAST(SYSDATETIMEOFFSET() AS date)"), where("1 = YEAR(DATEADD(day, GETDATE(), d))"),
			sales(func(o *Object) { o.Computed = []string{"(getdate())"} })},
		[]request{where("[current_user] = 'GETDATE()'")}},
	{Nondeterministic, Fabric,
		[]request{where("id > RAND()"), where("sold > PARSE('08:00' AS datetime)"), query("SELECT TOP 1 id FROM sales ORDER BY NEWID()"), where("id = some_new_function()"), where("id = CHECKSUM(*)"),
			query("SELECT id FROM sales TABLESAMPLE (1 PERCENT)"), query("SELECT NEXT VALUE FOR s FROM sales"), where("d AT TIME ZONE 'UTC' = e"),
			where("CONTAINS(c, 'x')"), where("d = {t '10:00:00'}"), where("d = {fn NOW()}"), query(plain + " FOR BROWSE"), where("1 = mine::Point(1, 2, 3)"),
			view("SELECT NEWID() a FROM sales")},
		[]request{where("ABS(id) = LEN(UPPER(c)) AND DATEPART(weekday, d) = 1 AND d > {ts '2024-01-01 00:00:00'}"),
			query("SELECT id FROM sales WHERE id IN (SELECT value FROM OPENJSON(@ids) WITH (value int '$'))"),
			query("SELECT (SELECT c FROM sales FOR XML PATH(''), TYPE).value('.', 'nvarchar(max)')")}},
	{Nondeterministic, Extended,
		[]request{function("RETURN RAND()"), procedure("BEGIN TRY " + plain + " END TRY BEGIN CATCH SELECT 0 END CATCH"), query("DECLARE @t dbo.ids; " + plain),
			procedure("DECLARE @t TABLE (g uniqueidentifier DEFAULT NEWID()) " + plain), procedure("CREATE TABLE #t (v rowversion) " + plain),
			procedure("RAISERROR ('x', 1, 1) WITH LOG " + plain)},
		[]request{procedure("BEGIN TRY " + plain + " END TRY BEGIN CATCH THROW END CATCH")}},
	{ClockWord, Fabric,
		[]request{babelfish(where("d < 'now'")), babelfish(where("d < N' Today 10:00'")), babelfish(request{value: "YESTERDAY"}),
			babelfish(view("SELECT a FROM sales WHERE d = 'tomorrow'")), babelfish(request{parameters: "@d varchar(9) = 'now'"})},
		[]request{where("d < 'now'"), {value: "now"}, babelfish(where("c = 'snow'")), babelfish(request{value: "known"})}},
	{TimeTravel, Fabric,
		[]request{query(plain + " OPTION (FOR TIMESTAMP AS OF '2024-03-13T19:39:35.28')"), query("SELECT id FROM sales FOR SYSTEM_TIME ALL")}, []request{{}}},
	{LockingHint, Fabric,
		[]request{query("SELECT id FROM sales WITH (UPDLOCK)"), query("SELECT id FROM sales WITH (READPAST)"), query(plain + " OPTION (TABLE HINT (sales, NOLOCK))")},
		[]request{query("SELECT id FROM sales WITH (INDEX(1), FORCESCAN)")}},
	{ProcedureCall, Fabric, []request{procedure(plain), {text: "dbo.p 1", modules: procedure(plain).modules}}, []request{{}}},
	{CorrelationWrapper, Fabric,
		[]request{query(setID + guid + "; " + plain + clearID),
			query("exec sp_set_session_context @key=N'client_correlation_id', @value=" + guid + " " + plain + clearID + ";")}, []request{{}}},
	{Batch, Fabric,
		[]request{query(plain + "; " + plain), query("DECLARE @n int = 5; SET @n += 1; IF @n > 1 " + plain + " ELSE PRINT 'no'"),
			query("DECLARE @t TABLE (id int); INSERT @t SELECT id FROM sales; UPDATE x SET id = 1 FROM @t x; SELECT id FROM @t")},
		[]request{query(";" + plain + ";;")}},
	{Today, Fabric,
		[]request{where("d = CAST(GETDATE() AS date)"), where("d >= CONVERT(date, DATEADD(month, -1, SYSUTCDATETIME()))"), where("y = YEAR(CURRENT_TIMESTAMP)"),
			where("d >= DATEADD(day, DATEDIFF(day, 0, GETDATE()), 0)"), where("c = CONVERT(char(8), (GETDATE() - 1), 112)"), where("d = CURRENT_DATE"),
			where("c = CONVERT(varchar(10), GETDATE(), 120)"), where("d = DATETRUNC(month, GETDATE())"), view("SELECT EOMONTH(GETDATE()) a FROM sales")},
		[]request{where("y = YEAR(d)")}},
	{DateCast, Fabric,
		[]request{where("CAST(d AS DATE) = '20240105'"), where("TRY_CONVERT(date, c) = d"), view("SELECT CAST(d AS date) a FROM sales"),
			{text: "SELECT CAST(@p AS datetime) FROM sales", parameters: "@n int, @p date"}},
		[]request{where("d IN (CAST( '20240105 00:00:00' AS datetime), CONVERT(datetime2, '2024-01-05'))"),
			{text: "SELECT id FROM sales WHERE d = @p", parameters: "@p date"}, sales(func(o *Object) { o.Computed = []string{"(CONVERT([date],[d]))"} })}},
	{SettingFunction, Fabric, []request{where("id = @@DATEFIRST"), where("FORMAT(d, 'MMM') = 'Jan'")}, []request{where("DATENAME(month, d) = 'May'")}},
	{WindowFunction, Fabric,
		[]request{query("SELECT ROW_NUMBER() OVER (PARTITION BY c ORDER BY id) FROM sales"), query("SELECT SUM(id) OVER () FROM sales"),
			query("SELECT STRING_AGG(c, ',') WITHIN GROUP (ORDER BY c) FROM sales"), view("SELECT LAG(id) OVER (ORDER BY id) a FROM sales")},
		[]request{query("SELECT STRING_AGG(c, ',') FROM sales")}},
	{OrderByOutsideOutput, Fabric,
		[]request{query("SELECT id FROM sales ORDER BY id, amount"), query(plain + " ORDER BY MAX(amount)"), query("SELECT a.id FROM sales a, sales b ORDER BY b.id"),
			query("SELECT a.* FROM sales a, sales b ORDER BY b.id")},
		[]request{query(plain + " ORDER BY 2 DESC, sales.[REGION], sum( sales.Amount )"), query("SELECT id AS n FROM sales ORDER BY n, id"),
			query("SELECT * FROM sales s ORDER BY s.amount"), query("SELECT id FROM sales UNION SELECT 1 ORDER BY id")}},
	{DirtyRead, Fabric,
		[]request{query("SELECT id FROM sales WITH (NOLOCK)"), query("SELECT id FROM sales (nolock)"), query("SELECT id FROM sales s (READUNCOMMITTED)"),
			view("SELECT a FROM sales WITH (NOLOCK)"), session(func(s *Session) { s.Isolation = ReadUncommitted })},
		[]request{query("SELECT id FROM sales WITH (READCOMMITTED)")}},
	{UserFunction, Fabric,
		[]request{function("DECLARE @m int SELECT @m = MAX(id) FROM dbo.sales RETURN @m + @n"),
			{text: "SELECT id FROM f(1)", modules: []Object{module(TableFunction, "f",
				"CREATE FUNCTION f(@n int) RETURNS @t TABLE (id int) AS BEGIN INSERT @t SELECT id FROM sales RETURN END")}}},
		[]request{{text: "SELECT id FROM f(1)", modules: []Object{module(InlineFunction, "f", "CREATE FUNCTION f(@n int) RETURNS TABLE AS RETURN (SELECT id FROM sales)")}}}},

	{ExplicitTransaction, Fabric,
		[]request{session(func(s *Session) { s.InTransaction, s.OnlyRead = true, true }),
			session(func(s *Session) { s.InTransaction, s.OnlyRead, s.Options = true, true, s.Options|2 })}, []request{{}}},
	{UnsafeTransaction, Extended,
		[]request{session(func(s *Session) { s.InTransaction = true }),
			session(func(s *Session) { s.InTransaction, s.OnlyRead, s.Isolation = true, true, Snapshot }),
			session(func(s *Session) { s.Options, s.Isolation = s.Options|2, Snapshot })},
		[]request{session(func(s *Session) { s.Isolation = Snapshot })}},
	{ImplicitTransaction, Fabric, []request{session(func(s *Session) { s.Options |= 2 })}, []request{{}}},
	{SessionSetting, Fabric,
		[]request{session(func(s *Session) { s.Options &^= 256 }), session(func(s *Session) { s.Options &^= 32 }), session(func(s *Session) { s.Options |= 8192 }),
			session(func(s *Session) { s.Language = "Deutsch" }), session(func(s *Session) { s.DateFirst = 1 }), session(func(s *Session) { s.DateFormat = "ymd" }),
			session(func(s *Session) { s.RowCount = 5 }), session(func(s *Session) { s.Isolation = Serializable })},
		[]request{session(func(s *Session) { s.Options, s.TextSize = s.Options|4|64|512|16384, 4096 }), babelfish(session(func(s *Session) { s.DateFormat = "ymd" })),
			babelfish(request{})}},
	{SessionMode, Fabric,
		[]request{session(func(s *Session) { s.Modes = []string{"FMTONLY"} }), session(func(s *Session) { s.RowCount = -1 })}, []request{{}}},
	{Impersonation, Fabric, []request{session(func(s *Session) { s.Impersonated = true })}, []request{{}}},

	{RowSecurity, Fabric, []request{sales(func(o *Object) { o.RowSecurity = true })}, []request{{}}},
	{DataMasking, Fabric, []request{sales(func(o *Object) { o.Masked = true })}, []request{{}}},
	{EncryptedColumn, Fabric, []request{sales(func(o *Object) { o.Encrypted = true })}, []request{{}}},
	{Audited, Fabric,
		[]request{sales(func(o *Object) { o.Audited = true })},
		[]request{{sales: func(o *Object) { o.Audited = true }, policy: func(p *Policy) { p.AllowAudited = true }}}},
	{UnsupportedObject, Fabric, []request{sales(func(o *Object) { o.Kind = Other })}, []request{{modules: []Object{module(Synonym, "s", "")}}}},
	{HiddenDefinition, Fabric, []request{{modules: []Object{module(View, "v", "")}}}, []request{view("SELECT a FROM sales")}},
	{UnresolvedName, Fabric,
		[]request{sales(func(o *Object) { o.Unresolved = true }), view("SELECT dbo.missing(id) a FROM sales")}, []request{view("SELECT a FROM old_name")}},
	{UnresolvedName, Extended,
		[]request{procedure("SELECT id FROM sales, missing"), procedure("SELECT id FROM hr.sales"), procedure("EXEC sp_rename 'a', 'b' " + plain)},
		[]request{procedure("EXEC q", module(Procedure, "q", "CREATE PROC q AS "+plain))}},
	{ModuleExecuteAs, Extended,
		[]request{{modules: []Object{module(Procedure, "p", "CREATE PROC p WITH EXECUTE AS OWNER AS "+plain)}}, sales(func(o *Object) { o.ExecuteAs = true })},
		[]request{{modules: []Object{module(Procedure, "p", "CREATE PROC p WITH EXECUTE AS CALLER AS "+plain)}}}},
	{ModuleWrites, Extended,
		[]request{procedure("IF @n = 2 DELETE sales " + plain), procedure("INSERT #t VALUES (1) " + plain), procedure("SELECT id INTO ##t FROM sales"),
			procedure("CREATE TABLE #t (id int) UPDATE t SET id = 1 FROM sales t, #t"), procedure("CREATE TABLE #t (id int) UPDATE #t SET id = 1 FROM sales AS #t"),
			procedure("DECLARE @t TABLE (id int) UPDATE sales SET id = (SELECT id FROM @t sales)"),
			procedure("EXEC q", module(Procedure, "q", "CREATE PROC q AS TRUNCATE TABLE sales"))},
		[]request{procedure(`BEGIN SET NOCOUNT ON; CREATE TABLE #t (id int PRIMARY KEY); CREATE INDEX i ON #t (id); INSERT #t SELECT id FROM sales;
			UPDATE t SET id = 2 FROM #t t JOIN sales s ON s.id = t.id; DELETE FROM #t WHERE id = @n; IF @n < 0 RETURN 1;
			SELECT id FROM #t; TRUNCATE TABLE #t; END`)}},
	{SmallTables, Fabric,
		[]request{{sales: func(o *Object) { o.Rows = 99_999 }, result: Result{Duration: time.Second}}}, []request{{}, sales(func(o *Object) { o.Rows = -1 })}},

	{TooManyRows, Fabric, []request{{result: Result{Rows: 10_001}}}, []request{{result: Result{Rows: 10_000}}, query("SELECT TOP (1000001) id FROM sales")}},
	{TooManyBytes, Fabric, []request{{result: Result{Bytes: 1<<20 + 1}}}, []request{{result: Result{Bytes: 1 << 20}}}},
	{UnsupportedType, Fabric,
		[]request{{result: Result{Types: []string{"int", "image"}}}, {result: Result{Types: []string{""}}}},
		[]request{{result: Result{Types: []string{"nvarchar", "datetime", "money", "date"}}}, babelfish(request{result: Result{Types: []string{"text"}}})}},
	{TooCheap, Extended,
		[]request{{sales: func(o *Object) { o.Rows = 9 }, result: Result{Duration: 19 * time.Millisecond}}},
		[]request{{}, {sales: func(o *Object) { o.Rows = 9 }, result: Result{Duration: 20 * time.Millisecond}}}},
	{Excluded, Fabric,
		[]request{excluding("SALES"), excluding(" [dbo].[Sales]"), excluding("demo.dbo.sales"), excluding("demo..sales")},
		[]request{excluding("hr.sales"), excluding("sale")}},
	{UnsupportedRequest, Fabric, []request{{parameters: "@t dbo.ids READONLY"}}, []request{{parameters: "@a int, @b nvarchar(max)"}}},
}

func excluding(table string) request {
	return request{policy: func(p *Policy) { p.ExcludedTables = []string{"other", table} }}
}

func TestEachRuleOnBothSidesOfItsBoundary(t *testing.T) {
	for _, b := range boundaries {
		t.Run(b.rule.String(), func(t *testing.T) {
			expect := func(side string, i int, r request, rules RuleSet, want Rule) {
				t.Helper()
				if got := r.judge(rules); got.Rule != want {
					t.Errorf("%s[%d] %q under rule set %d: got %q, want %s", side, i, r.text, rules, got, want)
				}
			}
			for i, r := range b.fails {
				expect("fails", i, r, b.under, b.rule)
				if b.rule.FabricOnly() {
					expect("fails", i, r, Extended, Cacheable)
				} else {
					expect("fails", i, r, Extended, b.rule)
				}
			}
			for i, r := range b.passes {
				expect("passes", i, r, b.under, Cacheable)
				expect("passes", i, r, Extended, Cacheable)
			}
		})
	}
}

func TestEveryRuleOfAPolicyHasABoundary(t *testing.T) {
	tested := map[Rule]bool{Cacheable: true}
	for _, b := range boundaries {
		tested[b.rule] = len(b.fails) > 0 && len(b.passes) > 0
	}
	for rule := range DatabaseOff {
		if !tested[rule] {
			t.Errorf("%s is not tested on both sides", rule)
		}
	}
}
