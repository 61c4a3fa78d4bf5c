//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/workday"
)

// build is a tdscache to measure.
type build struct {
	name, path string
	// tableSources is false for a release that has no --change-stream. It does not prove the counters by itself either.
	tableSources bool
}

func (l *lab) findBuilds() error {
	l.tdscache = *program
	if l.tdscache == "" {
		l.tdscache = filepath.Join(l.dir, "tdscache")
		args := []string{"build", "-o", l.tdscache}
		if *profileDir != "" {
			args = append(args, "-tags", "benchprofile")
		}
		err := finish(exec.CommandContext(l.ctx, "go", append(args, "github.com/tdscache/tdscache/cmd/tdscache")...))
		if err != nil {
			return err
		}
	}
	l.builds = []build{{name: "tdscache", path: l.tdscache}}
	if *baseline != "" {
		l.builds = append(l.builds, build{name: "Baseline", path: *baseline})
	}
	for i, b := range l.builds {
		help, err := exec.CommandContext(l.ctx, b.path, "serve", "--help").Output()
		if err != nil {
			return fmt.Errorf("%s: %w", b.path, err)
		}
		l.builds[i].tableSources = bytes.Contains(help, []byte("--change-stream"))
	}
	return nil
}

// route is where a contender's clients connect.
type route struct {
	name, address string
	process       int // the proxy's, or zero for a direct connection
}

func (b *backend) direct() route { return route{name: "Direct", address: b.far.address} }

// startProxy returns once caching is on and the proxy follows each table by itself.
func (l *lab) startProxy(build build, server endpoints, database string, writer *tdstest.Conn, flags ...string) (route, error) {
	const startWithin = 20 * time.Second
	b := l.backend
	if build.tableSources && server.stream != "" {
		flags = append([]string{"--change-stream", server.stream}, flags...)
	}
	address, err := l.serve(build.path, b.monitorDSN(server.address, database), flags...)
	if err != nil {
		return route{}, err
	}
	proxy := route{build.name, address, l.latestProcess()}
	admin, err := tdstest.Connect(address, b.admin(database))
	if err != nil {
		return proxy, err
	}
	defer admin.Close()
	_, err = workday.Run(admin, enableCaching)
	if err != nil || !build.tableSources {
		return proxy, err
	}
	ready, err := workday.AwaitTableSources(writer, admin, startWithin)
	if err == nil && !ready {
		fmt.Printf("\nAfter %v, %s still keeps no result across an unrelated write.\n", startWithin, build.name)
	}
	return proxy, err
}

// eachProxy measures each build, behind the link. Only one runs at a time, and none outside this call,
// so that what a proxy asks of the backend in the background counts against it alone.
func (l *lab) eachProxy(flags []string, measure func(route) error) error {
	b := l.backend
	for _, build := range l.builds {
		kept := len(l.processes)
		proxy, err := l.startProxy(build, b.far, b.database, b.writer, flags...)
		if err == nil {
			err = measure(proxy)
		}
		l.stopFrom(kept)
		if err != nil {
			return fmt.Errorf("%s: %w", build.name, err)
		}
	}
	return nil
}
