package testbed

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"
)

// Mortal is a proxy that may be killed in a storm. Its readers must succeed for as long as it lives. No write goes through it.
type Mortal struct {
	*Bed
	life atomic.Pointer[Option] // the way to this life of it, or nil between two
}

// NewMortal takes a running proxy.
func NewMortal(bed *Bed) *Mortal {
	m := &Mortal{Bed: bed}
	m.born()
	return m
}

func (m *Mortal) born() {
	asStarted := *m.Proxy
	through := Option(asStarted.Through)
	m.life.Store(&through)
}

// Kill ends the process without warning.
func (m *Mortal) Kill() {
	m.life.Store(nil)
	m.Bed.Kill()
}

// Revive starts it again on its data folder.
func (m *Mortal) Revive(t testing.TB) {
	t.Helper()
	m.Start(t)
	m.born()
}

func (s *tempest) mortalReader(m *Mortal, random *rand.Rand) error {
	for s.goesOn() {
		life := m.life.Load()
		if life == nil {
			time.Sleep(time.Millisecond)
			continue
		}
		if err := s.reader(m.Backend, *life, atMortals, random); m.life.Load() == life {
			return err
		}
	}
	return nil
}

func (s *tempest) goesOn() bool {
	return s.ctx.Err() == nil && (s.reads.Load() < s.Reads || s.writes.Load() < s.Writes || s.disturbing.Load())
}
