package demo

import (
	"hash/maphash"
	"iter"
	"maps"
)

const cowShards = 64

var cowSeed = maphash.MakeSeed()

// cowMap is a map whose copies are independent. A change copies one shard, so
// that building a catalog of 10,000 tables does not copy it 10,000 times.
type cowMap[K comparable, V any] [cowShards]map[K]V

func (m *cowMap[K, V]) shard(key K) *map[K]V {
	return &m[maphash.Comparable(cowSeed, key)%cowShards]
}

func (m *cowMap[K, V]) get(key K) V { return (*m.shard(key))[key] }

func (m *cowMap[K, V]) set(key K, value V) {
	shard := m.shard(key)
	*shard = with(*shard, key, value)
}

func (m *cowMap[K, V]) remove(key K) {
	shard := m.shard(key)
	*shard = without(*shard, key)
}

func (m *cowMap[K, V]) all() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, shard := range m {
			for key, value := range shard {
				if !yield(key, value) {
					return
				}
			}
		}
	}
}

// with returns a copy of m that has one more entry.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	next := make(map[K]V, len(m)+1)
	maps.Copy(next, m)
	next[key] = value
	return next
}

// without returns a copy of m that lacks key.
func without[K comparable, V any](m map[K]V, key K) map[K]V {
	next := maps.Clone(m)
	delete(next, key)
	return next
}

// filtered returns a new slice of the items that keep accepts.
func filtered[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// appended is append that never writes to memory which an older catalog shares.
func appended[T any](items []T, more ...T) []T {
	return append(items[:len(items):len(items)], more...)
}

// first returns the first item that match accepts, or nil.
func first[T any](items []*T, match func(*T) bool) *T {
	for _, item := range items {
		if match(item) {
			return item
		}
	}
	return nil
}

// replaced returns a copy of items with next in the place of old.
func replaced[T any](items []*T, old, next *T) []*T {
	out := make([]*T, len(items))
	for i, item := range items {
		out[i] = item
		if item == old {
			out[i] = next
		}
	}
	return out
}
