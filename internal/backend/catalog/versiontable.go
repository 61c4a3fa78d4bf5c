package catalog

import (
	"context"
	"fmt"

	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// A job may raise its table's row, or add another: the count and the sum show either. The version
// table's own id is part of the token, because versions start again when it is created again.
const loadVersionsSQL = `SELECT OBJECT_ID(N'tdscache.table_versions');
IF OBJECT_ID(N'tdscache.table_versions') IS NOT NULL
SELECT n.id, COUNT_BIG(*), SUM(CAST(v.version AS decimal(38, 0))) FROM ({tables}) AS n
JOIN tdscache.table_versions AS v ON v.schema_name = n.schema_name AND v.table_name = n.table_name GROUP BY n.id`

// LoadVersions reads tdscache.table_versions. Tables with no row there are absent from the answer.
func (d *Database) LoadVersions(ctx context.Context, tables []Table) (map[int64]invalidation.Version, error) {
	if len(tables) == 0 {
		return map[int64]invalidation.Version{}, nil
	}
	return with(ctx, d.facts, func(c *conn) (map[int64]invalidation.Version, error) { return readLoads(ask(ctx, c, loadsSQL(tables))) })
}

func loadsSQL(tables []Table) string {
	return expand(loadVersionsSQL, "{tables}", join(tables, " UNION ALL ", func(t Table) string {
		return fmt.Sprintf("SELECT %d AS id, %s AS schema_name, %s AS table_name", t.ID, tsql.QuoteString(t.Schema), tsql.QuoteString(t.Name))
	}))
}

func readLoads(r *reply) (map[int64]invalidation.Version, error) {
	versions := map[int64]invalidation.Version{}
	if source := r.one().optional(); source.Valid {
		for range r.rows() {
			id := r.int64()
			versions[id] = invalidation.Version{Token: source.String + " " + r.text() + " " + r.text()}
		}
	}
	return versions, r.end()
}
