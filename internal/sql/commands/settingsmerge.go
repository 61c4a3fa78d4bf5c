package commands

import (
	"maps"
	"math"
)

// wholeDatabase stands for the database's own mark among those of its tables. No table has this name.
const wholeDatabase = ""

// Export returns the settings as their file holds them.
func (s *Settings) Export() []byte { return s.file.encode(*s.databases.Load()) }

// Merged is the outcome of a Merge.
type Merged struct {
	// Voided names the databases that have lost all their results.
	Voided []string
	// Lacking says that the other copy lacks something of these settings.
	Lacking bool
}

// Merge takes whatever is later in another node's Export; nil is an empty one. Copies
// can be merged in any order, and old ones again. What cannot be saved holds all the same.
func (s *Settings) Merge(exported []byte) (Merged, error) {
	var records []databaseRecord
	if exported != nil {
		var err error
		if records, err = decodeSettings("another node's copy of the settings", exported); err != nil {
			return Merged{}, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range records {
		s.last = max(s.last, r.Switched, r.latestMark())
	}
	var merged Merged
	before := *s.databases.Load()
	databases, theirs, changed := maps.Clone(before), map[string]bool{}, false
	for _, other := range records {
		key, own := foldString(other.Name), s.stored(other.Name).record
		joined := own.join(other).join(s.renewMarks(key, other))
		theirs[key] = joined.equal(other)
		if !joined.equal(own) {
			databases[key], changed = &Database{joined}, true
		}
		if joined.Voided > own.Voided {
			merged.Voided = append(merged.Voided, joined.Name)
		}
	}
	for key := range databases {
		merged.Lacking = merged.Lacking || !theirs[key]
	}
	if !changed {
		return merged, nil
	}
	s.databases.Store(&databases)
	err := s.file.write(databases)
	s.unsaved = err != nil
	return merged, err
}

// unshared holds a database's marks that this node has made, until another copy shows them.
type unshared struct {
	marks map[string]int64
	// heard is what this node knew before it made the first of them, and has merged since.
	heard databaseRecord
}

func (s *Settings) noteUnshared(before, after databaseRecord, now int64) {
	key := foldString(after.Name)
	u := s.unshared[key]
	if u == nil || len(u.marks) == 0 {
		u = &unshared{map[string]int64{}, before}
		s.unshared[key] = u
	}
	if after.Voided == now {
		clear(u.marks)
	}
	for name, mark := range after.marks {
		if mark == now {
			u.marks[name] = now
		}
	}
}

// renewMarks gives this node's unshared marks a later time where another node has made marks
// without knowing of them. A stamp holds only the latest mark of its tables, so this can happen:
//
//  1. Node A, whose clock is ahead, marks a table at 100, and then stores a result under 100.
//  2. Node B, which has not heard of that, marks the same table at 90.
//  3. They merge. The latest mark is still 100, so A's result would survive B's invalidation.
//
// B therefore marks the table again, at 101.
func (s *Settings) renewMarks(key string, other databaseRecord) databaseRecord {
	again, u := databaseRecord{Tables: map[string]int64{}}, s.unshared[key]
	if u == nil {
		return again
	}
	theirs, latest, earliestNews := maps.Collect(other.marks), other.latestMark(), u.earliestNews(other)
	u.heard = u.heard.join(other)
	anew := s.last + 1
	for name, mark := range u.marks {
		switch shown := theirs[name] == mark; {
		case earliestNews < mark || !shown && latest > mark:
			if s.last, u.marks[name] = anew, anew; name == wholeDatabase {
				again.Voided = anew
			} else {
				again.Tables[name] = anew
			}
		case shown:
			delete(u.marks, name)
		}
	}
	return again
}

// earliestNews returns the earliest of the other copy's marks that is new to this node, or the end of time.
func (u *unshared) earliestNews(other databaseRecord) int64 {
	earliest := int64(math.MaxInt64)
	for name, mark := range other.marks {
		if mark > max(u.heard.Voided, u.heard.Tables[name]) && mark != u.marks[name] {
			earliest = min(earliest, mark)
		}
	}
	return earliest
}

func (r databaseRecord) marks(yield func(name string, mark int64) bool) {
	if yield(wholeDatabase, r.Voided) {
		maps.All(r.Tables)(yield)
	}
}

func (r databaseRecord) latestMark() (latest int64) {
	for _, mark := range r.marks {
		latest = max(latest, mark)
	}
	return latest
}

// join takes the later of each part. At the same instant, off wins.
func (r databaseRecord) join(other databaseRecord) databaseRecord {
	if r.Name == "" || other.Switched > r.Switched {
		r.Name, r.On, r.Switched, r.Birth = other.Name, other.On, other.Switched, other.Birth
	} else if other.Switched == r.Switched {
		r.On = r.On && other.On
	}
	r.Voided = max(r.Voided, other.Voided)
	tables := map[string]int64{}
	for _, marks := range []map[string]int64{r.Tables, other.Tables} {
		for name, mark := range marks {
			if mark > max(r.Voided, tables[name]) {
				tables[name] = mark
			}
		}
	}
	r.Tables = tables
	if len(tables) > maxTableMarks {
		r.Voided, r.Tables = r.latestMark(), nil
	}
	return r
}

func (r databaseRecord) equal(other databaseRecord) bool {
	return r.On == other.On && r.Switched == other.Switched && r.Voided == other.Voided && maps.Equal(r.Tables, other.Tables)
}
