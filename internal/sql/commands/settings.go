package commands

import (
	"bytes"
	"errors"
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

// TableVoided is Voided for a table, given one of its tsql.NameKeys. It is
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
	file       settingsFile
	databases  atomic.Pointer[map[string]*Database] // by folded name
	imposition atomic.Pointer[imposition]

	mu       sync.Mutex           // orders changes, and guards the fields below
	unsaved  bool                 // The file lacks a change that holds in memory.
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
	if i := s.imposition.Load(); i != nil {
		return i.show(name, s.stored(name))
	}
	return s.stored(name)
}

// stored is Database without what Impose overrides.
func (s *Settings) stored(name string) *Database {
	var buffer nameBuffer
	if d := (*s.databases.Load())[string(fold(&buffer, name))]; d != nil {
		return d
	}
	return untouched
}

// Enabled returns the sorted names of the databases that are stored as on, whatever Impose says.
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

// Set turns caching on or off; off also voids the database. A change that cannot be saved
// does not take effect, since a restart would undo it. The database's birth, which may be
// empty, is the value by which Reconcile tells it from a later database of the same name.
func (s *Settings) Set(database string, on bool, birth string) error {
	return s.change(database, false, func(r *databaseRecord, now int64) {
		r.Name, r.Birth = database, birth
		r.turn(on, now)
	})
}

func (r *databaseRecord) turn(on bool, now int64) {
	r.On, r.Switched = on, now
	if !on {
		r.Voided, r.Tables = now, nil
	}
}

// Reconcile turns caching off for the databases that have been dropped and made again, and returns
// their names. readBirths gives each database's birth by name. A database that was switched on
// without a birth takes the present one. What cannot be saved holds all the same.
func (s *Settings) Reconcile(readBirths func() (map[string]string, error)) (turnedOff []string, err error) {
	// A database that is made and switched on during the reading must not be judged by it.
	before := *s.databases.Load()
	births, err := readBirths()
	// A server that tells names apart by case can have several databases under one record.
	byRecord := map[string][]string{}
	for name, birth := range births {
		byRecord[foldString(name)] = append(byRecord[foldString(name)], birth)
	}
	for key, d := range before {
		present := byRecord[key]
		if !d.On() || len(present) == 0 || slices.Contains(present, d.record.Birth) {
			continue
		}
		err = errors.Join(err, s.change(d.record.Name, true, func(r *databaseRecord, now int64) {
			switch {
			case r.Switched != d.record.Switched:
			case r.Birth == "":
				r.Birth = present[0]
			case !slices.Contains(present, r.Birth):
				r.turn(false, now)
				turnedOff = append(turnedOff, r.Name)
			}
		}))
	}
	return turnedOff, err
}

// SavePending writes the changes that hold in memory but could not be saved at the time.
func (s *Settings) SavePending() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.unsaved {
		return nil
	}
	err := s.file.write(*s.databases.Load())
	s.unsaved = err != nil
	return err
}

// Invalidate voids the tables, or with none the whole database. A table is named as
// in T-SQL, and namesakes in other schemas are voided with it. If the change cannot
// be saved, it still holds, and SavePending tries again.
func (s *Settings) Invalidate(database string, tables ...string) error {
	marks := make([]string, 0, len(tables))
	for _, table := range tables {
		// "a.b" may be a table in a schema, or a table's own name as the catalog spells it.
		name, err := tsql.ParseName(table)
		if err == nil {
			marks = append(marks, tsql.NameKeys(name.Object)...)
		}
		if err := checkName("table", table); err == nil {
			marks = append(marks, tsql.NameKeys(table)...)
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
	before := s.stored(database).record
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
		s.unsaved = err != nil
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
