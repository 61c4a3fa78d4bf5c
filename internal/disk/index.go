package disk

import "container/heap"

// IndexBytes is about the memory that each file takes.
const IndexBytes = 150

// item is what is known of a file without opening it.
type item struct {
	name  Name
	size  int64
	used  int64 // Unix nanoseconds
	saved bool  // the file's own time is used
	at    int   // in the heap
}

// index finds files by name, and the one with the oldest last access.
type index struct {
	items map[Name]*item
	byUse byUse
	bytes int64
}

func (x *index) add(name Name, size, used int64) {
	x.remove(name)
	it := &item{name: name, size: size, used: used, saved: true}
	x.items[name] = it
	x.bytes += size
	heap.Push(&x.byUse, it)
}

func (x *index) remove(name Name) {
	if it := x.items[name]; it != nil {
		delete(x.items, name)
		x.bytes -= it.size
		heap.Remove(&x.byUse, it.at)
	}
}

// touch reports whether used is later than the access on record.
func (x *index) touch(it *item, used int64) bool {
	if used <= it.used {
		return false
	}
	it.used, it.saved = used, false
	heap.Fix(&x.byUse, it.at)
	return true
}

type byUse []*item

func (h byUse) Len() int           { return len(h) }
func (h byUse) Less(i, j int) bool { return h[i].used < h[j].used }

func (h byUse) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].at, h[j].at = i, j
}

func (h *byUse) Push(it any) {
	it.(*item).at = len(*h)
	*h = append(*h, it.(*item))
}

func (h *byUse) Pop() any {
	last := len(*h) - 1
	(*h)[last], *h = nil, (*h)[:last]
	return nil
}
