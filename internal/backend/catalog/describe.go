package catalog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
)

// A Closure is some objects and everything that they reach. Its lists are in order of id.
type Closure struct {
	Objects []eligibility.Object
	Tables  []Table
	// Fingerprint covers identities, names, owners, definitions, columns and policies, but not
	// rows. It is the same on every node.
	Fingerprint [32]byte
	// Namesakes says that another schema has an object with the name of one that was asked for.
	Namesakes bool
	// CallerChecked holds the objects that they use and on which the caller needs a permission of their own.
	CallerChecked []Ref
	// Names holds "schema.name" in lower case for every object.
	Names []string
	Code  Code
	// Relations is nil unless the database is read for a change stream.
	Relations Relations
	// Marks were read before all of the above. Only DescribeWithMarks sets them.
	Marks *Marks

	ids []int64
}

// NoObject is an id that stands for none. Describing it gives what holds for the whole database.
const NoObject = 0

// ErrNoObject means that an object has been dropped, or is hidden from the monitor.
var ErrNoObject = errors.New("unexpected answer from the backend's catalog: there is no object")

// The grants without which the catalog hides policies and dependencies.
const (
	definitionGrant = "GRANT VIEW DEFINITION TO {user};"
	dependencyGrant = "GRANT SELECT ON sys.sql_expression_dependencies TO {user};"
	denialAdvice    = "revoke each DENY of VIEW DEFINITION or CONTROL that applies to {user}"
)

// The values of a catalog query's tracking column.
const (
	untracked = iota
	trackedUnreadable
	tracked
)

var kinds = map[string]eligibility.Kind{
	"U": eligibility.Table, "V": eligibility.View, "SN": eligibility.Synonym, "IF": eligibility.InlineFunction,
	"FN": eligibility.ScalarFunction, "TF": eligibility.TableFunction, "P": eligibility.Procedure,
}

// A node is one object of a closure that is being read.
type node struct {
	eligibility.Object
	// chain is equal for two objects if using one from the other needs no permission of the caller.
	chain        string
	tracked      bool
	namesake     bool
	sessionBound bool
	size         size
	references   []int64
	evidence     []byte // what the fingerprint covers
	// computed names all of a table's computed columns, which pass a mask on.
	computed []string

	// filters are what the object's security policies use, and settings what they read of PostgreSQL's.
	filters          []int64
	settings         []string
	perUser          bool // See Code.PerUser.
	unreadablePolicy bool
}

func (n *node) ref() Ref { return Ref{ID: n.ID, Schema: n.Schema, Name: n.Name} }

func (n *node) record(values Row) { n.evidence = appendEvidence(n.evidence, values) }

func appendEvidence(evidence []byte, values Row) []byte {
	for _, value := range values {
		evidence = strconv.AppendInt(evidence, int64(len(value.String)), 10)
		evidence = append(append(evidence, ':'), value.String...)
	}
	return append(evidence, '\n')
}

type graph map[int64]*node

// Describe reads the given objects and everything that they use, in one round trip for each level.
// Where statistics do not tell whether a table has rowsWanted rows, it counts that far.
func (d *Database) Describe(ctx context.Context, ids []int64, rowsWanted int64) (*Closure, error) {
	return d.describe(ctx, ids, nil, rowsWanted)
}

func (d *Database) describe(ctx context.Context, ids, marked []int64, rowsWanted int64) (*Closure, error) {
	memory := d.memory.Load()
	return with(ctx, d.facts, func(c *conn) (*Closure, error) {
		var relations Relations
		if d.readsForStream(c) {
			relations = Relations{}
		}
		g, database, err := c.readGraph(ctx, ids, marked, relations)
		if err != nil {
			return nil, err
		}
		for _, n := range g {
			n.Database, n.CaseSensitive = c.database, database.isCaseSensitive()
		}
		var children map[int64]bool
		if c.traits.tablesInherit {
			children = g.addChildrenToSizes()
		}
		for _, n := range g {
			if n.Kind != eligibility.Table || n.System {
				continue
			}
			if children[n.ID] {
				n.Rows = max(n.size.estimate, 0)
				continue
			}
			if n.Rows, err = memory.rows(ctx, c, n.ref(), n.size, rowsWanted); err != nil {
				return nil, err
			}
		}
		closure := g.closure(ids, database)
		closure.Relations = relations
		return closure, nil
	})
}

// databaseFacts are those that change what any query in a database means.
type databaseFacts struct {
	settings string
	shadowed []string // See Code.ShadowedBuiltIns.
	marks    *Marks
	// labelsSeen is Code.LabelsSeen.
	labelsSeen bool
}

func (f databaseFacts) isCaseSensitive() bool {
	return strings.Contains(f.settings, "_CS_") || strings.Contains(f.settings, "_BIN")
}

// readGraph also fills in the relations, unless they are nil.
func (c *conn) readGraph(ctx context.Context, ids, marked []int64, relations Relations) (g graph, database databaseFacts, err error) {
	g = graph{}
	objects := c.objects
	if c.hasLabels() {
		objects = labelsSQL + ";\n" + objects
	}
	if relations != nil {
		objects = relationsSQL + ";\n" + objects
	}
	for level := distinct(ids); len(level) > 0; level = g.unread(level) {
		var r *reply
		if batch := forIDs(objects, level); len(g) == 0 {
			r, database = c.askWithDatabaseFacts(ctx, batch, marked)
		} else {
			r = c.read(ctx, batch)
		}
		if relations != nil {
			readRelations(r, relations)
		}
		var labels map[int64]string
		labels, database.labelsSeen = c.readLabels(r)
		if err := g.readLevel(r, level, &c.traits); err != nil {
			return nil, database, err
		}
		g.recordLabels(labels)
		if err := g.resolvePredicates(ctx, c, level); err != nil {
			return nil, database, err
		}
		if c.traits.bindsAtRunTime {
			if err := g.resolveBodies(ctx, c, level, database.shadowed); err != nil {
				return nil, database, err
			}
		}
	}
	if !c.traits.bindsAtRunTime {
		g.requireShadowsRecorded(database.shadowed)
	}
	return g, database, nil
}

// askWithDatabaseFacts runs a batch after the queries for those facts, and returns its own part of the reply.
func (c *conn) askWithDatabaseFacts(ctx context.Context, batch string, marked []int64) (r *reply, database databaseFacts) {
	batch = c.shadows + ";\n" + batch
	withMarks := len(marked) > 0 && c.marks != ""
	if withMarks {
		batch = forIDs(c.withLabels(c.marks), marked) + ";\n" + batch
	}
	r, database.settings = c.askWithSight(ctx, batch)
	if withMarks {
		database.marks = c.readMarks(r, marked)
	}
	database.shadowed = readShadowedBuiltIns(r)
	return r, database
}

// askWithSight runs a batch, and fails it unless the catalog hides nothing from the monitor. It
// also returns the database's settings that change what a query means.
func (c *conn) askWithSight(ctx context.Context, batch string) (r *reply, settings string) {
	if c.sight == "" {
		return c.read(ctx, batch), ""
	}
	r = ask(ctx, c, c.sight+";\n"+batch)
	granted, denials, settings := r.one().bool(), r.int(), r.text()
	switch {
	case denied(r.err):
		r.err = fmt.Errorf("the monitor cannot see security policies and dependencies: %s (%w)", c.grant(definitionGrant+" "+dependencyGrant), r.err)
	case r.err != nil:
	case !granted:
		r.err = fmt.Errorf("the monitor cannot see security policies: %s", c.grant(definitionGrant))
	case denials > 0:
		r.err = fmt.Errorf("the monitor may not see every security policy: %s", c.grant(denialAdvice))
	}
	return r, settings
}
