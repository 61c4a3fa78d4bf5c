package catalog

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Marks are the token of definitions and rights. They are much cheaper to read than a description,
// and no write to a table's rows changes them. They leave out the tables' sizes.
type Marks struct {
	// Database covers users, roles, schemas, the rights that are not on one object, and the
	// settings and function names that change what any query means.
	Database string
	// Objects covers, by id, an object's definition, policies and rights, and the other objects of its name.
	Objects map[int64]string
}

// Confirms reports whether m, which was read later and for at least the same objects, shows no change.
func (m *Marks) Confirms(earlier *Marks) bool {
	if m == nil || earlier == nil || m.Database != earlier.Database {
		return false
	}
	for id, mark := range earlier.Objects {
		if later, asked := m.Objects[id]; !asked || later != mark {
			return false
		}
	}
	return true
}

// IDs returns the objects that were asked about.
func (m *Marks) IDs() []int64 {
	if m == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(m.Objects))
}

// Digest covers all of the marks, and is the same on every node.
func (m *Marks) Digest() [32]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q %v", m.Database, m.Objects))
}

// digestSQL sums up some rows in any order. CHECKSUM_AGG would miss many changes.
func digestSQL(columns, from string) string {
	return `(SELECT SUM(CAST(CAST(SUBSTRING(HASHBYTES('SHA2_256', CONCAT(` + strings.ReplaceAll(columns, ", ", ", ' ', ") +
		`)), 1, 7) AS bigint) AS decimal(38, 0))) FROM ` + from + `)`
}

const permissionColumns = "p.class, p.major_id, p.minor_id, p.grantee_principal_id, p.permission_name, p.state"

// Every DENY counts for the whole database, because one on a security policy would hide that from the monitor.
var sqlServerMarks = `SELECT d.collation_name, d.compatibility_level,
  ` + digestSQL(permissionColumns, `sys.database_permissions AS p WHERE p.class <> 1 OR p.state = 'D'`) + `,
  ` + digestSQL("m.role_principal_id, m.member_principal_id", `sys.database_role_members AS m`) + `,
  ` + digestSQL("u.principal_id, u.name, u.default_schema_name, CONVERT(varchar(200),u.sid,1)", `sys.database_principals AS u`) + `,
  ` + digestSQL("s.schema_id, s.name, s.principal_id", `sys.schemas AS s`) + `
FROM sys.databases AS d WHERE d.name = DB_NAME();
` + sqlServerShadows + `;
SELECT o.object_id, o.schema_id, o.name, o.principal_id, CONVERT(varchar(30), o.modify_date, 126), {audited}, {tracked},
  (SELECT COUNT(*) FROM sys.columns AS c WHERE c.object_id = o.object_id AND c.is_masked = 1),
  ` + digestSQL("n.object_id, n.schema_id", `sys.objects AS n WHERE n.name = o.name`) + `,
  ` + digestSQL(permissionColumns, `sys.database_permissions AS p WHERE p.class = 1 AND p.major_id = o.object_id`) + `,
  ` + digestSQL("r.object_id, r.security_predicate_id, y.is_enabled, CONVERT(varchar(30),y.modify_date,126)",
	`sys.security_predicates AS r LEFT JOIN sys.security_policies AS y ON y.object_id = r.object_id WHERE r.target_object_id = o.object_id`) + `
FROM sys.objects AS o JOIN sys.schemas AS s ON s.schema_id = o.schema_id WHERE o.object_id IN ({ids})`

// rowVersionsSQL sums up rows of PostgreSQL's catalog by the transactions that wrote them. A GRANT writes its object's row.
func rowVersionsSQL(from string) string {
	return `(SELECT pg_catalog.md5(CAST(pg_catalog.array_agg(x.xmin) AS text)) FROM ` + from + `)`
}

// Temporary schemas come and go with sessions, and are not Babelfish's.
var babelfishMarks = `SELECT ` + rowVersionsSQL(`pg_catalog.pg_auth_members AS x`) + `,
  ` + rowVersionsSQL(`pg_catalog.pg_db_role_setting AS x`) + `,
  ` + rowVersionsSQL(`sys.babelfish_authid_user_ext AS x`) + `,
  ` + rowVersionsSQL(`sys.babelfish_authid_login_ext AS x`) + `,
  ` + rowVersionsSQL(`sys.babelfish_sysdatabases AS x`) + `,
  ` + rowVersionsSQL(`pg_catalog.pg_namespace AS x WHERE x.nspowner <> 10 OR x.nspacl IS NOT NULL`) + `,
  (SELECT pg_catalog.md5(CAST(pg_catalog.array_agg(x) AS text)) FROM pg_catalog.pg_roles AS x);
` + babelfishShadows + `;
SELECT CAST(c.oid AS int), CAST(c.xmin AS text), CAST(c.relfilenode AS text),
  ` + rowVersionsSQL(`pg_catalog.pg_attribute AS x WHERE x.attrelid = c.oid AND x.attnum > 0`) + `,
  ` + rowVersionsSQL(`pg_catalog.pg_rewrite AS x WHERE x.ev_class = c.oid`) + `,
  ` + rowVersionsSQL(`pg_catalog.pg_policy AS x WHERE x.polrelid = c.oid`) + `,
  ` + rowVersionsSQL(`pg_catalog.pg_inherits AS x WHERE x.inhparent = c.oid`) + `,
  ` + rowVersionsSQL(`pg_catalog.pg_class AS x WHERE x.relname = c.name`) + `,
  ` + rowVersionsSQL(`pg_catalog.pg_proc AS x WHERE x.proname = c.name`) + `
FROM (SELECT oid, xmin, relfilenode, relname AS name FROM pg_catalog.pg_class WHERE oid IN ({ids})
  UNION ALL SELECT oid, xmin, prolang, proname FROM pg_catalog.pg_proc WHERE oid IN ({ids})) AS c`

// readMarks gives an empty mark to an object that the catalog does not list.
func (d *dialect) readMarks(r *reply, ids []int64) *Marks {
	marks := &Marks{Database: string(appendEvidence(nil, r.one().row)), Objects: make(map[int64]string, len(ids))}
	marks.Database += strings.Join(readShadowedBuiltIns(r), " ")
	for _, id := range ids {
		marks.Objects[id] = ""
	}
	for row := range r.rows() {
		marks.Objects[r.int64()] += string(appendEvidence(nil, row))
	}
	labels, _ := d.readLabels(r)
	for id, label := range labels {
		marks.Objects[id] += label
	}
	return marks
}

// DescribeWithMarks is Describe, and also gives the closure its Marks where the platform has
// them. expected are the objects that the closure held last time, if any.
//
// All marks must be read before any definition, or this could happen:
//
//  1. We read that a view refers to the table sales.
//  2. A load job renames that to sales_old, and gives its name to a new table.
//  3. We read the old table's mark, which from then on shows no change.
//
// So a closure that turns out to hold other objects than expected is read once more.
func (d *Database) DescribeWithMarks(ctx context.Context, ids, expected []int64, rowsWanted int64) (closure *Closure, err error) {
	for range 2 {
		closure, err = d.describe(ctx, ids, distinct(slices.Concat(ids, expected)), rowsWanted)
		if err != nil || closure.Marks == nil {
			return closure, err
		}
		maps.DeleteFunc(closure.Marks.Objects, func(id int64, _ string) bool { return !slices.Contains(closure.ids, id) })
		if len(closure.Marks.Objects) == len(closure.ids) {
			break
		}
		closure.Marks, expected = nil, closure.ids
	}
	return closure, nil
}
