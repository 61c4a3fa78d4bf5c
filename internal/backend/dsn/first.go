package dsn

import (
	"context"
	"fmt"
	"time"
)

// first returns the earliest success among the candidates, of which there must be one at least. Each
// starts when one before it has failed or has had its head start, so that a healthy first
// candidate is the only one to be asked. The others' contexts end, and a late success is discarded.
func first[C, T any](ctx context.Context, candidates []C, headStart time.Duration, try func(context.Context, C) (T, error), discard func(T)) (value T, winner C, err error) {
	if len(candidates) == 1 {
		value, err = try(ctx, candidates[0])
		return value, candidates[0], err
	}
	type outcome struct {
		index int
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes, decided := make(chan outcome), make(chan struct{})
	defer close(decided)
	run := func(index int) {
		value, err := try(ctx, candidates[index])
		select {
		case outcomes <- outcome{index, value, err}:
		case <-decided:
			if err == nil {
				discard(value)
			}
		}
	}
	failures := make([]error, len(candidates))
	for started, failed := 0, 0; failed < len(candidates); {
		var overdue <-chan time.Time
		if started < len(candidates) {
			go run(started)
			started++
			overdue = time.After(headStart)
		}
		select {
		case <-overdue:
		case o := <-outcomes:
			if o.err == nil {
				return o.value, candidates[o.index], nil
			}
			failures[o.index] = o.err
			failed++
		}
	}
	return value, winner, inOneLine(failures)
}

// inOneLine is errors.Join for a message that goes to a client or into a log.
func inOneLine(failures []error) error {
	err := failures[0]
	for _, next := range failures[1:] {
		err = fmt.Errorf("%w; %w", err, next)
	}
	return err
}
