//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

const distinctQueries = 100_000

func (l *lab) manyQueries() error { return l.zipf("256MiB") }

// fullCache has room for about half of the results. The rest come from disk.
func (l *lab) fullCache() error { return l.zipf("128MiB") }

func (l *lab) zipf(memory string) error {
	proxy, err := l.cache("--max-staleness", "1s", "--memory-size", memory)
	if err != nil {
		return err
	}
	process := l.latestProcess()
	requests := make([][]byte, distinctQueries)
	for i := range requests {
		requests[i] = batchPackets(fmt.Sprintf(salesUpTo, fmt.Sprintf("%d AND id > %d", i+20, i)))
	}
	// The draws are made beforehand, so that the client does as little as with one query.
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 1, distinctQueries-1)
	draws := make([]uint32, 1<<21)
	for i := range draws {
		draws[i] = uint32(zipf.Uint64())
	}
	var next atomic.Int64
	drawn := func() []byte { return requests[draws[next.Add(1)%int64(len(draws))]] }
	// The fills say nothing of which queries are frequent, so some draws go before the measurement.
	if err := errors.Join(sendAll(proxy, distinctQueries, func(i int64) []byte { return requests[i] }),
		sendAll(proxy, 4*distinctQueries, func(int64) []byte { return drawn() })); err != nil {
		return err
	}
	_, err = l.race("100,000 cached queries of 20 rows, `--max-staleness 1s`, 32 connections", 32,
		contender{"One query", varying(proxy, func() []byte { return requests[0] })},
		contender{"Zipf-distributed", varying(proxy, drawn)})
	if err != nil {
		return err
	}
	counted, err := countersOf(proxy)
	fmt.Printf("\n%d fills and %d hits. The process's memory peaked at %d MB, with --memory-size %s.\n", counted.misses, counted.hits, peakMemory(process)/1e6, memory)
	return err
}

func sendAll(address string, count int64, request func(int64) []byte) error {
	var next atomic.Int64
	return together(address, 8, func(_ int, conn *tdstest.Conn) (err error) {
		for i := next.Add(1) - 1; i < count && err == nil; i = next.Add(1) - 1 {
			if err = conn.Send(tds.Header{Type: tds.PacketBatch}, tds.Packet(request(i)).Payload()); err == nil {
				_, err = conn.ReceiveRaw()
			}
		}
		return err
	})
}

func peakMemory(process int) (bytes int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process))
	if match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status); match != nil {
		kilobytes, _ := strconv.Atoi(string(match[1]))
		bytes = kilobytes * 1024
	}
	return bytes
}

func together(address string, connections int, work func(int, *tdstest.Conn) error) error {
	failures := make([]error, connections)
	var clients sync.WaitGroup
	for i := range connections {
		clients.Go(func() {
			conn, err := tdstest.Connect(address, login)
			if err == nil {
				defer conn.Close()
				err = work(i, conn)
			}
			failures[i] = err
		})
	}
	clients.Wait()
	return errors.Join(failures...)
}

// dashboard has 50 viewers refresh 20 tiles every 2 seconds for 30 seconds, while a load goes around the proxy every 10.
func (l *lab) dashboard() error {
	const viewers, tiles, refresh, load, length = 50, 20, 2 * time.Second, 10 * time.Second, 30 * time.Second
	proxy, err := l.cache()
	if err != nil {
		return err
	}
	loaded := make(chan error, 1)
	go func() {
		var err error
		for n := 1; n < int(length/load) && err == nil; n++ {
			time.Sleep(load)
			_, err = once(l.warehouse, "UPDATE dbo.sales SET quantity = quantity + 1 WHERE id <= 100")
		}
		loaded <- err
	}()
	start := time.Now()
	err = together(proxy, viewers, func(viewer int, conn *tdstest.Conn) error {
		for due := refresh * time.Duration(viewer) / viewers; due < length; due += refresh {
			time.Sleep(due - time.Since(start))
			for tile := range tiles {
				if err := conn.SendBatch(0, fmt.Sprintf("SELECT store_id, SUM(amount) FROM dbo.sales WHERE id <= %d GROUP BY store_id", 2500*(tile+1))); err != nil {
					return err
				}
				if reply, err := conn.Receive(); err != nil || reply.Err() != nil {
					return errors.Join(err, reply.Err())
				}
			}
		}
		return nil
	})
	if err = errors.Join(err, <-loaded); err != nil {
		return err
	}
	counted, err := countersOf(proxy)
	asked := int64(viewers * tiles * length / refresh)
	fmt.Printf("\nDashboard, default freshness: the backend ran %d of %d queries, so %.1f%% were saved. It answered %d probes.\n",
		asked-counted.hits, asked, 100*float64(counted.hits)/float64(asked), counted.probes)
	return err
}
