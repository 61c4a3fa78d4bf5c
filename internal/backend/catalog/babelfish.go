package catalog

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// Babelfish is asked through PostgreSQL's own catalogs, which every login may read. Its sys views
// are slow, and those for dependencies, permissions and Change Tracking are always empty.
var babelfish = dialect{
	platform: Babelfish,
	traits: Traits{
		ServerWideToken: true, LogicalDecoding: true, NoSQLAudit: true, NoServicePrincipal: true, NoPartitionSwitch: true, ResetDropsInput: true,
		PostgreSQLValues: true, PostgreSQLNames: true, LayoutMatters: true,
		UnannouncedTransactions: true, QueryFixesIsolation: true, SessionsKeepPlans: true,
		FunctionsWrite: true, NoDirtyReads: true, ReadsHoldLocks: true, PrepareDescribes: true, ReloadsSettings: true,
		slowParser: true, bindsAtRunTime: true, tellsUnwritten: true, tablesInherit: true, postgreSQLPolicies: true, noContainedUsers: true, trimsLoginNames: true,
	},
	setup:      sqlServerSetup,
	databases:  databasesSQL,
	identity:   babelfishIdentity,
	tokensSQL:  babelfishTokens,
	shadows:    babelfishShadows,
	births:     babelfishBirths,
	readsError: babelfishReadsError,
	objects:    expand(babelfishObjects, "{viewText}", babelfishViewText),
	tables:     babelfishTables,
	marks:      babelfishMarks,
	dataToken:  babelfishSnapshot,
	find:       babelfishFind,
	writes:     babelfishWrites,
	settings:   babelfishSettings,
	scope:      babelfishScope,
	session:    babelfishSession,
	objectID:   babelfishObjectID,
	access:     babelfishAccess,
	token:      babelfishToken,
	mayAlter:   babelfishMayAlter,
	viewer:     babelfishViewer,
}

// Recovery from a crash keeps the postmaster, but resets its statistics.
const babelfishIdentity = `SELECT CAST(pg_catalog.pg_postmaster_start_time() AS text), CAST(pg_catalog.pg_stat_get_bgwriter_stat_reset_time() AS text),
  d.dbid, CAST(d.crdate AS text)
FROM sys.babelfish_sysdatabases AS d WHERE d.dbid = DB_ID()`

// Standbys may share a name, so each is known by when it started.
const babelfishUpdateability = `CASE CAST(pg_is_in_recovery() AS int) WHEN 0 THEN 'READ_WRITE'
  ELSE CONCAT('READ_ONLY ', CAST(pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time()) * 1000000 AS bigint)) END`

// The snapshot changes when any writing transaction on the server ends, so it needs no gate. A
// reload of the server's configuration is no transaction, and can change any session's settings.
const babelfishTokens = `SELECT ` + babelfishUpdateability + `, 0, ` + babelfishSnapshot + `, CAST(pg_catalog.pg_conf_load_time() AS text)`

const babelfishSnapshot = `CAST(pg_catalog.pg_current_snapshot() AS text)`

// Statistics lag behind writes, but a page of 8 kB holds at most 291 rows.
const babelfishRows = `CASE WHEN c.reltuples > pg_stat_get_live_tuples(c.oid) THEN CAST(c.reltuples AS bigint) ELSE pg_stat_get_live_tuples(c.oid) END,
  pg_relation_size(c.oid) / 8192 * 291, CONCAT(c.relfilenode, ' ', pg_relation_size(c.oid))`

// A view reads with its owner's rights, unless it is a security invoker; a routine is called,
// and reads, with its caller's. So relations share one chain, and each routine has its own.
// A routine with settings of its own, such as a search path, may mean anything by its text.
// The xmin of a catalog row changes with DDL, but not with DML, VACUUM or ANALYZE.
const babelfishObjects = `SELECT CAST(o.oid AS int), COALESCE(e.orig_name, CAST(n.nspname AS sysname)), o.name, o.kind, o.chain,
  CASE WHEN n.nspname IN ` + babelfishSystemSchemas + ` THEN 1 ELSE 0 END, o.stamp,
  COALESCE({viewText}, f.definition), COALESCE(v.flag_values, f.flag_values, 2) & 2, o.definer,
  CASE WHEN e.dbid = DB_ID() THEN o.alien ELSE 1 END, 0, 0,
  CASE WHEN EXISTS (SELECT 1 FROM (` + babelfishNamed + `) AS k WHERE k.name = o.name AND k.oid <> o.oid) THEN 1 ELSE 0 END,
  o.estimate, o.most, o.storage
FROM (
  SELECT c.oid, c.relnamespace, c.relname, ` + babelfishRelationKind + `,
    CASE WHEN CAST(c.reloptions AS text) LIKE '%security_invoker%' THEN CAST(c.oid AS int) ELSE 0 END,
    CONCAT(c.xmin, ' ', (SELECT MAX(CAST(w.xmin AS text)) FROM pg_catalog.pg_rewrite AS w WHERE w.ev_class = c.oid)),
    0, 0, ` + babelfishRows + `
  FROM pg_catalog.pg_class AS c WHERE c.oid IN ({ids})
  UNION ALL
  SELECT p.oid, p.pronamespace, p.proname,
    CASE WHEN p.prokind = 'p' THEN 'P' WHEN p.prokind <> 'f' THEN '' WHEN p.proretset = 'false' THEN 'FN'
         WHEN (SELECT t.typtype FROM pg_catalog.pg_type AS t WHERE t.oid = p.prorettype) = 'c' THEN 'TF' ELSE 'IF' END,
    CAST(p.oid AS int), CONCAT(p.xmin, ''), CAST(p.prosecdef AS int),
    CASE WHEN p.prolang = (SELECT l.oid FROM pg_catalog.pg_language AS l WHERE l.lanname = 'pltsql') AND p.proconfig IS NULL
      AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_proc AS q WHERE q.proname = p.proname AND q.pronamespace = p.pronamespace AND q.oid <> p.oid)
      THEN 0 ELSE 1 END, NULL, NULL, ''
  FROM pg_catalog.pg_proc AS p WHERE p.oid IN ({ids})
) AS o (oid, namespace, name, kind, chain, stamp, definer, alien, estimate, most, storage)
JOIN pg_catalog.pg_namespace AS n ON n.oid = o.namespace
LEFT JOIN sys.babelfish_namespace_ext AS e ON e.nspname = n.nspname
LEFT JOIN sys.babelfish_view_def AS v ON o.kind = 'V' AND v.dbid = e.dbid AND v.schema_name = e.orig_name AND v.object_name = CAST(o.name AS sysname)
LEFT JOIN sys.babelfish_function_ext AS f ON o.chain <> 0 AND f.nspname = n.nspname AND f.funcname = o.name;
SELECT CAST(attrelid AS int), attname, CAST(xmin AS text), 0, 0, 0, NULL, CASE WHEN atttypid = 1082 THEN 1 ELSE 0 END, NULL
FROM pg_catalog.pg_attribute WHERE attrelid IN ({ids}) AND attnum > 0 ORDER BY attrelid, attnum;
` + babelfishPolicies + `;
` + babelfishReferences + `
UNION ALL ` + babelfishChildren

// A view can be replaced from PostgreSQL's side, which leaves its T-SQL text as it was. So the
// text counts if one transaction wrote both it and the view's rule. After a rename or a restore
// that is no longer so, and the rule itself must show that it hides nothing from the text's rules.
// It may then hold no word for the clock, may read no system table, session value or sequence, and may call only casts, PostgreSQL's
// immutable functions, our deterministic ones, and users' functions, which are followed by their ids.
var babelfishViewText = `(SELECT v.definition FROM pg_catalog.pg_rewrite AS w WHERE w.ev_class = o.oid AND w.ev_type = '1' AND (w.xmin = v.xmin OR
    pg_catalog.regexp_match(CAST(w.ev_action AS text) COLLATE "C",
      '[{](SQLVALUEFUNCTION|NEXTVALUEEXPR|TABLESAMPLECLAUSE|ROWMARKCLAUSE)|:relid ([1-9][0-9]{0,3}|1[0-5][0-9]{3}) ') IS NULL
    AND pg_catalog.regexp_match(CAST(w.ev_action AS text) COLLATE "C", '` + storedWordPattern("now", "today", "tomorrow", "yesterday") + `') IS NULL
    AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_depend AS d JOIN pg_catalog.pg_operator AS p ON d.refclassid = 2617 AND p.oid = d.refobjid
      WHERE d.classid = 2618 AND d.objid = w.oid AND CAST(CAST(p.oprnamespace AS regnamespace) AS text) NOT IN ` + babelfishSystemSchemas + `)
    AND NOT EXISTS (SELECT 1 FROM pg_catalog.regexp_matches(CAST(w.ev_action AS text) COLLATE "C",
        ` + babelfishCallPattern + `, 'g') AS k (id)
      JOIN pg_catalog.pg_proc AS p ON p.oid = CAST(pg_catalog.array_to_string(k.id, '') AS oid)
      WHERE CAST(CAST(p.pronamespace AS regnamespace) AS text) IN ` + babelfishSystemSchemas + ` AND NOT (p.pronamespace = 11 AND p.provolatile = 'i')
        AND p.proname NOT IN (` + babelfishNames(deterministicFunctions) + `))))`

// storedWordPattern matches lower-case words, in any case, among the constants of a stored rule.
// Those are printed as bytes in decimal. pg_get_viewdef would spell them out, but gives NULL over TDS.
func storedWordPattern(words ...string) string {
	const letter = `(6[5-9]|[78][0-9]|90|9[7-9]|1[01][0-9]|12[0-2])`
	patterns := make([]string, len(words))
	for i, word := range words {
		for _, c := range word {
			patterns[i] += fmt.Sprintf(" (%d|%d)", c, unicode.ToUpper(c))
		}
	}
	return `(?<! ` + letter + `)(` + strings.Join(patterns, "|") + `) (?!` + letter + ` )`
}

// babelfishNames returns a query of names that hold no spaces. It parses much faster than a list of literals.
func babelfishNames(names []string) string {
	return `SELECT CAST(k.name AS name) AS name
    FROM pg_catalog.unnest(pg_catalog.string_to_array(CAST('` + strings.Join(names, " ") + `' AS text) COLLATE "C", ' ')) AS k (name)`
}

// The search path puts a database's own schemas before sys and pg_catalog, so a user's function
// can take the place of any built-in one. TOP makes the planner use the index of names.
var babelfishShadows = `SELECT p.proname FROM (` + babelfishNames(tsql.CacheableFunctions()) + `) AS n
CROSS APPLY (SELECT TOP 2147483647 q.proname, q.pronamespace FROM pg_catalog.pg_proc AS q WHERE q.proname = n.name AND q.oid > 16383) AS p
JOIN pg_catalog.pg_namespace AS z ON z.oid = p.pronamespace
JOIN sys.babelfish_namespace_ext AS y ON y.nspname = z.nspname AND y.dbid = DB_ID()
UNION ALL SELECT CAST('` + UserOperator + `' AS name) FROM pg_catalog.pg_operator AS o JOIN pg_catalog.pg_namespace AS z ON z.oid = o.oprnamespace
JOIN sys.babelfish_namespace_ext AS y ON y.nspname = z.nspname AND y.dbid = DB_ID() WHERE o.oid > 16383`

// The date of creation counts whole seconds, and the id of a dropped database is used again. That of its first schema is not.
const babelfishBirths = `SELECT CAST(d.name AS sysname), CONCAT(pg_catalog.date_part('epoch', d.crdate), ' ', z.oid)
FROM sys.babelfish_sysdatabases AS d
JOIN sys.babelfish_namespace_ext AS y ON y.dbid = d.dbid AND y.orig_name = 'dbo' JOIN pg_catalog.pg_namespace AS z ON z.nspname = y.nspname`

const babelfishReadsError = `SELECT COUNT(*) FROM (SELECT definition FROM sys.babelfish_view_def WHERE dbid = DB_ID()
  UNION ALL SELECT f.definition FROM sys.babelfish_function_ext AS f JOIN sys.babelfish_namespace_ext AS y ON y.nspname = f.nspname AND y.dbid = DB_ID()) AS m
WHERE pg_catalog.strpos(pg_catalog.upper(CAST(m.definition AS text) COLLATE "C"), CAST('@@ERROR' AS text) COLLATE "C") > 0`

const babelfishSystemSchemas = `('sys', 'pg_catalog', 'information_schema', 'information_schema_tsql')`

const babelfishRelationKind = `CASE c.relkind WHEN 'r' THEN 'U' WHEN 'p' THEN 'U' WHEN 'v' THEN 'V' ELSE '' END`

// Relations and routines have separate names. This is all of both in the current database.
const babelfishNamed = `SELECT x.oid, x.name, y.orig_name AS schema_name
    FROM (SELECT oid, relname AS name, relnamespace AS namespace FROM pg_catalog.pg_class WHERE relkind NOT IN ('i', 'I', 'c')
      UNION ALL SELECT oid, proname, pronamespace FROM pg_catalog.pg_proc) AS x
    JOIN pg_catalog.pg_namespace AS z ON z.oid = x.namespace
    JOIN sys.babelfish_namespace_ext AS y ON y.nspname = z.nspname AND y.dbid = DB_ID()`

// Views are bound to ids, whatever their text now says. 1259 is pg_class, 1255 pg_proc and 2618
// pg_rewrite. Built-in functions are left out: they are judged by their names in the text.
// A relation that the view's owner may no longer read counts as missing, since the view then fails for everyone.
const babelfishReferences = `SELECT CAST(w.ev_class AS int),
  CASE WHEN d.refclassid = 1255 OR d.refobjid = w.ev_class OR pg_catalog.has_table_privilege(v.relowner, d.refobjid, CAST('SELECT' AS text)) = 'true'
    OR pg_catalog.has_column_privilege(v.relowner, d.refobjid, CAST(d.refobjsubid AS smallint), CAST('SELECT' AS text)) = 'true'
    THEN CAST(d.refobjid AS int) ELSE 0 END, 0
FROM pg_catalog.pg_rewrite AS w JOIN pg_catalog.pg_depend AS d ON d.classid = 2618 AND d.objid = w.oid
JOIN pg_catalog.pg_class AS v ON v.oid = w.ev_class
WHERE w.ev_class IN ({ids}) AND (d.refclassid = 1259 OR d.refclassid = 1255
  AND (SELECT CAST(CAST(p.pronamespace AS regnamespace) AS text) FROM pg_catalog.pg_proc AS p WHERE p.oid = d.refobjid) NOT IN ` + babelfishSystemSchemas + `)`

// Babelfish stores names with their ASCII letters in lower case, and a cast to name shortens them as it does.
// TOP makes the planner look each name up in the indexes, instead of scanning both catalogs.
const babelfishFind = `SELECT n.i, CAST(k.oid AS int), k.schema_name FROM ({names}) AS n
CROSS APPLY (SELECT TOP 2147483647 m.oid, m.schema_name FROM (` + babelfishNamed + `) AS m
  WHERE m.name = CAST(pg_catalog.lower(CAST(n.name AS text) COLLATE "C") AS name)) AS k`

// A foreign key's internal triggers are the only index from a table to those that refer to it.
const babelfishWrites = `SELECT CAST(c.oid AS int), ` + babelfishRelationKind + `,
  CASE WHEN c.relhassubclass = 'true'
    OR EXISTS (SELECT 1 FROM pg_catalog.pg_trigger AS g WHERE g.tgrelid = c.oid AND g.tgisinternal = 'false' AND g.tgenabled <> 'D')
    OR EXISTS (SELECT 1 FROM pg_catalog.pg_rewrite AS w WHERE w.ev_class = c.oid AND w.ev_type <> '1') THEN 1 ELSE 0 END
FROM pg_catalog.pg_class AS c WHERE c.oid IN ({ids})
UNION ALL SELECT CAST(oid AS int), CASE WHEN prokind = 'p' THEN 'P' ELSE '' END, 0 FROM pg_catalog.pg_proc WHERE oid IN ({ids});
` + babelfishReferences + `
UNION ALL
SELECT CAST(k.confrelid AS int), CAST(k.conrelid AS int), 0
FROM pg_catalog.pg_trigger AS g JOIN pg_catalog.pg_constraint AS k ON k.oid = g.tgconstraint AND k.confrelid = g.tgrelid
WHERE g.tgrelid IN ({ids}) AND (k.confdeltype NOT IN ('a', 'r') OR k.confupdtype NOT IN ('a', 'r'))`

// The table types behind functions' results are tables too, and their names begin with @.
const babelfishTables = `SELECT CAST(c.oid AS int), e.orig_name, c.relname, 0, 0, ` + babelfishRows + `
FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
JOIN sys.babelfish_namespace_ext AS e ON e.nspname = n.nspname AND e.dbid = DB_ID()
WHERE c.relkind IN ('r', 'p') AND CAST(c.relname AS text) NOT LIKE '@%' ORDER BY e.orig_name, c.relname`

// A packed query names no table, so it opens no implicit transaction.
const babelfishScope = `SET ROWCOUNT 0; `

// A transaction gets its id with its first write.
const babelfishSettings = `@@OPTIONS, @@TRANCOUNT, @@LANGUAGE, @@DATEFIRST, current_setting('babelfishpg_tsql.textsize'),
  REPLACE(current_setting('babelfishpg_tsql.rowcount'), '2147483647', '0'),
  CASE WHEN pg_catalog.pg_current_xact_id_if_assigned() IS NULL THEN 1 ELSE 0 END`

// set_config, ALTER ROLE and the server's own files reach settings that no SET statement does. So
// this covers every setting that a session can change, and leaves out only the few that are known
// to change no result or are read apart. The probe's own scope has changed ROWCOUNT, which the
// statement before it has therefore read.
const babelfishAllSettings = `(SELECT pg_catalog.md5(pg_catalog.string_agg(CONCAT(s.name, '=', s.setting), CAST(' ' AS text)))
    FROM pg_catalog.pg_settings AS s WHERE s.context IN ('user', 'superuser') AND (s.boot_val IS NULL OR s.setting <> s.boot_val)
    AND s.name NOT IN ('application_name', 'lock_timeout', 'transaction_isolation', 'babelfishpg_tsql.lock_timeout', 'babelfishpg_tsql.rowcount',
      'babelfishpg_tsql.xact_abort', 'babelfishpg_tsql.implicit_transactions', 'babelfishpg_tsql.cursor_close_on_commit'))`

// SET DATEFORMAT is ignored, and sys.dm_exec_sessions, which reads every session, always says ymd.
const babelfishSession = `SELECT DB_NAME(), SUSER_SNAME(), SUSER_SNAME(), USER_NAME(), 0, ` + babelfishUpdateability + `, ` + serverNameSQL + `, 'ymd',
  CASE current_setting('transaction_isolation') WHEN 'read uncommitted' THEN 1 WHEN 'read committed' THEN 2 WHEN 'serializable' THEN 4 ELSE 5 END,
  ` + babelfishAllSettings

// babelfishObjectID resolves only where OBJECT_ID agrees with a query. OBJECT_ID looks for a name
// without a schema in the user's default one; a query follows the search path for t, and takes
// dbo for db..t.
func babelfishObjectID(name tsql.ObjectName) string {
	id := objectID(name)
	switch {
	case name.Schema != "":
		return id
	case name.Database != "":
		name.Schema = "dbo"
		return "CASE WHEN " + id + " = " + objectID(name) + " THEN " + id + " END"
	}
	return "CASE WHEN COALESCE(pg_table_is_visible(" + id + "), pg_function_is_visible(" + id + ")) = 'true' THEN " + id + " END"
}

// OBJECT_ID is NULL without USAGE on the schema and SELECT or EXECUTE on the whole object, so
// column grants never show. It also finds triggers and constraints, and prefers a table to a
// function of the same name, whichever the query meant.
const babelfishAccess = `SELECT n.i, n.id, CASE WHEN
  EXISTS (SELECT 1 FROM pg_catalog.pg_class AS c WHERE c.oid = n.id AND NOT EXISTS
    (SELECT 1 FROM pg_catalog.pg_proc AS p WHERE p.proname = c.relname AND p.pronamespace = c.relnamespace))
  OR EXISTS (SELECT 1 FROM pg_catalog.pg_proc AS p WHERE p.oid = n.id AND NOT EXISTS
    (SELECT 1 FROM pg_catalog.pg_class AS c WHERE p.proname = c.relname AND p.pronamespace = c.relnamespace))
  THEN 1 ELSE 0 END, 0 FROM ({names}) AS n;
SELECT 0, '' WHERE 1 = 0`

// HAS_PERMS_BY_NAME answers for the current database, whichever one it is asked about.
const babelfishAdministers = `(IS_SRVROLEMEMBER('sysadmin') = 1 OR d.owner = CAST(LOWER(SUSER_SNAME()) AS name)
  OR d.dbid = DB_ID() AND HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'ALTER') = 1)`

const babelfishMayAlter = `SELECT CAST(d.name AS sysname), CASE WHEN ` + babelfishAdministers + ` THEN 1 ELSE 0 END
FROM sys.babelfish_sysdatabases AS d WHERE d.dbid = DB_ID({database})`

const babelfishViewer = `SELECT SUSER_SNAME(), IS_SRVROLEMEMBER('sysadmin');
SELECT CAST(d.name AS sysname) FROM sys.babelfish_sysdatabases AS d WHERE ` + babelfishAdministers + ` ORDER BY d.name`
