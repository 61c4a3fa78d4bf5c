package demo

import (
	"strconv"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
)

// systemView is a catalog view or a management view or function. Its rows are computed whenever it is read.
type systemView struct {
	name string
	// columns is "name type" pairs, separated by commas.
	columns string
	// key is the column that holds an object's id. A query that fixes it, or name, costs no more than those objects.
	key        string
	parameters int
	// check, if set, may refuse the reading.
	check       func(*scan) error
	restricted  bool // reading it takes a grant
	serverState bool // reading it takes VIEW SERVER STATE
	rows        func(*scan)
}

type systemName struct {
	schema int
	name   string
}

var systemObjects struct {
	all    []*object
	byID   map[int]*object
	byName map[systemName]*object
}

// The views refer to systemObjects, so it cannot be initialized from them in its declaration.
func init() {
	systemObjects.byID, systemObjects.byName = map[int]*object{}, map[systemName]*object{}
	register := func(schema int, views []systemView) {
		for _, view := range views {
			o := &object{id: -100 - len(systemObjects.all), schema: schema, name: view.name, kind: kindView, system: &view, columns: view.describe()}
			if view.parameters > 0 {
				o.kind = kindFunction
			}
			systemObjects.all = append(systemObjects.all, o)
			systemObjects.byID[o.id], systemObjects.byName[systemName{schema, fold(o.name)}] = o, o
		}
	}
	for _, views := range [][]systemView{objectViews, emptyViews, securityViews, policyViews, stateViews} {
		register(sysSchemaID, views)
	}
	register(informationSchemaID, informationViews)
}

var systemTypes = map[string]engine.Type{
	"bit": engine.Bit, "tinyint": engine.TinyInt, "smallint": engine.SmallInt, "int": engine.Integer, "bigint": engine.BigInt,
	"name": engine.SysName, "text": engine.NVarChar(4000), "long": engine.NVarChar(engine.Max), "char1": engine.Char(1), "char2": engine.Char(2),
	"datetime": engine.DateTime, "guid": engine.UniqueIdentifier, "sid": engine.VarBinary(85),
}

func (v *systemView) describe() []*column {
	var columns []*column
	for i, declaration := range strings.Split(v.columns, ",") {
		name, kind, _ := strings.Cut(strings.TrimSpace(declaration), " ")
		columns = append(columns, &column{id: i + 1, name: name, typ: systemTypes[kind], nullable: true})
	}
	return columns
}

// scan is one reading of a system view.
type scan struct {
	*rights // the reader's, in the view's database
	session *session
	args    []engine.Datum
	// id and name are the values that the query has fixed for the view's key and name columns, or NULL.
	id, name engine.Datum
	found    [][]engine.Datum
}

func (q *scan) row(values ...engine.Datum) { q.found = append(q.found, values) }

// objects lists the database's objects that the query may be asking about.
func (q *scan) objects() []*object {
	var candidates []*object
	switch {
	case !q.id.IsNull():
		candidates = []*object{q.session.objectByID(int(q.id.Int()))}
	case !q.name.IsNull():
		candidates = q.world.objectsNamed(q.name.Text())
	default:
		return q.world.objectsOf(q.db.id)
	}
	return filtered(candidates, func(o *object) bool { return o != nil && o.database == q.db.id })
}

// each makes the rows of a view from the objects that its reader may see: those of the given kinds, or all.
func each(rows func(*scan, *object), kinds ...objectKind) func(*scan) {
	return func(q *scan) {
		for _, o := range q.objects() {
			if o.isAny(kinds) && (o.temporary() || q.sees(o)) {
				rows(q, o)
			}
		}
	}
}

// Short names for the values in rows.
var (
	null  engine.Datum
	zero  = engine.Int(0)
	one   = engine.Int(1)
	text  = engine.Text
	truth = engine.Bool
)

func number(n int) engine.Datum { return engine.Int(int64(n)) }

// when is value if the condition holds, and otherwise NULL.
func when(condition bool, value engine.Datum) engine.Datum {
	if condition {
		return value
	}
	return null
}

func optional(s string) engine.Datum { return when(s != "", text(s)) }

func either(condition bool, yes, no string) engine.Datum {
	if condition {
		return text(yes)
	}
	return text(no)
}

func datetime(t time.Time) engine.Datum {
	v, err := engine.Value{Type: engine.DateTime2(7), Datum: engine.Time(t)}.Convert(engine.DateTime)
	return when(err == nil, v.Datum)
}

func loginSID(id int) engine.Datum {
	if id == saID {
		return engine.Blob([]byte{1})
	}
	return engine.Blob([]byte("login " + strconv.Itoa(id)))
}
