package insights

import (
	"cmp"
	"slices"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

// adviceRow is the backend time spent on the visible requests that missed for one cause, and have one cure.
type adviceRow struct {
	loss
	cure string
	rank int
	tally
}

var adviceColumns = columns[*adviceRow]{
	shown: []column[*adviceRow]{
		{"rank", engine.Integer, func(a *adviceRow) engine.Datum { return engine.Int(int64(a.rank)) }},
		{"database_name", nameType, func(a *adviceRow) engine.Datum { return nameOf(a.database) }},
		{"cause", nameType, func(a *adviceRow) engine.Datum { return engine.Text(a.cause()) }},
		{"subject", textType, func(a *adviceRow) engine.Datum { return textOrNull(a.subject) }},
		{"requests", engine.BigInt, func(a *adviceRow) engine.Datum { return engine.Int(a.requests) }},
		{"lost_time_ms", thousandths, func(a *adviceRow) engine.Datum { return engine.Int(a.elapsed) }},
		{"last_seen_time", timeType, func(a *adviceRow) engine.Datum { return timeOf(a.seen.last) }},
		{"advice", textType, func(a *adviceRow) engine.Datum { return engine.Text(a.cure) }},
		{"query_hash", longNameType, func(a *adviceRow) engine.Datum { return engine.Text(a.example.hash) }},
		{"example_command", textType, func(a *adviceRow) engine.Datum { return engine.Text(a.example.command) }},
	},
}

func (r *reader) advice() ([]*adviceRow, error) {
	groups, err := r.endings(bearsOnAdvice)
	return r.newAdviser(groups).rank(groups), err
}

// rank leaves out the losses that nothing would cure, and those that have been cured since.
func (a *adviser) rank(groups []*ending) (list []*adviceRow) {
	type key struct {
		loss
		cure string
	}
	rows := map[key]*adviceRow{}
	for _, g := range groups {
		cure := a.advise(g)
		if cure.Text == "" {
			continue
		}
		k := key{g.loss, cure.Text}
		if rows[k] == nil {
			rows[k] = &adviceRow{loss: g.loss, cure: cure.Text}
			list = append(list, rows[k])
		}
		rows[k].merge(&g.tally)
	}
	slices.SortStableFunc(list, func(a, b *adviceRow) int { return cmp.Compare(b.elapsed, a.elapsed) })
	for i, row := range list {
		row.rank = i + 1
	}
	return list
}
