package catalog

import (
	"context"
	"slices"
)

const tablesAndViewsSQL = `SELECT o.object_id, SCHEMA_NAME(o.schema_id), o.name FROM sys.objects AS o
WHERE o.type IN ('U', 'V') AND o.is_ms_shipped = 0 AND SCHEMA_NAME(o.schema_id) <> 'tdscache' ORDER BY 2, 3`

// Babelfish's sys.objects hides what the login has no right to read. Each database has a view sysdatabases of the server's.
const babelfishTablesAndViews = `SELECT CAST(c.oid AS int), e.orig_name, c.relname
FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
JOIN sys.babelfish_namespace_ext AS e ON e.nspname = n.nspname AND e.dbid = DB_ID()
WHERE c.relkind IN ('r', 'p', 'v') AND c.relispartition = 'false' AND CAST(c.relname AS text) NOT LIKE '@%'
  AND CAST(c.relname AS text) <> 'sysdatabases' AND e.orig_name <> 'tdscache' ORDER BY e.orig_name, c.relname`

// TablesAndViews lists the users' tables and views, for an operator.
func (d *Database) TablesAndViews(ctx context.Context) ([]Ref, error) {
	return with(ctx, d.facts, func(c *conn) (refs []Ref, _ error) {
		query := tablesAndViewsSQL
		if c.traits.PostgreSQLNames {
			query = babelfishTablesAndViews
		}
		r := ask(ctx, c, query)
		for range r.rows() {
			refs = append(refs, Ref{ID: r.int64(), Schema: r.text(), Name: r.text()})
		}
		return refs, r.end()
	})
}

// Unreadable returns the monitor's user in the database, and those of the objects that it may not read whole.
func (d *Database) Unreadable(ctx context.Context, objects []Ref) (user string, unreadable []Ref, err error) {
	const namesAtOnce = 100
	unreadable, err = with(ctx, d.facts, func(c *conn) (denied []Ref, _ error) {
		user = c.user
		for some := range slices.Chunk(objects, namesAtOnce) {
			names := make([]string, len(some))
			for i, object := range some {
				names[i] = object.String()
			}
			answer, err := Probe(ctx, c, c.platform, names, false)
			if err != nil {
				return nil, err
			}
			for i, access := range answer.Access {
				if !access.Allowed {
					denied = append(denied, some[i])
				}
			}
		}
		return denied, nil
	})
	return user, unreadable, err
}

// Login returns the monitor's, as the backend spells it.
func (m *Monitor) Login(ctx context.Context) (string, error) {
	return with(ctx, m.Database("").facts, func(c *conn) (string, error) { return c.login, nil })
}
