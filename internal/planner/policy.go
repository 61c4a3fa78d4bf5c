package planner

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/request"
)

// A Policy gives some requests their own caching settings. Each list holds patterns, in any case,
// in which * matches anything. A request must match one pattern of every list that is not empty.
type Policy struct {
	// Name stands for the policy in the history.
	Name string

	Applications, Logins, Databases []string
	// Tables match if the query reads such a table or view, directly or not. A pattern with a dot includes the schema.
	Tables              []string
	Labels, QueryHashes []string

	// NoCache relays the requests uncached.
	NoCache bool
	// Adjust changes a copy of the database's settings, and may be nil. It must replace any list
	// that it alters. Changes and TrustVersionTable belong to the database, and stay as they are.
	Adjust func(*Caching)
}

// terms are the settings for the requests of one policy in one database, or for those of none. They are immutable.
type terms struct {
	Caching
	policy  string
	noCache bool
	// number tells the terms of one database apart.
	number int
	// supposed are these terms in each of observe mode's scenarios.
	supposed []*terms

	application, login, table, label, queryHash pattern
}

// A pattern is nil if it matches everything.
type pattern struct{ *regexp.Regexp }

func compilePatterns(patterns []string, spell func(string) string) pattern {
	if len(patterns) == 0 {
		return pattern{}
	}
	choices := make([]string, len(patterns))
	for i, text := range patterns {
		choices[i] = spell(strings.TrimSpace(text))
	}
	return pattern{regexp.MustCompile(`(?is)^(?:` + strings.Join(choices, "|") + `) *$`)}
}

func (p pattern) matches(text string) bool { return p.Regexp == nil || p.MatchString(text) }

func wildcards(text string) string {
	return strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(text, "*")), `\*`, ".*")
}

var withoutBrackets = strings.NewReplacer("[", "", "]", "", `"`, "").Replace

func nameWildcards(name string) string { return wildcards(withoutBrackets(name)) }

// tableWildcards matches "schema.name". A table's own name may hold a dot, so the schema is always optional.
func tableWildcards(name string) string { return `(?:[^.]*\.)?` + nameWildcards(name) }

func hashWildcards(hash string) string { return "(?:0x)?" + wildcards(hash) }

// termsOf returns the terms of the policies that can apply in a database, in order, and then its own.
func (s *Settings) termsOf(database string) []*terms {
	own := s.Of(database)
	var list []*terms
	for _, policy := range s.Policies {
		if !compilePatterns(policy.Databases, nameWildcards).matches(database) {
			continue
		}
		t := &terms{
			Caching: own, policy: policy.Name, noCache: policy.NoCache, number: len(list) + 1,
			application: compilePatterns(policy.Applications, wildcards), login: compilePatterns(policy.Logins, nameWildcards),
			table: compilePatterns(policy.Tables, tableWildcards), label: compilePatterns(policy.Labels, wildcards),
			queryHash: compilePatterns(policy.QueryHashes, hashWildcards),
		}
		if policy.Adjust != nil {
			policy.Adjust(&t.Caching)
			t.Changes, t.TrustVersionTable = own.Changes, own.TrustVersionTable
		}
		list = append(list, t.addScenarios(own, policy.Adjust))
	}
	return append(list, (&terms{Caching: own}).addScenarios(own, nil))
}

// matchesRequest leaves out the tables, which only the backend can tell.
func (t *terms) matchesRequest(c *Client, text *request.Text) bool {
	return t.application.matches(c.Application) && t.login.matches(c.Login) && t.label.matches(text.Effect.Label) &&
		(t.queryHash.Regexp == nil || text.History != nil && t.queryHash.MatchString(text.History.Shape()))
}

func (t *terms) needsTables() bool { return t.table.Regexp != nil }

// adopt gives the plan its terms.
func (plan *Plan) adopt(t *terms) {
	plan.terms, plan.bound, plan.ttl = t, t.boundFor(plan.call.Text), t.TTL
	// Nothing shows a lakehouse's changes, so a policy cannot take its database's TTL away.
	if d := plan.database; plan.ttl == 0 && d.sources.ttl > 0 && d.scopes.IsLakehouse() {
		plan.ttl = d.sources.ttl
	}
}

// checkTerms refuses a request that its policy keeps out, or whose comment cannot be read.
func (plan *Plan) checkTerms() eligibility.Verdict {
	switch {
	case plan.terms.noCache:
		return eligibility.Verdict{Rule: eligibility.Excluded, Detail: "its policy has cache: false"}
	case plan.call.Text.Staleness.Unreadable:
		return unsupported("tdscache:max-staleness needs a duration such as 10s, 5m or 2h")
	}
	return cacheable
}

func (plan *Plan) policyName() string {
	if plan.terms == nil || plan.termsOpen && plan.objects == nil {
		return ""
	}
	return plan.terms.policy
}

// proposeTerms judges the text and the session under the request's policy. If the tables will choose
// between several, it takes the first under which they pass, and settleTerms has the last word.
func (pl *planning) proposeTerms() (verdict eligibility.Verdict) {
	pl.termsOpen = false
	for _, t := range pl.database.current.Load().terms {
		if !t.matchesRequest(pl.client, pl.call.Text) {
			continue
		}
		pl.adopt(pl.client.termsFrom(t))
		pl.termsOpen = pl.termsOpen || t.needsTables()
		if verdict = pl.checkRules(); verdict.Cacheable() || !t.needsTables() {
			break
		}
	}
	return verdict
}

// settleTerms chooses the policy by what the request reads, and judges the text and the session under it.
func (pl *planning) settleTerms(objects *scope.State) eligibility.Verdict {
	if !pl.termsOpen || objects == nil {
		return cacheable
	}
	pl.adopt(termsFor(pl.database, pl.client, pl.call.Text, objects))
	return pl.checkRules()
}

// termsFor returns the first terms that match a request which reads these objects. The last ones match any.
func termsFor(d *Database, c *Client, text *request.Text, objects *scope.State) *terms {
	list := d.current.Load().terms
	return c.termsFrom(list[slices.IndexFunc(list, func(t *terms) bool {
		return t.matchesRequest(c, text) && (!t.needsTables() || slices.ContainsFunc(objects.Names, t.table.matches))
	})])
}

// boundFor returns how stale a hit on a text may be. Its comment can always ask for less.
func (t *terms) boundFor(text *request.Text) time.Duration {
	asked := text.Staleness
	switch {
	case !asked.Given:
		return t.MaxStaleness
	case t.StalenessCap == 0:
		return asked.Bound
	}
	return min(asked.Bound, max(t.StalenessCap, t.MaxStaleness))
}
