//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
)

// slowQuery returns one row more than the default of --max-result-rows.
const slowQuery = "SELECT id AS " + slowMark + " FROM dbo.orders WHERE id <= 10001"

// waitUnstored has all the viewers send slowQuery at once. The first time is shown apart,
// because a proxy cannot know until then that the result will not be stored.
func (l *lab) waitUnstored() error {
	b := l.backend
	fmt.Printf("\n%d users on one slow query whose result is not stored\n\n", len(b.viewers))
	fmt.Printf("| Contender | Longest wait | Times direct | The first time | Backend's CPU | Proxy's CPU |\n|---|--:|--:|--:|--:|--:|\n")
	var direct time.Duration
	measure := func(r route) error {
		viewers, err := b.openPool(r, len(b.viewers))
		defer viewers.close()
		if err != nil {
			return err
		}
		first, err := sendSlowQuery(viewers)
		if err != nil {
			return err
		}
		var later []sample
		used, err := b.costOf(r, func() error {
			return l.profiled(func() (err error) {
				later, err = sampleSlowQuery(viewers)
				return err
			})
		})
		if err != nil {
			return err
		}
		wait := medianWait(later)
		if r == b.direct() {
			direct = wait
		}
		fmt.Printf("| %s | %d ms | %.2f | %.2f | %s |\n", r.name, wait.Milliseconds(),
			float64(wait)/float64(direct), float64(first)/float64(direct), b.costCells(used, len(later)*len(viewers)))
		return nil
	}
	return b.whileBusy(func() error {
		err := measure(b.direct())
		if err != nil {
			return err
		}
		return l.eachProxy(nil, measure)
	})
}

func sampleSlowQuery(viewers pool) (samples []sample, err error) {
	const least = 3
	for start := time.Now(); len(samples) < least || time.Since(start) < *sampling; {
		longest, err := sendSlowQuery(viewers)
		if err != nil {
			return nil, err
		}
		samples = append(samples, sample{wait: longest})
	}
	return samples, nil
}

// sendSlowQuery returns how long the last viewer waited.
func sendSlowQuery(viewers []*tdstest.Conn) (time.Duration, error) {
	var queries errgroup.Group
	start := time.Now()
	for _, viewer := range viewers {
		queries.Go(func() error {
			_, err := workday.Run(viewer, slowQuery)
			if err == nil && time.Since(start) < slowLength {
				return errors.New("the query was not slow: the link must be able to read it, so the backend must not insist on TLS")
			}
			return err
		})
	}
	err := queries.Wait()
	return time.Since(start), err
}
