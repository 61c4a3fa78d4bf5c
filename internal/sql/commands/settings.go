package commands

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const (
	maxNameLength = 128   // sysname
	maxDatabases  = 32767 // SQL Server's own limit
	// maxTableMarks bounds one database's marks; beyond it they fold into the database's.
	maxTableMarks = 32768
)

// Database is an immutable snapshot of one database's settings. Any change makes
// a new one, so an equal pointer means that nothing has changed.
type Database struct {
	record databaseRecord
}

// untouched stands for every database that was never mentioned.
var untouched = new(Database)

// On reports whether caching is on.
func (d *Database) On() bool { return d.record.On }

// Voided returns when the whole database was last invalidated or turned off, in
// Unix nanoseconds, or zero.
func (d *Database) Voided() int64 { return d.record.Voided }

// TableVoided is Voided for a table, named without its schema in any case. It is
// never earlier than Voided, and it only ever grows.
func (d *Database) TableVoided(table string) int64 {
	if len(d.record.Tables) == 0 {
		return d.record.Voided
	}
	var buffer nameBuffer
	return max(d.record.Voided, d.record.Tables[string(fold(&buffer, table))])
}

// Settings holds, for one backend, which databases have caching on and when they
// were last invalidated. Reads take no lock and allocate nothing.
type Settings struct {
	file      settingsFile
	databases atomic.Pointer[map[string]*Database] // by folded name

	mu       sync.Mutex           // orders changes, and guards last and unshared
	last     int64                // the latest time given out or seen
	unshared map[string]*unshared // by folded name
	now      func() time.Time
}

// OpenSettings reads the backend's settings from the data folder, which it creates if needed.
func OpenSettings(dataDir, backendAddress string) (*Settings, error) {
	s := &Settings{file: newSettingsFile(dataDir, backendAddress), unshared: map[string]*unshared{}, now: time.Now}
	records, err := s.file.read()
	if err != nil {
		return nil, err
	}
	databases := make(map[string]*Database, len(records))
	for _, record := range records {
		databases[foldString(record.Name)] = &Database{record}
		s.last = max(s.last, record.Switched, record.latestMark())
	}
	s.databases.Store(&databases)
	return s, nil
}

// Database returns the current snapshot of a database named in any case. It is never nil.
func (s *Settings) Database(name string) *Database {
	var buffer nameBuffer
	if d := (*s.databases.Load())[string(fold(&buffer, name))]; d != nil {
		return d
	}
	return untouched
}

// Enabled returns the sorted names of the databases that have caching on.
func (s *Settings) Enabled() []string {
	var names []string
	for _, d := range *s.databases.Load() {
		if d.On() {
			names = append(names, d.record.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Set turns caching on or off; off also voids the database. If the change cannot
// be saved, off still holds until the process ends, and on does not take effect.
func (s *Settings) Set(database string, on bool) error {
	return s.change(database, !on, func(r *databaseRecord, now int64) {
		r.Name, r.On, r.Switched = database, on, now
		if !on {
			r.Voided, r.Tables = now, nil
		}
	})
}

// Invalidate voids the tables, or with none the whole database. A table is named as
// in T-SQL, and namesakes in other schemas are voided with it. If the change cannot
// be saved, it still holds until the process ends.
func (s *Settings) Invalidate(database string, tables ...string) error {
	marks := make([]string, 0, len(tables))
	for _, table := range tables {
		// "a.b" may be a table in a schema, or a table's own name as the catalog spells it.
		name, err := tsql.ParseName(table)
		if err == nil {
			marks = append(marks, foldString(name.Object))
		}
		if err := checkName("table", table); err == nil {
			marks = append(marks, foldString(table))
		} else if name.Object == "" {
			return err
		}
	}
	return s.change(database, true, func(r *databaseRecord, now int64) {
		voided := make(map[string]int64, len(r.Tables)+len(marks))
		maps.Copy(voided, r.Tables)
		for _, table := range marks {
			voided[table] = now
		}
		r.Tables = voided
		if len(marks) == 0 || len(voided) > maxTableMarks {
			r.Voided, r.Tables = now, nil
		}
	})
}

func (s *Settings) change(database string, holdsUnsaved bool, apply func(r *databaseRecord, now int64)) error {
	if err := checkName("database", database); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	// The clock may stand still or step back; marks must not.
	s.last = max(s.last+1, s.now().UnixNano())
	before := s.Database(database).record
	record := before
	if record.Name == "" {
		record.Name = database
	}
	apply(&record, s.last)

	databases := maps.Clone(*s.databases.Load())
	databases[foldString(database)] = &Database{record}
	if len(databases) > maxDatabases {
		return fmt.Errorf("settings are kept for at most %d databases", maxDatabases)
	}
	err := s.file.write(databases)
	if err == nil || holdsUnsaved {
		s.databases.Store(&databases)
		s.noteUnshared(before, record, s.last)
	}
	return err
}

func checkName(kind, name string) error {
	if length := utf8.RuneCountInString(name); length == 0 || length > maxNameLength {
		return fmt.Errorf("a %s name has 1 to %d characters, not %d", kind, maxNameLength, length)
	}
	return nil
}

type nameBuffer [maxNameLength * utf8.UTFMax]byte

// fold lowers a name into the buffer. Like SQL Server, it ignores trailing spaces.
func fold(buffer *nameBuffer, name string) []byte {
	folded := buffer[:0]
	for _, r := range name {
		folded = utf8.AppendRune(folded, unicode.ToLower(r))
	}
	return bytes.TrimRight(folded, " ")
}

func foldString(name string) string { return string(fold(new(nameBuffer), name)) }
