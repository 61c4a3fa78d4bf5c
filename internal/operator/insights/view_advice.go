package insights

import (
	"cmp"
	"slices"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/sql/engine"
)

// loss is what advice is grouped by.
type loss struct {
	database, rule, subject string
	databaseWide            bool
}

// adviceRow is the backend time spent on the visible requests that missed for one cause.
type adviceRow struct {
	loss
	rank              int
	requests, elapsed int64
	last              int64
	costliest         int64
	example           description // the costliest request's
}

var adviceColumns = columns[*adviceRow]{
	shown: []column[*adviceRow]{
		{"rank", engine.Integer, func(a *adviceRow) engine.Datum { return engine.Int(int64(a.rank)) }},
		{"database_name", nameType, func(a *adviceRow) engine.Datum { return nameOf(a.database) }},
		{"cause", nameType, func(a *adviceRow) engine.Datum { return engine.Text(a.cause()) }},
		{"subject", textType, func(a *adviceRow) engine.Datum { return textOrNull(a.subject) }},
		{"requests", engine.BigInt, func(a *adviceRow) engine.Datum { return engine.Int(a.requests) }},
		{"lost_time_ms", thousandths, func(a *adviceRow) engine.Datum { return engine.Int(a.elapsed) }},
		{"last_seen_time", timeType, func(a *adviceRow) engine.Datum { return timeOf(a.last) }},
		{"advice", textType, func(a *adviceRow) engine.Datum { return engine.Text(a.cure()) }},
		{"query_hash", longNameType, func(a *adviceRow) engine.Datum { return engine.Text(a.example.hash) }},
		{"example_command", textType, func(a *adviceRow) engine.Datum { return engine.Text(a.example.command) }},
	},
}

func (a *adviceRow) add(r storedRequest) {
	if a.requests == 0 || r.elapsed > a.costliest {
		a.costliest, a.example = r.elapsed, *r.description()
	}
	a.requests++
	a.elapsed += r.elapsed
	a.last = max(a.last, r.submitted)
}

func lossOf(r storedRequest) (loss, bool) {
	k := r.ending()
	if k.outcome == Hit || k.refresh || k.status != Succeeded || k.observed == AnswerDiffered {
		return loss{}, false
	}
	rule, known := rulesByName[k.rule]
	if !known || slices.Contains(unavoidable, rule) {
		return loss{}, false
	}
	if slices.Contains(switchedOff, rule) && r.description().kind != "SELECT" {
		return loss{}, false
	}
	l := loss{database: k.database, rule: k.rule, subject: k.subject()}
	switch rule {
	case eligibility.TablesChanged, eligibility.ChangedDuringFill, eligibility.WriterInFlight:
		l.subject, l.databaseWide = cmp.Or(k.tables, k.detail), k.databaseWide
	case eligibility.Evicted, eligibility.CacheFull, eligibility.DatabaseOff, eligibility.ObserveMode:
		l.subject = "" // one cure serves every table
	}
	return l, true
}

func (r *reader) advice() ([]*adviceRow, error) {
	list, err := summarize(r, lossOf, func(request storedRequest) (*adviceRow, int) {
		l, _ := lossOf(request)
		return &adviceRow{loss: l}, len(l.subject) + len(request.description().command)
	})
	slices.SortStableFunc(list, func(a, b *adviceRow) int { return cmp.Compare(b.elapsed, a.elapsed) })
	for i, a := range list {
		a.rank = i + 1
	}
	return list, err
}
