package engine

import "github.com/tdscache/tdscache/internal/tsql"

type compiler struct{}
type scope struct{}
type expr struct {
	sql     string
	typ     Type
	notNull bool
}

func compile(Env, tsql.Node, func(*compiler, *scope)) (*Statement, error) {
	return nil, Unsupported("anything yet")
}
func fail(error)                                                    {}
func nodeName(tsql.Node) string                                     { return "" }
func columnNames(int) []string                                      { return nil }
func (*compiler) selectStatement(*scope, *tsql.SelectStatement)     {}
func (*compiler) insert(*scope, *tsql.Insert)                       {}
func (*compiler) update(*scope, *tsql.Update)                       {}
func (*compiler) delete(*scope, *tsql.Delete)                       {}
func (*compiler) insertQuery(*scope, int, []string, int)            {}
func (*compiler) use(*Relation) int                                 { return 0 }
func (*compiler) query(*scope, *tsql.Query) int                     { return 0 }
func (*compiler) selectValue(expr)                                  {}
func (*compiler) scalar(*scope, tsql.Expr) (e expr)                 { return }
func (*compiler) condition(*scope, tsql.Expr) (e expr)              { return }
func (*compiler) variable(*scope, string) (e expr)                  { return }
func (*compiler) convert(expr, Type) (e expr)                       { return }
func (*compiler) assigned(expr, string, expr) (e expr)              { return }
