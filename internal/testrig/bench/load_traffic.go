//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
	"github.com/tdscache/tdscache/tds"
)

func (l *lab) loadUncacheable() error {
	const sessions = 40
	var literal atomic.Int64
	return l.compareLoad(load{
		title: fmt.Sprintf("Uncacheable traffic, %d pooled sessions", sessions),
		traffic: func(c *clients, r route) (err error) {
			c.conns, err = l.backend.openPool(r, sessions)
			for _, conn := range c.conns {
				sent := 0
				c.exchanges = append(c.exchanges, func() error {
					sent++
					err := sendSmallQuery(conn, sent, literal.Add(1))
					if err != nil {
						return err
					}
					reply, err := conn.Receive()
					c.hits.Add(int64(count(workday.IsHit(reply))))
					return errors.Join(err, reply.Err())
				})
			}
			return err
		},
	})
}

// sendSmallQuery plays an application that borrows a connection for four queries on small
// tables. The first carries the pool's reset, and the last has a literal that was never sent before.
func sendSmallQuery(conn *tdstest.Conn, step int, literal int64) error {
	switch step % 4 {
	case 1:
		return conn.SendRPC(tds.StatusReset, tdstest.ExecuteSQL("SELECT category, price FROM dbo.products WHERE id = @id", tdstest.Param("@id", tds.Int(literal%40+1))))
	case 2:
		return conn.SendBatch(0, "SELECT id, region FROM dbo.stores ORDER BY id")
	case 3:
		return conn.SendRPC(0, tdstest.ExecuteSQL("SELECT s.region, p.price FROM dbo.stores s JOIN dbo.products p ON p.id = s.id WHERE s.id = @id",
			tdstest.Param("@id", tds.Int(literal%20+1))))
	}
	return conn.SendBatch(0, fmt.Sprint("SELECT COUNT(*) AS products FROM dbo.products WHERE price < ", literal))
}

// loadChanging gives each client rows of its own, and changes one of them before each of its
// queries. The time of that write is left out of the rate, which it would bring closer to the direct one.
func (l *lab) loadChanging() error {
	const sessions, rowsEach = 4, 200
	b := l.backend
	return l.compareLoad(load{
		title: fmt.Sprintf("Traffic whose table changes before every query, %d sessions", sessions),
		traffic: func(c *clients, r route) (err error) {
			c.conns, err = b.openPool(r, sessions)
			if err != nil {
				return err
			}
			for i, reader := range c.conns[:sessions] {
				writer, err := tdstest.Connect(b.near.address, b.admin(b.database))
				if err != nil {
					return err
				}
				c.conns = append(c.conns, writer)
				first := i*rowsEach + 1
				c.exchanges = append(c.exchanges, func() error {
					start := time.Now()
					_, err := workday.Run(writer, raiseOrder(first))
					if err != nil {
						return err
					}
					c.untimed.Add(int64(time.Since(start)))
					hit, err := c.ask(reader, ordersBetween(first, first+rowsEach-1))
					if hit {
						return errors.New("a hit after a write to the query's own rows, so a stale answer")
					}
					return err
				})
			}
			return nil
		},
	})
}

// loadConnecting plays Superset, whose driver opens a transaction that only the extended rules accept.
func (l *lab) loadConnecting() error {
	const chart = "SELECT TOP 100 store_id AS store_id, SUM(amount) AS revenue FROM dbo.orders GROUP BY store_id ORDER BY store_id"
	return l.compareLoad(load{
		title: "One connection for each query, `--rules extended`", flags: []string{"--rules", "extended"},
		traffic: l.backend.connecting(chart), reference: l.backend.connecting(), referenceName: "Logins and set-up alone",
	})
}

// pymssqlSettings is the first batch of that driver's every connection.
const pymssqlSettings = "SET ARITHABORT ON;SET CONCAT_NULL_YIELDS_NULL ON;SET ANSI_NULLS ON;SET ANSI_NULL_DFLT_ON ON;SET ANSI_PADDING ON;" +
	"SET ANSI_WARNINGS ON;SET ANSI_NULL_DFLT_ON ON;SET CURSOR_CLOSE_ON_COMMIT ON;SET QUOTED_IDENTIFIER ON;SET TEXTSIZE 2147483647;"

// connecting has one client log in as each viewer in turn, and send the queries as pymssql would.
func (b *backend) connecting(queries ...string) traffic {
	return func(c *clients, r route) error {
		batches := slices.Concat([]string{pymssqlSettings, "use [" + b.database + "]", "BEGIN TRAN"}, queries, []string{"ROLLBACK TRAN", "BEGIN TRAN"})
		logins := 0
		c.exchanges = append(c.exchanges, func() error {
			logins++
			conn, err := b.connectViewer(r, logins)
			if err != nil {
				return err
			}
			defer conn.Close()
			for _, batch := range batches {
				_, err := c.ask(conn, batch)
				if err != nil {
					return err
				}
			}
			return nil
		})
		return nil
	}
}
