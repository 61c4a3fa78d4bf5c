package catalog

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
)

func (g graph) readLevel(r *reply, level []int64, traits *Traits) error {
	if slices.Contains(level, NoObject) {
		g[NoObject] = &node{}
	}
	for row := range r.rows() {
		n := readObject(r, row)
		g[n.ID] = n
	}
	g.require(r, level)
	for row := range r.rows() {
		g.subject(r, nil).readColumn(r, row)
	}
	for row := range r.rows() {
		n := g.subject(r, row)
		enabled, _ := r.bool(), r.text() // The text changes with the policy.
		switch n.RowSecurity = n.RowSecurity || enabled; {
		case enabled && traits.postgreSQLPolicies:
			n.readPostgreSQLPolicy(r)
		case enabled:
			n.readPredicate(r)
		}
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
	// This changes when the object is altered. A synonym's ends with its base, after the date and an empty field.
	if _, base, _ := strings.Cut(r.text(), "  "); n.Kind == eligibility.Synonym {
		n.Base = base
	}
	n.Definition, n.QuotedIdentifier, n.ExecuteAs = r.optional().String, r.bool(), r.bool()
	if unfollowable := r.bool(); unfollowable {
		n.Kind = eligibility.Other
	}
	n.Audited = r.bool()
	n.record(row[:len(row)-len(r.row)])
	n.tracked, n.namesake, n.size = r.int() == tracked, r.bool(), readSize(r)
	return n
}

func (n *node) readColumn(r *reply, row Row) {
	name, _ := r.text(), r.text() // The second is the type.
	masked := r.bool()
	n.Masked, n.Encrypted = n.Masked || masked, r.bool() || n.Encrypted
	computed, expression := r.bool(), r.optional()
	if computed && n.Kind == eligibility.Table {
		n.Computed = append(n.Computed, expression.String)
		n.Unresolved = n.Unresolved || !expression.Valid
	}
	if expression.Valid {
		n.computed = append(n.computed, name)
	}
	if masked {
		n.record(row)
	} else {
		n.record(row[:len(row)-len(r.row)]) // The type has already told whether it is a date.
	}
	if isDate := r.bool(); isDate && n.Kind == eligibility.Table {
		n.Dates = append(n.Dates, name)
	}
	if function := r.optional(); masked {
		n.Masks = append(n.Masks, eligibility.Mask{Column: name, Random: !function.Valid || strings.Contains(strings.ToLower(function.String), "random")})
	}
}

// forRules completes the object with what only all of its rows together tell.
func (n *node) forRules() eligibility.Object {
	o := n.Object
	if n.unreadablePolicy {
		o.Predicates = nil
	}
	if o.Masked {
		random := slices.ContainsFunc(o.Masks, func(m eligibility.Mask) bool { return m.Random })
		for _, column := range n.computed {
			o.Masks = append(o.Masks, eligibility.Mask{Column: column, Random: random})
		}
	}
	return o
}

// callerChecked returns the objects on which no ownership chain spares the caller a permission. What a
// policy or a module WITH EXECUTE AS uses is left out: it is read with other rights than the caller's,
// or else the entry belongs to one user and to the rights that it was stored under.
func (g graph) callerChecked(roots []int64) (checked []int64) {
	visited := map[int64]bool{}
	for pending := slices.Clone(roots); len(pending) > 0; pending = pending[1:] {
		n := g[pending[0]]
		if visited[n.ID] || n.ExecuteAs {
			continue
		}
		visited[n.ID], pending = true, append(pending, n.references...)
		for _, to := range n.references {
			if g[to].chain != n.chain {
				checked = append(checked, to)
			}
		}
	}
	return distinct(checked)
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
		ids = slices.Concat(ids, g[id].references, g[id].filters)
	}
	return slices.DeleteFunc(distinct(ids), func(id int64) bool { return g[id] != nil })
}

func distinct(ids []int64) []int64 { return slices.Compact(slices.Sorted(slices.Values(ids))) }

func (g graph) closure(roots []int64, database databaseFacts) *Closure {
	closure := &Closure{Namesakes: slices.ContainsFunc(roots, func(id int64) bool { return g[id].namesake })}
	closure.Code, closure.Marks, closure.ids = g.code(database.shadowed), database.marks, slices.Sorted(maps.Keys(g))
	closure.Code.LabelsSeen = database.labelsSeen
	evidence := []byte(database.settings + strings.Join(database.shadowed, " "))
	for _, id := range closure.ids {
		if id == NoObject {
			continue
		}
		n := g[id]
		closure.Objects = append(closure.Objects, n.forRules())
		closure.Names = append(closure.Names, strings.ToLower(n.Schema+"."+n.Name))
		if n.Kind == eligibility.Table {
			closure.Tables = append(closure.Tables, Table{ID: id, Schema: n.Schema, Name: n.Name, Tracked: n.tracked})
		}
		evidence = fmt.Appendln(append(evidence, n.evidence...), distinct(n.references), n.Outside, n.Unresolved)
	}
	for _, id := range g.callerChecked(roots) {
		closure.CallerChecked = append(closure.CallerChecked, g[id].ref())
	}
	closure.Fingerprint = sha256.Sum256(evidence)
	return closure
}
