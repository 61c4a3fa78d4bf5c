package disk

import "testing"

func TestNamesWithOneHashAreNotTakenForEachOther(t *testing.T) {
	x, first, second := index{items: map[uint64]*item{}}, Name{Key: [32]byte{1}}, Name{Key: [32]byte{2}}
	x.add(second, 10, 1)
	x.find(second).name = first // as if first had its hash
	if it := x.find(second); it != nil {
		t.Errorf("found %+v", it)
	}
	if x.add(second, 20, 2); x.bytes != 20 || len(x.items) != 1 || len(x.byUse) != 1 || x.find(second).size != 20 {
		t.Errorf("after the second took its place: %+v", x)
	}
}
