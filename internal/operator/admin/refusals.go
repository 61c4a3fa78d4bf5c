package admin

import (
	"context"
	"log/slog"
	"slices"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/invalidation"
)

// noteRefusals marks the tables on which the rules or the settings refuse even the plainest query.
func (c checker) noteRefusals(ctx context.Context, report *DatabaseReport) error {
	// The tables' sources are known already, and the log is the cheapest to read again.
	settings := planner.Settings{Caching: c.own, Policies: c.Settings.Policies}
	settings.Caching.Changes = invalidation.Log
	p := planner.New(ctx, planner.Options{Monitor: c.monitor, Settings: settings, Logger: slog.New(slog.DiscardHandler)})
	for i := range report.Tables {
		table := &report.Tables[i]
		query := "SELECT COUNT(*) AS n FROM " + table.Name
		text := request.Analyze(query, "")
		text.History = insights.NewStatement(query)
		x, err := p.Explain(ctx, report.Name, text, "", "")
		if err != nil {
			return err
		}
		if x.Objects == nil {
			continue
		}
		if table.Refusal = firstRefusal(x, x.Policy.Rules); table.Refusal == "" {
			continue
		}
		if table.Source = ""; firstRefusal(x, eligibility.Extended) == "" {
			table.Refusal += "; --rules extended accepts it"
		}
		table.Why = table.Refusal
	}
	return nil
}

// firstRefusal ignores size, because a small partition is read through its large table.
func firstRefusal(x *planner.Explanation, rules eligibility.RuleSet) string {
	failures := slices.DeleteFunc(x.Failures(rules), func(v eligibility.Verdict) bool {
		return v.Rule == eligibility.SmallTables || v.Rule == eligibility.NoChangeSource
	})
	if len(failures) == 0 {
		return ""
	}
	return failures[0].String()
}
