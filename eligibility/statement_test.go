package eligibility

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

func TestNames(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT a FROM b, dbo.a, b x, demo..[c]]d] CROSS APPLY tf(1) WHERE s.f(1) = ABS(1)": "[b] [dbo].[a] [demo]..[c]]d] [s].[f] [tf]",
		"WITH c AS (SELECT 1 a FROM t) SELECT * FROM c, dbo.c, STRING_SPLIT('a', ',')":      "[dbo].[c] [t]",
		"IF EXISTS (SELECT 1 FROM a) EXEC dbo.p ELSE SET @n = (SELECT 1 FROM b)":            "[a] [b] [dbo].[p]",
		"DECLARE @t TABLE (a int) UPDATE x SET a = 1 FROM @t x, b SELECT a FROM @t":         "[b]",
	} {
		if got := strings.Join(Analyze(text, true).Names(), " "); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestAnalyzeCall(t *testing.T) {
	for name, want := range map[string]Rule{
		"dbo.p": Cacheable, "[demo].dbo.[sp_report]": Cacheable, "other..p": CrossDatabase, "sys.sp_who": SystemObject,
		"#p": TemporaryTable, "sp_executesql": DynamicSQL, "p q": NotUnderstood, "": NotUnderstood,
	} {
		if got := testPolicy(Extended).Statement(AnalyzeCall(name), "demo"); got.Rule != want {
			t.Errorf("%q: got %q, want %s", name, got, want)
		}
	}
	call := AnalyzeCall("dbo.p")
	if got := testPolicy(Fabric).Statement(call, "demo"); got.Rule != ProcedureCall {
		t.Errorf("under Fabric: got %q", got)
	}
	if !slices.Equal(call.Names(), []string{"[dbo].[p]"}) || !call.Needs(nil).PerPrincipal || call.Avoids([]string{"a"}) || call.Ordered() {
		t.Errorf("got %+v", call)
	}
	if call.Normal() == AnalyzeCall("dbo.q").Normal() || call.Normal() == Analyze("[dbo].[p]", true).Normal() {
		t.Error("different requests have one normal form")
	}
}

func TestNormal(t *testing.T) {
	wrapped := func(id, text string) string { return setID + id + "; " + text + clearID }
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"SELECT a FROM t", "select /* x */ a\n from t;", true},
		{"SELECT a, b FROM t", "SELECT b, a FROM t", false},
		{"SELECT a x FROM t", "SELECT a X FROM t", false},
		{"SELECT 'A  B' FROM t", "SELECT 'A B' FROM t", false},
		{wrapped(guid, plain), wrapped("N'another'", plain), true},
		{wrapped(guid, plain), plain, false},
		{wrapped(guid, "SELECT "+guid+" FROM t"), wrapped("N'another'", "SELECT N'another' FROM t"), false},
	} {
		if same := Analyze(c.a, true).Normal() == Analyze(c.b, true).Normal(); same != c.same {
			t.Errorf("%q and %q: same = %v", c.a, c.b, same)
		}
	}
}

func TestQuotedIdentifierDecidesWhatIsAString(t *testing.T) {
	p := testPolicy(Extended)
	p.Babelfish = true
	const text = `SELECT a FROM sales WHERE d < "now"`
	for quoted, want := range map[bool]Rule{true: Cacheable, false: ClockWord} {
		v := module(View, "v", "CREATE VIEW v AS "+text)
		v.QuotedIdentifier = quoted
		direct, inView := p.Statement(Analyze(text, quoted), "demo"), p.Objects(Analyze(plain, true), NewClosure([]Object{salesTable(), v}))
		if direct.Rule != want || inView.Rule != want {
			t.Errorf("QUOTED_IDENTIFIER %v: got %q and %q, want %s", quoted, direct, inView, want)
		}
	}
}

func TestOrdered(t *testing.T) {
	for text, want := range map[string]bool{
		plain + " ORDER BY 1": true, plain: false, plain + " ORDER BY 1 " + plain: false, plain + " ORDER BY 1 EXEC p": false,
		"SELECT a FROM (SELECT TOP 5 a FROM t ORDER BY a) d": false,
	} {
		if got := Analyze(text, true).Ordered(); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestAvoids(t *testing.T) {
	for text, want := range map[string]bool{
		"SELECT name FROM staff WHERE id > 1":                                true,
		"SELECT s.name FROM staff s JOIN teams ON teams.id = s.team":         true,
		"SELECT n FROM (SELECT name n FROM staff) d":                         true,
		"SELECT id FROM teams WHERE id IN (SELECT s.team FROM staff s)":      true,
		"SELECT name FROM staff ORDER BY [SALARY ]":                          false,
		"SELECT name FROM staff WHERE salary.amount > 1":                     false,
		"SELECT sálary FROM staff":                                           false,
		"SELECT * FROM staff WHERE id = 1":                                   false,
		"SELECT COUNT(*) FROM staff WHERE id = 1":                            false,
		"SELECT 1 FROM staff":                                                false,
		"SELECT IDENTITYCOL, name FROM staff":                                false,
		"SELECT title FROM teams, staff":                                     false,
		"SELECT id FROM teams WHERE EXISTS (SELECT title FROM staff)":        false,
		"SELECT t.id FROM teams t CROSS APPLY (SELECT title x FROM staff) a": false,
		"SELECT (SELECT s.id FROM teams s) FROM staff s":                     false,
		"SELECT p.a FROM staff PIVOT (MAX(id) FOR team IN (a)) p":            false,
		"SELECT name FROM staff WHERE":                                       false,
	} {
		s := Analyze(text, true)
		if got := s.Avoids([]string{"bonus", "Salary"}); got != want {
			t.Errorf("%s: got %v", text, got)
		}
		if !s.Avoids(nil) || s.Avoids([]string{"náme"}) {
			t.Errorf("%s: wrong with no denied column, or with one that a collation may fold", text)
		}
	}
}

func TestNeeds(t *testing.T) {
	for i, c := range []struct {
		request
		want Needs
	}{
		{query(plain), Needs{}},
		{function("RETURN 1"), Needs{}},
		{where("d = CAST(GETDATE() AS date)"), Needs{LocalDate: true}},
		{view("SELECT YEAR(GETUTCDATE()) a FROM sales WITH (NOLOCK)"), Needs{UTCDate: true, DirtyReads: true}},
		{procedure("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED " + plain), Needs{PerPrincipal: true, DirtyReads: true}},
		{procedure("SET TRANSACTION ISOLATION LEVEL READ COMMITTED " + plain), Needs{PerPrincipal: true}},
		{procedure("SET TRANSACTION ISOLATION LEVEL SNAPSHOT " + plain), Needs{PerPrincipal: true, NoTransaction: true}},
		{procedure("DROP TABLE IF EXISTS #t " + plain), Needs{PerPrincipal: true, NoTemporaryTables: true}},
		{procedure("IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE #t " + plain), Needs{PerPrincipal: true, NoTemporaryTables: true}},
		{procedure("SELECT id INTO #t FROM sales DROP TABLE IF EXISTS #t " + plain), Needs{PerPrincipal: true}},
		{query("DECLARE @d date = GETUTCDATE() " + plain), Needs{UTCDate: true}},
		{query(setID + guid + "; " + plain + clearID), Needs{ClearsCorrelationID: true}},
		{request{text: plain, sales: func(o *Object) { o.Computed = []string{"(datediff(year,[born],getdate()))"} }}, Needs{LocalDate: true}},
	} {
		if got := Analyze(c.text, true).Needs(c.closure()); got != c.want {
			t.Errorf("%d: got %+v, want %+v", i, got, c.want)
		}
	}
}

func TestReadOnly(t *testing.T) {
	for body, want := range map[string]bool{
		"SELECT GETDATE(), NEWID() FROM sys.objects, other.dbo.t, #t": true,
		"WHILE @n > 0 SELECT @n -= 1 FROM sales":                      true,
		"EXEC p 1":                                                    true,
		"UPDATE sales SET id = 1":                                     false,
		"EXEC ('SELECT 1')":                                           false,
		"EXEC missing":                                                false,
		"EXEC other.dbo.p":                                            false,
		"EXEC sys.sp_rename 'a', 'b'":                                 false,
		"SELECT NEXT VALUE FOR s":                                     false,
		"SELECT * FROM OPENQUERY(here, 'EXEC w')":                     false,
		"COMMIT":      false,
		"SELECT FROM": false,
		"CREATE TABLE #t (a int) WHILE 1 = 1 DROP TABLE #t": false,
	} {
		if got := procedure(body).closure().ReadOnly(); got != want {
			t.Errorf("%s: got %v", body, got)
		}
	}
	for _, callee := range []Object{module(Procedure, "q", ""), module(Other, "q", ""), {Schema: "dbo", Name: "q", Kind: Synonym, Outside: true}} {
		if procedure("EXEC q", callee).closure().ReadOnly() {
			t.Errorf("a call of %+v is read-only", callee)
		}
	}
	if NewClosure(nil).ReadOnly() {
		t.Error("an empty closure is read-only")
	}
}

func TestExplainGivesEveryRuleAndItsPosition(t *testing.T) {
	const text = "SELECT GETDATE(), RANK() OVER (ORDER BY a), GETDATE() FROM v, other..t"
	facts := atLogin()
	facts.DateFirst = 1
	closure := view("SELECT a FROM sales WITH (NOLOCK)").closure()
	want := []Verdict{
		{CrossDatabase, "other", strings.Index(text, "other")},
		{RuntimeConstant, "GETDATE", 7},
		{RuntimeConstant, "GETDATE", strings.LastIndex(text, "GETDATE")},
		{WindowFunction, "RANK", strings.Index(text, "RANK")},
		{SessionSetting, "DATEFIRST", 0},
		{DirtyRead, "NOLOCK in dbo.v", strings.Index(text, "v,")},
	}
	if got := testPolicy(Fabric).Explain(Analyze(text, true), "demo", &facts, closure); !slices.Equal(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
	if got := testPolicy(Extended).Explain(Analyze(text, true), "demo", nil, nil); !slices.Equal(got, want[:3]) {
		t.Errorf("under Extended: got %#v", got)
	}
}

func TestReasonText(t *testing.T) {
	for want, got := range map[string]Verdict{
		"not_understood: the text was not understood":         {},
		"excluded: the configuration excludes it (two lines)": {Rule: Excluded, Detail: "two\r\nlines"},
		"session_setting: a SET option is not at its default (QUOTED_IDENTIFIER OFF; sqlcmd -I turns it on); --rules extended accepts this": session(
			func(s *Session) { s.Options &^= 256 }).judge(Fabric),
	} {
		if got.String() != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := query("ALTER LOGIN a WITH PASSWORD = 'secret' 'secret'").judge(Fabric).String(); strings.Contains(got, "secret") {
		t.Errorf("a literal is shown: %s", got)
	}
}

func TestAcceptingAllocatesNothing(t *testing.T) {
	s, c, facts := Analyze("SELECT id FROM demo.dbo.sales WHERE d < 'now'", true), request{}.closure(), atLogin()
	result := Result{Types: []string{"int"}}
	for _, p := range []*Policy{testPolicy(Fabric), testPolicy(Extended), {Rules: Fabric, ExcludedTables: []string{"hr.pay"}}} {
		allocations := testing.AllocsPerRun(10, func() {
			if p.Statement(s, "Demo") != accepted || p.Session(s, facts) != accepted || p.Objects(s, c) != accepted || p.Result(c, result) != accepted ||
				(&Policy{Babelfish: true}).Value("a b") != accepted {
				t.Error("refused")
			}
		})
		if allocations != 0 {
			t.Errorf("%+v: %v allocations", p, allocations)
		}
	}
}

func TestTheManualListsEveryRule(t *testing.T) {
	manual, err := os.ReadFile("../docs/eligibility.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string][]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z_]+)` \\|.*\\| ([^|]+) \\| ([^|]+) \\|\r?$").FindAllStringSubmatch(string(manual), -1) {
		rows[row[1]] = row[2:]
	}
	for _, rule := range AllRules() {
		row, listed := rows[rule.String()]
		if !listed || rule.Explanation() == "" {
			t.Errorf("rule %d (%s) has no row of its own, or no explanation", rule, rule)
		} else if strings.HasPrefix(row[1], "cached") != rule.FabricOnly() && rule != Cacheable {
			t.Errorf("%s: the row says %q under extended", rule, row[1])
		}
		delete(rows, rule.String())
	}
	if len(rows) > 0 {
		t.Errorf("rows for no rule: %v", rows)
	}
}

func FuzzAnalyze(f *testing.F) {
	for _, b := range boundaries {
		for _, r := range slices.Concat(b.fails, b.passes) {
			f.Add(r.text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		s := Analyze(text, true)
		for _, v := range testPolicy(Fabric).Explain(s, "demo", nil, nil) {
			if v.Offset < 0 || v.Offset > len(text) || strings.ContainsAny(v.String(), "\r\n") {
				t.Errorf("got %#v", v)
			}
		}
		if !testPolicy(Extended).Statement(s, "demo").Cacheable() {
			if testPolicy(Fabric).Statement(s, "demo").Cacheable() {
				t.Error("only Fabric accepts it")
			}
			return
		}
		// The proxy watches for writes by another route, which must agree.
		batch, err := tsql.Parse(text, tsql.Options{})
		if err != nil || len(s.Names()) == 0 || len(tsql.Effects(batch).Writes) > 0 {
			t.Errorf("accepted, with names %q and error %v", s.Names(), err)
		}
	})
}
