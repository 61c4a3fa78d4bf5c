package catalog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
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
		var children map[int64]bool
		if c.traits.tablesInherit {
			children = g.addChildrenToSizes()
		}
		for _, n := range g {
			n.Database = c.database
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
}

// readGraph also fills in the relations, unless they are nil.
func (c *conn) readGraph(ctx context.Context, ids, marked []int64, relations Relations) (g graph, database databaseFacts, err error) {
	g = graph{}
	objects := c.objects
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
		if err := g.readLevel(r, level); err != nil {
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
		batch = forIDs(c.marks, marked) + ";\n" + batch
	}
	r, database.settings = c.askWithSight(ctx, batch)
	if withMarks {
		database.marks = readMarks(r, marked)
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

func (g graph) readLevel(r *reply, level []int64) error {
	for row := range r.rows() {
		n := readObject(r, row)
		g[n.ID] = n
	}
	g.require(r, level)
	for row := range r.rows() {
		g.subject(r, row).readColumn(r)
	}
	for row := range r.rows() {
		n := g.subject(r, row)
		n.RowSecurity = r.bool() || n.RowSecurity
	}
	g.readReferences(r)
	return r.end()
}

func (g graph) require(r *reply, level []int64) {
	for _, id := range level {
		if g[id] == nil && r.err == nil {
			r.err = fmt.Errorf("%w %d", ErrNoObject, id)
		}
	}
}

func (g graph) readReferences(r *reply) {
	for range r.rows() {
		n := g.subject(r, nil)
		n.refer(r.int64Or(0), r.bool())
	}
}

// subject reads which object a row is about, and adds the row to its evidence.
func (g graph) subject(r *reply, row Row) *node {
	n := g[r.int64()]
	if n == nil {
		r.fail("a row is about an unknown object")
		return &node{}
	}
	if row != nil {
		n.record(row)
	}
	return n
}

func readObject(r *reply, row Row) *node {
	n := &node{}
	n.ID, n.Schema, n.Name = r.int64(), r.text(), r.text()
	n.Kind, n.chain, n.System = kinds[r.text()], r.text(), r.bool()
	r.text() // changes when the object is altered
	n.Definition, n.QuotedIdentifier, n.ExecuteAs = r.optional().String, r.bool(), r.bool()
	if unfollowable := r.bool(); unfollowable {
		n.Kind = eligibility.Other
	}
	n.Audited = r.bool()
	n.record(row[:len(row)-len(r.row)])
	n.tracked, n.namesake, n.size = r.int() == tracked, r.bool(), readSize(r)
	return n
}

func (n *node) readColumn(r *reply) {
	_, _ = r.text(), r.text() // name and type
	n.Masked = r.bool() || n.Masked
	n.Encrypted = r.bool() || n.Encrypted
	if computed, expression := r.bool(), r.optional(); computed && n.Kind == eligibility.Table {
		n.Computed = append(n.Computed, expression.String)
		n.Unresolved = n.Unresolved || !expression.Valid
	}
}

// refer notes a reference to an object, whose id is zero if it could not be resolved.
func (n *node) refer(id int64, outside bool) {
	switch {
	case n.System: // refused whatever it reads
	case outside:
		n.Outside = true
	case id == 0:
		n.Unresolved = true
	case id != n.ID:
		n.references = append(n.references, id)
	}
}

// unread returns the objects that a level refers to and that have not been read.
func (g graph) unread(level []int64) []int64 {
	var ids []int64
	for _, id := range level {
		ids = append(ids, g[id].references...)
	}
	return slices.DeleteFunc(distinct(ids), func(id int64) bool { return g[id] != nil })
}

func distinct(ids []int64) []int64 { return slices.Compact(slices.Sorted(slices.Values(ids))) }

func (g graph) closure(roots []int64, database databaseFacts) *Closure {
	closure := &Closure{Namesakes: slices.ContainsFunc(roots, func(id int64) bool { return g[id].namesake })}
	closure.Code, closure.Marks, closure.ids = g.code(database.shadowed), database.marks, slices.Sorted(maps.Keys(g))
	evidence := []byte(database.settings + strings.Join(database.shadowed, " "))
	var checked []int64
	for _, id := range closure.ids {
		n := g[id]
		closure.Objects = append(closure.Objects, n.Object)
		closure.Names = append(closure.Names, strings.ToLower(n.Schema+"."+n.Name))
		if n.Kind == eligibility.Table {
			closure.Tables = append(closure.Tables, Table{ID: id, Schema: n.Schema, Name: n.Name, Tracked: n.tracked})
		}
		evidence = fmt.Appendln(append(evidence, n.evidence...), distinct(n.references), n.Outside, n.Unresolved)
		for _, to := range n.references {
			if g[to].chain != n.chain {
				checked = append(checked, to)
			}
		}
	}
	for _, id := range distinct(checked) {
		closure.CallerChecked = append(closure.CallerChecked, g[id].ref())
	}
	closure.Fingerprint = sha256.Sum256(evidence)
	return closure
}
