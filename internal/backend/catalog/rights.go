package catalog

import (
	"context"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A Viewer is whose requests a user may see.
type Viewer struct {
	Login string
	// AllRowsOf holds the databases where the user has VIEW DATABASE STATE or ALTER.
	AllRowsOf   []string
	ServerState bool
}

// MayAlter asks a user's session whether it has ALTER on a database, or on its current one if
// the name is empty. An unknown database has no name, and is not allowed.
func MayAlter(ctx context.Context, q Querier, platform Platform, database string) (canonicalName string, allowed bool, err error) {
	name := "DB_NAME()"
	if database != "" {
		name = tsql.QuoteString(database)
	}
	d := platform.dialect()
	r := d.ask(ctx, q, d.scoped(expand(d.mayAlter, "{database}", name)))
	for range r.rows() {
		canonicalName, allowed = r.text(), r.bool()
	}
	if err := r.end(); err != nil {
		return "", false, err
	}
	return canonicalName, allowed, nil
}

// ViewerRights asks a user's session whose requests it may see.
func ViewerRights(ctx context.Context, q Querier, platform Platform) (Viewer, error) {
	d := platform.dialect()
	r := d.ask(ctx, q, d.scoped(d.viewer)).one()
	viewer := Viewer{Login: r.text(), ServerState: r.bool()}
	for range r.rows() {
		viewer.AllRowsOf = append(viewer.AllRowsOf, r.text())
	}
	if err := r.end(); err != nil {
		return Viewer{}, err
	}
	return viewer, nil
}
