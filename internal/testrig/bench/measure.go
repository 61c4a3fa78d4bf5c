//go:build linux

package main

import (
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

// score holds medians over the rounds.
type score struct {
	rate        float64
	requests    int // of one turn
	median, p99 time.Duration
	share       float64 // of the first contender's rate in the same round
}

// race lets the contenders take turns, so that a slow spell of the machine hits them all, and prints their scores.
func (l *lab) race(title string, connections int, contenders ...contender) ([]score, error) {
	turns := make([][]score, len(contenders))
	for round := range *rounds {
		for i, c := range contenders {
			s, err := takeTurn(c.dial, connections)
			if err = errors.Join(err, l.ctx.Err()); err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			turns[i] = append(turns[i], s)
			turns[i][round].share = s.rate / turns[0][round].rate
		}
	}
	fmt.Printf("\n%s\n\n| Contender | Per second | Median | p99 | Share |\n|---|--:|--:|--:|--:|\n", title)
	scores := make([]score, len(contenders))
	for i, c := range contenders {
		scores[i] = score{
			rate:   median(turns[i], func(s score) float64 { return s.rate }),
			median: median(turns[i], func(s score) time.Duration { return s.median }),
			p99:    median(turns[i], func(s score) time.Duration { return s.p99 }),
			share:  median(turns[i], func(s score) float64 { return s.share }),
		}
		s := scores[i]
		fmt.Printf("| %s | %.0f | %d µs | %d µs | %.2f |\n", c.name, s.rate, s.median.Microseconds(), s.p99.Microseconds(), s.share)
	}
	return scores, nil
}

func median[T float64 | time.Duration](scores []score, of func(score) T) T {
	values := make([]T, len(scores))
	for i, s := range scores {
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
	latencies, failures := make([][]time.Duration, connections), make([]error, connections)
	var clients sync.WaitGroup
	start := time.Now()
	for i, exchange := range exchanges {
		clients.Go(func() {
			for sent := time.Since(start); sent < *turn && failures[i] == nil; {
				failures[i] = exchange()
				answered := time.Since(start)
				latencies[i], sent = append(latencies[i], answered-sent), answered
			}
		})
	}
	clients.Wait()
	elapsed, all := time.Since(start), slices.Concat(latencies...)
	slices.Sort(all)
	return score{requests: len(all), rate: float64(len(all)) / elapsed.Seconds(), median: all[len(all)/2], p99: all[len(all)*99/100]}, errors.Join(failures...)
}
