package tsql

import (
	"reflect"
	"testing"
)

// reachable finds nodes by following every exported field of any kind.
func reachable(v reflect.Value, found map[Node]bool) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if node, ok := reflect.TypeAssert[Node](v); ok && !v.IsNil() {
			found[node] = true
		}
		reachable(v.Elem(), found)
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range v.Seq2() {
			reachable(element, found)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				reachable(v.Field(i), found)
			}
		}
	}
}

func TestInspectMissesNoChild(t *testing.T) {
	for _, text := range lines(understood) {
		batch := mustParse(t, text)
		missed := map[Node]bool{}
		reachable(reflect.ValueOf(batch), missed)
		for _, node := range all[Node](batch) {
			delete(missed, node)
		}
		for node := range missed {
			t.Errorf("%s: missed a %T", text, node)
		}
	}
}

func TestInspectKeepsOrderAndSkips(t *testing.T) {
	got := ""
	Inspect(mustParse(t, "SELECT a + b, (SELECT c) FROM t WHERE d = 1"), func(node Node) bool {
		if column, ok := node.(*ColumnRef); ok {
			got += column.Column()
		}
		_, skip := node.(*Subquery)
		return !skip
	})
	if got != "abd" {
		t.Errorf("visited %s", got)
	}
}
