package eligibility

import (
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

var (
	xmlMethods = strings.Fields(tsql.XMLMethods)
	// The methods of hierarchyid, geometry and geography are told apart by case.
	typeMethods   = strings.Fields(tsql.TypeMethods)
	staticMethods = strings.Fields(`GetRoot Parse Point STGeomFromText STPointFromText STLineFromText STPolyFromText STGeomFromWKB
		STPointFromWKB STMPointFromText STMLineFromText STMPolyFromText STGeomCollFromText`)
	typeProperties = strings.Fields("Lat Long STX STY STSrid Z M HasZ HasM")
)

// isMethodCall reports a deterministic method of a built-in type. Those of xml take only literals.
func isMethodCall(name string, args []tsql.Expr) bool {
	if !slices.Contains(xmlMethods, name) {
		return slices.Contains(typeMethods, name)
	}
	wanted := 1
	if name == "value" {
		wanted = 2
	}
	return len(args) == wanted && !slices.ContainsFunc(args, func(e tsql.Expr) bool {
		literal, ok := e.(*tsql.Literal)
		return !ok || !literal.IsString()
	})
}

// columnMethod returns the name of a node that looks like a column's method. The parser cannot tell doc.value(..) from a function in a schema.
func columnMethod(node tsql.Node) (name tsql.ObjectName, looksLikeOne bool) {
	var args []tsql.Expr
	switch n := node.(type) {
	case *tsql.Call:
		name, args = n.Name, n.Args
	case *tsql.TableFunction:
		name, args = n.Name, n.Args
	}
	inSchema := strings.EqualFold(name.Schema, "dbo") || isSystem(name)
	return name, name.Schema != "" && name.Server == "" && isMethodCall(name.Object, args) && !inSchema
}

func mayBeMethod(node tsql.Node) bool {
	_, isMethod := node.(*tsql.Method)
	function, isFunction := node.(*tsql.TableFunction)
	_, ofColumn := columnMethod(node)
	return isMethod || ofColumn || isFunction && function.Receiver != nil
}

// findColumnMethods marks a statement's calls that are methods. In t.doc.value(..), t must be one
// of its sources, or it would be another database.
func (r *reader) findColumnMethods(root tsql.Node) {
	var calls []tsql.Node
	var sources []string
	tsql.Inspect(root, func(node tsql.Node) bool {
		if source, ok := node.(tsql.TableSource); ok {
			sources = append(sources, tsql.ExposedName(source))
		}
		if _, looksLikeOne := columnMethod(node); looksLikeOne {
			calls = append(calls, node)
		}
		return true
	})
	for _, call := range calls {
		name, _ := columnMethod(call)
		if name.Database == "" || slices.ContainsFunc(sources, func(source string) bool { return strings.EqualFold(source, name.Database) }) {
			r.methods[call], r.context.Methods = true, true
			r.allowMethod(name.Object, ifFollowed, call)
		}
	}
}

// allowMethod leaves out Babelfish, where a method is a function that the search path finds.
func (r *reader) allowMethod(name string, w waiver, at tsql.Node) {
	r.allow(Nondeterministic, w, "method "+name, at)
	r.foundOnBabelfish.add(Nondeterministic, never, "method "+name, at.Bounds().Start)
}

// method reads one whose receiver is a variable, an expression or a type.
func (r *reader) method(n *tsql.Method) {
	known := isMethodCall(n.Name, n.Args)
	switch {
	case readsOwnXML(n):
		return
	case n.X == nil:
		builtIn := n.Type.IsBare() && slices.Contains([]string{"hierarchyid", "geometry", "geography"}, strings.ToLower(n.Type.Object))
		known = builtIn && slices.Contains(staticMethods, n.Name)
	case n.Property:
		known = slices.Contains(typeProperties, n.Name)
	}
	if known {
		r.allowMethod(n.Name, ifExtended, n)
	} else {
		r.note(Nondeterministic, "method "+n.Name, n)
	}
}

// readsOwnXML recognizes (SELECT .. FOR XML ..).value(..), the old way to join strings.
func readsOwnXML(m *tsql.Method) bool {
	subquery, ok := tsql.Unparen(m.X).(*tsql.Subquery)
	return ok && subquery.Query.For != nil && subquery.Query.For.Kind == "XML"
}
