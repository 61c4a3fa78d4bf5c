package catalog

import (
	"context"
	"slices"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// followProcedures makes each procedure of a level refer to what its body writes or calls. The
// catalog's own dependencies do not tell reading from writing.
func (g graph) followProcedures(ctx context.Context, c *conn, level []int64) error {
	ids := slices.DeleteFunc(slices.Clone(level), func(id int64) bool { return g[id].Kind != eligibility.Procedure })
	if len(ids) == 0 {
		return nil
	}
	described := graph{}
	if err := described.readLevel(c.read(ctx, forIDs(c.objects, ids)), ids, &c.traits); err != nil {
		return err
	}
	var writers []*node
	var names []string
	for _, id := range ids {
		written, known := c.namesWrittenBy(described[id])
		g[id] = &node{Object: eligibility.Object{ID: id, Kind: eligibility.Procedure, Unresolved: !known}}
		for _, name := range written {
			writers, names = append(writers, g[id]), append(names, name.Object)
		}
	}
	if len(names) == 0 {
		return nil
	}
	found := make([]bool, len(names))
	r := c.read(ctx, c.finding(names))
	for range r.rows() {
		i := r.index(len(names))
		found[i] = true
		writers[i].refer(r.int64(), false)
	}
	for i, writer := range writers {
		writer.Unresolved = writer.Unresolved || !found[i]
	}
	return r.end()
}

// namesWrittenBy returns what a procedure writes or calls, and whether its body shows all of that.
func (c *conn) namesWrittenBy(procedure *node) (names []tsql.ObjectName, known bool) {
	batch := procedure.parse()
	if batch == nil || procedure.Kind != eligibility.Procedure || procedure.System {
		return nil, false
	}
	effect := tsql.BodyEffects(batch)
	if effect.Opaque && len(effect.Procedures) == 0 || c.traits.FunctionsWrite && callsUserFunction(batch) {
		return nil, false
	}
	names = slices.Concat(effect.Writes, effect.Procedures)
	if c.traits.PostgreSQLNames {
		names = append(names, effect.BabelfishWrites...)
	}
	if slices.ContainsFunc(names, func(name tsql.ObjectName) bool { return !c.holds(name) }) {
		return nil, false
	}
	return names, true
}

func callsUserFunction(batch *tsql.Batch) (calls bool) {
	tsql.Inspect(batch, func(part tsql.Node) bool {
		switch part := part.(type) {
		case *tsql.Call:
			calls = calls || part.BuiltIn == ""
		case *tsql.TableFunction:
			calls = calls || part.BuiltIn == ""
		}
		return !calls
	})
	return calls
}
