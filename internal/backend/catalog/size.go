package catalog

import (
	"context"
	"time"
)

const (
	unknownRows = -1
	// countLifetime is how long a count stands in for statistics.
	countLifetime = time.Minute
	// Counting fewer rows than this is quick enough to do every time.
	worthRemembering = 10_000
)

// A size is what statistics say of a table.
type size struct {
	estimate int64  // or unknownRows
	most     int64  // the most rows that its storage could hold, or unknownRows
	storage  string // changes as the table grows
}

func readSize(r *reply) size {
	s := size{estimate: max(r.int64Or(unknownRows), unknownRows), most: r.int64Or(unknownRows), storage: r.text()}
	if s.most != unknownRows {
		s.estimate = min(s.estimate, s.most)
	}
	return s
}

// tells reports whether the estimate is on the right side of wanted. A platform gives a bound
// only where its estimates lag behind writes.
func (s size) tells(wanted int64) bool {
	return s.estimate >= wanted || s.estimate != unknownRows && s.most < wanted
}

// A count is a table's rows, counted as far as limit.
type count struct {
	rows, limit int64
	storage     string
	expires     time.Time
}

func (m *memory) rows(ctx context.Context, q Querier, table Ref, s size, wanted int64) (int64, error) {
	if wanted <= 0 || s.tells(wanted) {
		return s.estimate, nil
	}
	m.mu.Lock()
	last := m.counts[table.ID]
	m.mu.Unlock()
	if last.limit == wanted && time.Now().Before(last.expires) && (last.rows == wanted || last.storage == s.storage) {
		return last.rows, nil
	}
	rows, err := countRows(ctx, q, table, wanted)
	// A table just short of wanted can get there without its storage growing.
	if err != nil || rows < worthRemembering || rows < wanted && rows > wanted*9/10 {
		return rows, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts[table.ID] = count{rows: rows, limit: wanted, storage: s.storage, expires: time.Now().Add(countLifetime)}
	return rows, nil
}

// countRows gives unknownRows for a table that the monitor may not read.
func countRows(ctx context.Context, q Querier, table Ref, limit int64) (int64, error) {
	r := ask(ctx, q, forTable(cappedCountSQL, table.String(), "{limit}", number(limit)))
	return r.one().int64(), r.end()
}
