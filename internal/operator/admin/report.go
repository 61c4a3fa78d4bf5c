package admin

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// A Report is what Check found.
type Report struct {
	Backend  string   `json:"backend"`
	Platform string   `json:"platform"`
	Warnings []string `json:"warnings,omitempty"`
	// Mistakes are settings that have no effect, or can hardly be what was meant.
	Mistakes []string `json:"mistakes,omitempty"`
	// StreamProblem says why the change stream that was asked for does not work.
	StreamProblem string `json:"stream_problem,omitempty"`
	// SetSPN is the command that lets Kerberos clients log in through the proxy.
	SetSPN    string           `json:"setspn,omitempty"`
	Databases []DatabaseReport `json:"databases"`
}

// A DatabaseReport is what Check found in one database.
type DatabaseReport struct {
	Name string `json:"name"`
	// Error says why the database could not be checked, or not all of it.
	Error     string `json:"error,omitempty"`
	Freshness string `json:"freshness,omitempty"`
	// LogUnavailable says why there is no database-wide token.
	LogUnavailable string `json:"log_unavailable,omitempty"`
	// LogMoves is the number of Intervals in which the database-wide token moved.
	LogMoves  int `json:"log_moves"`
	Intervals int `json:"intervals"`
	// Tables are those that are large or of unknown size, and their partitions.
	Tables []TableReport `json:"tables,omitempty"`
	// Verdicts name the tables on which few hits or none are to be expected.
	Verdicts []Verdict `json:"verdicts,omitempty"`
	// Grants are to be run in the database. ServerGrant opens the log to the monitor.
	Grants      []string `json:"grants,omitempty"`
	ServerGrant string   `json:"server_grant,omitempty"`
	Proofs      []Proof  `json:"proofs,omitempty"`
	// Refresh is set if a refresh login was given.
	Refresh *RefreshReport `json:"refresh,omitempty"`
}

// A TableReport is how one table's changes are noticed.
type TableReport struct {
	Name string `json:"name"`
	// Rows is an estimate or a lower bound, and negative if unknown.
	Rows int64 `json:"rows"`
	// Source is empty if the table is not cached, for want of one or because of a Refusal.
	Source string `json:"source"`
	// Moves is the number of intervals in which its token moved.
	Moves int `json:"moves"`
	// Why says why it has no source, or no narrower one, if there is a reason worth telling.
	Why string `json:"why,omitempty"`
	// Refusal is the rule or the setting that keeps the table's queries out of the cache, if any does.
	Refusal string `json:"refusal,omitempty"`
}

// A Verdict is what to expect of some tables, and how to do better.
type Verdict struct {
	Text   string   `json:"text"`
	Tables []string `json:"tables,omitempty"`
	Cure   string   `json:"cure,omitempty"`
}

// A Proof is one source's trials.
type Proof struct {
	Source invalidation.Source `json:"source"`
	// Note says why there are no trials, or what limits their worth.
	Note   string  `json:"note,omitempty"`
	Trials []Trial `json:"trials,omitempty"`
}

// A Trial is one change made around the proxy.
type Trial struct {
	Change  string  `json:"change"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
}

// An Outcome is what a source made of a change.
type Outcome string

// The outcomes.
const (
	Noticed   Outcome = "noticed"
	Missed    Outcome = "MISSED"
	NotNeeded Outcome = "not needed"
	NotRun    Outcome = "not run"
)

func (r Report) print(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s is %s.\n", r.Backend, r.Platform)
	if r.StreamProblem != "" {
		fmt.Fprintf(&text, "Problem: %s\n", r.StreamProblem)
	}
	for _, mistake := range r.Mistakes {
		fmt.Fprintf(&text, "Warning: %s\n", mistake)
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(&text, "Note: %s\n", warning)
	}
	if r.SetSPN != "" {
		fmt.Fprintf(&text, "For Kerberos through the proxy, a domain administrator runs:\n  %s\n", r.SetSPN)
	}
	if len(r.Databases) == 0 {
		text.WriteString("The monitor sees no user database.\n")
	}
	for _, database := range r.Databases {
		database.print(&text)
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(columns, text.String()); err != nil {
		return err
	}
	return columns.Flush()
}

func (d DatabaseReport) print(text *strings.Builder) {
	fmt.Fprintf(text, "\nDatabase %s\n", tsql.QuoteName(d.Name))
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(text, "  %s: %s\n", label, value)
		}
	}
	line("Problem", d.Error)
	line("Freshness", d.Freshness)
	line("No log token", d.LogUnavailable)
	if d.Intervals > 0 {
		if d.LogUnavailable == "" {
			line("Log token", fmt.Sprintf("moved in %d of %d intervals; each move voids the entries of the tables whose source is log", d.LogMoves, d.Intervals))
		}
		d.printTables(text)
	}
	for _, verdict := range d.Verdicts {
		line("Verdict", verdict.Text)
		line("  Tables", strings.Join(verdict.Tables, ", "))
		line("  Cure", verdict.Cure)
	}
	if d.Grants != nil || d.ServerGrant != "" {
		text.WriteString("  Grants still needed, to run in this database:\n")
		for _, grant := range d.Grants {
			fmt.Fprintf(text, "    %s\n", grant)
		}
		if d.ServerGrant != "" {
			fmt.Fprintf(text, "    %s\n", d.ServerGrant)
		}
	}
	d.Refresh.print(text)
	for _, proof := range d.Proofs {
		fmt.Fprintf(text, "  %s\n", strings.TrimSpace("Proof of "+proof.Source.String()+": "+proof.Note))
		for _, trial := range proof.Trials {
			fmt.Fprintf(text, "    %s\t%s\n", trial.Change, strings.TrimSuffix(string(trial.Outcome)+": "+trial.Detail, ": "))
		}
	}
}

func (d DatabaseReport) printTables(text *strings.Builder) {
	if len(d.Tables) == 0 {
		text.WriteString("  No table reaches --min-table-rows.\n")
		return
	}
	text.WriteString("    TABLE\tROWS\tSOURCE\tMOVED\n")
	for _, table := range d.Tables {
		rows, source, moved := strconv.FormatInt(table.Rows, 10), table.Source, fmt.Sprintf("%d of %d", table.Moves, d.Intervals)
		if table.Rows < 0 {
			rows = "unknown"
		}
		switch source {
		case "":
			source, moved = "none", "not cached"
		case invalidation.Proxy.String():
			moved = "-"
		}
		fmt.Fprintf(text, "    %s\t%s\t%s\t%s\n", table.Name, rows, source, moved)
	}
	var reasons []string
	tablesOf := map[string][]string{}
	for _, table := range d.Tables {
		if table.Why != "" && tablesOf[table.Why] == nil {
			reasons = append(reasons, table.Why)
		}
		tablesOf[table.Why] = append(tablesOf[table.Why], table.Name)
	}
	for _, why := range reasons {
		fmt.Fprintf(text, "  Why %s: %s\n", strings.Join(tablesOf[why], ", "), why)
	}
}
