package catalog

// The queries that run in a user's own session on SQL Server and Azure SQL. They use no double
// quotes and no large types, so QUOTED_IDENTIFIER and TEXTSIZE do not matter.

// settingsSQL is a select list. It reads no table, and so opens no implicit transaction.
const settingsSQL = `@@OPTIONS, @@TRANCOUNT, @@LANGUAGE, @@DATEFIRST, @@TEXTSIZE, ''`

// sqlServerScope runs first inside sp_executesql, whose SETs end with it even when it is cancelled.
const sqlServerScope = `SET IMPLICIT_TRANSACTIONS OFF; SET ROWCOUNT 0; `

const sessionHeadSQL = `SELECT DB_NAME(), SUSER_SNAME(), ORIGINAL_LOGIN(), USER_NAME(),
  (SELECT COUNT(*) FROM sys.database_principals AS p WHERE p.principal_id = USER_ID() AND p.type = 'A'),
  ` + updateabilitySQL + `, ` + serverNameSQL + `,
  `

const sqlServerSession = sessionHeadSQL + `e.date_format, e.transaction_isolation_level
FROM sys.dm_exec_sessions AS e WHERE e.session_id = @@SPID`

const quotedObjectSQL = `QUOTENAME(OBJECT_SCHEMA_NAME(n.id)) + N'.' + QUOTENAME(OBJECT_NAME(n.id))`

// BaseType looks through a synonym: SELECT on a synonym says nothing of the right to call its function.
const sqlServerAccess = `SELECT n.i, n.id,
  CASE WHEN RTRIM(CAST(OBJECTPROPERTYEX(n.id, 'BaseType') AS varchar(2))) IN ('U', 'V', 'IF', 'TF', 'FT', 'ET', 'S')
       THEN COALESCE(HAS_PERMS_BY_NAME(` + quotedObjectSQL + `, 'OBJECT', 'SELECT'), 0)
       WHEN RTRIM(CAST(OBJECTPROPERTYEX(n.id, 'BaseType') AS varchar(2))) IN ('P', 'PC', 'FN', 'FS', 'AF')
       THEN COALESCE(HAS_PERMS_BY_NAME(` + quotedObjectSQL + `, 'OBJECT', 'EXECUTE'), 0) ELSE 0 END,
  (SELECT COUNT(*) FROM sys.columns AS c WHERE c.object_id = n.id)
FROM ({names}) AS n;
SELECT n.i, c.name FROM ({names}) AS n JOIN sys.columns AS c ON c.object_id = n.id
WHERE COALESCE(HAS_PERMS_BY_NAME(` + quotedObjectSQL + `, 'OBJECT', 'SELECT', c.name, 'COLUMN'), 0) = 0
ORDER BY n.i, c.column_id`

const sqlServerMayAlter = `SELECT d.name, COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(d.name), 'DATABASE', 'ALTER'), 0)
FROM sys.databases AS d WHERE d.name = {database}`

// Under EXECUTE AS, one login serves many people, so its requests are nobody's own.
const sqlServerViewer = `SELECT CASE WHEN SUSER_SNAME() = ORIGINAL_LOGIN() THEN ORIGINAL_LOGIN() ELSE N'' END,
  COALESCE(HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW SERVER STATE'), 0);
SELECT d.name FROM sys.databases AS d
WHERE HAS_PERMS_BY_NAME(QUOTENAME(d.name), 'DATABASE', 'VIEW DATABASE STATE') = 1 OR HAS_PERMS_BY_NAME(QUOTENAME(d.name), 'DATABASE', 'ALTER') = 1
ORDER BY d.name`

const clockSQL = `SELECT CONVERT(varchar(19), GETDATE(), 120), CONVERT(varchar(19), GETUTCDATE(), 120)`
