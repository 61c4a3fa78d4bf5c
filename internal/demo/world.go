package demo

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// Ids that SQL Server fixes.
const (
	masterID = 1
	tempdbID = 2

	firstUserDatabaseID = 5

	dboSchemaID         = 1
	informationSchemaID = 3
	sysSchemaID         = 4
)

const collationName = "SQL_Latin1_General_CP1_CI_AS"

// world is one version of everything but the rows: databases, objects,
// principals and grants. Nothing reachable from a published world changes,
// except through *history and *counters. A statement that alters the catalog
// edits a copy, and commit publishes it.
type world struct {
	server    realm
	databases []*database
	created   int // how many databases ever were
	objects   cowMap[int, *object]
	named     cowMap[string, []int] // ids by folded bare name, over all schemas and databases
}

type database struct {
	realm
	id       int
	name     string
	owner    int // a login
	created  time.Time
	fork     string
	family   string
	schemas  []*schema
	policies []int // the ids of its security policies, and of dropped ones
	tracking bool
	history  *history
}

type schema struct {
	id    int
	name  string
	owner int
}

func (s *schema) isSystem() bool { return s.id == sysSchemaID || s.id == informationSchemaID }

func fold(name string) string { return strings.ToLower(strings.TrimRight(name, " ")) }

func sameName(a, b string) bool {
	return strings.EqualFold(strings.TrimRight(a, " "), strings.TrimRight(b, " "))
}

func newWorld(started time.Time) *world {
	return &world{server: newServerRealm(), databases: []*database{
		newDatabase(masterID, "master", saID, started),
		newDatabase(tempdbID, "tempdb", saID, started),
	}}
}

func newDatabase(id int, name string, owner int, created time.Time) *database {
	return &database{
		realm: newDatabaseRealm(owner, id <= tempdbID), id: id, name: name, owner: owner, created: created,
		fork: strings.ToUpper(uuid.NewString()), history: &history{},
		// Ids are never used twice, so only a restarted demo repeats a family, as a restore would.
		family: strings.ToUpper(uuid.NewSHA1(uuid.Nil, []byte(strconv.Itoa(id))).String()),
		schemas: []*schema{
			{dboSchemaID, "dbo", dboID}, {guestID, "guest", guestID},
			{informationSchemaID, "INFORMATION_SCHEMA", informationSchemaID}, {sysSchemaID, "sys", sysSchemaID},
		},
	}
}

func (w *world) database(id int) *database {
	return first(w.databases, func(d *database) bool { return d.id == id })
}

func (w *world) databaseNamed(name string) *database {
	return first(w.databases, func(d *database) bool { return sameName(d.name, name) })
}

// editDatabase replaces a database with a copy that the caller may change.
func (w *world) editDatabase(id int) *database {
	old := w.database(id)
	next := *old
	w.databases = replaced(w.databases, old, &next)
	return &next
}

func (d *database) schema(id int) *schema {
	return first(d.schemas, func(s *schema) bool { return s.id == id })
}

func (d *database) schemaNamed(name string) *schema {
	return first(d.schemas, func(s *schema) bool { return sameName(s.name, name) })
}

// object finds a user's object or a system view.
func (w *world) object(id int) *object {
	if id < 0 {
		return systemObjects.byID[id]
	}
	return w.objects.get(id)
}

func (w *world) objectsNamed(name string) []*object {
	var found []*object
	for _, id := range w.named.get(fold(name)) {
		found = append(found, w.objects.get(id))
	}
	return found
}

func (w *world) objectIn(db *database, in *schema, name string) *object {
	switch {
	case in == nil:
		return nil
	case in.isSystem():
		return systemObjects.byName[systemName{in.id, fold(name)}]
	}
	return first(w.objectsNamed(name), func(o *object) bool { return o.database == db.id && o.schema == in.id })
}

// objectsOf lists a database's objects in order of creation.
func (w *world) objectsOf(database int) []*object {
	var found []*object
	for _, o := range w.objects.all() {
		if o.database == database {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, func(a, b *object) int { return cmp.Compare(a.id, b.id) })
	return found
}

// put adds an object, or replaces the one with its id.
func (w *world) put(o *object) {
	w.remove(o.id)
	w.objects.set(o.id, o)
	w.named.set(fold(o.name), appended(w.named.get(fold(o.name)), o.id))
}

func (w *world) remove(id int) {
	o := w.objects.get(id)
	if o == nil {
		return
	}
	w.objects.remove(id)
	if rest := filtered(w.named.get(fold(o.name)), func(other int) bool { return other != id }); rest != nil {
		w.named.set(fold(o.name), rest)
	} else {
		w.named.remove(fold(o.name))
	}
}

// owner is the principal that owns an object: its schema's owner.
func (w *world) owner(o *object) int {
	if o.database == 0 {
		return o.schema
	}
	return w.database(o.database).schema(o.schema).owner
}

// datetimeStep is more than a datetime's resolution of 1/300 s.
const datetimeStep = 4 * time.Millisecond

// later returns the present, or if need be the first later moment that a datetime can tell from t.
func later(t time.Time) time.Time {
	if now := time.Now().UTC(); now.Sub(t) > datetimeStep {
		return now
	}
	return t.Add(datetimeStep)
}
