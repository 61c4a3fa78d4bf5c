//go:build linux

package main

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
)

const (
	twentyOrders     = "SELECT id, ordered, product_id, store_id, quantity, amount FROM dbo.orders WHERE id <= 20 ORDER BY id"
	floorConnections = 32
)

func (l *lab) hitsWhileBusy() error {
	return l.againstFloor(fmt.Sprintf("Default hits, %d unrelated writes a second", writesPerSecond), l.backend.whileBusy)
}

func (l *lab) hitsWhileQuiet() error {
	return l.againstFloor("Default hits, a quiet database", func(measure func() error) error { return measure() })
}

func (l *lab) hitsUnderBound() error {
	title := fmt.Sprintf("Hits under `--max-staleness 1s`, %d unrelated writes a second", writesPerSecond)
	return l.againstFloor(title, l.backend.whileBusy, "--max-staleness", "1s")
}

// againstFloor keeps its connections between turns, because a real server's logins would take longer than the turns.
func (l *lab) againstFloor(title string, during func(measure func() error) error, flags ...string) error {
	b := l.backend
	routes, hitSize, err := l.floorAndProxies(flags)
	if err != nil {
		return err
	}
	crowds, totals := make([]clients, len(routes)), make([]result, len(routes))
	misses := make([]atomic.Int64, len(routes))
	for i, r := range routes {
		crowds[i].conns, err = b.openPool(r, floorConnections)
		defer crowds[i].conns.close()
		if err != nil {
			return err
		}
		for _, conn := range crowds[i].conns {
			crowds[i].exchanges = append(crowds[i].exchanges, countingMisses(conn, hitSize, &misses[i]))
		}
	}
	var scores []score
	err = during(func() (err error) {
		scores, err = l.takeTurns(len(routes), func(i int) (score, error) {
			// This pays for a session's first query, sees that the reply is no error, and renews the connection's deadline.
			for _, conn := range crowds[i].conns {
				_, err := workday.Run(conn, twentyOrders)
				if err != nil {
					return score{}, err
				}
			}
			s, done, err := b.drive(&crowds[i], routes[i], *turn)
			totals[i] = totals[i].plus(done)
			return s, err
		})
		return err
	})
	if err != nil {
		return err
	}
	fmt.Printf("\n%s: 20 rows (%d bytes), %d connections, on loopback\n\n", title, hitSize, floorConnections)
	fmt.Printf("| Contender | Per second | Share | p99 | Not hits | Backend's CPU | Proxy's CPU |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for i, s := range scores {
		fmt.Printf("| %s | %.0f | %.2f | %d µs | %d of %d | %s |\n", routes[i].name, s.rate, s.share, s.p99.Microseconds(),
			misses[i].Load(), totals[i].queries, b.costCells(totals[i].cost, totals[i].queries))
	}
	return nil
}

// floorAndProxies starts each build, and a floor that sends the first one's hit.
func (l *lab) floorAndProxies(flags []string) (routes []route, hitSize int, err error) {
	b := l.backend
	err = b.share()
	if err != nil {
		return nil, 0, err
	}
	for _, build := range l.builds {
		proxy, err := l.startProxy(build, b.near, b.database, b.writer, flags...)
		if err != nil {
			return nil, 0, err
		}
		routes = append(routes, proxy)
	}
	hit, err := b.awaitHit(routes[0], twentyOrders)
	if err != nil {
		return nil, 0, err
	}
	address, err := l.floor(hit.Raw)
	return append([]route{{"Floor", address, l.latestProcess()}}, routes...), len(hit.Raw), err
}

func (b *backend) awaitHit(r route, query string) (reply tdstest.Reply, err error) {
	const attempts = 20
	conn, err := b.connectViewer(r, 0)
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	for range attempts {
		reply, err = workday.Run(conn, query)
		if err != nil || workday.IsHit(reply) {
			return reply, err
		}
	}
	return reply, errors.New("the query does not hit")
}

// countingMisses does not decode, so that the client costs little. A hit is longer than any other reply, by its message.
func countingMisses(conn *tdstest.Conn, hitSize int, misses *atomic.Int64) func() error {
	request := batchPackets(twentyOrders)
	return func() error {
		size, err := roundTrip(conn, request)
		if size < hitSize {
			misses.Add(1)
		}
		return err
	}
}
