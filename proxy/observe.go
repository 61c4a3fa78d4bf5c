package proxy

import (
	"bytes"
	"reflect"
	"slices"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/tds"
)

// compare checks a would-be hit against the live answer.
func (f *fill) compare(j *job, cost time.Duration) {
	j.record.Verdict = eligibility.Verdict{Rule: eligibility.ObserveMode}
	if j.record.Status == insights.Canceled {
		return
	}
	f.entry.Hit(j.record.Submitted)
	j.record.Observed, j.record.Saved, j.record.Tables = insights.WouldHaveHit, cost, f.state.TableNames
	if !f.refused && sameAnswer(f.entry.Reply, f.reply, f.dialect, f.query.Ordered()) || f.changedSinceLookup() {
		return
	}
	j.record.Observed, j.record.Saved = insights.AnswerDiffered, 0
	f.server.config.Logger.Warn("a hit would have differed from the backend's answer", "database", f.database.name,
		"tables", f.state.TableNames, "stored_rows", f.entry.Rows, "live_rows", j.record.Rows, "command", j.record.Statement.Command())
}

// changedSinceLookup excuses a difference that a write made after the hit would
// have been sent. One that --max-staleness let through is the operator's to see.
func (f *fill) changedSinceLookup() bool {
	if f.database.caching.MaxStaleness > 0 {
		return false
	}
	after, err := f.database.Tracker.Probe()
	if err != nil {
		return false
	}
	state, err := f.access.Scope.At(after)
	if err != nil {
		return false
	}
	versions, err := f.versionsAt(state, after)
	if err != nil {
		return false
	}
	stamp, _ := f.stampOf(f.server, state, versions)
	return stamp != f.stamp
}

// sameAnswer compares results, counts and output values. Without ORDER BY, rows may come in any order.
func sameAnswer(stored, live []byte, dialect tds.Dialect, ordered bool) bool {
	if bytes.Equal(stored, live) {
		return true
	}
	a, errA := tds.DecodeReply(stored, dialect)
	b, errB := tds.DecodeReply(live, dialect)
	return errA == nil && errB == nil &&
		slices.Equal(a.Dones, b.Dones) && slices.Equal(a.ReturnStatuses, b.ReturnStatuses) && slices.Equal(a.ReturnValues, b.ReturnValues) &&
		slices.EqualFunc(a.Results, b.Results, func(a, b tds.ResultSet) bool {
			if !ordered {
				slices.SortFunc(a.RawRows, bytes.Compare)
				slices.SortFunc(b.RawRows, bytes.Compare)
			}
			return reflect.DeepEqual(a.Columns, b.Columns) && slices.EqualFunc(a.RawRows, b.RawRows, bytes.Equal)
		})
}
