package catalog

import "github.com/tdscache/tdscache/eligibility"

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

func (s size) plus(other size) size {
	add := func(a, b int64) int64 {
		if a == unknownRows || b == unknownRows {
			return unknownRows
		}
		return a + b
	}
	return size{estimate: add(s.estimate, other.estimate), most: add(s.most, other.most), storage: s.storage + " " + other.storage}
}
