package admin

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tdscache/tdscache/invalidation"
)

// yamlText is a config file in the making.
type yamlText struct{ strings.Builder }

// comment keeps a name from the backend inside the comment, whatever breaks of line it holds.
func (y *yamlText) comment(indent string, lines ...string) {
	for _, line := range lines {
		y.WriteString(indent + "# " + printable(line) + "\n")
	}
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

// paragraph writes comments, and then a line that may be a comment too.
func (y *yamlText) paragraph(setting string, comments ...string) {
	y.WriteString("\n")
	y.comment("", comments...)
	y.WriteString(setting + "\n")
}

// config never chooses a setting that could serve a stale result. It offers those as comments.
func (s *setup) config() string {
	var y yamlText
	y.comment("", fmt.Sprintf("For %s, which is %s.", s.report.Backend, s.report.Platform),
		"Start the proxy with: tdscache serve --config "+configFile,
		"Every flag is a key: see docs/configuration.md. Relative paths start at this file's folder.")
	y.paragraph("backend-file: "+backendFile, "The server, and the login that watches it for changes. Clients keep their own logins.")
	y.paragraph("listen: "+strconv.Quote(s.Listen), "Where clients connect. For other machines, give an address that they can reach, such as 0.0.0.0:14330.")
	y.paragraph("data-dir: "+strconv.Quote(cmp.Or(s.DataDir, "tdscache-data")), "The history, the results on disk and the proxy's certificate.")
	y.paragraph("rules: extended", "The extended rules accept most of what BI tools send. The fabric rules accept only what Microsoft Fabric does.")
	s.describeSources(&y)
	if s.RefreshLogin != "" {
		y.paragraph("refresh-login-file: "+refreshFile, "The login that refreshes run under.")
	}
	const purpose = "A refresh runs a popular query again after a load, so that its next reader does not wait."
	if s.refreshes() {
		y.paragraph("refresh: true", purpose)
	} else {
		y.paragraph("# refresh: true\n# refresh-login-file: "+refreshFile, purpose,
			"It is off, because the monitor's login may not read the tables. Put a connection string that may in the file below.")
	}
	y.paragraph("# max-staleness: 10s", "No result is ever stale. A table that is written all the time gets hits only if you accept older answers.")
	y.paragraph("# observe: true", "To serve nothing, and only measure what these and other settings would save.")
	y.paragraph("databases:", "Caching is on for these.")
	for _, d := range s.report.Databases {
		fmt.Fprintf(&y, "  %s:\n    cache: true\n", strconv.Quote(d.Name))
		y.comment("    ", s.findings(d)...)
	}
	y.paragraph("# policies:\n#   - name: reports\n#     application: 'Power BI*'\n#     max-staleness: 5m",
		"Some applications, logins or tables can have their own settings: see docs/policies.md.")
	return y.String()
}

func (s *setup) describeSources(y *yamlText) {
	y.paragraph("changes: auto", "Each table is followed by the best change source that the server offers for it: see docs/change-sources.md.")
	if s.ChangeStream != "" {
		y.paragraph("change-stream-file: "+streamFile, "With the change stream, a write ends only the results that read its table.",
			"While the stream does not work, any write on the server ends all results.")
	}
	if slices.ContainsFunc(s.report.Databases, lacksSource) {
		y.paragraph("# trust-version-table: true", "Some tables have no change source, and are not cached. If every job that writes them can raise a version,",
			"run the script that tdscache track --version-table prints, and turn this on. A write that raises none is not noticed.")
	}
}

func lacksSource(d DatabaseReport) bool {
	return d.Intervals > 0 && d.ServerGrant == "" && slices.ContainsFunc(d.Tables, func(t TableReport) bool { return t.Source == "" && t.Refusal == "" })
}

// findings are what the inspection has shown of a database. What it will show after the scripts have run is not known yet.
func (s *setup) findings(d DatabaseReport) (lines []string) {
	switch {
	case d.Error != "" && d.Grants == nil:
		return []string{"It could not be inspected: " + d.Error}
	case d.Intervals == 0:
		return []string{"Nothing is cached in it until the monitor has its grants."}
	case len(d.Verdicts) == 0:
		return []string{"Freshness: " + d.Freshness + "."}
	}
	for _, verdict := range d.Verdicts {
		awaitsScript := (s.streamScript != "" || d.ServerGrant != "") && slices.ContainsFunc(d.Tables, func(t TableReport) bool {
			return slices.Contains(verdict.Tables, t.Name) && t.Refusal == "" && (t.Source == "" || t.Source == invalidation.Log.String())
		})
		switch {
		case awaitsScript:
			lines = append(lines, "Until the script of tdscache init has run, "+verdict.Text+".")
		case verdict.Tables == nil:
			lines = append(lines, "Expect hits on the large tables that are not named here, until that table itself is written.")
		default:
			lines = append(lines, fmt.Sprintf("For %s, %s.", someOf(verdict.Tables), verdict.Text))
		}
		if !awaitsScript && verdict.Cure != "" {
			lines = append(lines, "To do better, "+verdict.Cure)
		}
	}
	return lines
}

func someOf(tables []string) string {
	const shown = 3
	if len(tables) <= shown {
		return strings.Join(tables, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(tables[:shown], ", "), len(tables)-shown)
}

var plainWord = regexp.MustCompile(`^[\pL\pN_./\\:-]+$`)

// shellWord quotes only where it must.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return shellQuoted(text)
}
