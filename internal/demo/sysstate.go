package demo

import (
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const compatibilityLevel = 160

var stateViews = []systemView{
	{
		name: "databases", rows: databaseRows,
		columns: `name name, database_id int, owner_sid sid, create_date datetime, compatibility_level tinyint, collation_name name, is_read_only bit,
			state tinyint, state_desc name, snapshot_isolation_state tinyint, is_read_committed_snapshot_on bit, delayed_durability int, containment tinyint`,
	},
	{name: "database_recovery_status", columns: "database_id int, database_guid guid, recovery_fork_guid guid, family_guid guid", rows: func(q *scan) {
		for _, db := range q.visibleDatabases() {
			q.row(number(db.id), text(db.fork), text(db.fork), text(db.family))
		}
	}},
	{name: "change_tracking_databases", columns: "database_id int, is_auto_cleanup_on tinyint", rows: func(q *scan) {
		for _, db := range filtered(q.visibleDatabases(), func(db *database) bool { return db.tracking }) {
			q.row(number(db.id), zero)
		}
	}},
	{
		name: "dm_exec_sessions", key: "session_id", rows: sessionRows,
		columns: `session_id smallint, login_time datetime, host_name name, program_name name, login_name name, original_login_name name,
			is_user_process bit, database_id smallint, open_transaction_count int, text_size int, language name, date_format name, date_first smallint,
			quoted_identifier bit, arithabort bit, ansi_nulls bit, transaction_isolation_level smallint, lock_timeout int`,
	},
	{name: "dm_os_sys_info", serverState: true, columns: "cpu_count int, sqlserver_start_time datetime", rows: func(q *scan) {
		q.row(number(runtime.NumCPU()), datetime(q.world.database(tempdbID).created))
	}},
	{name: "dm_db_log_stats", serverState: true, parameters: 1, columns: "database_id int, log_end_lsn name", rows: func(q *scan) {
		if db := q.world.database(int(q.args[0].Int())); db != nil {
			q.row(number(db.id), text(db.history.endLSN()))
		}
	}},
	{
		name: "dm_tran_database_transactions", serverState: true,
		columns: `transaction_id bigint, database_id int, database_transaction_begin_time datetime, database_transaction_log_record_count bigint,
			database_transaction_state int`,
		rows: func(q *scan) {
			writer := q.session.store.activity()
			const hasLogRecords, committed = 4, 10
			state := hasLogRecords
			if writer.committed {
				state = committed
			}
			for database, records := range writer.records {
				q.row(engine.Int(writer.transaction), number(database), datetime(writer.began), engine.Int(records), number(state))
			}
		},
	},
	{name: "dm_exec_requests", serverState: true, columns: "session_id smallint, command name, blocking_session_id smallint", rows: func(q *scan) {
		// Of the other sessions' statements, only the writer's is known.
		q.row(number(q.session.spid), text("SELECT"), zero)
		if writer := q.session.store.activity(); writer.command != "" {
			q.row(number(writer.session), text(writer.command), zero)
		}
	}},
	{
		name: "dm_tran_locks", serverState: true,
		columns: "resource_type name, resource_database_id int, resource_associated_entity_id bigint, request_mode name, request_status name, request_session_id int",
		rows: func(q *scan) {
			writer := q.session.store.activity()
			for id, held := range writer.locks {
				q.row(text("OBJECT"), number(held.database), number(id), text(held.mode), text("GRANT"), number(writer.session))
			}
		},
	},
	{
		name: "dm_db_index_usage_stats", serverState: true, key: "object_id",
		columns: "database_id smallint, object_id int, index_id int, user_updates bigint, last_user_update datetime",
		rows: func(q *scan) {
			for _, o := range q.tables(null, q.id) {
				if n := o.counters.statements.Load(); n > 0 {
					q.row(number(o.database), number(o.id), o.heapOrClustered(), engine.Int(n), datetime(time.Unix(0, o.counters.lastStatement.Load()).UTC()))
				}
			}
		},
	},
	{
		name: "dm_db_index_operational_stats", serverState: true, parameters: 4, check: controlsNamedObject,
		columns: `database_id smallint, object_id int, index_id int, partition_number int,
			leaf_insert_count bigint, leaf_update_count bigint, leaf_delete_count bigint, leaf_ghost_count bigint`,
		rows: func(q *scan) {
			for _, o := range q.tables(q.args[0], q.args[1]) {
				c := o.counters
				q.row(number(o.database), number(o.id), o.heapOrClustered(), one,
					engine.Int(c.inserted.Load()), engine.Int(c.updated.Load()), engine.Int(c.deleted.Load()), zero)
			}
		},
	},
}

// controlsNamedObject is the permission that Microsoft documents for the statistics of one object.
func controlsNamedObject(q *scan) error {
	if o := q.world.objects.get(int(q.args[1].Int())); o != nil && !q.session.rightsOver(o).onObject(o, 0, "CONTROL") {
		return engine.Errorf(297, "The user does not have permission to perform this action.")
	}
	return nil
}

// tables lists the server's tables and the session's temporary ones, narrowed by whichever of the two ids is not NULL.
func (q *scan) tables(database, id engine.Datum) []*object {
	candidates := []*object{q.session.objectByID(int(id.Int()))}
	if id.IsNull() {
		candidates = slices.AppendSeq(candidates, maps.Values(q.session.temps))
		for _, o := range q.world.objects.all() {
			candidates = append(candidates, o)
		}
	}
	return filtered(candidates, func(o *object) bool {
		return o != nil && o.kind == kindTable && (database.IsNull() || database == number(o.database))
	})
}

func (q *scan) visibleDatabases() []*database {
	if q.onServer("VIEW ANY DATABASE") {
		return q.world.databases
	}
	return filtered(q.world.databases, func(db *database) bool { return db.id <= tempdbID || db.id == q.session.database })
}

func databaseRows(q *scan) {
	for _, db := range q.visibleDatabases() {
		q.row(text(db.name), number(db.id), loginSID(db.owner), datetime(db.created), number(compatibilityLevel), text(collationName), zero,
			zero, text("ONLINE"), zero, one, zero, zero)
	}
}

// status is what other sessions may see of a session, as of its last request.
type status struct {
	client
	login        string
	database     int
	transactions int
	settings
}

func sessionRows(q *scan) {
	own := q.session.status()
	shown := []status{own}
	if q.id != number(own.spid) && q.onServer("VIEW SERVER STATE") {
		shown = append(shown, filtered(q.session.server.statuses(), func(other status) bool { return other.spid != own.spid })...)
	}
	for _, s := range shown {
		q.row(number(s.spid), datetime(s.connected), text(s.host), text(s.program), text(s.login), text(s.originalLogin),
			one, number(s.database), number(s.transactions), number(s.textSize), text(s.language), text(s.dateFormat), number(s.dateFirst),
			truth(s.on(tsql.QuotedIdentifierBit)), truth(s.on(tsql.ArithAbortBit)), truth(s.on(tsql.ANSINullsBit)), number(s.isolation), number(s.lockTimeout))
	}
}
