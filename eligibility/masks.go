package eligibility

import (
	"maps"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A Mask is a column that dynamic data masking hides from some users.
type Mask struct {
	Column string
	// Random says that the column reads differently each time.
	Random bool
}

// mask is one of a closure's.
type mask struct {
	folded, object, name string
	random               bool
}

// A columnSet holds the folded names that some texts may read columns by, each between line feeds.
type columnSet string

const anyColumn columnSet = "*"

func (set columnSet) has(folded string) bool {
	return set == anyColumn || strings.Contains(string(set), "\n"+folded+"\n")
}

func (set columnSet) and(more columnSet) columnSet {
	if set == anyColumn || more == anyColumn {
		return anyColumn
	}
	return set + more
}

func (m mask) isReached(s *Statement, c *Closure) bool {
	return columnSet(s.readable.Value()).has(m.folded) || c.readable.has(m.folded)
}

// readableColumns errs towards too many. COUNT(*) and EXISTS (SELECT * ..) read no value.
func readableColumns(root tsql.Node) columnSet {
	names, unread, all := map[string]bool{}, map[tsql.Expr]bool{}, false
	tsql.Inspect(root, func(node tsql.Node) bool {
		switch n := node.(type) {
		case *tsql.ColumnRef:
			for _, part := range n.Parts {
				names[tsql.FoldName(part)] = true
				all = all || isPseudoColumn(strings.ToLower(part))
			}
		case *tsql.Exists:
			if list, ok := n.Query.Body.(*tsql.Select); ok && len(list.Items) == 1 {
				unread[list.Items[0].Expr] = true
			}
		case *tsql.Call:
			if strings.HasPrefix(n.BuiltIn, "COUNT") && len(n.Args) == 1 {
				unread[n.Args[0]] = true
			}
		case *tsql.Star:
			all = all || !unread[n]
		case *tsql.Pivot:
			all = true
		}
		all = all || mayBeMethod(node) // Its text can name any column, with sql:column.
		return !all
	})
	if all {
		return anyColumn
	}
	return columnSet("\n" + strings.Join(slices.Sorted(maps.Keys(names)), "\n") + "\n")
}
