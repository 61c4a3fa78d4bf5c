//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// relayed puts both relays before the floor, since a real backend's own time would hide theirs.
func (l *lab) relayed() error {
	for _, work := range []struct{ title, query string }{{"`SELECT 1`", "SELECT 1"}, {"10,000 rows", fmt.Sprintf(salesUpTo, "10000")}} {
		reply, err := once(l.warehouse, work.query)
		if err != nil {
			return err
		}
		s := stage{request: batchPackets(work.query), hit: reply}
		if s.floor, err = l.floor(reply.Raw); err != nil {
			return err
		}
		haproxy, err := l.haproxy(s.floor)
		if err != nil {
			return err
		}
		proxy, err := l.proxy(s.floor)
		if err != nil {
			return err
		}
		if _, err := l.race("Relayed "+work.title+", 32 connections", 32, s.at("HAProxy", haproxy), s.at("tdscache", proxy)); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) fills() error {
	for _, work := range []struct {
		title, query string
		rows         int64
	}{
		{"aggregate over 5,000 rows", "SELECT store_id, SUM(amount) FROM dbo.sales WHERE id > %d AND id <= %d GROUP BY store_id", 5000},
		{"result of 10,000 rows", fmt.Sprintf(salesUpTo, "%[2]d AND id > %[1]d"), 10_000},
	} {
		proxy, err := l.cache()
		if err != nil {
			return err
		}
		var sent atomic.Int64
		neverTheSame := func() []byte {
			first := sent.Add(1)
			return batchPackets(fmt.Sprintf(work.query, first, first+work.rows))
		}
		scores, err := l.race("A new "+work.title+" each time, 1 connection", 1,
			contender{"Direct", varying(l.warehouse, neverTheSame)}, contender{"tdscache, filling", varying(proxy, neverTheSame)})
		if err != nil {
			return err
		}
		counted, err := countersOf(proxy)
		if err != nil {
			return err
		}
		fmt.Printf("\nA fill takes %d µs more (%d fills).\n", (scores[1].median - scores[0].median).Microseconds(), counted.misses)
	}
	return nil
}

// analysis runs in this process: all that the proxy does with a text that it has not seen.
func (l *lab) analysis() error {
	history, err := insights.Open("", insights.Options{})
	if err != nil {
		return err
	}
	defer history.Close()
	memo, seen := request.NewMemo(history, 1<<20), 0
	ofSize := func(size int) dialer {
		const arm = " UNION ALL (SELECT 12345 AS [c1], N'a literal row' AS [c2])"
		text := "SELECT s.id FROM dbo.sales s JOIN ((SELECT 1 AS c1, N'' AS c2)" + strings.Repeat(arm, size/len(arm)) + ") AS k ON k.c1 = s.id"
		return func() (func() error, io.Closer, error) {
			return func() error {
				seen++
				body := tds.AppendText(nil, fmt.Sprint(text, " -- ", seen))
				if names := memo.Lookup(tds.PacketBatch, body, tds.Dialect{}).Calls[0].Text.Query(true).Names(); len(names) != 1 {
					return fmt.Errorf("found the tables %v", names)
				}
				return nil
			}, io.NopCloser(nil), nil
		}
	}
	scores, err := l.race("Analyzing a statement", 1, contender{"100 KB", ofSize(100_000)}, contender{"1 MB", ofSize(1_000_000)})
	if err == nil {
		fmt.Printf("\n1 MB takes %.1f times as long.\n", 1/scores[1].share)
	}
	return err
}
