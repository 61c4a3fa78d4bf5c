package main

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/proxy"
)

const samplePolicies = `exclude-tables: [dbo.audit]
ttl: 1h
policies:
  - name: Café dashboards
    application: 'Power BI*'
    label: ['Sales, Q1', visual*]
    max-staleness: 5 m
    max-comment-staleness: 0
    rules: Extended
    exclude-tables: dbo.queue
  - login: etl*, CORP\loader
    table: ['[dbo].[a.b]', sales]
    cache: OFF
  - query-hash: 0x00000000000000E1
    database: dw
    cache: Yes
    ttl: 0
databases:
  dw:
    cache: on
  hr:
    cache: no
`

// spellPolicies shows what each policy matches, and what it makes of the general settings.
func spellPolicies(config proxy.Config) (spelled []string) {
	for _, p := range config.Policies {
		c, cache := config.Caching, "unset"
		p.Adjust(&c)
		if p.Cache != nil {
			cache = fmt.Sprint(*p.Cache)
		}
		spelled = append(spelled, fmt.Sprintf("%s: %q cache %s, extended %t, stale %v, cap %d, ttl %v, without %v", p.Name,
			[][]string{p.Applications, p.Logins, p.Databases, p.Tables, p.Labels, p.QueryHashes},
			cache, c.Policy.Rules == eligibility.Extended, c.MaxStaleness, c.StalenessCap, c.TTL, c.Policy.ExcludedTables))
	}
	return spelled
}

func TestPoliciesAsSaved(t *testing.T) {
	want := []string{
		`section hr: [[] [] ["hr"] [] [] []] cache false, extended false, stale 0s, cap 0, ttl 1h0m0s, without [dbo.audit]`,
		`Café dashboards: [["Power BI*"] [] [] [] ["Sales, Q1" "visual*"] []] cache unset, extended true, stale 5m0s, cap -1, ttl 1h0m0s, without [dbo.audit dbo.queue]`,
		`policy 2: [[] ["etl*" "CORP\\loader"] [] ["[dbo].[a.b]" "sales"] [] []] cache false, extended false, stale 0s, cap 0, ttl 1h0m0s, without [dbo.audit]`,
		`policy 3: [[] [] ["dw"] [] [] ["0x00000000000000E1"]] cache true, extended false, stale 0s, cap 0, ttl 0s, without [dbo.audit]`,
		`: [[] [] ["dw"] [] [] []] cache true, extended false, stale 0s, cap 0, ttl 1h0m0s, without [dbo.audit]`,
	}
	for name, content := range asSaved(t, samplePolicies) {
		if got := spellPolicies(mustServeConfig(t, "--backend", sampleDSN, "--config", configWith(t, content))); !slices.Equal(got, want) {
			t.Errorf("%s:\n%s\nwant:\n%s", name, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func TestPolicyMistakes(t *testing.T) {
	const ttl = "\n    ttl: 1s"
	for name, c := range map[string]struct {
		policies string
		mentions []string
	}{
		"no dash":              {"  login: a\n  ttl: 1s", []string{"line 2", `"- "`}},
		"stray dash":           {"  - login: a\n  - max-staleness: 5m", []string{"line 2", "sets nothing"}},
		"only a dash":          {"  -", []string{"line 2", "sets nothing"}},
		"text":                 {"  - etl", []string{"line 2", "key: value"}},
		"key":                  {"  - logins: a" + ttl, []string{"line 2", `"logins"`, "query-hash", "max-staleness"}},
		"general key":          {"  - login: a\n    listen: :1", []string{"line 3", `"listen"`}},
		"database's key":       {"  - login: a\n    changes: log", []string{"line 3", "changes", "section"}},
		"value":                {"  - login: a\n    max-staleness: 5", []string{"line 3", "max-staleness", `"5"`}},
		"switch":               {"  - login: a\n    cache: never", []string{"line 3", "cache", "never"}},
		"cap":                  {"  - max-comment-staleness: none", []string{"line 2", "unlimited"}},
		"repeated key":         {"  - login: a\n    login: b" + ttl, []string{"line 3", "line 2"}},
		"no pattern":           {"  - login:" + ttl, []string{"line 2", "login", "missing"}},
		"empty list":           {"  - login: []" + ttl, []string{"line 2", "missing"}},
		"last comma":           {"  - login: a," + ttl, []string{"line 2", "missing"}},
		"LIKE":                 {"  - login: etl%" + ttl, []string{"line 2", "wildcard is *"}},
		"comma":                {"  - application: Tableau, Excel" + ttl, []string{"line 2", "[a, b]"}},
		"typographic quotes":   {"  - application: ‘Power BI*’" + ttl, []string{"line 2", "typographic"}},
		"bare star":            {"  - ttl: 1s\n    login: *", []string{"line 3", "single quotes"}},
		"leading star":         {"  - ttl: 1s\n    login: *etl\n  - cache: false", []string{"line 3", "single quotes"}},
		"brackets":             {"  - ttl: 1s\n    table: [dbo].[sales]", []string{"line 3", "single quotes"}},
		"indentation":          {"  - login: a\n    ttl: 1s\n  - login: b\n    ttl: 1s\n   cache: false", []string{"line 6", "indentation"}},
		"short hash":           {"  - query-hash: 0x12AB" + ttl, []string{"line 2", "16"}},
		"three-part name":      {"  - table: dw.dbo.sales" + ttl, []string{"line 2", "database"}},
		"long name":            {"  - name: " + strings.Repeat("n", 129) + ttl, []string{"line 2", "128"}},
		"after a catch-all":    {"  - cache: false\n  - login: a" + ttl, []string{"line 3", "never", "line 2"}},
		"pattern as a section": {"databases:\n  dw*:\n    cache: true", []string{"line 3", "policy"}},
	} {
		t.Run(name, func(t *testing.T) {
			saved := asSaved(t, "policies:\n"+c.policies+"\n")
			for _, content := range []string{saved["LF"], saved["UTF-16LE"]} {
				path := configWith(t, content)
				_, err := serveConfig("--config", path, "--backend", sampleDSN)
				wantRefusal(t, err, append(c.mentions, path)...)
			}
		})
	}
}

func TestAPatternsNoBreakSpaceAlsoStandsForASpace(t *testing.T) {
	config := mustServeConfig(t, "--backend", sampleDSN, "--config", configWith(t, "policies:\n  - application: Power\u00a0BI*\u00a0\n    ttl: 1s\n"))
	if got := config.Policies[0].Applications; !slices.Equal(got, []string{"Power\u00a0BI*", "Power BI*"}) {
		t.Errorf("patterns = %q", got)
	}
}

func TestEveryCachingFlagHasASetter(t *testing.T) {
	var own cachingFlags
	flags, err := flagsOf(&own)
	if got, want := slices.Sorted(maps.Keys(own.setters())), slices.Sorted(maps.Keys(flags)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("setters for %v, want %v (%v)", got, want, err)
	}
}

func TestCommentCapAsTyped(t *testing.T) {
	for typed, want := range map[string]time.Duration{"Unlimited": 0, "0": -1, "0s": -1, "10 m": 10 * time.Minute} {
		if got := mustServeConfig(t, "--backend", sampleDSN, "--max-comment-staleness", typed).Caching.StalenessCap; got != want {
			t.Errorf("%q = %v, want %v", typed, got, want)
		}
	}
}
