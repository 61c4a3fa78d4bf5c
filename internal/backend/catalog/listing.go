package catalog

import (
	"context"
	"slices"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const (
	listingSQL = `SELECT o.object_id, SCHEMA_NAME(o.schema_id), o.name FROM sys.objects AS o`
	// Babelfish's sys.objects hides what the login has no right to read.
	babelfishListing = `SELECT CAST(m.oid AS int), m.schema_name, m.name FROM (` + babelfishNamed + `) AS m`
)

// Objects lists everything in the database that a query can name, for an operator. It fails if some may be hidden from the monitor.
func (d *Database) Objects(ctx context.Context) ([]Ref, error) {
	return with(ctx, d.facts, func(c *conn) (refs []Ref, _ error) {
		query := listingSQL
		if c.traits.PostgreSQLNames {
			query = babelfishListing
		}
		r, _ := c.askWithSight(ctx, query)
		for range r.rows() {
			refs = append(refs, Ref{ID: r.int64(), Schema: r.text(), Name: r.text()})
		}
		return refs, r.end()
	})
}

// Missing returns those of an operator's names that can mean no object, in any schema.
func (d *Database) Missing(ctx context.Context, names []string) ([]string, error) {
	const namesAtOnce = 100
	// The backend's index settles the usual case, so that only a mistake costs a list of all objects.
	missing, err := with(ctx, d.facts, func(c *conn) (unfound []string, _ error) {
		for some := range slices.Chunk(names, namesAtOnce) {
			bare, found := make([]string, len(some)), make([]bool, len(some))
			for i, name := range some {
				bare[i] = objectPart(name)
			}
			r := c.read(ctx, c.finding(bare))
			for range r.rows() {
				found[r.index(len(some))] = true
				r.int64()
			}
			if err := r.end(); err != nil {
				return nil, err
			}
			for i, name := range some {
				if !found[i] {
					unfound = append(unfound, name)
				}
			}
		}
		return unfound, nil
	})
	if len(missing) == 0 {
		return nil, err
	}
	objects, err := d.Objects(ctx)
	if err != nil {
		return nil, err
	}
	exists := map[string]bool{}
	for _, object := range objects {
		for _, key := range tsql.NameKeys(object.Name) {
			exists[key] = true
		}
	}
	return slices.DeleteFunc(missing, func(name string) bool {
		return slices.ContainsFunc(append(tsql.NameKeys(name), tsql.NameKeys(objectPart(name))...), func(key string) bool { return exists[key] })
	}), nil
}

// objectPart takes a name that T-SQL cannot read for the object's own.
func objectPart(text string) string {
	if name, err := tsql.ParseName(text); err == nil {
		return name.Object
	}
	return text
}

// Postgres is what a change stream would need to know of the server behind Babelfish.
type Postgres struct {
	Database, Port string
	// Logical says that its log can be decoded, and RDS that it is Amazon's, which has its own switches for that.
	Logical, RDS bool
	Roles        []string
}

const postgresSQL = `SELECT CAST(pg_catalog.current_database() AS text), current_setting('port'), current_setting('wal_level');
SELECT CAST(rolname AS text) FROM pg_catalog.pg_roles`

// Postgres is only for a platform with Traits.LogicalDecoding.
func (m *Monitor) Postgres(ctx context.Context) (Postgres, error) {
	return with(ctx, m.Database("").facts, func(c *conn) (Postgres, error) {
		r := ask(ctx, c, postgresSQL).one()
		server := Postgres{Database: r.text(), Port: r.text(), Logical: r.text() == "logical"}
		for range r.rows() {
			server.Roles = append(server.Roles, r.text())
		}
		server.RDS = slices.Contains(server.Roles, "rds_replication")
		return server, r.end()
	})
}
