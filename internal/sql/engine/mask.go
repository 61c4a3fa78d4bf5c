package engine

import (
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// As on SQL Server, a mask applies where a value leaves a statement. Conditions, joins and sorting see the real one.

// Mask is a masking function, which hides a value that is not NULL.
type Mask struct{ hide func(Value) Value }

// defaultMask is default(). It also hides whatever is computed from a masked column.
var defaultMask = &Mask{func(v Value) Value {
	switch {
	case v.Type.family() == texts:
		return Value{VarChar(Max), Text("xxxx")}
	case v.Type.sized() || v.Type.Kind == KindGUID:
		return Value{VarBinary(Max), Blob([]byte{0})}
	case v.Type.family() == moments:
		return Value{VarChar(Max), Text("1900-01-01 00:00:00")}
	}
	return Value{Integer, Int(0)}
}}

// ParseMask reads default(), email(), partial(prefix, "padding", suffix) or random(low, high).
func ParseMask(function string) (*Mask, error) {
	e, _ := tsql.ParseExpr(function, tsql.Options{QuotedIdentifierOff: true})
	var name string
	var args []string
	if call, ok := e.(*tsql.Call); ok {
		name, args = call.BuiltIn, mapSlice(call.Args, func(arg tsql.Expr) string { return (&tsql.Option{Value: arg}).Text() })
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(args[i])
		return max(n, 0)
	}
	switch {
	case strings.EqualFold(strings.ReplaceAll(function, " ", ""), "default()"):
		return defaultMask, nil
	case name == "EMAIL" && len(args) == 0:
		return partialMask(1, "XXX@XXXX.com", 0), nil
	case name == "PARTIAL" && len(args) == 3:
		return partialMask(number(0), args[1], number(2)), nil
	case name == "RANDOM" && len(args) == 2 && number(0) <= number(1):
		return &Mask{func(Value) Value { return Value{BigInt, Int(int64(number(0) + rand.IntN(number(1)-number(0)+1)))} }}, nil
	}
	return nil, Errorf(16002, "Invalid data masking function '%s'.", function)
}

func partialMask(prefix int, padding string, suffix int) *Mask {
	return &Mask{func(v Value) Value {
		shown := []rune(v.String())
		if len(shown) <= prefix+suffix {
			return Value{NVarChar(Max), Text(padding)}
		}
		return Value{NVarChar(Max), Text(string(shown[:prefix]) + padding + string(shown[len(shown)-suffix:]))}
	}}
}

// apply returns d as it is for a nil Mask.
func (m *Mask) apply(d Datum, t Type) (Datum, error) {
	if m == nil || d.IsNull() {
		return d, nil
	}
	hidden, err := m.hide(Value{t, d}).Convert(t)
	return hidden.Datum, err
}

func maskOf(list []expr) *Mask {
	for _, e := range list {
		if e.mask != nil {
			return defaultMask
		}
	}
	return nil
}

// traceMask gives e the mask that follows from the masked columns read since c.maskedReads was before.
func (c *compiler) traceMask(e expr, node tsql.Expr, before int) expr {
	_, isColumn := tsql.Unparen(node).(*tsql.ColumnRef)
	if !isColumn && c.maskedReads > before {
		e.mask = defaultMask
	}
	if e.mask != nil {
		c.maskedReads++
	}
	return e
}
