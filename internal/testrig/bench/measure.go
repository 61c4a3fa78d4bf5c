//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// contender opens connections, each of which sends one request and reads one reply at a time.
type contender struct {
	name string
	dial dialer
}

type dialer func() (exchange func() error, conn io.Closer, err error)

// score is that of one turn, or the medians over the rounds.
type score struct {
	rate        float64
	requests    int           // of one turn
	elapsed     time.Duration // of one turn
	median, p99 time.Duration
	share       float64 // of the first contender's rate in the same round
}

// race lets the contenders take turns, so that a slow spell of the machine hits them all, and prints their scores.
func (l *lab) race(title string, connections int, contenders ...contender) ([]score, error) {
	scores, err := l.takeTurns(len(contenders), func(i int) (score, error) {
		s, err := takeTurn(contenders[i].dial, connections)
		if err != nil {
			return s, fmt.Errorf("%s: %w", contenders[i].name, err)
		}
		return s, nil
	})
	if err != nil {
		return nil, err
	}
	fmt.Printf("\n%s\n\n| Contender | Per second | Median | p99 | Share |\n|---|--:|--:|--:|--:|\n", title)
	for i, s := range scores {
		fmt.Printf("| %s | %.0f | %d µs | %d µs | %.2f |\n", contenders[i].name, s.rate, s.median.Microseconds(), s.p99.Microseconds(), s.share)
	}
	return scores, nil
}

// takeTurns plays the rounds, and returns each contender's medians.
func (l *lab) takeTurns(contenders int, play func(contender int) (score, error)) ([]score, error) {
	turns := make([][]score, contenders)
	err := l.profiled(func() error {
		for round := range *rounds {
			for i := range contenders {
				s, err := play(i)
				if err != nil || l.ctx.Err() != nil {
					return errors.Join(err, l.ctx.Err())
				}
				turns[i] = append(turns[i], s)
				turns[i][round].share = s.rate / turns[0][round].rate
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	scores := make([]score, contenders)
	for i := range scores {
		scores[i] = score{
			rate:   median(turns[i], func(s score) float64 { return s.rate }),
			median: median(turns[i], func(s score) time.Duration { return s.median }),
			p99:    median(turns[i], func(s score) time.Duration { return s.p99 }),
			share:  median(turns[i], func(s score) float64 { return s.share }),
		}
	}
	return scores, nil
}

func median[S any, T cmp.Ordered](samples []S, of func(S) T) T {
	values := make([]T, len(samples))
	for i, s := range samples {
		values[i] = of(s)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func takeTurn(dial dialer, connections int) (score, error) {
	exchanges := make([]func() error, connections)
	for i := range exchanges {
		exchange, conn, err := dial()
		if err != nil {
			return score{}, err
		}
		defer conn.Close()
		exchanges[i] = exchange
	}
	return repeat(exchanges, *turn)
}

// repeat runs the exchanges side by side, each over and over.
func repeat(exchanges []func() error, length time.Duration) (score, error) {
	latencies, failures := make([][]time.Duration, len(exchanges)), make([]error, len(exchanges))
	var clients sync.WaitGroup
	start := time.Now()
	for i, exchange := range exchanges {
		clients.Go(func() {
			for sent := time.Since(start); len(latencies[i]) == 0 || sent < length && failures[i] == nil; {
				failures[i] = exchange()
				answered := time.Since(start)
				latencies[i], sent = append(latencies[i], answered-sent), answered
			}
		})
	}
	clients.Wait()
	elapsed, all := time.Since(start), slices.Concat(latencies...)
	slices.Sort(all)
	return score{
		requests: len(all), elapsed: elapsed, rate: float64(len(all)) / elapsed.Seconds(), median: all[len(all)/2], p99: all[len(all)*99/100],
	}, cmp.Or(failures...)
}
