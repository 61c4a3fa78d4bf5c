//go:build linux

// Command bench measures tdscache beside its peers, in one run:
//
//	go run ./internal/testrig/bench
//
// It needs redis-server, pgpool, PostgreSQL and haproxy, and starts them on loopback.
// The section "day" needs none of them, and runs on the server in TDSCACHE_TEST_BACKEND if that is set.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"time"
)

var (
	rounds         = flag.Int("rounds", 21, "turns that each contender gets")
	turn           = flag.Duration("turn", 500*time.Millisecond, "length of a turn")
	only           = flag.String("only", "", "run the sections whose names match this pattern")
	program        = flag.String("binary", "", "the tdscache to measure (default: build this checkout)")
	baseline       = flag.String("baseline", "", "another tdscache, whose CPU time for a hit the section \"baseline\" compares")
	backendProcess = flag.Int("backend-pid", 0, "the process of the server in TDSCACHE_TEST_BACKEND, if it is on this machine")
	floor          = flag.String("floor", "", "be the floor: serve the reply in this file")
	listen         = flag.String("listen", "", "the floor's address")
)

var sections = []struct {
	name string
	run  func(*lab) error
}{
	{"small", (*lab).smallHits},
	{"single", (*lab).singleConnection},
	{"large", (*lab).largeHits},
	{"relay", (*lab).relayed},
	{"fill", (*lab).fills},
	{"zipf", (*lab).manyQueries},
	{"full", (*lab).fullCache},
	{"analysis", (*lab).analysis},
	{"dashboard", (*lab).dashboard},
	{"day", (*lab).workingDay},
	{"baseline", (*lab).againstBaseline},
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	if *floor != "" {
		return serveFloor(*listen, *floor)
	}
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	l, err := openLab(ctx)
	if err != nil {
		return err
	}
	defer l.close()
	for _, section := range sections {
		if !wanted.MatchString(section.name) {
			continue
		}
		kept := len(l.processes)
		if err := section.run(l); err != nil {
			return fmt.Errorf("%s: %w", section.name, err)
		}
		l.stopFrom(kept)
	}
	return nil
}
