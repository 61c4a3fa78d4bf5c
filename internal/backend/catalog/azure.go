package catalog

// Azure SQL Database cannot look into master, and which permission opens its state views depends
// on the service tier. So they are tried, and a refusal leaves the variable NULL.
const azureRefusal = `
END TRY BEGIN CATCH IF ERROR_NUMBER() NOT IN (262, 297, 300, 371) THROW; END CATCH;
`

// A restore makes a new database, and a failover starts a new process.
const azureIdentity = `DECLARE @started datetime;
BEGIN TRY SELECT @started = sqlserver_start_time FROM sys.dm_os_sys_info;` + azureRefusal +
	`SELECT CONVERT(varchar(30), @started, 126), d.database_id, CONVERT(varchar(30), d.create_date, 126)
FROM sys.databases AS d WHERE d.name = DB_NAME()`

const azureTokens = tokensHeadSQL + `DECLARE @end nvarchar(30);
BEGIN TRY SELECT @end = log_end_lsn FROM sys.dm_db_log_stats(DB_ID());` + azureRefusal + `IF @end IS NOT NULL SELECT @end, ''`

const databaseAuditedSQL = `CASE WHEN ` + databaseAuditSQL + ` THEN 1 ELSE 0 END`

var azureSQL = func() dialect {
	d := sqlServer
	d.platform = AzureSQL
	d.traits = Traits{ReplicasShareName: true, NoUseStatement: true, NoServicePrincipal: true, hidesLogins: true}
	d.token = userTokenSQL
	d.databases, d.births = allDatabasesSQL, createDatesSQL
	d.identity, d.tokensSQL, d.gate = azureIdentity, azureTokens, gateHeadSQL+`database_id = DB_ID()`
	d.stateGrant = "GRANT VIEW DATABASE STATE TO {user}; " +
		"-- Basic, S0, S1 and elastic pools, in master: ALTER SERVER ROLE ##MS_ServerStateReader## ADD MEMBER {login};"
	d.objects = expand(sqlServerObjects, "{audited}", databaseAuditedSQL, "{tracked}", sqlServerTracked, "{rows}", sqlServerRows)
	d.marks = expand(sqlServerMarks, "{audited}", databaseAuditedSQL, "{tracked}", sqlServerTracked)
	return d
}()

// From one Azure database, HAS_DBACCESS cannot answer for another.
const allDatabasesSQL = `SELECT name FROM sys.databases WHERE state = 0 ORDER BY name`
