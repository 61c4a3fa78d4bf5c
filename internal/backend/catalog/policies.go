package catalog

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A block predicate, whose type is 1, checks only writes.
const sqlServerPolicies = `SELECT r.target_object_id, COALESCE(p.is_enabled, 1), CONCAT(r.object_id, ' ', r.predicate_definition),
  CASE WHEN r.predicate_type = 1 THEN N'1' ELSE r.predicate_definition END, COALESCE(p.is_schema_bound, 0)
FROM sys.security_predicates AS r
LEFT JOIN sys.security_policies AS p ON p.object_id = r.object_id
WHERE r.target_object_id IN ({ids}) ORDER BY r.object_id, r.security_predicate_id`

// readPredicate reads the rest of a row of sqlServerPolicies.
func (n *node) readPredicate(r *reply) {
	predicate, schemaBound := r.optional(), r.bool()
	// Without SCHEMABINDING, the reader needs rights on all that the predicate uses.
	n.Unresolved, n.perUser = n.Unresolved || !predicate.Valid, n.perUser || !schemaBound
	n.Predicates = append(n.Predicates, predicate.String)
}

// predicateFunctions returns the names that the predicates call. The catalog records them for
// the policy as a whole, and only if that is bound to its schema.
func (n *node) predicateFunctions() (names []string) {
	for _, predicate := range n.Predicates {
		expression, err := tsql.ParseExpr(predicate, tsql.Options{})
		if err != nil {
			continue // The rules refuse it.
		}
		tsql.Inspect(expression, func(part tsql.Node) bool {
			if call, ok := part.(*tsql.Call); ok && call.BuiltIn == "" {
				names = append(names, call.Name.String())
			}
			return true
		})
	}
	return names
}

// A PostgreSQL policy has no T-SQL text. This gives its expression, the parsed tree of that, the
// system functions that it calls by name and that are not PostgreSQL's own immutable ones, and the
// users' tables and functions that it depends on, with a 0 for a user's operator. 3256 is pg_policy.
// A table without a policy for reading has one row of NULLs, and shows nothing to most users.
const babelfishPolicies = `SELECT CAST(c.oid AS int), 1, CONCAT(p.oid, ' ', p.xmin), pg_catalog.pg_get_expr(p.polqual, p.polrelid), CAST(p.polqual AS text),
  (SELECT pg_catalog.array_to_string(pg_catalog.array_agg(f.proname ORDER BY f.proname), ' ')
    FROM pg_catalog.regexp_matches(CAST(p.polqual AS text) COLLATE "C", ` + babelfishCallPattern + `, 'g') AS k (id)
    JOIN pg_catalog.pg_proc AS f ON f.oid = CAST(pg_catalog.array_to_string(k.id, '') AS oid)
    WHERE CAST(CAST(f.pronamespace AS regnamespace) AS text) IN ` + babelfishSystemSchemas + ` AND NOT (f.pronamespace = 11 AND f.provolatile = 'i')),
  (SELECT pg_catalog.array_to_string(pg_catalog.array_agg(CASE WHEN d.refclassid = 2617 THEN 0 ELSE CAST(d.refobjid AS int) END ORDER BY d.refobjid), ' ')
    FROM pg_catalog.pg_depend AS d WHERE d.classid = 3256 AND d.objid = p.oid AND (d.refclassid = 1259
      OR (SELECT CAST(CAST(f.pronamespace AS regnamespace) AS text) FROM pg_catalog.pg_proc AS f WHERE d.refclassid = 1255 AND f.oid = d.refobjid) NOT IN ` + babelfishSystemSchemas + `
      OR (SELECT CAST(CAST(o.oprnamespace AS regnamespace) AS text) FROM pg_catalog.pg_operator AS o WHERE d.refclassid = 2617 AND o.oid = d.refobjid) NOT IN ` + babelfishSystemSchemas + `))
FROM pg_catalog.pg_class AS c LEFT JOIN pg_catalog.pg_policy AS p ON p.polrelid = c.oid AND p.polcmd IN ('r', '*')
WHERE c.oid IN ({ids}) AND c.relrowsecurity = 'true' ORDER BY c.oid, p.oid`

// babelfishCallPattern finds the ids of the functions that a parsed tree calls, apart from casts.
const babelfishCallPattern = `':funcid ([0-9]+) :funcresulttype [0-9]+ :funcretset [a-z]+ :funcvariadic [a-z]+ :funcformat [03]'`

const textCast = `::(?:text|character varying|(?:sys\.)?(?:sysname|nvarchar|"varchar"))(?: COLLATE "?[\w.]+"?)?`

var (
	// System tables have ids below 16384. Of the SQL value functions, 9 to 12 name the user, and the others are clocks or the search path.
	unreadableNode = regexp.MustCompile(`\{(NEXTVALUEEXPR|TABLESAMPLECLAUSE|ROWMARKCLAUSE)|:relid ([1-9]\d{0,3}|1[0-5]\d{3}|16[0-3]\d{2}) |\{SQLVALUEFUNCTION :op ([0-8]|1[3-9]) `)
	clockWord      = regexp.MustCompile(`(?i)\b(now|today|tomorrow|yesterday)\b[^']*'`)
	// A name counts only if it is a whole argument: a plain literal, with at most one cast around it that cannot shorten it.
	namedValue = regexp.MustCompile(`\b(current_setting|session_context)\((?:'([\w.-]+)'` + textCast + `|\('([\w.-]+)'` + textCast + `\)` + textCast + `)[,)]`)

	// policyFunctions gives the T-SQL that reads as much as a function does. Who the user is needs
	// none, because an entry under such a policy belongs to one user in any case.
	policyFunctions = map[string]string{
		"context_info": "CONTEXT_INFO()", "app_name": "APP_NAME()", "host_name": "HOST_NAME()",
		"is_member": "IS_MEMBER(role)", "is_rolemember": "IS_MEMBER(role)", "is_srvrolemember": "IS_MEMBER(role)", "pg_has_role": "1",
		"now": "GETDATE()", "getdate": "GETDATE()", "getutcdate": "GETDATE()", "sysdatetime": "GETDATE()", "sysutcdatetime": "GETDATE()",
		"suser_name": "1", "suser_sname": "1", "suser_id": "1", "user_name": "1", "user_id": "1", "original_login": "1", "system_user": "1",
	}
	deterministicFunctions = strings.Fields(strings.ToLower(tsql.DeterministicFunctions))
)

// readPostgreSQLPolicy reads the rest of a row of babelfishPolicies. It turns the policy into
// predicates that read the same of the session. Which policies apply, and whether they can run,
// depends on the user's roles and rights.
func (n *node) readPostgreSQLPolicy(r *reply) {
	text, tree, calls, dependencies := r.optional().String, r.optional().String, r.optional().String, r.optional().String
	n.perUser, n.Predicates = true, append(n.Predicates, "1")
	n.unreadablePolicy = n.unreadablePolicy || unreadableNode.MatchString(tree) || clockWord.MatchString(text)
	named := 0
	for _, call := range strings.Fields(calls) {
		switch predicate, known := policyFunctions[call]; {
		case known:
			n.Predicates = append(n.Predicates, predicate)
		case call == "current_setting" || call == "session_context":
			named++
		case !slices.Contains(deterministicFunctions, call):
			n.unreadablePolicy = true
		}
	}
	for _, match := range namedValue.FindAllStringSubmatch(text, -1) {
		if match[1] == "current_setting" {
			n.settings = append(n.settings, match[2]+match[3])
		} else {
			n.Predicates = append(n.Predicates, "SESSION_CONTEXT("+tsql.QuoteString(match[2]+match[3])+")")
		}
		named--
	}
	n.unreadablePolicy = n.unreadablePolicy || named != 0
	for _, text := range strings.Fields(dependencies) {
		id, _ := strconv.ParseInt(text, 10, 64)
		n.filterBy(id)
	}
}

// filterBy notes an object that a policy uses, whose id is zero if it could not be resolved.
func (n *node) filterBy(id int64) {
	if id == 0 {
		n.unreadablePolicy = true
	} else if id != n.ID {
		n.filters = append(n.filters, id)
	}
}

// resolvePredicates finds the functions of a level's predicates.
func (g graph) resolvePredicates(ctx context.Context, c *conn, level []int64) error {
	var names []string
	var tables []*node
	for _, id := range level {
		for _, name := range g[id].predicateFunctions() {
			names, tables = append(names, name), append(tables, g[id])
		}
	}
	if len(names) == 0 {
		return nil
	}
	ids, err := c.resolveInSession(ctx, names)
	for i, id := range ids {
		tables[i].filterBy(id)
	}
	return err
}
