package catalog

import (
	"context"
	"slices"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// A Reach is what a write to some name may change.
type Reach = invalidation.Reach

// WriteReach follows writes to bare object names, in any schema and case, through views,
// synonyms and cascading foreign keys, and calls through the procedures' bodies. The answer has every name, spelled as given.
func (d *Database) WriteReach(ctx context.Context, names []string) (map[string]Reach, error) {
	if len(names) == 0 {
		return map[string]Reach{}, nil
	}
	return with(ctx, d.facts, func(c *conn) (map[string]Reach, error) {
		r, _ := c.askWithSight(ctx, c.finding(names))
		targets := make([][]int64, len(names))
		for range r.rows() {
			i := r.index(len(names))
			targets[i] = append(targets[i], r.int64())
		}
		if err := r.end(); err != nil {
			return nil, err
		}
		g := graph{}
		for level := distinct(slices.Concat(targets...)); len(level) > 0; level = g.unread(level) {
			if err := g.readWrites(c.read(ctx, forIDs(c.writes, level)), level); err != nil {
				return nil, err
			}
			if err := g.followProcedures(ctx, c, level); err != nil {
				return nil, err
			}
		}
		reaches := make(map[string]Reach, len(names))
		for i, name := range names {
			reaches[name] = g.reach(targets[i])
		}
		return reaches, nil
	})
}

func (g graph) readWrites(r *reply, level []int64) error {
	for range r.rows() {
		n := &node{Object: eligibility.Object{ID: r.int64(), Kind: kinds[r.text()]}}
		triggered := r.bool()
		n.Unresolved = triggered || n.Kind == eligibility.Other
		g[n.ID] = n
	}
	g.require(r, level)
	g.readReferences(r)
	return r.end()
}

func (g graph) reach(targets []int64) Reach {
	var reach Reach
	seen := map[int64]bool{}
	for pending := slices.Clone(targets); len(pending) > 0; pending = pending[1:] {
		n := g[pending[0]]
		if n.Unresolved || n.Outside {
			return Reach{Everything: true}
		}
		if !seen[n.ID] {
			seen[n.ID] = true
			pending = append(pending, n.references...)
			if n.Kind == eligibility.Table {
				reach.Tables = append(reach.Tables, n.ID)
			}
		}
	}
	return Reach{Tables: distinct(reach.Tables), Everything: len(targets) == 0}
}

func (d *dialect) finding(names []string) string {
	return expand(d.find, "{names}", numbered(names, "name", tsql.QuoteString))
}
