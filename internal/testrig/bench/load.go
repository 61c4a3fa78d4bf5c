//go:build linux

package main

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
)

// pool is connections that stay open for a whole measurement.
type pool []*tdstest.Conn

// openPool returns what it has opened even with an error.
func (b *backend) openPool(r route, size int) (p pool, err error) {
	for i := range size {
		conn, err := b.connectViewer(r, i)
		if err != nil {
			return p, err
		}
		p = append(p, conn)
	}
	return p, nil
}

func (p pool) close() {
	for _, conn := range p {
		conn.Close()
	}
}

// clients send one kind of traffic on one route.
type clients struct {
	exchanges []func() error // one for each client; it sends one query
	conns     pool
	hits      atomic.Int64
	// untimed adds up the nanoseconds that the exchanges have spent on something other than their queries.
	untimed atomic.Int64
}

// ask sends a query and counts a hit.
func (c *clients) ask(conn *tdstest.Conn, query string) (hit bool, err error) {
	reply, err := workday.Run(conn, query)
	c.hits.Add(int64(count(workday.IsHit(reply))))
	return workday.IsHit(reply), err
}

// traffic gives the clients their connections and exchanges.
type traffic func(c *clients, r route) error

// result is what clients have done on one route.
type result struct {
	name          string
	queries, hits int
	elapsed       time.Duration
	cost
}

func (r result) rate() float64 { return float64(r.queries) / r.elapsed.Seconds() }

func (r result) backendEach() float64 { return r.backend.Seconds() / float64(r.queries) }

func (r result) plus(other result) result {
	return result{r.name, r.queries + other.queries, r.hits + other.hits, r.elapsed + other.elapsed, r.cost.plus(other.cost)}
}

// drive runs the clients for a time.
func (b *backend) drive(c *clients, r route, length time.Duration) (s score, done result, err error) {
	c.hits.Store(0)
	c.untimed.Store(0)
	used, err := b.costOf(r, func() (err error) {
		s, err = repeat(c.exchanges, length)
		return err
	})
	elapsed := s.elapsed - time.Duration(c.untimed.Load())/time.Duration(len(c.exchanges))
	return s, result{r.name, s.requests, int(c.hits.Load()), elapsed, used}, err
}

// runTraffic leaves out the logins and a warm-up, in which each session gets its first queries behind it.
func (l *lab) runTraffic(t traffic, r route, length time.Duration) (done result, err error) {
	const warmUpQueries = 4
	c := &clients{}
	defer func() { c.conns.close() }()
	err = t(c, r)
	for i := 0; i < warmUpQueries && err == nil; i++ {
		_, err = repeat(c.exchanges, *duration/(8*warmUpQueries))
	}
	if err != nil {
		return done, err
	}
	err = l.profiled(func() (err error) {
		_, done, err = l.backend.drive(c, r, length)
		return err
	})
	return done, errors.Join(err, l.ctx.Err())
}

// load compares traffic through each build with traffic that goes directly.
type load struct {
	title   string
	flags   []string
	traffic traffic
	// reference is what the shares are of, if that is not the same traffic sent directly.
	reference     traffic
	referenceName string
}

// compareLoad runs half of the reference before the proxies and half after them, which cancels a steady drift of the machine and shows its size.
func (l *lab) compareLoad(work load) error {
	b := l.backend
	reference, referenceRoute := work.traffic, b.direct()
	if work.reference != nil {
		reference, referenceRoute.name = work.reference, work.referenceName
	}
	var results []result
	run := func(t traffic, r route, length time.Duration) error {
		done, err := l.runTraffic(t, r, length)
		results = append(results, done)
		return err
	}
	err := b.whileBusy(func() error {
		err := run(reference, referenceRoute, *duration/2)
		if err == nil && work.reference != nil {
			err = run(work.traffic, b.direct(), *duration/2)
		}
		if err == nil {
			err = l.eachProxy(work.flags, func(r route) error { return run(work.traffic, r, *duration) })
		}
		if err != nil {
			return err
		}
		return run(reference, referenceRoute, *duration/2)
	})
	if err != nil {
		return err
	}
	before, after := results[0], results[len(results)-1]
	whole := before.plus(after)
	fmt.Printf("\n%s\n\n| Contender | Per second | Share | Hits | Backend's CPU | Proxy's CPU | Backend's CPU, ratio |\n|---|--:|--:|--:|--:|--:|--:|\n", work.title)
	for _, r := range append([]result{whole}, results[1:len(results)-1]...) {
		fmt.Printf("| %s | %.0f | %.2f | %d of %d | %s | %s |\n", r.name, r.rate(), r.rate()/whole.rate(), r.hits, r.queries,
			b.costCells(r.cost, r.queries), b.cpuCell("%.2f", r.backendEach()/whole.backendEach()))
	}
	fmt.Printf("\nNoise: the first row's second half had %.2f of the rate of its first, and %s of the backend's CPU for a query.\n",
		after.rate()/before.rate(), b.cpuCell("%.2f", after.backendEach()/before.backendEach()))
	return nil
}
