package catalog

// Traits are the ways in which a backend differs from SQL Server, whose Traits are all false.
// Each platform sets them once, beside its SQL. Code asks for a behaviour, never for a platform.
type Traits struct {
	// PostgreSQLValues says that literals and conversions are PostgreSQL's, so that 'now' is
	// the clock, for example. The rules know this as eligibility.Policy.Babelfish.
	PostgreSQLValues bool
	// PostgreSQLNames says that names compare as tsql.BabelfishName has it, under any collation,
	// and that the target of a write is a table even where a CTE has its name.
	PostgreSQLNames bool
	// LayoutMatters says that spacing and comments can change an answer. See tsql.Batch.Layout.
	LayoutMatters bool
	// UnannouncedTransactions says that replies do not reliably tell when a transaction begins or
	// ends. One that a batch begins is not announced, and an inner commit is announced as the last.
	UnannouncedTransactions bool
	// QueryFixesIsolation says that a transaction's isolation level cannot be set after its first
	// query, and a probe is one.
	QueryFixesIsolation bool
	// SessionsKeepPlans says that a session keeps the plan of a routine or a prepared statement,
	// and with it the meaning that the text had under the settings of its first run.
	SessionsKeepPlans bool
	// FunctionsWrite says that a function can change tables, also when a view calls it.
	FunctionsWrite bool
	// NoDirtyReads says that NOLOCK and READ UNCOMMITTED see committed rows only.
	NoDirtyReads bool
	// ReadsHoldLocks says that a transaction keeps a lock on each table that it has read, even under READ COMMITTED.
	ReadsHoldLocks bool
	// ReloadsSettings says that the server can change the settings of open sessions. Tokens.Grants then moves.
	ReloadsSettings bool
	// ResetDropsInput says that a reset discards what the server has read beyond its request, such as an attention.
	ResetDropsInput bool
	// PrepareDescribes says that sp_prepare describes the result of a lone statement, and can fail at that.
	PrepareDescribes bool
	// HiddenRowFilters says that rows can be filtered for each user without a trace in the catalog.
	HiddenRowFilters bool
	// ServerWideToken says that a write in any database moves the token of every database.
	ServerWideToken bool
	// LogicalDecoding says that the server can stream its changes, for --change-stream.
	LogicalDecoding bool
	// TableWideWriteConflicts says that two transactions which update different rows of one table
	// conflict, and one is rolled back. Inserts do not conflict.
	TableWideWriteConflicts bool
	// ReplicasShareName says that a session cannot tell which of a database's replicas it is on.
	ReplicasShareName bool
	// NoUseStatement says that a session cannot change its database.
	NoUseStatement bool
	// NoEnforcedKeys says that a table cannot have a primary key that is enforced.
	NoEnforcedKeys bool
	// NoNVarChar says that a table cannot have an nvarchar column.
	NoNVarChar bool
	// NoPartitionSwitch says that there is no ALTER TABLE SWITCH.
	NoPartitionSwitch bool
	// NoSQLAudit says that there is no SQL Server Audit, which hits would escape.
	NoSQLAudit bool
	// NoServicePrincipal says that the server has no Windows service account for setspn to name.
	NoServicePrincipal bool

	// slowParser says that catalog queries must be packed. See pack.
	slowParser bool
	// bindsAtRunTime says that the catalog does not record what a routine refers to.
	bindsAtRunTime bool
	// tablesInherit says that a table refers to its partitions and to the tables that inherit from it.
	tablesInherit bool
	// hidesLogins says that logins cannot be looked up from a user database.
	hidesLogins bool
	// noContainedUsers says that every user with a password has a login.
	noContainedUsers bool
	// trimsLoginNames says that the functions on logins drop trailing spaces, which may be all that sets two logins apart.
	trimsLoginNames bool
	// postgreSQLPolicies says that row security is PostgreSQL's.
	postgreSQLPolicies bool
	// tellsUnwritten says that a session can tell whether its transaction has written.
	tellsUnwritten bool
}

// Traits returns the platform's traits, which the caller must not change.
func (p Platform) Traits() *Traits { return &p.dialect().traits }
