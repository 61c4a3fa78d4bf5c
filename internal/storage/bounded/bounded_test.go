package bounded

import (
	"sync/atomic"
	"testing"
)

func TestWeightIsBoundedAndEvictionsAreTold(t *testing.T) {
	var evictions atomic.Int64
	m := New(1000, func(weight uint32) uint32 { return weight }, func(Key, uint32) { evictions.Add(1) })
	for n := range 200 {
		m.Set(Key{byte(n)}, 10)
	}
	if keys, weight := m.Size(); keys != 100 || weight != 1000 || evictions.Load() != 100 {
		t.Errorf("%d keys of weight %d, after %d evictions", keys, weight, evictions.Load())
	}
}

func TestDeleteSparesAnotherValue(t *testing.T) {
	m := New(10, One[string], nil)
	if m.SetIfAbsent(Key{}, "a") != "a" || m.SetIfAbsent(Key{}, "b") != "a" {
		t.Error("SetIfAbsent replaced a value")
	}
	if m.Delete(Key{}, "b") || m.Peek(Key{}) != "a" {
		t.Error("Delete removed a value that it was not given")
	}
	if !m.Delete(Key{}, "a") || m.Get(Key{}) != "" {
		t.Error("Delete left its value")
	}
}
