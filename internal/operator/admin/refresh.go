package admin

import (
	"context"
	"fmt"
	"strings"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A RefreshReport is what the refresh login may read in one database.
type RefreshReport struct {
	// Problem says why that could not be found out.
	Problem string `json:"problem,omitempty"`
	// Unreadable counts the tables and views whose queries would not be refreshed.
	Unreadable int      `json:"unreadable"`
	Grants     []string `json:"grants,omitempty"`
}

// inspectRefresh has the monitor list the objects, because a login does not see those that it has no right to.
func (c checker) inspectRefresh(ctx context.Context, login dsn.Backend, database string) *RefreshReport {
	objects, err := c.monitor.Database(database).TablesAndViews(ctx)
	if err != nil {
		return &RefreshReport{Problem: err.Error()}
	}
	own := catalog.Open(login)
	defer own.Close()
	report := &RefreshReport{}
	user, unreadable, err := own.Database(database).Unreadable(ctx, objects)
	if err != nil {
		report.Problem = strings.Replace(err.Error(), "the monitor", "it", 1)
		name, locked := c.lockedOut(ctx, own, database)
		if !locked {
			return report
		}
		user, unreadable = name, objects
		report.Grants = []string{fmt.Sprintf("CREATE USER %s FOR LOGIN %[1]s;", tsql.QuoteName(user))}
	}
	report.Unreadable = len(unreadable)
	granted := map[string]bool{}
	for _, object := range unreadable {
		if !granted[object.Schema] {
			granted[object.Schema] = true
			report.Grants = append(report.Grants, grantStatement(user, "SELECT", "SCHEMA::"+tsql.QuoteName(object.Schema)))
		}
	}
	return report
}

// lockedOut reports whether a login works, but has no user in the database.
func (checker) lockedOut(ctx context.Context, own *catalog.Monitor, database string) (login string, locked bool) {
	databases, err := own.LockedOut(ctx)
	if err != nil || databases[database] == nil {
		return "", false
	}
	login, err = own.Login(ctx)
	return login, err == nil
}

func (r *RefreshReport) print(text *strings.Builder) {
	switch {
	case r == nil:
		return
	case r.Grants != nil:
		fmt.Fprintf(text, "  Refresh login: it may not read %d of the tables and views. To refresh their queries, run in this database:\n", r.Unreadable)
	case r.Problem != "":
		fmt.Fprintf(text, "  Refresh login: %s\n", r.Problem)
	default:
		text.WriteString("  Refresh login: it may read every table and view\n")
	}
	for _, grant := range r.Grants {
		fmt.Fprintf(text, "    %s\n", grant)
	}
}
