package catalog

var sqlServer = dialect{
	platform:   SQLServer,
	setup:      sqlServerSetup,
	identity:   sqlServerIdentity,
	databases:  databasesSQL,
	tokensSQL:  sqlServerTokens,
	gate:       sqlServerGate,
	stateGrant: "USE master; GRANT VIEW SERVER STATE TO {login};",
	counters:   true,
	shadows:    sqlServerShadows,
	births:     sqlServerBirths,
	readsError: sqlServerReadsError,
	sight:      sqlServerSight,
	objects:    expand(sqlServerObjects, "{audited}", sqlServerAudited, "{tracked}", sqlServerTracked, "{rows}", sqlServerRows),
	tables:     expand(sqlServerTables, "{tracked}", sqlServerTracked, "{rows}", sqlServerRows),
	marks:      expand(sqlServerMarks, "{audited}", sqlServerAudited, "{tracked}", sqlServerTracked),
	dataToken:  logEndSQL,
	find:       sqlServerFind,
	writes:     expand(sqlServerWrites, "{triggered}", sqlServerTriggered),
	settings:   settingsSQL,
	objectID:   objectID,
	scope:      sqlServerScope,
	session:    sqlServerSession,
	access:     sqlServerAccess,
	token:      userTokenSQL + ";\n" + loginTokenSQL,
	mayAlter:   sqlServerMayAlter,
	viewer:     sqlServerViewer,
}

// The monitor's queries for SQL Server 2016 SP2 and later, and Azure SQL. Words in braces are
// filled in by expand. The columns of each result set are read, in order, by the code that
// names the query, and the other platforms answer in the same shapes.

const platformSQL = `SELECT CAST(SERVERPROPERTY('EngineEdition') AS int), CAST(SERVERPROPERTY('Babelfish') AS nvarchar(10))`

const principalSQL = `SELECT SUSER_SNAME(), USER_NAME(), DB_NAME(), ` + serverNameSQL

const databasesSQL = `SELECT name FROM sys.databases WHERE state = 0 AND HAS_DBACCESS(name) = 1 ORDER BY name`

const (
	serverNameSQL    = `CAST(SERVERPROPERTY('ServerName') AS nvarchar(128))`
	updateabilitySQL = `CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS nvarchar(128))`
)

const sqlServerAutocommit = `SET IMPLICIT_TRANSACTIONS OFF`

// A monitor that waits behind a lock holds up every request that waits for it.
const sqlServerSetup = sqlServerAutocommit + `; SET LOCK_TIMEOUT 200; SET TRANSACTION ISOLATION LEVEL READ COMMITTED`

// tempdb is created at every start and, unlike sys.dm_os_sys_info, is visible to every login.
const sqlServerIdentity = `SELECT (SELECT CONVERT(varchar(30), t.create_date, 126) FROM sys.databases AS t WHERE t.name = N'tempdb'),
  d.database_id, CONVERT(varchar(30), d.create_date, 126),
  (SELECT CAST(r.recovery_fork_guid AS varchar(36)) FROM sys.database_recovery_status AS r WHERE r.database_id = d.database_id)
FROM sys.databases AS d WHERE d.name = DB_NAME()`

// The narrower permission exists from SQL Server 2022; before it, asking for it gives NULL.
const sqlServerMayReadState = `COALESCE(HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW SERVER PERFORMANCE STATE'), HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW SERVER STATE'), 0)`

const tokensHeadSQL = `SELECT ` + updateabilitySQL + `, d.delayed_durability FROM sys.databases AS d WHERE d.name = DB_NAME();
`

const sqlServerTokens = tokensHeadSQL + `IF ` + sqlServerMayReadState + ` = 1
SELECT ` + logEndSQL + `, (SELECT log_end_lsn FROM sys.dm_db_log_stats(1))`

const logEndSQL = `(SELECT log_end_lsn FROM sys.dm_db_log_stats(DB_ID()))`

// The open write transactions, and whether each has begun to commit: 5 is prepared, 10 committed and 12 committing.
const gateHeadSQL = `SELECT DISTINCT CONCAT(CASE WHEN database_id = 1 THEN '` + masterWriter + `' END, transaction_id),
  CASE WHEN database_transaction_state IN (5, 10, 12) THEN 1 ELSE 0 END
FROM sys.dm_tran_database_transactions WHERE database_transaction_log_record_count > 0 AND `

const sqlServerGate = gateHeadSQL + `database_id IN (DB_ID(), 1)`

// Catalog views leave out what their reader may not see, and a DENY on one policy or schema
// overrides the database-wide grant. Either would make a protected table look unprotected.
const sqlServerSight = `SELECT COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION'), 0),
  (SELECT COUNT(*) FROM sys.database_permissions AS p
   WHERE p.state = 'D' AND p.permission_name IN ('VIEW DEFINITION', 'CONTROL') AND p.class IN (0, 1, 3) AND USER_NAME() <> N'dbo'
     AND (p.grantee_principal_id IN (0, USER_ID()) OR IS_MEMBER(USER_NAME(p.grantee_principal_id)) = 1)),
  CONCAT(d.collation_name, ' ', d.compatibility_level)
FROM sys.databases AS d WHERE d.name = DB_NAME()`

var sqlServerObjects = `SELECT o.object_id, s.name, o.name, RTRIM(o.type), COALESCE(o.principal_id, s.principal_id), o.is_ms_shipped,
  CONCAT(CONVERT(varchar(30), o.modify_date, 126), ' ', m.uses_ansi_nulls, ' ', y.base_object_name),
  m.definition, COALESCE(m.uses_quoted_identifier, 1),
  CASE WHEN m.execute_as_principal_id IS NULL THEN 0 ELSE 1 END,
  CASE WHEN t.is_memory_optimized = 1 OR t.is_external = 1 OR t.is_filetable = 1 THEN 1 ELSE 0 END,
  {audited},
  {tracked},
  CASE WHEN EXISTS (SELECT 1 FROM sys.objects AS n WHERE n.name = o.name AND n.object_id <> o.object_id) THEN 1 ELSE 0 END,
  {rows}
FROM sys.all_objects AS o
JOIN sys.schemas AS s ON s.schema_id = o.schema_id
LEFT JOIN sys.tables AS t ON t.object_id = o.object_id
LEFT JOIN sys.synonyms AS y ON y.object_id = o.object_id
LEFT JOIN sys.sql_modules AS m ON m.object_id = o.object_id
WHERE o.object_id IN ({ids});
SELECT c.object_id, c.name,
  CONCAT(c.column_id, ' ', c.user_type_id, ' ', c.max_length, ' ', c.precision, ' ', c.scale, ' ', c.is_nullable, ' ', c.collation_name),
  c.is_masked, CASE WHEN c.encryption_type IS NULL THEN 0 ELSE 1 END,
  CASE WHEN c.is_computed = 1 AND COALESCE(k.is_persisted, 0) = 0 THEN 1 ELSE 0 END, k.definition,
  CASE WHEN c.system_type_id = 40 THEN 1 ELSE 0 END,
  CASE WHEN c.is_masked = 1 THEN (SELECT m.masking_function FROM sys.masked_columns AS m WHERE m.object_id = c.object_id AND m.column_id = c.column_id) END
FROM sys.columns AS c
LEFT JOIN sys.computed_columns AS k ON k.object_id = c.object_id AND k.column_id = c.column_id
WHERE c.object_id IN ({ids}) ORDER BY c.object_id, c.column_id;
` + sqlServerPolicies + `;
` + sqlServerReferences

// A synonym has no dependency rows, and one whose base has no schema resolves by its caller's.
// A column's method is listed as a function that may exist one day, and the rules judge it by its text.
var sqlServerReferences = `SELECT e.referencing_id,
  CASE WHEN e.is_caller_dependent = 0 AND e.is_ambiguous = 0 THEN e.referenced_id END,
  CASE WHEN e.referenced_server_name IS NOT NULL OR e.referenced_database_name <> DB_NAME() THEN 1 ELSE 0 END
FROM sys.sql_expression_dependencies AS e
WHERE e.referencing_id IN ({ids}) AND e.referencing_class = 1 AND e.referenced_class = 1
  AND NOT (e.is_ambiguous = 1 AND e.referenced_id IS NULL AND e.referenced_entity_name IN ` + methodsSQL + `)
UNION ALL
SELECT y.object_id,
  CASE WHEN PARSENAME(y.base_object_name, 2) IS NOT NULL THEN OBJECT_ID(y.base_object_name) END,
  CASE WHEN PARSENAME(y.base_object_name, 4) IS NOT NULL OR PARSENAME(y.base_object_name, 3) <> DB_NAME() THEN 1 ELSE 0 END
FROM sys.synonyms AS y WHERE y.object_id IN ({ids})`

// The audit groups that record every query. Azure's default policy has BATCH_COMPLETED_GROUP.
const queryAuditGroups = `('SCHEMA_OBJECT_ACCESS_GROUP', 'BATCH_COMPLETED_GROUP', 'BATCH_STARTED_GROUP',
      'SENSITIVE_BATCH_COMPLETED_GROUP', 'RPC_COMPLETED_GROUP', 'RPC_STARTED_GROUP')`

const databaseAuditSQL = `EXISTS (SELECT 1 FROM sys.database_audit_specification_details AS a
    JOIN sys.database_audit_specifications AS b ON b.database_specification_id = a.database_specification_id
    WHERE b.is_state_enabled = 1 AND (a.audit_action_name IN ` + queryAuditGroups + ` OR a.audit_action_name IN ('SELECT', 'EXECUTE')
      AND (a.class = 0 OR a.class = 1 AND a.major_id = o.object_id OR a.class = 3 AND a.major_id = o.schema_id)))`

const serverAuditSQL = `EXISTS (SELECT 1 FROM sys.server_audit_specification_details AS a
    JOIN sys.server_audit_specifications AS b ON b.server_specification_id = a.server_specification_id
    WHERE b.is_state_enabled = 1 AND a.audit_action_name IN ` + queryAuditGroups + `)`

const sqlServerAudited = `CASE WHEN ` + databaseAuditSQL + ` OR ` + serverAuditSQL + ` THEN 1 ELSE 0 END`

// UPDATETEXT and WRITETEXT change image (34), text (35) and ntext (99) values in place. Change
// Tracking does not see that, and no proof shows that the counters do.
const textColumnSQL = `sys.columns AS c WHERE c.object_id = o.object_id AND c.system_type_id IN (34, 35, 99)`

// 0: not tracked; 1: tracked, but the monitor may not read the changes, or they are incomplete; 2: tracked and readable.
const sqlServerTracked = `CASE WHEN NOT EXISTS (SELECT 1 FROM sys.change_tracking_tables AS k WHERE k.object_id = o.object_id) THEN 0
       WHEN EXISTS (SELECT 1 FROM ` + textColumnSQL + `) THEN 1
       WHEN HAS_PERMS_BY_NAME(QUOTENAME(s.name) + N'.' + QUOTENAME(o.name), 'OBJECT', 'VIEW CHANGE TRACKING') = 1
        AND HAS_PERMS_BY_NAME(QUOTENAME(s.name) + N'.' + QUOTENAME(o.name), 'OBJECT', 'SELECT') = 1 THEN 2 ELSE 1 END`

// The estimate, the most rows that there can be, and a value that changes as the table grows.
const sqlServerRows = `(SELECT SUM(p.rows) FROM sys.partitions AS p WHERE p.object_id = o.object_id AND p.index_id < 2), NULL, ''`

// The first test is made under the database's collation, and keeps the index seek where case does not matter.
const sqlServerFind = `IF N'a' = N'A'
SELECT n.i, o.object_id FROM ({names}) AS n JOIN sys.objects AS o ON o.name = n.name
ELSE
SELECT n.i, o.object_id FROM ({names}) AS n JOIN sys.objects AS o ON LOWER(o.name) = LOWER(n.name)`

var sqlServerWrites = `SELECT o.object_id, RTRIM(o.type), {triggered} FROM sys.objects AS o WHERE o.object_id IN ({ids});
` + sqlServerReferences + `
UNION ALL
SELECT f.referenced_object_id, f.parent_object_id, 0 FROM sys.foreign_keys AS f
WHERE f.referenced_object_id IN ({ids}) AND (f.delete_referential_action <> 0 OR f.update_referential_action <> 0)
UNION ALL
SELECT t.object_id, t.history_table_id, 0 FROM sys.tables AS t WHERE t.object_id IN ({ids}) AND t.history_table_id IS NOT NULL`

const sqlServerTriggered = `CASE WHEN EXISTS (SELECT 1 FROM sys.triggers AS g WHERE g.parent_class = 1 AND g.parent_id = o.object_id AND g.is_disabled = 0) THEN 1 ELSE 0 END`

const sqlServerTables = `SELECT o.object_id, s.name, o.name, COALESCE(OBJECTPROPERTY(o.object_id, 'TableHasPrimaryKey'), 0), {tracked}, {rows}
FROM sys.objects AS o JOIN sys.schemas AS s ON s.schema_id = o.schema_id
WHERE o.type = 'U' AND o.is_ms_shipped = 0 ORDER BY s.name, o.name`

const cappedCountSQL = `IF HAS_PERMS_BY_NAME({name}, 'OBJECT', 'SELECT') = 1
SELECT COUNT_BIG(*) FROM (SELECT TOP ({limit}) 1 AS one FROM {table}) AS capped
ELSE SELECT -1`
