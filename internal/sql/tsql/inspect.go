package tsql

import (
	"reflect"
	"slices"
	"sync"
)

// Inspect calls visit for node and everything beneath it, parents first and
// children in the order of their fields. If visit returns false, that node's
// children are skipped. A nil node is not visited.
//
// Children are found by reflection, so that a new field cannot be forgotten,
// and kept on a list, so that a deep tree cannot overflow the stack.
func Inspect(node Node, visit func(Node) bool) {
	pending := appendNodes(make([]Node, 0, 32), reflect.ValueOf(node))
	for len(pending) > 0 {
		last := len(pending) - 1
		node, pending = pending[last], pending[:last]
		if visit(node) {
			pending = appendChildren(pending, node)
			slices.Reverse(pending[last:])
		}
	}
}

func appendChildren(nodes []Node, parent Node) []Node {
	v := reflect.ValueOf(parent).Elem()
	for _, index := range childFields(v.Type()) {
		nodes = appendNodes(nodes, v.FieldByIndex(index))
	}
	return nodes
}

func appendNodes(nodes []Node, v reflect.Value) []Node {
	switch v.Kind() {
	case reflect.Slice:
		nodes = slices.Grow(nodes, v.Len())
		for i := range v.Len() {
			nodes = appendNodes(nodes, v.Index(i))
		}
	case reflect.Interface:
		return appendNodes(nodes, v.Elem())
	case reflect.Pointer:
		if node, ok := reflect.TypeAssert[Node](v); ok && !v.IsNil() {
			return append(nodes, node)
		}
	}
	return nodes
}

var childFieldsByType sync.Map // reflect.Type to [][]int

// childFields returns the fields of a node type that can hold nodes.
func childFields(t reflect.Type) [][]int {
	if fields, ok := childFieldsByType.Load(t); ok {
		return fields.([][]int)
	}
	var fields [][]int
	for _, field := range reflect.VisibleFields(t) {
		held := field.Type
		if held.Kind() == reflect.Slice {
			held = held.Elem()
		}
		if field.IsExported() && (held.Kind() == reflect.Pointer || held.Kind() == reflect.Interface) {
			fields = append(fields, field.Index)
		}
	}
	childFieldsByType.Store(t, fields)
	return fields
}
