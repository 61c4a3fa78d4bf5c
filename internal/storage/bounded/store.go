package bounded

import (
	"iter"

	"github.com/maypok86/otter/v2"
)

// store hides otter's types. The compiler instantiates them anew, for several
// seconds each, in every package that can see one.
type store interface {
	get(Key) any
	peek(Key) any
	set(Key, any)
	setIfAbsent(Key, any) any
	delete(Key, any) bool
	all() iter.Seq2[Key, any]
	size() (keys, weight int64)
	resize(maxWeight int64)
}

type otterStore struct{ cache *otter.Cache[Key, any] }

//go:noinline
func newStore(maxWeight int64, weigh func(any) uint32, evicted func(Key, any)) store {
	options := &otter.Options[Key, any]{MaximumWeight: uint64(maxWeight), Weigher: func(_ Key, v any) uint32 { return weigh(v) }}
	if evicted != nil {
		options.OnAtomicDeletion = func(event otter.DeletionEvent[Key, any]) {
			if event.WasEvicted() {
				evicted(event.Key, event.Value)
			}
		}
	}
	return otterStore{otter.Must(options)}
}

func (s otterStore) get(key Key) any {
	v, _ := s.cache.GetIfPresent(key)
	return v
}

func (s otterStore) peek(key Key) any {
	entry, _ := s.cache.GetEntryQuietly(key)
	return entry.Value
}

func (s otterStore) set(key Key, v any) { s.cache.Set(key, v) }

func (s otterStore) setIfAbsent(key Key, v any) any {
	v, _ = s.cache.SetIfAbsent(key, v)
	return v
}

func (s otterStore) delete(key Key, v any) (deleted bool) {
	s.cache.ComputeIfPresent(key, func(current any) (any, otter.ComputeOp) {
		deleted = current == v
		if deleted {
			return nil, otter.InvalidateOp
		}
		return current, otter.CancelOp
	})
	return deleted
}

func (s otterStore) all() iter.Seq2[Key, any] { return s.cache.All() }

func (s otterStore) size() (keys, weight int64) {
	s.cache.CleanUp()
	return int64(s.cache.EstimatedSize()), int64(s.cache.WeightedSize())
}

func (s otterStore) resize(maxWeight int64) { s.cache.SetMaximum(uint64(maxWeight)) }
