package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A mention is a name in the body of a routine.
type mention struct {
	in   *node
	name tsql.ObjectName
}

type candidate struct {
	id     int64
	schema string
}

// resolveBodies finds what a level's functions and procedures refer to. Babelfish records no
// dependencies for them, because it resolves their names each time they run.
func (g graph) resolveBodies(ctx context.Context, c *conn, level []int64, shadowed []string) error {
	var mentions []mention
	var names []tsql.ObjectName
	for _, id := range level {
		for _, name := range g[id].mentions(shadowed) {
			if c.holds(name) {
				mentions, names = append(mentions, mention{g[id], name}), append(names, name)
			} else {
				g[id].Outside = true
			}
		}
	}
	candidates, err := c.findCandidates(ctx, names)
	for i, m := range mentions {
		m.in.refer(m.choose(candidates[i]), false)
	}
	return err
}

// holds reports whether a name is surely of this connection's database.
func (c *conn) holds(name tsql.ObjectName) bool {
	same := name.Database == c.database || c.traits.PostgreSQLNames && sameOnBabelfish(name.Database, c.database)
	return name.Server == "" && (name.Database == "" || same)
}

// findCandidates returns, for each name, Babelfish's objects of that name in any schema.
func (c *conn) findCandidates(ctx context.Context, names []tsql.ObjectName) ([][]candidate, error) {
	candidates := make([][]candidate, len(names))
	if len(names) == 0 {
		return candidates, nil
	}
	bare := make([]string, len(names))
	for i, name := range names {
		bare[i] = name.Object
	}
	r := c.read(ctx, c.finding(bare))
	for range r.rows() {
		i := r.index(len(names))
		candidates[i] = append(candidates[i], candidate{id: r.int64(), schema: r.text()})
	}
	return candidates, r.end()
}

// choose returns the one object that the name can mean, or zero. Depending on the rest of its
// statement, a name without a schema is looked up in the routine's schema or in the caller's.
func (m mention) choose(candidates []candidate) int64 {
	schemas := []string{m.in.Schema, "dbo"}
	if m.name.Schema != "" {
		schemas = []string{m.name.Schema}
		candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return !sameOnBabelfish(c.schema, m.name.Schema) })
	}
	if len(candidates) != 1 || !slices.ContainsFunc(schemas, func(s string) bool { return sameOnBabelfish(s, candidates[0].schema) }) {
		return 0
	}
	return candidates[0].id
}

func sameOnBabelfish(a, b string) bool { return tsql.BabelfishName(a) == tsql.BabelfishName(b) }

// mentions lists the lasting objects that a routine's body reads or calls, and notes whether it is bound to its session.
func (n *node) mentions(shadowed []string) []tsql.ObjectName {
	if n.Definition == "" || !n.isRoutine() {
		return nil
	}
	batch := n.parse()
	if batch == nil {
		return nil
	}
	// Double quotes keep the meaning that they had at a session's first call, even past a pool reset.
	n.sessionBound = strings.Contains(n.Definition, `"`)
	var names []tsql.ObjectName
	for _, read := range tsql.Reads(batch) {
		if !sameOnBabelfish(read.Name.Object, read.CTE) {
			names = append(names, read.Name)
		}
	}
	for _, name := range tsql.UsageOf(batch).Calls(shadowed) {
		names = append(names, tsql.ObjectName{Object: name})
	}
	tsql.Inspect(batch, func(part tsql.Node) bool {
		switch part := part.(type) {
		case *tsql.Call:
			if part.BuiltIn == "" {
				names = append(names, part.Name)
			}
		case *tsql.Setting:
			// What the routine calls afterwards is compiled under this setting, and stays so.
			n.sessionBound = n.sessionBound || !tsql.ActsAtRunTime(part.Name)
		case *tsql.Exec:
			names = append(names, part.Procedure)
		}
		return true
	})
	return slices.DeleteFunc(names, func(name tsql.ObjectName) bool { return name.Object == "" || name.IsTemp() })
}
