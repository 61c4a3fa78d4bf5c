//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
)

// lab is the scratch folder and the servers. Each runs in a process of its own.
type lab struct {
	ctx       context.Context
	dir       string
	tdscache  string
	builds    []build // tdscache, and then any baseline
	warehouse string  // its address; empty with a real server
	backend   *backend
	processes []*process

	section  string // the one that is running
	profiles int    // written in this section
}

type process struct {
	*exec.Cmd
	profiler string // the address that takes its CPU profile, if it has one
}

func openLab(ctx context.Context) (*lab, error) {
	dir, err := os.MkdirTemp("", "tdscache-bench")
	if err != nil {
		return nil, err
	}
	l := &lab{ctx: ctx, dir: dir}
	for _, step := range []func() error{l.openToPostgres, l.findBuilds, l.startWarehouse, l.openBackend} {
		err := step()
		if err != nil {
			return nil, errors.Join(err, l.close())
		}
	}
	return l, nil
}

// openToPostgres lets PostgreSQL reach its folder when it runs as another user.
func (l *lab) openToPostgres() error { return os.Chmod(l.dir, 0o711) }

func (l *lab) startWarehouse() error {
	if realServer != "" {
		return nil
	}
	l.warehouse = freeAddress()
	unused := freeAddress() // the demo's own proxy, which answers once the rows are there
	_, err := l.start(unused, exec.Command(l.tdscache, "demo", "--backend-listen", l.warehouse, "--listen", unused, "--http", "", "--data-dir", l.newDir()))
	if err == nil {
		_, err = once(unused, "SELECT 1")
	}
	return err
}

func (l *lab) close() (err error) {
	if l.backend != nil {
		err = l.backend.close()
	}
	l.stopFrom(0)
	return errors.Join(err, os.RemoveAll(l.dir))
}

func (l *lab) stopFrom(first int) {
	for _, process := range slices.Backward(l.processes[first:]) {
		_ = process.Process.Signal(syscall.SIGINT)
		_ = process.Wait()
	}
	l.processes = l.processes[:first]
}

func (l *lab) newDir() string {
	dir, _ := os.MkdirTemp(l.dir, "") // whoever uses it reports a failure
	return dir
}

func (l *lab) file(content []byte) (string, error) {
	path := filepath.Join(l.newDir(), "file")
	return path, os.WriteFile(path, content, 0o600)
}

func freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func finish(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command.Path, err, output)
	}
	return nil
}

// start runs a server, and returns its address once it listens.
func (l *lab) start(address string, command *exec.Cmd) (string, error) {
	log, err := os.CreateTemp(l.dir, "log")
	if err != nil {
		return "", err
	}
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return "", err
	}
	l.processes = append(l.processes, &process{Cmd: command})
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline) && l.ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return address, conn.Close()
		}
	}
	output, _ := os.ReadFile(log.Name())
	return "", fmt.Errorf("%s does not listen:\n%s", command.Path, output)
}

func backendDSN(address string) string {
	return "sqlserver://sa:demo@" + address + "?database=demo&encrypt=disable"
}

// proxy starts tdscache with its history and metrics on, as they are by default.
func (l *lab) proxy(backend string, flags ...string) (string, error) {
	return l.serve(l.tdscache, backendDSN(backend), flags...)
}

func (l *lab) serve(binary, dsn string, flags ...string) (string, error) {
	address := freeAddress()
	args := []string{"serve", "--backend", dsn, "--listen", address, "--http", "127.0.0.1:0", "--data-dir", l.newDir()}
	command := exec.Command(binary, append(args, flags...)...)
	if *profileDir == "" || binary != l.tdscache {
		return l.start(address, command)
	}
	profiler := freeAddress()
	command.Env = append(os.Environ(), "BENCH_PROFILER="+profiler)
	_, err := l.start(address, command)
	if err == nil {
		l.processes[len(l.processes)-1].profiler = profiler
	}
	return address, err
}

// latestProcess is the id of the server that was started last.
func (l *lab) latestProcess() int { return l.processes[len(l.processes)-1].Process.Pid }

const enableCaching = "ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON"

// cache starts a proxy before the warehouse, and turns caching on.
func (l *lab) cache(flags ...string) (string, error) {
	address, err := l.proxy(l.warehouse, flags...)
	if err == nil {
		_, err = once(address, enableCaching)
	}
	return address, err
}

var login = tdstest.Options{Password: "demo", Database: "demo"}

// once runs a batch on a connection of its own.
func once(address, text string) (reply tdstest.Reply, err error) {
	conn, err := tdstest.Connect(address, login)
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	if err = conn.SendBatch(0, text); err == nil {
		reply, err = conn.Receive()
	}
	if err != nil {
		return reply, err
	}
	return reply, reply.Err()
}

// counters are a proxy's own.
type counters struct{ hits, misses, probes int64 }

func countersOf(address string) (counters, error) {
	reply, err := once(address, "SELECT result_hits, result_misses, probes FROM queryinsights.result_cache_stats")
	if err != nil {
		return counters{}, err
	}
	row := reply.Results[0].Rows[0]
	return counters{row[0].Int(), row[1].Int(), row[2].Int()}, nil
}
