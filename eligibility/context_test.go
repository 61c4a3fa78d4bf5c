package eligibility

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func followed(rules RuleSet, bounded bool) *Policy {
	p := testPolicy(rules)
	p.FollowsContext, p.Bounded = true, bounded
	return p
}

// follow judges a request as a cache that follows its context would. The sales table has a date column, day.
func (r request) follow(p *Policy) (Verdict, Context) {
	if r.policy != nil {
		r.policy(p)
	}
	change := r.sales
	r.sales = func(o *Object) {
		if o.Dates = []string{"day"}; change != nil {
			change(o)
		}
	}
	if r.text == "" {
		r.text = plain
	}
	s, c := Analyze(r.text, true), r.closure()
	for _, v := range []Verdict{p.Statement(s, "demo"), p.Objects(s, c)} {
		if !v.Cacheable() {
			return v, Context{}
		}
	}
	return accepted, p.Context(s, c)
}

func filtered(body string) request {
	definition := "CREATE FUNCTION dbo.filter(@t int) RETURNS TABLE AS RETURN SELECT 1 AS ok WHERE " + body
	return request{
		sales:   func(o *Object) { o.RowSecurity, o.Predicates = true, []string{"([dbo].[filter]([tenant]))"} },
		modules: []Object{module(InlineFunction, "filter", definition)},
	}
}

func masked(r request, random bool) request {
	r.sales = func(o *Object) { o.Masked, o.Masks = true, []Mask{{Column: "Émail", Random: random}} }
	return r
}

func caseSensitive(r request) request {
	r.sales = func(o *Object) { o.CaseSensitive = true }
	return r
}

func viewQuery(text, body string) request {
	r := view(body)
	r.text = text
	return r
}

func TestContextHoldsWhatTheAnswerReads(t *testing.T) {
	clock, date := Context{Clock: true}, Context{LocalDate: true}
	for _, test := range []struct {
		request
		want Context
	}{
		{where("t = SESSION_CONTEXT(N'it''s') AND c = CONTEXT_INFO()"), Context{Values: []string{"CONTEXT_INFO()", "SESSION_CONTEXT(N'it''s')"}}},
		{where("u IN (suser_sname(), CURRENT_USER)"), Context{Values: []string{"CURRENT_USER", "SUSER_SNAME()"}, Names: true}},
		{where("IS_MEMBER('é') = 1"), Context{Values: []string{"IS_MEMBER('é')"}, Roles: true}},
		{where("IS_MEMBER(region) = 1"), Context{Roles: true, Rights: true}},
		{filtered("@t = SESSION_CONTEXT(N'tenant')"), Context{Values: []string{"SESSION_CONTEXT(N'tenant')"}}},
		{filtered("@t = 1"), Context{}},
		{request{text: "EXEC dbo.p", modules: []Object{module(Procedure, "p", "CREATE PROCEDURE dbo.p WITH EXECUTE AS OWNER AS "+plain)}}, Context{Rights: true}},

		{masked(query("SELECT COUNT(*), MAX(id) FROM sales WHERE EXISTS (SELECT * FROM sales)"), true), Context{}},
		{masked(query("SELECT s.EMAIL FROM sales s"), false), Context{Rights: true}},
		{masked(query("SELECT * FROM sales"), false), Context{Rights: true}},
		{masked(view("SELECT émail AS a FROM sales"), false), Context{Rights: true}},
		{masked(query(`SELECT doc.query('sql:column("Émail")') FROM sales`), false), Context{Rights: true, Methods: true}},

		{where("day >= GETDATE()"), date},
		{where("DATEADD(day, -7, GETUTCDATE()) < ISNULL(sales.DAY, '9999-12-31')"), Context{UTCDate: true}},
		{where("GETDATE() BETWEEN day AND CAST(at AS date)"), date},
		{view("SELECT id AS a FROM sales s WHERE S.day < SYSDATETIME()"), date},
		{viewQuery("SELECT a FROM v WHERE a < GETDATE()", "SELECT day AS a FROM sales"), date},
		{where("at >= GETDATE()"), clock},
		{where("day >= DATEADD(hour, -1, GETDATE())"), clock},
		{where("GETDATE() BETWEEN day AND at"), Context{Clock: true, LocalDate: true}},
		{caseSensitive(where("DAY >= GETDATE()")), clock},
		{caseSensitive(where("day >= GETDATE()")), date},
		{query("WITH sales AS (SELECT at AS day FROM dbo.sales) SELECT 1 FROM sales WHERE day < GETDATE()"), clock},
		{query("SELECT 1 FROM (SELECT at AS day FROM sales) d WHERE day < GETDATE()"), clock},
		{query("SELECT 1 FROM sales, (SELECT at AS day FROM sales) d WHERE d.day < GETDATE()"), clock},
		{query("SELECT (SELECT 1 FROM (VALUES (1)) a (x) JOIN (VALUES (2)) b (y) ON day < GETDATE(), sales) FROM (SELECT at AS day FROM sales) d"), clock},
		{viewQuery("SELECT a FROM v WHERE a < GETDATE()", "SELECT day AS a FROM sales UNION SELECT at FROM sales"), clock},
		{query("SELECT at AT TIME ZONE 'UTC' FROM sales"), clock},
		{where("at < {fn NOW()}"), clock},
		{function("RETURN DATEPART(hour, SYSDATETIMEOFFSET())"), clock},
		{babelfish(where("c = CONVERT(varchar, SYSDATETIME(), 112)")), clock},

		{query("DROP TABLE IF EXISTS #a; SELECT id INTO #a FROM sales; SELECT id FROM #A; DROP TABLE #a"), Context{Temporaries: []string{"#A", "#a"}}},
		{query("IF 1 = 1 CREATE TABLE #a (id int); SELECT id FROM sales; IF OBJECT_ID('tempdb..#a') IS NOT NULL DROP TABLE #a"), Context{Temporaries: []string{"#a"}}},

		{query("SELECT s.doc.value('a[1]', 'int'), node.ToString(), n.c.query('.') FROM sales s CROSS APPLY s.doc.nodes('/a') n (c)"), Context{Methods: true}},
		{where("geography::Point(1, 2, 4326).STDistance(@here) < 5"), Context{}},
		{query("SELECT FORMATMESSAGE('%d', id), PARSENAME(c, 1), DB_NAME(), {fn UCASE({fn CONCAT(c, c)})} FROM sales"), Context{}},
		{query("SELECT id FROM other.dbo.sales"), Context{}},
	} {
		verdict, got := test.follow(followed(Extended, true))
		if !verdict.Cacheable() || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%q %v: got %s with %+v, want %+v", test.text, test.modules, verdict, got, test.want)
		}
		verdict, _ = test.follow(followed(Extended, false))
		if verdict.Cacheable() == test.want.Clock || test.want.Clock && !strings.Contains(verdict.Detail, "max-staleness") {
			t.Errorf("%q without a bound: got %s", test.text, verdict)
		}
		if verdict, _ = test.follow(followed(Fabric, true)); verdict.Cacheable() {
			t.Errorf("%q: Fabric's rules accept it", test.text)
		}
		// A program that knows nothing of contexts must not be told to cache what has one.
		if verdict, _ = test.follow(testPolicy(Extended)); verdict.Cacheable() && !reflect.DeepEqual(test.want, Context{}) {
			t.Errorf("%q is accepted although its context is not followed", test.text)
		}
	}
}

func TestWhatCannotBeFollowedIsRefused(t *testing.T) {
	outside := func(kind Kind, definition, base string) request {
		o := module(kind, "v", definition)
		o.Outside, o.Base = true, base
		return request{text: "SELECT a FROM v", modules: []Object{o}}
	}
	for rule, requests := range map[Rule][]request{
		RuntimeConstant: {
			where("t = SESSION_CONTEXT(@key)"), where("u = USER_NAME(id)"), where("IS_ROLEMEMBER('a', 'b') = 1"), filtered("@t = @@SPID"),
			where(strings.Repeat("at < GETDATE() AND ", 2*findingsPerRule) + "id = @@SPID"),
			query(setID + guid + "; SELECT SESSION_CONTEXT(N'Client_Correlation_Id') FROM sales" + clearID),
		},
		RowSecurity:    {sales(func(o *Object) { o.RowSecurity = true })},
		UnresolvedName: {filtered("@t IN (SELECT id FROM dbo.unlisted)")},
		DataMasking:    {sales(func(o *Object) { o.Masked = true }), masked(query("SELECT émail FROM sales"), true)},
		NotSelect: {
			query("SELECT id INTO #a FROM sales; SELECT id FROM #a"),
			query("SELECT id INTO #a FROM sales; SELECT id FROM #a; IF 1 = 0 DROP TABLE #a"),
			query("SELECT id INTO #a FROM sales; SELECT id FROM #a; DROP TABLE IF EXISTS #A"),
			query("SELECT id INTO #a FROM sales; SELECT id FROM #a; RETURN; DROP TABLE #a"),
			query("SELECT id INTO ##a FROM sales; SELECT id FROM ##a; DROP TABLE ##a"),
		},
		TemporaryTable: {query("SELECT id INTO #a FROM sales; SELECT id FROM #a, #b; DROP TABLE #a")},
		Nondeterministic: {
			where("c = FORMATMESSAGE(50001, id)"), where("c = FORMATMESSAGE(@n)"), where("x = {fn RAND()}"), where("x = @v.Secret()"),
			where("x = mine::Parse('a')"), babelfish(query("SELECT doc.value('a', 'int') FROM sales")), babelfish(where("c = {fn UCASE(c)}")),
		},
		CrossDatabase: {
			{text: "EXEC dbo.p", modules: []Object{module(Procedure, "p", "CREATE PROCEDURE dbo.p WITH EXECUTE AS OWNER AS SELECT a FROM sales, other.dbo.t")}},
			query("EXEC other.dbo.p"), query("SELECT id FROM server.other.dbo.sales"),
			outside(View, "CREATE VIEW v AS SELECT a FROM other..t", ""), outside(View, "CREATE VIEW v AS SELECT a FROM sales", ""),
			outside(View, "CREATE VIEW v AS SELECT a FROM other.dbo.t, DEMO.dbo.sales", ""), outside(Synonym, "", "[server].[other].[dbo].[t]"),
		},
		NotUnderstood: {babelfish(query("SELECT id FROM sales\u200b"))},
	} {
		for _, r := range requests {
			if got, _ := r.follow(followed(Extended, true)); got.Rule != rule {
				t.Errorf("%q %v: got %s, want %s", r.text, r.modules, got, rule)
			}
		}
	}
}

func TestClosuresOfSeveralDatabasesAreJudgedTogether(t *testing.T) {
	synonym, p := module(Synonym, "s", ""), followed(Extended, false)
	synonym.Outside, synonym.Base = true, "[other].[dbo].[v]"
	own, s := NewClosure([]Object{synonym}), Analyze("SELECT a FROM s, third.dbo.t, demo.dbo.s", true)
	if got := slices.Concat(own.Elsewhere(), s.Elsewhere("demo")); !slices.Equal(got, []string{"[other].[dbo].[v]", "[third].[dbo].[t]"}) {
		t.Errorf("the names elsewhere are %q", got)
	}
	joined := own.Join(view("SELECT a FROM sales WHERE u = USER_NAME()").closure())
	if v := p.Objects(s, joined); !v.Cacheable() || !p.Context(s, joined).Rights {
		t.Errorf("got %s with %+v, want an entry for each user", v, p.Context(s, joined))
	}
	if v := p.Objects(s, own.Join(view("SELECT NEWID() a FROM sales").closure())); v.Rule != Nondeterministic {
		t.Errorf("the other database's view gives %s", v)
	}
}

func TestLabelsLeaveTheKeyUnderExtendedRules(t *testing.T) {
	for _, test := range []struct {
		a, b string
		same bool
	}{
		{"OPTION (LABEL = 'a')", "OPTION (label='b')", true},
		{"OPTION (LABEL = 'a');", "", true},
		{"OPTION (LABEL = 'a', MAXDOP 1)", "OPTION (MAXDOP 1, LABEL = N'b')", true},
		{"OPTION (LABEL = 'a', MAXRECURSION 1)", "OPTION (LABEL = 'a')", false},
		{"OPTION (LABEL = 'a', LABEL = 'b')", "", false},
	} {
		a, b := Analyze(plain+" "+test.a, true), Analyze(plain+" "+test.b, true)
		extended, fabric := testPolicy(Extended), testPolicy(Fabric)
		if (extended.Normal(a) == extended.Normal(b)) != test.same || fabric.Normal(a) == fabric.Normal(b) {
			t.Errorf("%q and %q: want a shared key under extended rules: %v, and never under Fabric's", test.a, test.b, test.same)
		}
	}
}

func TestZeroWidthSpaceIsASpace(t *testing.T) {
	if Analyze("SELECT\u200bid FROM sales\u200b", true).Normal() != Analyze("SELECT id FROM sales", true).Normal() {
		t.Error("the texts have different keys")
	}
}
