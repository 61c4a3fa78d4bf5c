package policies_test

import (
	"encoding/json"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestEachMatcher(t *testing.T) {
	const (
		viaView  = "SELECT SUM(amount) AS total FROM dbo.all_sales"
		joined   = "SELECT SUM(f.amount) AS total FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id"
		filtered = "SELECT SUM(amount) AS total FROM dbo.sales WHERE id < "
	)
	s := newSite(t, "")
	ann := s.NewLogin(t, "ann")
	s.Exec(t, "CREATE VIEW dbo.all_sales AS SELECT id, amount FROM dbo.sales", "GRANT SELECT ON dbo.sales TO ann", "GRANT UPDATE ON dbo.sales TO ann",
		"CREATE VIEW dbo.outer_sales AS SELECT id, amount FROM dbo.all_sales")
	anyone, powerBI, asAnn := s.Session(t), s.Session(t, app("Power BI Desktop")), s.Session(t, testbed.As(ann))
	anyone.Miss(filtered + "5")
	hash := s.latest("query_hash")

	type request struct {
		reader *testbed.Session
		query  string
	}
	for _, c := range []struct {
		matchers      string
		match, differ request
	}{
		{"application: 'power bi*'", request{powerBI, total}, request{anyone, total}},
		{"application: [Tableau, '*BI*']", request{powerBI, total}, request{s.Session(t, app("Tableau 2")), total}},
		{"login: ANN_*", request{asAnn, total}, request{anyone, total}},
		{"table: Stores", request{anyone, joined}, request{anyone, total}},
		{"table: ['[DBO].[sto*]', other.sales]", request{anyone, joined}, request{anyone, total}},
		{"table: dbo.all_sales", request{anyone, "SELECT SUM(amount) AS total FROM dbo.outer_sales"}, request{anyone, total}},
		{"table: dbo.sales\n    application: Power*", request{powerBI, viaView}, request{anyone, viaView}},
		{"query-hash: " + strings.ToLower(hash), request{anyone, filtered + "9"}, request{anyone, total}},
		{"label: 'nightly *'", request{anyone, total + " OPTION (LABEL = 'Nightly totals')"}, request{anyone, total + " OPTION (LABEL = 'nightly')"}},
	} {
		t.Run(c.matchers, func(t *testing.T) {
			if strings.HasPrefix(c.matchers, "label") && anyone.Direct.Run(c.match.query).Err != nil {
				t.Skip("the backend has no labels")
			}
			s.reload(t, "policies:\n  - name: tolerant\n    "+c.matchers+"\n    max-staleness: 1h\n")
			s.tolerates(t, c.match.reader, c.match.query)
			expect(t, "the policy of a match", s.latest("result_cache_policy"), "tolerant")
			s.insists(t, c.differ.reader, c.differ.query)
			expect(t, "the policy of another request", s.latest("ISNULL(result_cache_policy, 'none')"), "none")
		})
	}
	t.Run("database", func(t *testing.T) {
		s.reload(t, "policies:\n  - database: "+strings.ToUpper(s.Database[:len(s.Database)-1])+"*\n    max-staleness: 1h\n")
		s.tolerates(t, anyone, total)
		s.reload(t, "policies:\n  - database: $DB2\n    max-staleness: 1h\n")
		s.insists(t, anyone, total)
	})
}

func TestTheFirstMatchWins(t *testing.T) {
	const joined = "SELECT SUM(f.amount) AS total FROM dbo.sales f JOIN dbo.stores s ON s.id = f.store_id"
	s := newSite(t, `policies:
  - application: dashboard (finance)
    cache: true
  - application: dashboard*
    table: stores
    cache: false
  - application: dashboard*
    max-staleness: 1h
  - name: the rest
    cache: false
`)
	finance, sales, other := s.Session(t, app("dashboard (finance)")), s.Session(t, app("dashboard (sales)")), s.Session(t)
	s.insists(t, finance, joined)
	expect(t, "finance", s.latest("result_cache_policy"), "policy 1")
	finance.Hit(joined)
	sales.Uncached(eligibility.Excluded, joined)
	expect(t, "sales, on stores", s.latest("result_cache_policy"), "policy 2")
	s.tolerates(t, sales, total)
	expect(t, "sales", s.latest("result_cache_policy"), "policy 3")
	other.Uncached(eligibility.Excluded, total)
	expect(t, "another", s.latest("result_cache_policy"), "the rest")
}

func TestAPolicyChangesOnlyTheSettingsThatItNames(t *testing.T) {
	const ranked = "SELECT id, RANK() OVER (ORDER BY amount) AS place, amount FROM dbo.sales ORDER BY id"
	s := newSite(t, `databases:
  $DB:
    max-staleness: 1h
policies:
  - application: analyst
    rules: extended
  - application: small
    max-result-rows: 1
    exclude-tables: sales
  - application: hasty
    ttl: 1ms
`)
	analyst, small, hasty, other := s.Session(t, app("analyst")), s.Session(t, app("small")), s.Session(t, app("hasty")), s.Session(t)
	s.tolerates(t, analyst, ranked)
	other.Uncached(eligibility.WindowFunction, ranked)
	small.Miss(testbed.Stores)
	small.Miss(testbed.Stores)
	other.Warm(total)
	small.Uncached(eligibility.Excluded, total)
	time.Sleep(2 * time.Millisecond)
	hasty.Miss(total)
	other.Hit(total)
}

func TestTheHistoryHasAHitsAge(t *testing.T) {
	const pause = 30 * time.Millisecond
	s := newSite(t, tolerantDashboards)
	reader, began := s.Session(t, app("dashboard")), time.Now()
	reader.Miss(total)
	expect(t, "a miss", s.latest("ISNULL(result_cache_age_ms, -1), result_cache_policy"), "-1|policy 1")
	time.Sleep(pause)
	reader.Hit(total)
	age, err := strconv.ParseInt(s.latest("result_cache_age_ms"), 10, 64)
	if check(t, err); age < pause.Milliseconds() || age > time.Since(began).Milliseconds() {
		t.Errorf("an age of %d ms, after a pause of %v and %v in all", age, pause, time.Since(began))
	}
}

func TestExplainNamesThePolicyAndTheBound(t *testing.T) {
	s := newSite(t, "")
	s.Session(t).Miss(total)
	hash := s.latest("query_hash")
	s.save(t, `max-comment-staleness: 2m
policies:
  - login: etl*
    cache: false
  - name: dashboards
    application: Power BI*
    max-staleness: 5m
  - query-hash: `+hash+`
    max-staleness: 10s
  - table: stores
    max-staleness: 1s
`)
	explain := func(args ...string) string {
		t.Helper()
		output, err := exec.CommandContext(t.Context(), testbed.Binary(t),
			append([]string{"explain", "--backend", s.DSN(), "--config", s.path, "--min-table-rows=0"}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return string(output)
	}
	mentions(t, explain("--application", "power bi desktop", total), "Cacheable in", `"dashboards"`, "at most 5m0s stale")
	mentions(t, explain("--login", "ETL1", "--application", "Power BI", total), "Not cacheable", `"policy 1"`, "cache: false")
	mentions(t, explain(testbed.Stores), `"policy 4"`, "at most 1s stale")
	mentions(t, explain("SELECT id FROM dbo.sales /* tdscache:max-staleness=1h */"), "at most 2m0s stale")
	mentions(t, explain("--rules=extended", "--application", "Power BI", "SELECT COUNT(*) AS n FROM dbo.sales WHERE sold < GETDATE()"),
		"Provided that", "it reads the clock, so an entry is served for at most 5m0s")
	var found struct {
		Policy string
		Bound  int    `json:"max_staleness_ms"`
		Hash   string `json:"query_hash"`
	}
	check(t, json.Unmarshal([]byte(explain("--json", total)), &found))
	if found.Policy != "policy 3" || found.Bound != 10_000 || found.Hash != hash {
		t.Errorf("got %+v, want policy 3, 10 s and %s", found, hash)
	}
}
