package insights

import (
	"cmp"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/sql/engine"
)

var requestColumns = columns[storedRequest]{
	shown: []column[storedRequest]{
		{"distributed_statement_id", engine.UniqueIdentifier, func(r storedRequest) engine.Datum { return engine.GUIDDatum(r.id()) }},
		{"database_name", longNameType, func(r storedRequest) engine.Datum {
			return textOrNull(prefix(r.ending().database, longNameType.Length))
		}},
		{"submit_time", timeType, func(r storedRequest) engine.Datum { return timeOf(r.submitted) }},
		{"start_time", timeType, func(r storedRequest) engine.Datum { return timeOf(r.submitted) }},
		{"end_time", timeType, func(r storedRequest) engine.Datum { return timeOf(r.submitted + r.elapsed) }},
		{"is_distributed", engine.Integer, nil},
		{"statement_type", nameType, func(r storedRequest) engine.Datum { return textOrNull(r.description().kind) }},
		{"total_elapsed_time_ms", engine.Integer, func(r storedRequest) engine.Datum { return millisecondsOf(r.elapsed) }},
		{"login_name", nameType, func(r storedRequest) engine.Datum { return nameOf(r.state().Login) }},
		{"row_count", engine.BigInt, func(r storedRequest) engine.Datum { return engine.Int(r.rowCount) }},
		{"status", statusType, func(r storedRequest) engine.Datum { return engine.Text(r.ending().status.String()) }},
		{"session_id", engine.SmallInt, func(r storedRequest) engine.Datum { return r.state().sessionID() }},
		{"connection_id", engine.UniqueIdentifier, func(r storedRequest) engine.Datum { return engine.GUIDDatum(r.state().id) }},
		{"program_name", nameType, func(r storedRequest) engine.Datum { return nameOf(r.state().Program) }},
		{"batch_id", engine.UniqueIdentifier, nil},
		{"root_batch_id", engine.UniqueIdentifier, nil},
		{"query_hash", longNameType, func(r storedRequest) engine.Datum { return engine.Text(r.description().hash) }},
		{"label", textType, func(r storedRequest) engine.Datum { return textOrNull(r.description().label) }},
		{"result_cache_hit", engine.Integer, func(r storedRequest) engine.Datum { return engine.Int(int64(r.ending().outcome)) }},
		{"sql_pool_name", nameType, nil},
		{"allocated_cpu_time_ms", engine.BigInt, nil},
		{"data_scanned_remote_storage_mb", thousandths, nil},
		{"data_scanned_memory_mb", thousandths, nil},
		{"data_scanned_disk_mb", thousandths, nil},
		{"command", textType, func(r storedRequest) engine.Datum { return engine.Text(r.description().command) }},
		{"result_cache_reason", textType, func(r storedRequest) engine.Datum { return textOrNull(r.ending().reason()) }},
	},
	hidden: []column[storedRequest]{
		{"node", nameType, func(r storedRequest) engine.Datum { return nameOf(r.block.origin.node) }},
		{"total_elapsed_time_us", engine.BigInt, func(r storedRequest) engine.Datum { return engine.Int(r.elapsed) }},
		{"error_number", engine.Integer, func(r storedRequest) engine.Datum { return engine.Int(int64(r.ending().errorNumber)) }},
		{"result_cache_rule", nameType, func(r storedRequest) engine.Datum { return textOrNull(r.ending().rule) }},
		{"result_cache_tables", textType, func(r storedRequest) engine.Datum { return textOrNull(r.ending().tables) }},
		{"result_cache_saved_ms", thousandths, func(r storedRequest) engine.Datum { return engine.Int(r.saved) }},
		{"result_cache_observed", statusType, func(r storedRequest) engine.Datum { return textOrNull(observationNames[r.ending().observed]) }},
		{"result_cache_policy", nameType, func(r storedRequest) engine.Datum { return textOrNull(prefix(r.ending().policy, nameType.Length)) }},
		{"result_cache_age_ms", engine.BigInt, ageOf},
		{"is_refresh", engine.Bit, func(r storedRequest) engine.Datum { return engine.Bool(r.ending().refresh) }},
	},
}

func ageOf(r storedRequest) engine.Datum {
	if r.age == noAge {
		return engine.Datum{}
	}
	return engine.Int(r.age)
}

var observationNames = [observationCount]string{WouldHaveHit: "would_have_hit", AnswerDiffered: "answer_differed"}

func requestsView(r *reader) *engine.Relation {
	return &engine.Relation{
		Columns: requestColumns.describe(), Key: "submit_time", KeyOrdered: true,
		Scan: func(s engine.Scan) (engine.Cursor, error) {
			scan := r.scanRequests(spanOfTicks(s.Low, s.High), s.Descending)
			return &cursor[storedRequest]{columns: requestColumns, next: scan.next}, nil
		},
	}
}

// spanOfTicks rounds outwards; the engine tests the exact bounds.
func spanOfTicks(low, high int64) span {
	micro := func(ticks int64) int64 { return ticks/ticksPerMicrosecond - unixEpochTicks/ticksPerMicrosecond }
	return span{micro(low), max(micro(low), micro(high))}
}

var rulesByName = func() map[string]eligibility.Rule {
	rules := map[string]eligibility.Rule{}
	for _, rule := range eligibility.AllRules() {
		rules[rule.String()] = rule
	}
	return rules
}()

// reason is result_cache_reason. A hit has none.
func (k *cause) reason() string {
	rule, known := rulesByName[k.rule]
	if !known {
		return k.rule // a hit's, or another release's
	}
	reason := eligibility.Verdict{Rule: rule, Detail: k.subject()}.String()
	if k.databaseWide {
		reason += "; only the database-wide token is known to have moved"
	}
	switch k.observed {
	case WouldHaveHit:
		reason += "; it would have hit"
	case AnswerDiffered:
		reason += "; it would have hit, with an answer that differed from the backend's"
	}
	return reason
}

// subject is the construct that tripped the rule, or else the tables concerned.
func (k *cause) subject() string { return cmp.Or(k.detail, k.tables) }
