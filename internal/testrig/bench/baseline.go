//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/cputime"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
	"github.com/tdscache/tdscache/tds"
)

// againstBaseline compares the proxy's CPU time for a hit with that of another build, before
// the same warehouse. On a machine that others use too, that is much steadier than a rate.
func (l *lab) againstBaseline() error {
	if *baseline == "" {
		return nil
	}
	small := fmt.Sprintf(salesUpTo, "20")
	pooled, err := pooledPackets(tdstest.ExecuteSQL(fmt.Sprintf(salesUpTo, "@last"), tdstest.Param("@last", tds.Int(20))))
	if err != nil {
		return err
	}
	large := fmt.Sprintf(salesUpTo, "10000")
	fmt.Printf("\nThe proxy's CPU time for a hit\n\n| Hits | Baseline | This build | Ratio | Its quartiles |\n|---|--:|--:|--:|--:|\n")
	for _, work := range []hitWork{
		{"20 rows, `--max-staleness 1s`, 32 connections", "1s", 32, small, batchPackets(small)},
		{"The same, `sp_executesql` with the reset bit", "1s", 32, small, pooled},
		{"20 rows, `--max-staleness 1s`, 1 connection", "1s", 1, small, batchPackets(small)},
		{"20 rows, default, 32 connections", "0", 32, small, batchPackets(small)},
		{"20 rows, default, 1 connection", "0", 1, small, batchPackets(small)},
		{"10,000 rows, `--max-staleness 1s`, 32 connections", "1s", 32, large, batchPackets(large)},
	} {
		kept := len(l.processes)
		if err := l.compareBuilds(work); err != nil {
			return fmt.Errorf("%s: %w", work.title, err)
		}
		l.stopFrom(kept)
	}
	return nil
}

// hitWork is a request to repeat, and a batch that gets the same rows.
type hitWork struct {
	title, maxStaleness string
	connections         int
	query               string
	request             []byte
}

func (l *lab) compareBuilds(work hitWork) error {
	old, err := l.hitCoster(*baseline, work)
	if err != nil {
		return err
	}
	current, err := l.hitCoster(l.tdscache, work)
	if err != nil {
		return err
	}
	var before, after, ratios []float64
	for range *rounds {
		a, errOld := old()
		b, errCurrent := current()
		if err := errors.Join(errOld, errCurrent, l.ctx.Err()); err != nil {
			return err
		}
		before, after, ratios = append(before, a), append(after, b), append(ratios, b/a)
	}
	quartile := func(values []float64, n int) float64 { return slices.Sorted(slices.Values(values))[len(values)*n/4] }
	fmt.Printf("| %s | %.1f µs | %.1f µs | %.2f | %.2f to %.2f |\n", work.title,
		quartile(before, 2), quartile(after, 2), quartile(ratios, 2), quartile(ratios, 1), quartile(ratios, 3))
	return nil
}

// hitCoster starts a proxy, and returns a function that takes one turn on it and gives the microseconds of CPU for a hit.
func (l *lab) hitCoster(binary string, work hitWork) (func() (float64, error), error) {
	address, err := l.serve(binary, backendDSN(l.warehouse), "--max-staleness", work.maxStaleness)
	if err != nil {
		return nil, err
	}
	process := l.latestProcess()
	var hit tdstest.Reply
	for _, batch := range []string{enableCaching, work.query, work.query} {
		if hit, err = once(address, batch); err != nil {
			return nil, err
		}
	}
	if !workday.IsHit(hit) {
		return nil, errors.New("the query does not hit")
	}
	dial := repeating(address, login, work.request, len(hit.Raw))
	return func() (float64, error) {
		var loggedIn time.Duration // The turn begins after the last login, whose cost is left out.
		s, err := takeTurn(func() (func() error, io.Closer, error) {
			exchange, conn, err := dial()
			loggedIn = cputime.Of(process)
			return exchange, conn, err
		}, work.connections)
		return float64((cputime.Of(process) - loggedIn).Microseconds()) / float64(s.requests), err
	}, nil
}
