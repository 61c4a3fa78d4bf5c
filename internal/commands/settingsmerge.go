package commands

import (
	"maps"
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
		key, own := foldString(other.Name), s.Database(other.Name).record
		joined := own.join(other).join(s.outbid(key, other))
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
	return merged, s.file.write(databases)
}

// noteUnshared remembers the marks that a change has made, until another copy shows them.
func (s *Settings) noteUnshared(r databaseRecord, now int64) {
	key := foldString(r.Name)
	if s.unshared[key] == nil || r.Voided == now {
		s.unshared[key] = map[string]int64{}
	}
	for name, mark := range r.marks {
		if mark == now {
			s.unshared[key][name] = now
		}
	}
}

// outbid makes again the marks that the other copy has not seen and would hide. A stamp
// holds only the latest mark, so one from a clock that is behind would void nothing elsewhere.
func (s *Settings) outbid(key string, other databaseRecord) databaseRecord {
	again := databaseRecord{Tables: map[string]int64{}}
	theirs, latest := maps.Collect(other.marks), other.latestMark()
	for name, mark := range s.unshared[key] {
		switch {
		case theirs[name] == mark:
			delete(s.unshared[key], name)
		case latest > mark:
			s.last++
			if s.unshared[key][name] = s.last; name == wholeDatabase {
				again.Voided = s.last
			} else {
				again.Tables[name] = s.last
			}
		}
	}
	return again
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
		r.Name, r.On, r.Switched = other.Name, other.On, other.Switched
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
	if r.Tables = tables; len(tables) > maxTableMarks {
		r.Voided, r.Tables = r.latestMark(), nil
	}
	return r
}

func (r databaseRecord) equal(other databaseRecord) bool {
	return r.On == other.On && r.Switched == other.Switched && r.Voided == other.Voided && maps.Equal(r.Tables, other.Tables)
}
