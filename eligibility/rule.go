package eligibility

// A Rule is one reason why a request was not a hit, or Cacheable. Its zero
// value is the safe answer. Store a rule by name: only the names are stable.
type Rule uint8

// The rules. Of several that fail at one stage, the earliest here is reported.
const (
	NotUnderstood Rule = iota
	Cacheable

	BypassHint
	BypassComment
	NotSelect
	DynamicSQL
	ChangesSession
	WhileLoop
	SystemObject
	TemporaryTable
	MetadataFunction
	CrossDatabase
	VariantCast
	RuntimeConstant
	Nondeterministic
	ClockWord
	TimeTravel
	LockingHint
	NoTable
	ProcedureCall
	CorrelationWrapper
	Batch
	Today
	DateCast
	SettingFunction
	WindowFunction
	OrderByOutsideOutput
	DirtyRead
	UserFunction

	ExplicitTransaction
	UnsafeTransaction
	ImplicitTransaction
	SessionSetting
	SessionMode
	Impersonation

	RowSecurity
	DataMasking
	EncryptedColumn
	Audited
	UnsupportedObject
	HiddenDefinition
	UnresolvedName
	ModuleExecuteAs
	ModuleWrites
	SmallTables

	TooManyRows
	TooManyBytes
	UnsupportedType
	TooCheap

	// Rules that only a running cache can find.

	DatabaseOff
	SessionOff
	BypassSwitch
	Excluded
	RequestTooLarge
	UnsupportedRequest
	SessionBusy
	NoChangeSource
	ProbeFailed
	PermissionNotConfirmed
	WriterInFlight
	ChangedDuringFill
	ReplyError
	ReplyCancelled
	ReplySessionState
	ReplyUnknownToken
	CacheFull
	ObserveMode

	// Why a request created an entry instead of using one.

	FirstRun
	TablesChanged
	DefinitionChanged
	BackendRestarted
	Invalidated
	IdleExpiry
	TTLExpiry
	Evicted

	// These are found by a running cache too. They come last, because the values above are fixed.

	Paused
	ClockExpiry
	SensitivityLabel
	NotRefreshable

	ruleCount
)

const always = "accepts this"

// ruleTable holds every rule. A rule with a text under extended is waived by
// the Extended rule set, on the terms that the text gives.
var ruleTable = [ruleCount]struct{ name, explanation, extended string }{
	NotUnderstood: {"not_understood", "the text was not understood", ""},
	Cacheable:     {"cacheable", "the query qualifies", ""},

	BypassHint:           {"bypass_hint", "the query has the DISABLE_RESULT_SET_CACHE hint", ""},
	BypassComment:        {"bypass_comment", "the query has a tdscache:off comment", ""},
	NotSelect:            {"not_select", "the request is not a pure SELECT", ""},
	DynamicSQL:           {"dynamic_sql", "the request runs dynamic SQL", ""},
	ChangesSession:       {"changes_session", "the batch would leave the session changed", ""},
	WhileLoop:            {"while_loop", "the query is in a WHILE loop", ""},
	SystemObject:         {"system_object", "the query references a system object", ""},
	TemporaryTable:       {"temporary_table", "the query references a temporary table", ""},
	MetadataFunction:     {"metadata_function", "the query calls a metadata function", ""},
	NoTable:              {"no_table", "the query reads no table", ""},
	CrossDatabase:        {"cross_database", "the query references an object outside the current database", ""},
	VariantCast:          {"variant_cast", "a CAST or CONVERT refers to sql_variant", ""},
	RuntimeConstant:      {"runtime_constant", "the query depends on the clock, the user or the connection", ""},
	Nondeterministic:     {"nondeterministic", "the query uses something that is not known to be deterministic", ""},
	ClockWord:            {"clock_word", "Babelfish can read this text as the current date or time", ""},
	TimeTravel:           {"time_travel", "the query uses time travel", ""},
	LockingHint:          {"locking_hint", "a table hint takes, holds or skips locks", ""},
	ProcedureCall:        {"procedure_call", "the request calls a procedure", "accepts read-only procedures"},
	Batch:                {"batch", "the request is not one SELECT alone", "accepts read-only batches"},
	CorrelationWrapper:   {"correlation_wrapper", "the batch sets Power BI's client_correlation_id", always},
	DateCast:             {"date_cast", "a CAST or CONVERT refers to date", always},
	Today:                {"today", "the query depends on today's date", always},
	SettingFunction:      {"setting_function", "the query reads a language or date setting", always},
	WindowFunction:       {"window_function", "the query has a window or ordered function", always},
	OrderByOutsideOutput: {"order_by_outside_output", "ORDER BY uses something that is not in the output", always},
	DirtyRead:            {"dirty_read", "the query may read uncommitted rows", "accepts this when no writer was in flight"},
	UserFunction:         {"user_function", "the query calls a scalar or multi-statement function", "accepts deterministic functions"},

	ExplicitTransaction: {"explicit_transaction", "the query is in a transaction", "accepts a READ COMMITTED transaction that has only read"},
	UnsafeTransaction:   {"unsafe_transaction", "the query is in a transaction that may have written or is not READ COMMITTED", ""},
	ImplicitTransaction: {"implicit_transaction", "the query would open a transaction, as IMPLICIT_TRANSACTIONS is ON", "accepts one SELECT under READ COMMITTED"},
	SessionSetting:      {"session_setting", "a SET option is not at its default", always},
	SessionMode:         {"session_mode", "a SET option changes how queries run, or its value is unknown", ""},
	Impersonation:       {"impersonation", "the session runs as another user", always},

	RowSecurity:       {"row_security", "an object has row-level security", ""},
	DataMasking:       {"data_masking", "a table has dynamic data masking", ""},
	EncryptedColumn:   {"encrypted_column", "a table has Always Encrypted columns", ""},
	Audited:           {"audited", "reads of an object are audited, and a hit would not be", ""},
	UnsupportedObject: {"unsupported_object", "changes to this kind of object cannot be followed", ""},
	HiddenDefinition:  {"hidden_definition", "a definition is encrypted or hidden from the monitor login", ""},
	UnresolvedName:    {"unresolved_name", "a name does not resolve to one known object", ""},
	ModuleExecuteAs:   {"module_execute_as", "a procedure or function has WITH EXECUTE AS", ""},
	ModuleWrites:      {"module_writes", "a procedure or function does more than read", ""},
	SmallTables:       {"small_tables", "no table has --min-table-rows rows", "accepts queries slower than --min-duration"},

	TooManyRows:     {"too_many_rows", "the result has more than --max-result-rows rows", "limits results by bytes only"},
	TooManyBytes:    {"too_many_bytes", "the result is over the size limit", ""},
	UnsupportedType: {"unsupported_type", "the result has a data type that cannot be replayed safely", ""},
	TooCheap:        {"too_cheap", "the tables are small and the query took less than --min-duration", ""},

	DatabaseOff:            {"database_off", "result set caching is off for the database", ""},
	SessionOff:             {"session_off", "result set caching is off for the session", ""},
	BypassSwitch:           {"bypass_switch", "the operator has switched serving off", ""},
	Excluded:               {"excluded", "the configuration excludes it", ""},
	RequestTooLarge:        {"request_too_large", "the request is too large to analyze", ""},
	UnsupportedRequest:     {"unsupported_request", "this kind of request or connection is never cached", ""},
	SessionBusy:            {"session_busy", "another request is running on the same connection", ""},
	NoChangeSource:         {"no_change_source", "nothing tells when these tables change; run tdscache check", ""},
	ProbeFailed:            {"probe_failed", "the backend did not answer a probe", ""},
	PermissionNotConfirmed: {"permission_not_confirmed", "the backend did not confirm that this user may read the objects", ""},
	WriterInFlight:         {"writer_in_flight", "a write to the tables had not finished", ""},
	ChangedDuringFill:      {"changed_during_fill", "the tables changed while the query ran", ""},
	ReplyError:             {"reply_error", "the reply had an error", ""},
	ReplyCancelled:         {"reply_cancelled", "the request was cancelled", ""},
	ReplySessionState:      {"reply_session_state", "the reply changed the session's state", ""},
	ReplyUnknownToken:      {"reply_unknown_token", "the reply had a token that cannot be replayed", ""},
	CacheFull:              {"cache_full", "the cache had no room for the result", ""},
	ObserveMode:            {"observe_mode", "--observe serves nothing from the cache", ""},

	FirstRun:          {"first_run", "no result was stored for this text, database, parameters and settings", ""},
	TablesChanged:     {"tables_changed", "the tables may have changed since the result was stored", ""},
	DefinitionChanged: {"definition_changed", "definitions or permissions changed since the result was stored", ""},
	BackendRestarted:  {"backend_restarted", "the backend restarted since the result was stored", ""},
	Invalidated:       {"invalidated", "the stored result was dropped on request", ""},
	IdleExpiry:        {"idle_expiry", "the stored result was unused for longer than --idle-expiry", ""},
	TTLExpiry:         {"ttl_expiry", "the stored result was older than --ttl", ""},
	Evicted:           {"evicted", "the stored result was evicted to make room", ""},

	Paused:      {"paused", "this cheap query's stored results have gone unused, so it is not looked up for now", ""},
	ClockExpiry: {"clock_expiry", "the query reads the clock, and its stored result was older than the staleness bound", ""},

	SensitivityLabel: {"sensitivity_label", "the result has sensitivity labels, whose changes the monitor cannot see without VIEW ANY SENSITIVITY CLASSIFICATION", ""},
	NotRefreshable:   {"not_refreshable", "a run by the refresh login would not serve the client", ""},
}

// AllRules lists every rule, in order from zero, so a Rule can index a slice of that length.
func AllRules() []Rule {
	all := make([]Rule, ruleCount)
	for i := range all {
		all[i] = Rule(i)
	}
	return all
}

// String returns the rule's stable snake_case name.
func (r Rule) String() string { return ruleTable[r.known()].name }

// Explanation says in a few words what the rule found.
func (r Rule) Explanation() string { return ruleTable[r.known()].explanation }

// FabricOnly reports whether the Extended rule set waives the rule.
func (r Rule) FabricOnly() bool { return ruleTable[r.known()].extended != "" }

func (r Rule) known() Rule {
	if r >= ruleCount {
		return NotUnderstood
	}
	return r
}
