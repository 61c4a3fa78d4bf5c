package scope

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/tdscache/tdscache/invalidation"
)

// maxListedTables bounds the tables remembered in one database, where a job may keep making new ones.
const maxListedTables = 10_000

// TableStatus is what has been seen of a table that queries read. Tokens are read only
// for a query, so a change is seen when the next one asks.
type TableStatus struct {
	invalidation.Table
	Source invalidation.Source
	// Problem says why the table has no source, if so.
	Problem error
	// Note says why it has no narrower source, if there is a reason worth telling.
	Note string
	// Changed is when the table's token was last seen to have moved, or zero.
	Changed time.Time
	// Changes counts the times that it was. Writes between two queries count as one.
	Changes int64
	// Moved is the start of the probe that last showed another token or source, and Busy says that a write was then in flight.
	Moved invalidation.Moment
	Busy  bool

	token string
}

// tableList is for operators. No hit depends on it.
type tableList struct {
	mu              sync.Mutex
	databaseToken   string
	databaseChanged time.Time
	tables          map[string]TableStatus // by name, which outlives a table that is made anew
}

func (l *tableList) noteDatabaseToken(token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.databaseToken != "" && l.databaseToken != token {
		l.databaseChanged = time.Now()
	}
	l.databaseToken = token
}

func (l *tableList) noteChoices(choices []Choice, asOf invalidation.Moment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, choice := range choices {
		name := choice.Table.String()
		before, known := l.tables[name]
		// A full list starts over: what is still in use comes back.
		if l.tables == nil || !known && len(l.tables) >= maxListedTables {
			l.tables = map[string]TableStatus{}
		}
		status := TableStatus{
			Table: choice.Table, Source: choice.Source, Problem: choice.Problem, token: choice.Token, Busy: choice.Busy,
			Changed: before.Changed, Changes: before.Changes, Moved: before.Moved,
		}
		if choice.Problem == nil {
			status.Note = strings.Join(choice.PassedOver, "; ")
		}
		if known && before.Source == status.Source && before.token != status.token {
			status.Changed, status.Changes = time.Now(), status.Changes+1
		}
		if known && (before.Source != status.Source || before.token != status.token) {
			status.Moved = asOf
		}
		l.tables[name] = status
	}
}

// Table returns what has been seen of one table. Written is its last write in the ledger if that
// is its source, which has no token to move, and else zero.
func (d *Database) Table(table invalidation.Table, written invalidation.Moment) TableStatus {
	l, name := &d.tables, table.String()
	l.mu.Lock()
	defer l.mu.Unlock()
	status, known := l.tables[name]
	if known && written > status.Moved {
		status.Moved, status.Changes = written, status.Changes+1
		l.tables[name] = status
	}
	return status
}

// noteDistrust shows at once. A table gets its next source when a query asks for it.
func (l *tableList) noteDistrust(source invalidation.Source, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, status := range l.tables {
		if status.Source == source {
			l.tables[name] = TableStatus{Table: status.Table, Problem: errors.New(message), Changed: status.Changed}
		}
	}
}

// Tables lists the tables that queries have read, in no order.
func (d *Database) Tables() []TableStatus {
	l := &d.tables
	l.mu.Lock()
	defer l.mu.Unlock()
	list := make([]TableStatus, 0, len(l.tables))
	for _, status := range l.tables {
		if status.Source == invalidation.Log {
			status.Changed = l.databaseChanged
		}
		list = append(list, status)
	}
	return list
}
