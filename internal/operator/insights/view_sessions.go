package insights

import (
	"encoding/hex"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

const maxSIDBytes = 85

// sessionRow is a session's latest state, with a summary of its visible requests.
type sessionRow struct {
	sessionState
	node     string
	open     bool
	requests int64
	elapsed  int64
	last     span // of the latest request
	error    int32
}

var sessionColumns = columns[*sessionRow]{
	shown: []column[*sessionRow]{
		{"session_id", engine.SmallInt, func(s *sessionRow) engine.Datum { return s.sessionID() }},
		{"connection_id", engine.UniqueIdentifier, func(s *sessionRow) engine.Datum { return engine.GUIDDatum(s.id) }},
		{"session_start_time", timeType, func(s *sessionRow) engine.Datum { return timeOf(s.started) }},
		{"session_end_time", timeType, (*sessionRow).endTime},
		{"program_name", nameType, func(s *sessionRow) engine.Datum { return nameOf(s.Program) }},
		{"login_name", nameType, func(s *sessionRow) engine.Datum { return nameOf(s.Login) }},
		{"status", statusType, func(s *sessionRow) engine.Datum { return engine.Text(s.finalStatus().String()) }},
		{"context_info", engine.VarBinary(128), nil},
		{"total_query_elapsed_time_ms", engine.Integer, func(s *sessionRow) engine.Datum { return millisecondsOf(s.elapsed) }},
		{"last_request_start_time", timeType, func(s *sessionRow) engine.Datum { return s.ofLastRequest(timeOf(s.last.first)) }},
		{"last_request_end_time", timeType, func(s *sessionRow) engine.Datum { return s.ofLastRequest(timeOf(s.last.last)) }},
		{"is_user_process", engine.Bit, func(s *sessionRow) engine.Datum { return engine.Bool(true) }},
		{"prev_error", engine.Integer, func(s *sessionRow) engine.Datum { return engine.Int(int64(s.error)) }},
		{"group_id", engine.Integer, nil},
		{"database_id", engine.SmallInt, nil},
		{"authenticating_database_id", engine.Integer, nil},
		{"open_transaction_count", engine.Integer, nil},
		{"text_size", engine.Integer, setting(func(s *Settings) engine.Datum { return intOf(int64(s.TextSize)) })},
		{"language", nameType, setting(func(s *Settings) engine.Datum { return nameOf(s.Language) })},
		{"date_format", engine.VarChar(3), setting(func(s *Settings) engine.Datum { return textOrNull(prefix(s.DateFormat, len("mdy"))) })},
		{"date_first", engine.SmallInt, setting(func(s *Settings) engine.Datum { return intOf(int64(s.DateFirst)) })},
		{"quoted_identifier", engine.Bit, setting(func(s *Settings) engine.Datum { return engine.Bool(s.QuotedIdentifier) })},
		{"arithabort", engine.Bit, setting(func(s *Settings) engine.Datum { return engine.Bool(s.ArithAbort) })},
		{"ansi_null_dflt_on", engine.Bit, setting(func(s *Settings) engine.Datum { return engine.Bool(s.ANSINullDefault) })},
		{"ansi_defaults", engine.Bit, nil},
		{"ansi_warnings", engine.Bit, setting(func(s *Settings) engine.Datum { return engine.Bool(s.ANSIWarnings) })},
		{"ansi_padding", engine.Bit, setting(func(s *Settings) engine.Datum { return engine.Bool(s.ANSIPadding) })},
		{"ansi_nulls", engine.Bit, setting(func(s *Settings) engine.Datum { return engine.Bool(s.ANSINulls) })},
		{"concat_null_yields_null", engine.Bit, setting(func(s *Settings) engine.Datum { return engine.Bool(s.ConcatNullIsNull) })},
		{"transaction_isolation_level", engine.SmallInt, setting(func(s *Settings) engine.Datum { return intOf(int64(s.IsolationLevel)) })},
		{"lock_timeout", engine.Integer, setting(func(s *Settings) engine.Datum { return intOf(int64(s.LockTimeout)) })},
		{"deadlock_priority", engine.Integer, nil},
		{"original_security_id", engine.VarBinary(maxSIDBytes), (*sessionRow).securityID},
		{"database_name", nameType, func(s *sessionRow) engine.Datum { return nameOf(s.Database) }},
		{"host_name", nameType, func(s *sessionRow) engine.Datum { return nameOf(s.Host) }},
		{"client_address", nameType, func(s *sessionRow) engine.Datum { return nameOf(s.ClientAddress) }},
		{"backend_spid", engine.Integer, func(s *sessionRow) engine.Datum { return s.spidUpTo(math.MaxInt32) }},
		{"node", nameType, func(s *sessionRow) engine.Datum { return nameOf(s.node) }},
	},
}

func setting(value func(*Settings) engine.Datum) func(*sessionRow) engine.Datum {
	return func(s *sessionRow) engine.Datum {
		if !s.hasSettings {
			return null
		}
		return value(&s.settings)
	}
}

// sessionID is what @@SPID tells the client. Babelfish's is a process id, which may not fit a smallint.
func (s *sessionState) sessionID() engine.Datum { return s.spidUpTo(math.MaxInt16) }

func (s *sessionState) spidUpTo(limit int) engine.Datum {
	if s.BackendSPID <= 0 || s.BackendSPID > limit {
		return null
	}
	return engine.Int(int64(s.BackendSPID))
}

func (s *sessionRow) securityID() engine.Datum {
	sid := []byte(s.sid)
	if digits, isLiteral := strings.CutPrefix(s.sid, "0x"); isLiteral {
		sid, _ = hex.DecodeString(digits)
	}
	if len(sid) == 0 || len(sid) > maxSIDBytes {
		return null
	}
	return engine.Blob(sid)
}

func (s *sessionRow) ofLastRequest(value engine.Datum) engine.Datum {
	if s.requests == 0 {
		return null
	}
	return value
}

// stillOpen is Fabric's session_end_time for an open session.
var stillOpen = engine.Time(time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC))

// crashed reports whether the session's process died without closing it.
func (s *sessionRow) crashed() bool { return !s.open && s.ended == 0 }

func (s *sessionRow) endTime() engine.Datum {
	switch {
	case s.open:
		return stillOpen
	case s.crashed():
		return timeOf(max(s.started, s.last.last))
	}
	return timeOf(s.ended)
}

func (s *sessionRow) finalStatus() Status {
	if s.crashed() {
		return Killed
	}
	return s.status
}

func (s *sessionRow) add(r storedRequest) {
	if s.requests == 0 || r.submitted > s.last.first {
		s.last, s.error = span{r.submitted, r.submitted + r.elapsed}, r.ending().errorNumber
	}
	s.requests++
	s.elapsed += r.elapsed
}

// sessions lists a session if it is the viewer's own, or if its latest database is one that the viewer oversees.
func (r *reader) sessions() ([]*sessionRow, error) {
	var list []*sessionRow
	seen := map[uuid.UUID]*sessionRow{} // nil for a session that is not listed
	room := r.newSummaryRoom()
	find := func(state *sessionState, node string, open bool) *sessionRow {
		s, known := seen[state.id]
		if known {
			return s
		}
		// A hidden session is remembered too, or an earlier state of it could pass for its latest.
		visible := r.ownsSession(state) || r.overseesDatabase(state.Database)
		if visible && room.spend(rowBytes) {
			s = &sessionRow{sessionState: *state, node: node, open: open}
			list = append(list, s)
			seen[state.id] = s
		} else if !visible && room.spend(keyBytes) {
			seen[state.id] = nil
		}
		return s
	}
	for i := range r.open {
		find(&r.open[i], r.store.opts.Node, true)
	}
	r.includePeers()
	for i := range r.elsewhere {
		find(&r.elsewhere[i].sessionState, r.elsewhere[i].node, true)
	}
	err := r.eachBlock(func(b *block) {
		rows := make([]*sessionRow, len(b.sessions))
		for i := range slices.Backward(rows) {
			rows[i] = find(&b.sessions[i], b.origin.node, false)
		}
		for i := range slices.Backward(b.rows) {
			if s := rows[b.rows[i].session]; s != nil {
				s.add(storedRequest{&b.rows[i], b})
			}
		}
	})
	return slices.DeleteFunc(list, func(s *sessionRow) bool {
		return !s.open && max(s.lastSeen(), s.last.last) < r.retained.first
	}), err
}
