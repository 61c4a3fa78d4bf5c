//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tdscache/tdscache/internal/testrig/cputime"
	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
)

const writesPerSecond = 20

// share makes the database of the sections waits, load and floor, when the first of them runs.
func (b *backend) share() (err error) {
	if b.database != "" {
		return nil
	}
	b.database, b.writer, err = b.newDatabase()
	if err != nil {
		return err
	}
	return b.whileWriting(func() error {
		const warmUp, length = 200 * time.Millisecond, 2 * time.Second
		time.Sleep(warmUp)
		before := cputime.Of(b.process)
		time.Sleep(length)
		b.writesCPU = float64(cputime.Of(b.process)-before) / float64(length)
		return nil
	})
}

// whileBusy runs a measurement on the shared database, while an unrelated table there is written around every proxy.
func (b *backend) whileBusy(measure func() error) error {
	err := b.share()
	if err != nil {
		return err
	}
	return b.whileWriting(measure)
}

func (b *backend) whileWriting(measure func() error) error {
	conn, err := tdstest.Connect(b.near.address, b.admin(b.database))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, stop := context.WithCancel(context.Background())
	var writes errgroup.Group
	writes.Go(func() error {
		for due := time.Tick(time.Second / writesPerSecond); ctx.Err() == nil; <-due {
			_, err := workday.Run(conn, workday.UnrelatedWrite)
			if err != nil {
				return err
			}
		}
		return nil
	})
	b.busy = true
	err = measure()
	b.busy = false
	stop()
	return errors.Join(err, writes.Wait())
}

// connectViewer logs in to the shared database as each of the viewers in turn.
func (b *backend) connectViewer(r route, n int) (*tdstest.Conn, error) {
	login := b.viewers[n%len(b.viewers)]
	login.Database = b.database
	return tdstest.Connect(r.address, login)
}

// cost is CPU time.
type cost struct{ backend, proxy time.Duration }

func (c cost) plus(other cost) cost { return cost{c.backend + other.backend, c.proxy + other.proxy} }

// costOf leaves the unrelated writes out of the backend's time.
func (b *backend) costOf(r route, work func() error) (cost, error) {
	// A proxy checks a fill after its reply, and a session's process ends after its client has gone.
	const settle = 50 * time.Millisecond
	time.Sleep(settle)
	start, before := time.Now(), cost{cputime.Of(b.process), cputime.Of(r.process)}
	err := work()
	time.Sleep(settle)
	used := cost{cputime.Of(b.process) - before.backend, cputime.Of(r.process) - before.proxy}
	if b.busy {
		used.backend = max(0, used.backend-time.Duration(b.writesCPU*float64(time.Since(start))))
	}
	return used, err
}

// cpuCell formats a figure that rests on the backend's CPU time.
func (b *backend) cpuCell(format string, figure float64) string {
	if b.process == 0 {
		return "needs -backend-pid"
	}
	return fmt.Sprintf(format, figure)
}

// costCells gives two cells of a table: the backend's and the proxy's CPU time for one query.
func (b *backend) costCells(c cost, queries int) string {
	each := func(total time.Duration) float64 { return float64(total.Microseconds()) / float64(queries) }
	cells := b.cpuCell("%.1f µs", each(c.backend)) + " |"
	if c.proxy > 0 {
		cells += fmt.Sprintf(" %.1f µs", each(c.proxy))
	}
	return cells
}
