package disk

import (
	"container/heap"
	"hash/maphash"
)

// IndexBytes is about the memory that each file takes.
const IndexBytes = 100

// item is what is known of a file without opening it.
type item struct {
	name  Name
	size  int64
	used  int64 // Unix nanoseconds
	saved bool  // the file's own time is used
	at    int32 // in the heap
}

// index finds files by name, and the one with the oldest last access.
type index struct {
	// items is keyed by a hash of the name, a fifth of its size. Of two names that
	// collide, one is left out until a sweep finds its file again.
	items map[uint64]*item
	byUse byUse
	bytes int64
}

var nameSeed = maphash.MakeSeed()

func (n Name) hash() uint64 { return maphash.Comparable(nameSeed, n) }

// find returns nil for a file that is not known.
func (x *index) find(name Name) *item {
	if it := x.items[name.hash()]; it != nil && it.name == name {
		return it
	}
	return nil
}

func (x *index) add(name Name, size, used int64) {
	x.remove(x.items[name.hash()])
	it := &item{name: name, size: size, used: used, saved: true}
	x.items[name.hash()] = it
	x.bytes += size
	heap.Push(&x.byUse, it)
}

func (x *index) remove(it *item) {
	if it != nil {
		delete(x.items, it.name.hash())
		x.bytes -= it.size
		heap.Remove(&x.byUse, int(it.at))
	}
}

// touch reports whether used is later than the access on record.
func (x *index) touch(it *item, used int64) bool {
	if used <= it.used {
		return false
	}
	it.used, it.saved = used, false
	heap.Fix(&x.byUse, int(it.at))
	return true
}

type byUse []*item

func (h byUse) Len() int           { return len(h) }
func (h byUse) Less(i, j int) bool { return h[i].used < h[j].used }

func (h byUse) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].at, h[j].at = int32(i), int32(j)
}

func (h *byUse) Push(it any) {
	it.(*item).at = int32(len(*h))
	*h = append(*h, it.(*item))
}

func (h *byUse) Pop() any {
	last := len(*h) - 1
	(*h)[last], *h = nil, (*h)[:last]
	return nil
}
