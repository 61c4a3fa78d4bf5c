package catalog

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A probe that is on the network is no load, so each millisecond of a round trip allows one more at once.
	minProbes, maxProbes = 4, 32
	allSlots             = 1 << 16

	// Probes earn one second of the backend's time each second. What one takes beyond cheapProbe
	// counts several times, so cheap ones can run back to back, and slow ones cannot.
	cheapProbe = 5 * time.Millisecond
	slowFactor = 4
	// maxBalance bounds both a burst and a pause, which must end while its requests still wait.
	maxBalance = time.Second
	// crowdMemory keeps the first request after each pause from passing for a lone client's.
	crowdMemory = time.Second
)

// A budget bounds the load that the probes of all databases put on one backend. A lone client
// never waits for it: such a client sends one probe in the place of each of its own queries.
type budget struct {
	slots *semaphore.Weighted

	mu           sync.Mutex
	active       int       // probes that run or wait
	crowdedUntil time.Time // requests have overlapped lately
	paidUntil    time.Time // when the time taken so far will have been earned
}

func newBudget() *budget { return &budget{slots: semaphore.NewWeighted(allSlots)} }

// spend runs a probe when its turn comes. shared says that several requests want this database's
// probes at once. The probe returns the time that it took at the backend.
func (b *budget) spend(ctx context.Context, shared bool, roundTrip time.Duration, probe func() time.Duration) error {
	crowded := b.enter(shared)
	defer b.leave()
	slot := allSlots / min(minProbes+roundTrip.Milliseconds(), maxProbes)
	if err := b.slots.Acquire(ctx, slot); err != nil {
		return err
	}
	defer b.slots.Release(slot)
	if !crowded {
		probe()
		return nil
	}
	if pause := b.debt(); pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	b.charge(probe())
	return nil
}

func (b *budget) enter(shared bool) (crowded bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if shared || b.active > 0 {
		b.crowdedUntil = now.Add(crowdMemory)
	}
	b.active++
	return now.Before(b.crowdedUntil)
}

func (b *budget) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active--
}

func (b *budget) debt() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Until(b.paidUntil)
}

func (b *budget) charge(took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	debt := max(b.paidUntil.Sub(now), -maxBalance) + took + (slowFactor-1)*max(took-cheapProbe, 0)
	b.paidUntil = now.Add(min(debt, maxBalance))
}
