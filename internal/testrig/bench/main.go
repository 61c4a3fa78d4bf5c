//go:build linux

// Command bench measures tdscache beside direct connections and its peers:
//
//	go run ./internal/testrig/bench -only 'day|waits|load|floor'
//
// Those sections run on the server in TDSCACHE_TEST_BACKEND, or else on the demo's warehouse.
// The others run on the warehouse only, and some start redis-server, pgpool, PostgreSQL and
// haproxy on loopback. docs/performance.md describes them all.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"
)

var (
	only           = flag.String("only", "", "run the sections whose names match this pattern")
	showings       = flag.Int("showings", 40, "day, extended and refresh: how often the dashboard is shown")
	sampling       = flag.Duration("sampling", time.Second, "waits/*: how long each contender is sampled on each link")
	duration       = flag.Duration("duration", 6*time.Second, "load/*: how long each contender runs")
	rounds         = flag.Int("rounds", 21, "the other sections: turns that each contender gets")
	turn           = flag.Duration("turn", 500*time.Millisecond, "the other sections: length of a turn")
	program        = flag.String("binary", "", "the tdscache to measure (default: build this checkout)")
	baseline       = flag.String("baseline", "", "another tdscache, to measure beside it")
	backendProcess = flag.Int("backend-pid", 0, "the main process of the server in TDSCACHE_TEST_BACKEND, if it is on this machine")
	profileDir     = flag.String("profile", "", "write the proxy's CPU profile of each section to this folder")
	floor          = flag.String("floor", "", "be the floor: serve the reply in this file")
	listen         = flag.String("listen", "", "the floor's address")
)

type section struct {
	name string
	run  func(*lab) error
}

// anyBackend holds the sections that make their own databases, and so can run on a real server.
var anyBackend = []section{
	{"day", (*lab).workingDay},
	{"extended", (*lab).extendedDay},
	{"refresh", (*lab).refreshedDay},
	{"waits/uncached", (*lab).waitUncached},
	{"waits/repeat", (*lab).waitRepeated},
	{"waits/miss/new", (*lab).waitNewQuery},
	{"waits/miss/changed", (*lab).waitChangedTable},
	{"waits/first", (*lab).waitFirstHit},
	{"waits/unstored", (*lab).waitUnstored},
	{"load/uncacheable", (*lab).loadUncacheable},
	{"load/changing", (*lab).loadChanging},
	{"load/connecting", (*lab).loadConnecting},
	{"floor/busy", (*lab).hitsWhileBusy},
	{"floor/quiet", (*lab).hitsWhileQuiet},
	{"floor/bounded", (*lab).hitsUnderBound},
}

var warehouseOnly = []section{
	{"hits/small", (*lab).smallHits},
	{"hits/single", (*lab).singleConnection},
	{"hits/large", (*lab).largeHits},
	{"other/relay", (*lab).relayed},
	{"other/fill", (*lab).fills},
	{"other/zipf", (*lab).manyQueries},
	{"other/full", (*lab).fullCache},
	{"other/analysis", (*lab).analysis},
	{"other/dashboard", (*lab).dashboard},
	{"baseline", (*lab).againstBaseline},
}

// realServer is empty if the benchmark is to start the warehouse.
var realServer = os.Getenv("TDSCACHE_TEST_BACKEND")

func main() {
	flag.Parse()
	err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	if *floor != "" {
		return serveFloor(*listen, *floor)
	}
	if *profileDir != "" && *program != "" {
		return errors.New("-profile needs a build of its own, so leave out -binary")
	}
	if min(*showings, *rounds) < 1 || min(*duration, *turn) <= 0 {
		return errors.New("-showings, -rounds, -duration and -turn must be above zero")
	}
	sections, err := chooseSections()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	l, err := openLab(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()
	for _, s := range sections {
		kept := len(l.processes)
		l.section, l.profiles = s.name, 0
		err := errors.Join(s.run(l), ctx.Err())
		l.stopFrom(kept)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func chooseSections() ([]section, error) {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return nil, err
	}
	offered := anyBackend
	if realServer == "" {
		offered = slices.Concat(anyBackend, warehouseOnly)
	}
	var chosen []section
	var names []string
	for _, s := range offered {
		names = append(names, s.name)
		if wanted.MatchString(s.name) {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-only matches none of %v", names)
	}
	return chosen, nil
}
