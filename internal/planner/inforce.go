package planner

import (
	"slices"

	"github.com/tdscache/tdscache/internal/operator/insights"
)

// InForce describes a database's present settings and tables, for the advice. It does no I/O.
func (p *Planner) InForce(database string) insights.InForce {
	settings := p.Settings()
	now := insights.InForce{
		On: p.options.Switches.Database(database).On(), Bypass: settings.Bypass, Observe: settings.Observe,
		Tables: map[string]insights.TableInForce{}, Terms: settings.TermsIn(database),
	}
	_, now.Imposed = p.options.Switches.Imposed(database)
	if d := p.Databases()[database]; d != nil {
		for _, table := range d.scopes.Tables() {
			if table.Problem == nil {
				now.Tables[table.Schema+"."+table.Name] = insights.TableInForce{Source: table.Source, Changes: table.Changes}
			}
		}
	}
	return now
}

// TermsIn returns a function that says which settings a request of the past would get now. A
// policy on tables is taken to match if it did then.
func (s *Settings) TermsIn(database string) func(insights.Asker) insights.Terms {
	list := s.termsOf(database)
	return func(a insights.Asker) insights.Terms {
		t := list[slices.IndexFunc(list, func(t *terms) bool {
			return t.application.matches(a.Application) && t.login.matches(a.Login) && t.label.matches(a.Label) &&
				t.queryHash.matches(a.Hash) && (!t.needsTables() || t.policy == a.Policy)
		})]
		return insights.Terms{
			Policy: t.policy, Excluded: t.noCache || s.excludes(&Client{Login: a.Login, Application: a.Application}),
			Rules: t.Policy, Changes: t.Changes, MaxStaleness: t.MaxStaleness, CommentCanRaise: t.StalenessCap == 0 || t.StalenessCap > t.MaxStaleness,
		}
	}
}
