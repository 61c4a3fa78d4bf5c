package catalog

import (
	"context"
	"maps"
	"slices"

	"github.com/tdscache/tdscache/eligibility"
)

// A query of a partitioned or inherited table reads its children too, so they are its references.
// Queries already leave out a partition that is being detached.
const babelfishChildren = `SELECT CAST(inhparent AS int), CAST(inhrelid AS int), 0
FROM pg_catalog.pg_inherits WHERE inhparent IN ({ids}) AND inhdetachpending = 'false'`

// addChildrenToSizes gives each table the size of all that a query of it reads. It returns the
// children, whose rows need not be counted apart.
func (g graph) addChildrenToSizes() (children map[int64]bool) {
	children = map[int64]bool{}
	summed := map[int64]bool{}
	var sum func(parent *node)
	sum = func(parent *node) {
		if summed[parent.ID] || parent.Kind != eligibility.Table {
			return
		}
		summed[parent.ID] = true
		for _, id := range distinct(parent.references) {
			sum(g[id])
			children[id], parent.size = true, parent.size.plus(g[id].size)
		}
	}
	for _, n := range g {
		sum(n)
	}
	return children
}

// readChildren finds which of the surveyed tables inherit from which, and sizes them as Describe does.
func (s *Survey) readChildren(ctx context.Context, c *conn) error {
	if !c.traits.tablesInherit || len(s.Tables) == 0 {
		return nil
	}
	g := graph{}
	for _, t := range s.Tables {
		g[t.ID] = &node{Object: eligibility.Object{ID: t.ID, Schema: t.Schema, Name: t.Name, Kind: eligibility.Table}, size: t.size}
	}
	r := c.read(ctx, forIDs(babelfishChildren, slices.Sorted(maps.Keys(g))))
	g.readReferences(r)
	for _, n := range g {
		// A child may be a foreign table, or lie outside the database's schemas.
		n.references = slices.DeleteFunc(n.references, func(id int64) bool { return g[id] == nil })
	}
	g.addChildrenToSizes()
	for i := range s.Tables {
		s.Tables[i].size = g[s.Tables[i].ID].size
	}
	s.family = g
	return r.end()
}

// WithChildren returns what a query of a table reads: the table, and its partitions or heirs at any depth.
func (s Survey) WithChildren(table Table) []Table {
	tables := []Table{table}
	if parent := s.family[table.ID]; parent != nil {
		for _, id := range parent.references {
			child := s.family[id]
			tables = append(tables, s.WithChildren(Table{ID: id, Schema: child.Schema, Name: child.Name})...)
		}
	}
	return tables
}

func (s size) plus(other size) size {
	add := func(a, b int64) int64 {
		if a == unknownRows || b == unknownRows {
			return unknownRows
		}
		return a + b
	}
	return size{estimate: add(s.estimate, other.estimate), most: add(s.most, other.most), storage: s.storage + " " + other.storage}
}
