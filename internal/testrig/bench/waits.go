//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
)

// longRoundTrip is that of the second link. The backend's and the proxy's own time is the same on
// both, so the difference between the waits counts the round trips, and only those that the client waits for.
const longRoundTrip = 42 * time.Millisecond

// ordersBetween is cacheable and cheap, so that the proxy's costs are not lost beside the query's.
func ordersBetween(first, last int) string {
	return fmt.Sprintf("SELECT SUM(amount) AS revenue, COUNT(*) AS orders FROM dbo.orders WHERE id >= %d AND id <= %d", first, last)
}

// raiseOrder changes the answer of every ordersBetween that includes the order.
func raiseOrder(id int) string {
	return fmt.Sprint("UPDATE dbo.orders SET amount = amount + 1 WHERE id = ", id)
}

// wait is one kind of request whose round trips are counted.
type wait struct {
	title string
	query func(sample int) string
	// write goes around the proxy before each sample.
	write string
	// reconnect gives each sample a new connection, whose login is not timed.
	reconnect bool
	// again repeats each sample, untimed. A proxy stops storing results that nobody uses, and the sample would then be no fill.
	again bool
}

func always(query string) func(int) string { return func(int) string { return query } }

func (l *lab) waitUncached() error {
	return l.countRoundTrips(wait{
		title: "A query that is never cached (a small table)", query: always("SELECT id, region FROM dbo.stores ORDER BY id"), write: workday.UnrelatedWrite,
	})
}

func (l *lab) waitRepeated() error {
	return l.countRoundTrips(wait{title: "A repeated query", query: always(ordersBetween(1, 200)), write: workday.UnrelatedWrite})
}

func (l *lab) waitNewQuery() error {
	return l.countRoundTrips(wait{
		title: "A miss: a query with new literals", query: func(n int) string { return ordersBetween(n, n+200) }, write: workday.UnrelatedWrite, again: true,
	})
}

func (l *lab) waitChangedTable() error {
	return l.countRoundTrips(wait{title: "A miss: a query whose table has changed", query: always(ordersBetween(1, 200)), write: raiseOrder(1), again: true})
}

func (l *lab) waitFirstHit() error {
	return l.countRoundTrips(wait{
		title: "A new connection's first hit, after its login", query: always(ordersBetween(1, 200)), write: workday.UnrelatedWrite, reconnect: true,
	})
}

func (l *lab) countRoundTrips(w wait) error {
	b := l.backend
	fmt.Printf("\n%s\n\n| Contender | Round trips | Wait over %v | Hits | Hits when sent again | Backend's CPU | Proxy's CPU |\n|---|--:|--:|--:|--:|--:|--:|\n",
		w.title, usualRoundTrip)
	measure := func(r route) error {
		s := &sampler{wait: w, backend: b, route: r}
		defer s.close()
		const warmUps = 3
		_, err := s.take(usualRoundTrip, warmUps, 0)
		if err != nil {
			return err
		}
		return l.profiled(s.printRow)
	}
	return b.whileBusy(func() error {
		err := measure(b.direct())
		if err != nil {
			return err
		}
		return l.eachProxy(nil, measure)
	})
}

// sampler sends one kind of request on one route, one at a time.
type sampler struct {
	wait
	backend *backend
	route   route
	conn    *tdstest.Conn
	sent    int
}

type sample struct {
	wait          time.Duration
	hit, hitAgain bool
}

func medianWait(samples []sample) time.Duration {
	return median(samples, func(s sample) time.Duration { return s.wait })
}

func (s *sampler) printRow() error {
	const least = 3
	var usual []sample
	used, err := s.backend.costOf(s.route, func() (err error) {
		usual, err = s.take(usualRoundTrip, least, *sampling)
		return err
	})
	if err != nil {
		return err
	}
	long, err := s.take(longRoundTrip, least, *sampling)
	if err != nil {
		return err
	}
	var hits, hitsAgain int
	all := append(long, usual...)
	for _, one := range all {
		hits, hitsAgain = hits+count(one.hit), hitsAgain+count(one.hitAgain)
	}
	again := ""
	if s.again {
		again = fmt.Sprint(hitsAgain, " of ", len(all))
	}
	trips := float64(medianWait(long)-medianWait(usual)) / float64(longRoundTrip-usualRoundTrip)
	fmt.Printf("| %s | %.1f | %.1f ms | %d of %d | %s | %s |\n",
		s.route.name, trips, medianWait(usual).Seconds()*1000, hits, len(all), again, s.backend.costCells(used, len(usual)))
	return nil
}

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// take returns at least so many samples, and more while the time lasts.
func (s *sampler) take(roundTrip time.Duration, least int, length time.Duration) (samples []sample, err error) {
	defer s.backend.link.setRoundTrip(usualRoundTrip)
	for start := time.Now(); len(samples) < least || time.Since(start) < length; {
		one, err := s.takeOne(roundTrip)
		if err != nil {
			return nil, err
		}
		samples = append(samples, one)
	}
	return samples, nil
}

func (s *sampler) takeOne(roundTrip time.Duration) (one sample, err error) {
	b := s.backend
	if s.conn == nil || s.reconnect {
		s.close()
		b.link.setRoundTrip(usualRoundTrip) // A login over the long link would take most of the time.
		s.conn, err = b.connectViewer(s.route, 0)
		if err != nil {
			return one, err
		}
	}
	b.link.setRoundTrip(roundTrip)
	_, err = workday.Run(b.writer, s.write)
	if err != nil {
		return one, err
	}
	s.sent++
	query, start := s.query(s.sent), time.Now()
	reply, err := workday.Run(s.conn, query)
	one.wait, one.hit = time.Since(start), workday.IsHit(reply)
	// The client thinks for a moment, so that no sample waits for what a proxy does after the one before.
	think := 2 * roundTrip
	time.Sleep(think)
	if s.again {
		repeated, errAgain := workday.Run(s.conn, query)
		one.hitAgain, err = workday.IsHit(repeated), errors.Join(err, errAgain)
	}
	return one, err
}

func (s *sampler) close() {
	if s.conn != nil {
		s.conn.Close()
	}
}
