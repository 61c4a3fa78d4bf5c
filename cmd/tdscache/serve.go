package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/operator/ops"
	"github.com/tdscache/tdscache/proxy"
)

type serveCommand struct {
	Backend backendFlag `embed:""`
	Proxy   proxyFlags  `embed:""`
}

func (c *serveCommand) Run(in *invocation) error {
	defer in.hearHangups()()
	return c.run(in, func(ports ports) {
		turnOn := turnOnHint
		if slices.ContainsFunc(slices.Collect(maps.Values(in.file.databases)), func(s section) bool { return s.cache() != nil && *s.cache() }) {
			turnOn = ""
		}
		fmt.Fprintf(in.stdout, serveHints, sqlcmdAddress(ports.tds), turnOn)
	})
}

func (c *serveCommand) run(in *invocation, ready func(ports)) error {
	if err := c.Proxy.defaultDataDir(""); err != nil {
		return err
	}
	ports, err := c.Proxy.listen()
	if err != nil {
		return err
	}
	defer ports.close()
	return c.Proxy.serve(in, ports, c.Backend.Backend, func() { ready(ports) })
}

const turnOnHint = `Turn caching on:

  ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON;
  GO

`

const serveHints = `
Connect with your own login and database:

  sqlcmd -S %s -U LOGIN -d DATABASE -C -I

%sRun a query twice, then see what the cache did:

  SELECT result_cache_hit, result_cache_reason, command FROM queryinsights.exec_requests_history ORDER BY submit_time DESC;
  GO

`

func (f *proxyFlags) defaultDataDir(subfolder string) error {
	if f.DataDir != "" {
		return nil
	}
	base, err := os.UserConfigDir()
	if err != nil {
		return fmt.Errorf("give --data-dir: %w", err)
	}
	f.DataDir = filepath.Join(base, "tdscache", subfolder)
	return nil
}

// ports are opened before anything slow is done, so that a taken one is reported at once.
type ports struct {
	tds, http net.Listener
	token     string // guards http
}

func (f *proxyFlags) listen() (p ports, err error) {
	if p.tds, err = net.Listen("tcp", f.Listen); err != nil {
		return p, fmt.Errorf("--listen: %w", err)
	}
	if f.HTTP == "" {
		return p, nil
	}
	if p.http, p.token, err = f.Token.listen(f.HTTP); err != nil {
		p.close()
	}
	return p, err
}

func (p ports) close() {
	p.tds.Close()
	if p.http != nil {
		p.http.Close()
	}
}

// serve runs the proxy until the invocation is cancelled.
func (f *proxyFlags) serve(in *invocation, ports ports, backend string, printHints func()) error {
	config, err := f.config(in, backend)
	if err != nil {
		return err
	}
	server, err := proxy.New(config)
	if err != nil {
		return err
	}
	in.warnOfMistakes(config, config.Logger)
	go boundMemory(in.ctx, config.MemoryBytes)
	reloads := &reloader{in: in, server: server, backend: backend, logger: config.Logger, inForce: in.values}
	go reloads.followHangups(in.ctx)
	stopped := make(chan error, 2)
	go func() { stopped <- server.Serve(ports.tds) }()
	fmt.Fprintf(in.stdout, "tdscache is listening on %s\n", ports.tds.Addr())
	if ports.http != nil {
		site := ops.New(server, ops.Options{Version: version(), Token: ports.token, Logger: config.Logger, Reload: reloads.reload})
		defer site.Close()
		go func() { stopped <- site.Serve(ports.http) }()
		fmt.Fprintf(in.stdout, "Its status is at http://%s/\n", ports.http.Addr())
	}
	printHints()

	select {
	case <-in.ctx.Done():
	case err = <-stopped:
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(f.ShutdownTimeout))
	defer cancel()
	return errors.Join(err, server.Shutdown(ctx))
}

// sqlcmdAddress spells a listener's address with the comma that SQL Server's clients expect.
func sqlcmdAddress(listener net.Listener) string {
	address := listener.Addr().String()
	if tcp, ok := listener.Addr().(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		address = fmt.Sprint("127.0.0.1:", tcp.Port)
	}
	colon := strings.LastIndexByte(address, ':')
	return strings.Trim(address[:colon], "[]") + "," + address[colon+1:]
}
