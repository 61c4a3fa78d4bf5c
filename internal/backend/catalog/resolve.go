package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Only table functions are called without a schema, so only they can take a built-in's place.
// Which of these a server provides itself depends on its version and the compatibility level.
const tableBuiltInsSQL = `(N'openjson', N'string_split', N'generate_series', N'regexp_matches', N'regexp_split_to_table')`

var (
	methods    = strings.Fields(strings.ToLower(tsql.XMLMethods + " " + tsql.TypeMethods))
	methodsSQL = "(" + join(strings.Fields(tsql.XMLMethods+" "+tsql.TypeMethods), ", ", tsql.QuoteString) + ")"
)

// As in sqlServerFind, the test keeps the index seek where case does not matter. A method's name
// counts as shadowed too, because doc.value(..) may then be a function in the schema doc.
var sqlServerShadows = expand(`IF N'a' = N'A'
SELECT name FROM sys.objects WHERE name IN {builtIns} OR name IN {methods} AND {callable}
ELSE
SELECT name FROM sys.objects WHERE LOWER(name) IN {builtIns} OR name IN {methods} AND {callable}`,
	"{builtIns}", tableBuiltInsSQL, "{methods}", methodsSQL, "{callable}", "type IN ('FN', 'IF', 'TF', 'FS', 'FT', 'AF', 'SN')")

// The empty start of a name in the catalog gives the comparison the catalog's collation, which
// in a contained or an Azure database is not the database's default.
const sameNameSQL = `SELECT CASE WHEN LEFT(name, 0) + {a} = {b} THEN 1 ELSE 0 END FROM sys.schemas WHERE schema_id = 1`

const sqlServerReadsError = `SELECT COUNT(*) FROM sys.sql_modules WHERE UPPER(definition) LIKE '%@@ERROR%'`

// SameName reports whether the database takes two unquoted names for one.
func (d *Database) SameName(ctx context.Context, a, b string) (bool, error) {
	return with(ctx, d.facts, func(c *conn) (bool, error) {
		if c.traits.PostgreSQLNames {
			return sameOnBabelfish(a, b), nil
		}
		r := ask(ctx, c, expand(sameNameSQL, "{a}", tsql.QuoteString(a), "{b}", tsql.QuoteString(b)))
		return r.one().bool(), r.end()
	})
}

// CodeReadsError reports whether any view or routine of the database mentions @@ERROR.
func (d *Database) CodeReadsError(ctx context.Context) (bool, error) {
	return with(ctx, d.facts, func(c *conn) (bool, error) {
		r := c.read(ctx, c.readsError)
		return r.one().bool(), r.end()
	})
}

// Resolve asks what quoted names mean to a user whose default schema is the monitor's, whatever
// rights the monitor has on them. It returns the database's own name, and for each name an id,
// which is zero if the monitor sees no such object there.
func (d *Database) Resolve(ctx context.Context, names []string) (database string, ids []int64, err error) {
	ids, err = with(ctx, d.facts, func(c *conn) ([]int64, error) {
		database = c.database
		if c.traits.bindsAtRunTime {
			return c.resolveInCatalog(ctx, names)
		}
		return c.resolveInSession(ctx, names)
	})
	return database, ids, err
}

func (c *conn) resolveInSession(ctx context.Context, names []string) (ids []int64, err error) {
	answer, err := Probe(ctx, c, c.platform, names, false)
	if err == nil && len(answer.Access) != len(names) {
		err = errors.New("the monitor's session has IMPLICIT_TRANSACTIONS ON")
	}
	for _, access := range answer.Access {
		ids = append(ids, access.ID)
	}
	return ids, err
}

// resolveInCatalog is for Babelfish, whose OBJECT_ID hides the objects that its caller may not read.
func (c *conn) resolveInCatalog(ctx context.Context, quoted []string) ([]int64, error) {
	names := make([]tsql.ObjectName, len(quoted))
	for i, text := range quoted {
		names[i], _ = tsql.ParseName(text) // A name that does not parse stays empty, and is not found.
	}
	candidates, err := c.findCandidates(ctx, names)
	ids := make([]int64, len(names))
	for i, name := range names {
		if name.Schema == "" {
			name.Schema = "dbo"
		}
		at := slices.IndexFunc(candidates[i], func(k candidate) bool { return sameOnBabelfish(k.schema, name.Schema) })
		if at >= 0 && c.holds(name) {
			ids[i] = candidates[i][at].id
		}
	}
	return ids, err
}
