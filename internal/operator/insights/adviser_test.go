package insights

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/invalidation"
)

func onSales(rule eligibility.Rule, databaseWide bool) Request {
	r := missed(rule, "", time.Second)
	r.Tables, r.DatabaseWide = []string{"dbo.sales"}, databaseWide
	return r
}

func TestCuresFitTheSettingsInForce(t *testing.T) {
	refused := func(rule eligibility.Rule, detail string) Request { return missed(rule, detail, time.Second) }
	sales := func(source invalidation.Source, changes int64) map[string]TableInForce {
		return map[string]TableInForce{"dbo.sales": {source, changes}}
	}
	var (
		extended = eligibility.Policy{Rules: eligibility.Extended}
		window   = refused(eligibility.WindowFunction, "RANK")
		clock    = refused(eligibility.RuntimeConstant, "GETDATE; --rules extended accepts this under a staleness bound")
		changed  = onSales(eligibility.TablesChanged, false)
		wide     = onSales(eligibility.TablesChanged, true)
		busy     = InForce{Tables: sales(invalidation.Counters, 5)}
	)
	for name, c := range map[string]struct {
		request  Request
		hits     int // before five such requests
		reloaded bool
		now      InForce
		terms    Terms
		// With no want there must be no advice.
		want, never string
	}{
		"a rule of Fabric's":       {request: window, want: "RANK|--rules extended accepts this."},
		"under a policy":           {request: window, terms: Terms{Policy: "bi"}, want: `Set rules: extended in the policy "bi"`},
		"extended since":           {request: window, reloaded: true, terms: Terms{Rules: extended}},
		"refused though extended":  {request: refused(eligibility.DirtyRead, ""), terms: Terms{Rules: extended}, want: "Remove NOLOCK", never: "extended"},
		"row security":             {request: refused(eligibility.RowSecurity, "dbo.t; --rules extended accepts this"), want: "dbo.t|--rules extended accepts this, and shares"},
		"an unreadable predicate":  {request: refused(eligibility.RowSecurity, "dbo.t"), want: "row-level security", never: "extended"},
		"another database":         {request: refused(eligibility.CrossDatabase, "result set caching is off for hr"), want: "on for hr as well"},
		"the clock":                {request: clock, terms: Terms{CommentCanRaise: true}, want: "GETDATE|--rules extended accepts this under a staleness bound: accept older answers with --max-staleness (for some clients only, in a policy) or /* tdscache"},
		"the clock, extended":      {request: clock, reloaded: true, terms: Terms{Rules: extended}, want: "--max-staleness", never: "extended"},
		"comments are capped":      {request: clock, want: "--max-staleness", never: "tdscache:"},
		"the clock, bounded":       {request: clock, reloaded: true, terms: Terms{Rules: extended, MaxStaleness: time.Minute}},
		"off":                      {request: refused(eligibility.DatabaseOff, ""), want: "ALTER DATABASE"},
		"off by the file":          {request: refused(eligibility.DatabaseOff, ""), now: InForce{Imposed: true}, want: "cache: false", never: "ALTER"},
		"on since":                 {request: refused(eligibility.DatabaseOff, ""), now: InForce{On: true}},
		"bypassed":                 {request: refused(eligibility.BypassSwitch, ""), now: InForce{Bypass: true}, want: "Resume"},
		"resumed":                  {request: refused(eligibility.BypassSwitch, "")},
		"excluded":                 {request: refused(eligibility.Excluded, "sales"), reloaded: true, terms: Terms{Rules: eligibility.Policy{ExcludedTables: []string{"sales"}}}, want: "exclusion"},
		"no longer excluded":       {request: refused(eligibility.Excluded, "sales"), reloaded: true},
		"a limit not low enough":   {request: refused(eligibility.SmallTables, "the largest has 20 of 100"), reloaded: true, terms: Terms{Rules: eligibility.Policy{MinTableRows: 50}}, want: "lower --min-table-rows"},
		"a limit lowered":          {request: refused(eligibility.SmallTables, "the largest has 20 of 100"), reloaded: true, terms: Terms{Rules: eligibility.Policy{MinTableRows: 20}}},
		"a limit raised":           {request: refused(eligibility.TooManyRows, "10000"), reloaded: true, terms: Terms{Rules: eligibility.Policy{MaxResultRows: 10001}}},
		"cleared on request":       {request: refused(eligibility.Invalidated, "")},
		"one write":                {request: changed, now: InForce{Tables: sales(invalidation.Counters, 1)}},
		"many writes":              {request: changed, now: busy, want: "accept older answers with --max-staleness"},
		"many writes, bounded":     {request: changed, now: busy, terms: Terms{MaxStaleness: 10 * time.Second}, want: "raise --max-staleness, which is 10s", never: "accept"},
		"bounded since":            {request: changed, now: busy, reloaded: true, terms: Terms{MaxStaleness: time.Second}},
		"loads between many hits":  {request: changed, hits: 20, now: busy, want: "--refresh", never: "staleness"},
		"refreshed":                {request: changed, hits: 20, now: InForce{Tables: busy.Tables, Refresh: true}},
		"one token":                {request: wide, now: InForce{Tables: sales(invalidation.Log, 5)}, want: "tdscache track"},
		"one token on Babelfish":   {request: wide, now: InForce{Babelfish: true}, want: "with --change-stream", never: "track"},
		"passed by the stream":     {request: wide, now: InForce{Babelfish: true, ChangeStream: true}, want: "tdscache check", never: "--change-stream"},
		"with its own token since": {request: wide, now: InForce{Tables: sales(invalidation.ChangeTracking, 0)}},
	} {
		t.Run(name, func(t *testing.T) {
			c.now.Terms = func(Asker) Terms { return c.terms }
			f := newFixture(t, Options{InForce: func(string) InForce { return c.now }})
			s := f.login("ann")
			for range c.hits {
				f.record(s, "SELECT a FROM sales", aHit)
			}
			for range 5 {
				f.record(s, "SELECT a FROM sales", c.request)
			}
			if c.reloaded {
				f.NoteReload()
			}
			got := strings.Join(f.rows(everyone, "SELECT subject, advice FROM ~result_cache_advice"), "\n")
			if !strings.Contains(got, c.want) || c.want == "" && got != "" || c.never != "" && strings.Contains(got, c.never) {
				t.Errorf("got %q, want %q and never %q", got, c.want, c.never)
			}
		})
	}
}

func TestALaterHitEndsOnlyThatReadersAdvice(t *testing.T) {
	f := newFixture(t, Options{})
	ann, bob := f.login("ann"), f.login("bob")
	for _, s := range []*Session{ann, bob} {
		f.record(s, "SELECT a FROM t", missed(eligibility.SessionOff, "", time.Second))
		f.record(s, "SELECT a FROM t", missed(eligibility.Evicted, "", time.Minute))
	}
	f.record(bob, "SELECT a FROM t", missed(eligibility.SessionOff, "", time.Second))
	f.record(ann, "SELECT a FROM t", aHit)
	f.expect(everyone, "SELECT cause, requests FROM ~result_cache_advice", "evicted|2", "session_off|2")
}

func TestDetailOfAQuery(t *testing.T) {
	const text = "SELECT a FROM v"
	f := newFixture(t, Options{})
	withEntries(f, Entry{Statement: f.NewStatement(text), Tables: []string{"dbo.sales", "dbo.stores"}})
	s := f.login("ann")
	observed := missed(eligibility.ObserveMode, "", time.Second)
	observed.Observed, observed.Saved = WouldHaveHit, time.Second
	f.record(s, text, missed(eligibility.BypassSwitch, "", time.Minute))
	f.record(s, text, onSales(eligibility.TablesChanged, false))
	f.record(s, text, observed)
	long := "SELECT GETDATE(), '" + strings.Repeat("é", MaxCommandBytes) + "' FROM t"
	f.record(s, long, aHit)
	f.record(s, "SELECT NEWID() FROM dbo.t JOIN u ON 1 = 1", missed(eligibility.Nondeterministic, "NEWID", time.Second))

	for text, want := range map[string]string{
		text: "3 1 1s bypass_switch false [dbo.sales dbo.stores] [ann] bypass_switch  true tables_changed dbo.sales false",
		long: "1 1 200ms  true [] [ann]",
		"SELECT NEWID() FROM dbo.t JOIN u ON 1 = 1": "1 0 0s nondeterministic false [dbo.t u] [ann] nondeterministic NEWID false",
		"SELECT never": "0 0 0s  false [] []",
	} {
		d, err := f.Detail(t.Context(), NewStatement(text).Shape(), time.Hour, 100)
		must(t, err)
		got := fmt.Sprintf("%d %d %v %s %t %v %v", d.Runs, d.Hits, d.Saved, d.Cause, d.Cut, d.Tables, d.Logins)
		for _, r := range d.Reasons {
			got += fmt.Sprintf(" %s %s %t", r.Cause, r.Subject, r.Cure.Applied)
		}
		if got != want {
			t.Errorf("%.40s\n got %s\nwant %s", text, got, want)
		}
	}
}
