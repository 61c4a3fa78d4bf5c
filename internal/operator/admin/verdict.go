package admin

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/invalidation"
)

// verdicts say what the watch means for the large tables. One move may be chance, so it takes two to expect no hits.
func (c checker) verdicts(report DatabaseReport, survey catalog.Survey, interval time.Duration) []Verdict {
	var refused, unfollowed, onLog, written []string
	for _, table := range report.Tables {
		switch {
		case table.Refusal != "":
			refused = append(refused, table.Name)
		case table.Source == "":
			unfollowed = append(unfollowed, table.Name)
		case table.Source == invalidation.Log.String():
			onLog = append(onLog, table.Name)
		case table.Moves > 1:
			written = append(written, table.Name)
		}
	}
	var verdicts []Verdict
	add := func(tables []string, format, cure string) {
		if len(tables) > 0 {
			verdicts = append(verdicts, Verdict{Text: fmt.Sprintf(format, these(tables)), Tables: tables, Cure: cure})
		}
	}
	watched := seconds(interval * intervals)
	add(refused, "expect no hits on %s: the rules or the settings refuse the queries", "")
	add(unfollowed, "expect no hits on %s: there is no change source", c.cure(report, survey, unfollowed))
	unit := "the database"
	if c.platform.Traits().ServerWideToken {
		unit = "the server"
	}
	if report.LogMoves > 1 {
		add(onLog, c.expectation()+" on %s: "+unit+" is written "+every(report.LogMoves, interval), c.cure(report, survey, onLog))
	} else {
		add(onLog, "expect hits on %s until anything in "+unit+" is written, which "+happened(report.LogMoves)+" in "+watched, c.cure(report, survey, onLog))
	}
	add(written, c.expectation()+" on %s: written more than once in "+watched, "load in fewer batches, or accept older answers with --max-staleness")
	switch {
	case verdicts == nil && len(report.Tables) > 0:
		verdicts = []Verdict{{Text: "expect hits on every table above, until that table itself is written"}}
	case len(unfollowed)+len(onLog) == 0 && len(refused)+len(written) < len(report.Tables):
		verdicts = append(verdicts, Verdict{Text: "expect hits on every other table above, until that table itself is written"})
	}
	return verdicts
}

func (c checker) expectation() string {
	if c.own.MaxStaleness > 0 {
		return "expect hits for only " + c.own.MaxStaleness.String() + " after each miss"
	}
	return "expect no hits"
}

func these(tables []string) string {
	if len(tables) == 1 {
		return "this table"
	}
	return fmt.Sprintf("these %d tables", len(tables))
}

func happened(moves int) string {
	if moves == 0 {
		return "did not happen"
	}
	return "happened once"
}

// every can give only a bound if the token moved in each interval.
func every(moves int, interval time.Duration) string {
	if moves == intervals {
		return "at least every " + seconds(interval)
	}
	return "every " + seconds(interval*intervals/time.Duration(moves))
}

func seconds(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%.2g s", d.Seconds())
	}
	return fmt.Sprintf("%.0f s", d.Seconds())
}

// cure says how the tables can get sources of their own.
func (c checker) cure(report DatabaseReport, survey catalog.Survey, names []string) string {
	switch {
	case c.own.Changes == invalidation.Log:
		return "use --changes auto, and run tdscache check again"
	case report.ServerGrant != "" && (c.own.Changes == invalidation.Auto || c.own.Changes == invalidation.Counters):
		return report.ServerGrant
	case c.platform.Traits().LogicalDecoding && c.own.Changes != invalidation.VersionTable:
		return c.streamCure(names)
	}
	var trackable, others []string
	for _, table := range survey.Tables {
		switch {
		case !slices.Contains(names, table.String()):
		case canTrack(survey, table) && c.own.Changes != invalidation.VersionTable:
			trackable = append(trackable, table.String())
		default:
			others = append(others, table.String())
		}
	}
	var cures []string
	if trackable != nil {
		cures = append(cures, "run the script that this prints: "+trackCommand("", survey.Database, trackable))
	}
	if others != nil {
		cures = append(cures, "if every job that writes them can raise a version, use --trust-version-table and run the script that this prints: "+
			trackCommand("--version-table ", survey.Database, others))
	}
	return strings.Join(cures, "; and ")
}

// shellQuoted quotes in a way that both PowerShell and POSIX shells read as text, unless it holds a quote.
func shellQuoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func trackCommand(flags, database string, tables []string) string {
	command := "tdscache track --backend DSN " + flags + "--database " + shellQuoted(database)
	for _, table := range tables {
		command += " " + shellQuoted(table)
	}
	return command
}
