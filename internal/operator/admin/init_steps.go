package admin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// steps tells the operator what was written, and what to do next.
func (s *setup) steps() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s is %s. Nothing on it was changed.\n", s.report.Backend, s.report.Platform)
	fmt.Fprintf(&text, "Wrote %s. The passwords are in %s, which only you may read.\n", s.path(configFile), s.path(secretsFolder))
	if s.report.StreamProblem != "" {
		fmt.Fprintf(&text, "Problem: %s\n", s.report.StreamProblem)
	}
	for _, warning := range s.report.Warnings {
		fmt.Fprintf(&text, "Note: %s\n", warning)
	}
	for _, d := range s.report.Databases {
		fmt.Fprintf(&text, "\nCaching is on for %s.\n", printable(tsql.QuoteName(d.Name)))
		for _, line := range s.findings(d) {
			fmt.Fprintf(&text, "  %s\n", printable(line))
		}
	}
	number := 0
	step := func(what, commands string) {
		number++
		fmt.Fprintf(&text, "\n%d. %s\n\n%s", number, what, commands)
	}
	if grants := s.grants(); grants != "" {
		step("Have an administrator run this script on "+s.report.Backend+":", grants)
	}
	if s.streamScript != "" {
		step("Have a superuser run this on the server's PostgreSQL port. Without it, any write on the server ends all results.\n"+
			"   The role can read every row that is written. Its address is in "+s.path(streamFile)+".", s.streamScript)
	}
	config, chosen := shellWord(s.path(configFile)), ""
	if s.Databases != nil {
		for _, d := range s.report.Databases {
			chosen += " --database " + shellWord(strings.ReplaceAll(d.Name, ",", `\,`))
		}
	}
	step("See what to expect, and start the proxy. To serve nothing at first, and only measure the benefit, add --observe.",
		fmt.Sprintf("tdscache check --config %s%s\ntdscache serve --config %[1]s\n", config, chosen))
	database := s.report.Databases[0].Name
	step("Point clients at the proxy, with their own logins. Its certificate is self-signed until you set tls-cert.",
		fmt.Sprintf("Server=%s;Database=%s;User ID=LOGIN;Password=PASSWORD;Encrypt=True;TrustServerCertificate=True\nsqlcmd -S %[1]s -U LOGIN -d %[3]s -C -I\n",
			s.ClientAddress, adoValue(database), shellWord(database)))
	return text.String()
}

func adoValue(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

// grants returns one script for all databases, or nothing if no grant is missing.
func (s *setup) grants() string {
	var text script
	serverGrants := []string{s.serverGrant}
	for _, d := range s.report.Databases {
		grants := slices.Clone(d.Grants)
		if s.RefreshLogin != "" && d.Refresh != nil {
			grants = append(grants, d.Refresh.Grants...)
		}
		if !s.traits.NoUseStatement {
			serverGrants = append(serverGrants, d.ServerGrant)
		} else if d.ServerGrant != "" {
			grants = append(grants, d.ServerGrant)
		}
		switch {
		case len(grants) == 0:
			continue
		case s.traits.NoUseStatement:
			text.comment("Run this part in the database " + tsql.QuoteName(d.Name) + ".")
		default:
			text.run("USE " + tsql.QuoteName(d.Name) + ";")
		}
		for _, grant := range grants {
			text.run(grant)
		}
	}
	slices.Sort(serverGrants)
	for _, grant := range slices.Compact(serverGrants) {
		if grant != "" {
			text.run(grant)
		}
	}
	return text.finish()
}
