package catalog

// Fabric and Synapse have no log to watch, no Change Tracking, no triggers, no SET ROWCOUNT, and
// no row counts to rely on in sys.partitions.
func warehouse(platform Platform, setup, audited, rows string) dialect {
	d := sqlServer
	d.platform, d.setup, d.databases = platform, setup, allDatabasesSQL
	d.identity, d.tokensSQL = `SELECT NULL`, `SELECT `+updateabilitySQL+`, 0`
	d.traits = Traits{NoUseStatement: true, NoEnforcedKeys: true, NoServicePrincipal: true, hidesLogins: true}
	d.gate, d.stateGrant, d.marks, d.dataToken, d.counters = "", "", "", "", false
	d.objects = expand(sqlServerObjects, "{audited}", audited, "{tracked}", "0", "{rows}", rows)
	d.tables = expand(sqlServerTables, "{tracked}", "0", "{rows}", rows)
	d.writes = expand(sqlServerWrites, "{triggered}", "0")
	d.births = createDatesSQL
	d.scope = `SET IMPLICIT_TRANSACTIONS OFF; `
	return d
}

// Fabric's audit settings are not in its catalog.
var fabric = func() dialect {
	d := warehouse(Fabric, sqlServerAutocommit, "0", `CAST(OBJECTPROPERTYEX(o.object_id, 'Cardinality') AS bigint), NULL, ''`)
	d.traits.HiddenRowFilters = true // OneLake's security roles do that.
	d.traits.TableWideWriteConflicts, d.traits.NoNVarChar = true, true
	d.lakehouse = `SELECT CASE WHEN CAST(DATABASEPROPERTYEX(DB_NAME(), 'Edition') AS varchar(128)) = 'LakeWarehouse' THEN 1 ELSE 0 END`
	return d
}()

var synapse = func() dialect {
	d := warehouse(Synapse, sqlServerAutocommit, databaseAuditedSQL, `NULL, NULL, ''`)
	d.session = synapseSession
	return d
}()

// Synapse has no sys.dm_exec_sessions. The date format shows in how a date is read, and the
// isolation level is a property of the database.
const synapseSession = sessionHeadSQL + `CASE CONVERT(char(8), CAST('01/02/03' AS datetime), 112)
    WHEN '20030102' THEN 'mdy' WHEN '20030201' THEN 'dmy' WHEN '20010203' THEN 'ymd'
    WHEN '20010302' THEN 'ydm' WHEN '20020103' THEN 'myd' WHEN '20020301' THEN 'dym' END,
  CASE WHEN d.is_read_committed_snapshot_on = 1 THEN 2 ELSE 1 END
FROM sys.databases AS d WHERE d.name = DB_NAME()`
