package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/invalidation"
)

const (
	// intervals is how many times a watched token can be seen to move.
	intervals = 10
	// tablesAtOnce keeps each batch of version queries small.
	tablesAtOnce = 100
)

func (c checker) inspect(ctx context.Context, report *DatabaseReport) error {
	c.own = c.Settings.Of(report.Name)
	db := c.monitor.Database(report.Name)
	tokens, err := db.Tokens(ctx)
	if err != nil {
		return err
	}
	survey, err := db.Survey(ctx, c.own.Policy.MinTableRows)
	if err != nil {
		return err
	}
	report.Name, report.LogUnavailable = survey.Database, tokens.Unavailable
	report.Grants, report.ServerGrant = survey.MissingGrants, tokens.MissingGrant
	usesTracking := c.own.Changes == invalidation.Auto || c.own.Changes == invalidation.ChangeTracking
	var large []catalog.Table
	isLarge := largeTables(survey, c.own.Policy.MinTableRows)
	for _, table := range survey.Tables {
		if usesTracking && table.TrackingEnabled && !table.Tracked && !table.HasText {
			report.Grants = append(report.Grants, grantStatement(survey.User, trackingPermissions, table.String()))
		}
		if isLarge[table.ID] {
			large = append(large, table.Table)
			report.Tables = append(report.Tables, TableReport{Name: table.String(), Rows: table.Rows})
		}
	}
	if survey.MissingGrants != nil {
		report.Freshness = "nothing is cached until the grants below are made"
		return nil
	}
	seen, err := c.watch(ctx, scope.NewDatabase(ctx, db, c.own.ScopeOptions(c.sources())), large)
	if err != nil {
		return err
	}
	for i, choice := range seen.choices {
		table := &report.Tables[i]
		table.Why = strings.Join(slices.Compact(choice.PassedOver), "; ")
		if choice.Problem == nil {
			table.Source, table.Moves = choice.Source.String(), seen.tableMoves[i]
		}
	}
	if err := c.noteRefusals(ctx, report); err != nil {
		return err
	}
	report.LogMoves, report.Intervals, report.Freshness = seen.logMoves, intervals, c.freshness(tokens, survey, seen.choices)
	report.Freshness += c.looserPolicies(report.Name)
	if db.IsLakehouse() {
		report.Freshness = catalog.LakehouseAdvice + "; a result may be as old as that"
		return nil
	}
	if catalog.IsReplica(tokens) {
		c.describeReplica(report)
		return nil
	}
	if catalog.IsReadOnly(tokens) && tokens.Data != "" {
		report.Freshness = "never stale; the database is read-only"
		return nil
	}
	if c.platform.Traits().LogicalDecoding {
		if c.setLogged, err = unloggedTables(ctx, db, large); err != nil {
			return err
		}
	}
	report.Verdicts = c.verdicts(*report, survey, seen.interval)
	return nil
}

// largeTables includes the partitions of a large table, however small, because its queries rest on their sources too.
func largeTables(survey catalog.Survey, minRows int64) map[int64]bool {
	large := map[int64]bool{}
	for _, table := range survey.Tables {
		if table.Rows < 0 || table.Rows >= minRows {
			for _, read := range survey.WithChildren(table.Table) {
				large[read.ID] = true
			}
		}
	}
	return large
}

// movement counts the intervals in which each token moved.
type movement struct {
	interval   time.Duration // as long as they really were, on average
	logMoves   int
	tableMoves []int
	choices    []scope.Choice // the last ones
}

func (c checker) watch(ctx context.Context, db *scope.Database, tables []catalog.Table) (movement, error) {
	lastToken, choices, err := sample(ctx, db, tables)
	if err != nil {
		return movement{}, err
	}
	seen, started := movement{tableMoves: make([]int, len(tables)), choices: choices}, time.Now()
	for range intervals {
		select {
		case <-time.After(c.Watch / intervals):
		case <-ctx.Done():
			return movement{}, ctx.Err()
		}
		token, choices, err := sample(ctx, db, tables)
		if err != nil {
			return movement{}, err
		}
		if token != lastToken {
			seen.logMoves++
		}
		for i, choice := range choices {
			if choice.Token != seen.choices[i].Token {
				seen.tableMoves[i]++
			}
		}
		lastToken, seen.choices = token, choices
	}
	seen.interval = time.Since(started) / intervals
	return seen, nil
}

// sample returns the database's token and the tables' sources, as the proxy would find them now.
func sample(ctx context.Context, db *scope.Database, tables []catalog.Table) (token string, choices []scope.Choice, err error) {
	r, err := db.Tracker.Probe()
	if err != nil {
		return "", nil, err
	}
	for some := range slices.Chunk(tables, tablesAtOnce) {
		choices = append(choices, db.ChooseSources(ctx, r, some)...)
	}
	return r.Tokens().Data, choices, nil
}

func (c checker) freshness(tokens invalidation.Tokens, survey catalog.Survey, choices []scope.Choice) string {
	promise, traits := "never stale", c.platform.Traits()
	if c.own.MaxStaleness > 0 {
		promise = "at most " + c.own.MaxStaleness.String() + " stale"
	}
	uses := func(source invalidation.Source) bool {
		return c.own.Changes == source || slices.ContainsFunc(choices, func(choice scope.Choice) bool { return choice.Source == source })
	}
	needsTracking := tokens.Data == "" || c.own.Changes == invalidation.ChangeTracking
	switch {
	case uses(invalidation.VersionTable):
		return promise + " if every job raises its version; any other " + writeKinds(traits, "or") + " to a table of the version table is NOT noticed"
	case uses(invalidation.Proxy):
		return "writes through this proxy are noticed at once; a " + writeKinds(traits, "or") + " around it is NOT noticed until --ttl"
	case c.own.Changes == invalidation.Counters:
		return promise + " if check --prove passes: that counters notice every " + writeKinds(traits, "and") + " is not documented"
	case uses(invalidation.Counters):
		return promise + "; the counters have passed a proof on this server, though Microsoft does not document when they move"
	case tokens.Data == "" && c.own.Changes == invalidation.Log, needsTracking && !offersTracking(survey):
		return "nothing is cached"
	case needsTracking:
		return "only tables with Change Tracking are cached, and are " + promise + "; TRUNCATE and bulk load are noticed, and SWITCH is forbidden"
	}
	return promise + "; every " + writeKinds(traits, "and") + " is noticed"
}

// writeKinds lists the ways in which a table's rows can change on a backend.
func writeKinds(traits *catalog.Traits, conjunction string) string {
	if traits.NoPartitionSwitch {
		return "write, TRUNCATE " + conjunction + " bulk load"
	}
	return "write, TRUNCATE, SWITCH " + conjunction + " bulk load"
}
