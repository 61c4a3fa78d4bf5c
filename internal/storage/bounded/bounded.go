// Package bounded is a concurrent map that is bounded by weight. It admits by
// frequency, so keys that are never asked for again cannot push out those that are.
package bounded

import "iter"

// Key is a digest.
type Key = [32]byte

// Map holds values of type V, best a pointer.
type Map[V comparable] struct{ store store }

// New returns an empty map. evicted, if set, is told of each key that is removed for room.
func New[V comparable](maxWeight int64, weigh func(V) uint32, evicted func(Key, V)) Map[V] {
	var tell func(Key, any)
	if evicted != nil {
		tell = func(key Key, v any) { evicted(key, v.(V)) }
	}
	return Map[V]{newStore(maxWeight, func(v any) uint32 { return weigh(v.(V)) }, tell)}
}

// Get counts as a use of the key. It returns the zero V for one that is absent.
func (m Map[V]) Get(key Key) V {
	v, _ := m.store.get(key).(V)
	return v
}

// Peek is Get without the use.
func (m Map[V]) Peek(key Key) V {
	v, _ := m.store.peek(key).(V)
	return v
}

// Set adds or replaces a value.
func (m Map[V]) Set(key Key, v V) { m.store.set(key, v) }

// SetIfAbsent returns the value that the key has afterwards.
func (m Map[V]) SetIfAbsent(key Key, v V) V { return m.store.setIfAbsent(key, v).(V) }

// Delete removes the key if it still has this value, and reports whether it did.
func (m Map[V]) Delete(key Key, v V) bool { return m.store.delete(key, v) }

// All yields the keys and values in no order.
func (m Map[V]) All() iter.Seq2[Key, V] {
	return func(yield func(Key, V) bool) {
		for key, v := range m.store.all() {
			if !yield(key, v.(V)) {
				return
			}
		}
	}
}

// Size first evicts what is over the bound.
func (m Map[V]) Size() (keys, weight int64) { return m.store.size() }

// Resize changes the bound.
func (m Map[V]) Resize(maxWeight int64) { m.store.resize(maxWeight) }

// One weighs every value alike, which bounds their number.
func One[V comparable](V) uint32 { return 1 }
