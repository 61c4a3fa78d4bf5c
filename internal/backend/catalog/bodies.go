package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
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
func (g graph) resolveBodies(ctx context.Context, c *conn, level []int64) error {
	var mentions []mention
	var names []string
	for _, id := range level {
		for _, name := range g[id].mentions() {
			if name.Server != "" || name.Database != "" && !strings.EqualFold(name.Database, c.database) {
				g[id].Outside = true
			} else {
				mentions, names = append(mentions, mention{g[id], name}), append(names, name.Object)
			}
		}
	}
	if names == nil {
		return nil
	}
	candidates := make([][]candidate, len(names))
	r := c.read(ctx, c.finding(names))
	for range r.rows() {
		i := r.index(len(names))
		candidates[i] = append(candidates[i], candidate{id: r.int64(), schema: r.text()})
	}
	for i, m := range mentions {
		m.in.refer(m.choose(candidates[i]), false)
	}
	return r.end()
}

// choose returns the one object that the name can mean, or zero. Depending on the rest of its
// statement, a name without a schema is looked up in the routine's schema or in the caller's.
func (m mention) choose(candidates []candidate) int64 {
	schemas := []string{m.in.Schema, "dbo"}
	if m.name.Schema != "" {
		schemas = []string{m.name.Schema}
		candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return !strings.EqualFold(c.schema, m.name.Schema) })
	}
	if len(candidates) != 1 || !slices.ContainsFunc(schemas, func(s string) bool { return strings.EqualFold(s, candidates[0].schema) }) {
		return 0
	}
	return candidates[0].id
}

// mentions lists the lasting objects that a routine's body reads or calls.
func (n *node) mentions() []tsql.ObjectName {
	if n.Definition == "" || n.Kind == eligibility.View || n.Kind == eligibility.Other {
		return nil
	}
	batch, err := tsql.Parse(n.Definition, tsql.Options{QuotedIdentifierOff: !n.QuotedIdentifier})
	if err != nil {
		n.Unresolved = true
		return nil
	}
	var names []tsql.ObjectName
	for _, read := range tsql.Reads(batch) {
		names = append(names, read.Name)
	}
	tsql.Inspect(batch, func(part tsql.Node) bool {
		switch part := part.(type) {
		case *tsql.Call:
			if part.BuiltIn == "" {
				names = append(names, part.Name)
			}
		case *tsql.Exec:
			names = append(names, part.Procedure)
		}
		return true
	})
	return slices.DeleteFunc(names, func(name tsql.ObjectName) bool { return name.Object == "" || name.IsTemp() })
}
