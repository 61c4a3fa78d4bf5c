package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/kardianos/service"
)

// serviceRunCommand does not take --config, which would be read before the Event Log is open to hear of a mistake in it.
type serviceRunCommand struct {
	Name string `arg:""`
	File string `arg:""`
}

func (c *serviceRunCommand) Run(in *invocation) error {
	hosted := &invocation{stdout: io.Discard, stderr: in.stderr, newLog: in.newLog}
	defer hosted.hearHangups()()
	p := newProgram(func(ctx context.Context, ready func()) error {
		hosted.ctx = ctx
		return c.serve(hosted, ready)
	})
	managed, err := service.New(p, &service.Config{Name: c.Name, Option: service.KeyValue{"RunWait": func() { <-in.ctx.Done() }}})
	if err != nil {
		return err
	}
	if service.Platform() != windowsPlatform || service.Interactive() {
		return p.runUnder(managed.Run) // systemd's journal takes standard error
	}
	events, err := managed.SystemLogger(nil)
	if err != nil {
		return fmt.Errorf("open the Event Log: %w", err)
	}
	hosted.logTo(events, p)
	return p.runUnder(func() error { return runWindowsService(c.Name, p, hosted.askReload) })
}

func (c *serviceRunCommand) serve(in *invocation, ready func()) error {
	file, err := filepath.Abs(c.File) // A reload must find it from another folder.
	if err != nil {
		return err
	}
	serve, err := serviceSettings(in, file)
	if err != nil {
		return err
	}
	// A connection string can name files too.
	if err := os.Chdir(filepath.Dir(file)); err != nil {
		return err
	}
	return serve.run(in, func(ports ports) {
		serve.Proxy.logger(in).Info("tdscache is listening", "address", ports.tds.Addr(), "version", version())
		ready()
	})
}

// A program adapts a function that serves until it is cancelled to a service manager's Start and Stop.
type program struct {
	serve func(ctx context.Context, ready func()) error
	// report hears of a failure before the manager does, since Windows may end the process at once.
	report func(error)

	cancel  context.CancelFunc
	ended   chan error // for Start or Stop
	crashed chan error // for an end that the manager did not ask for
}

func newProgram(serve func(ctx context.Context, ready func()) error) *program {
	return &program{serve: serve, report: func(error) {}, ended: make(chan error, 1), crashed: make(chan error, 1)}
}

// Start returns once clients can connect, so that the manager is told of a start that fails.
func (p *program) Start(service.Service) error {
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(context.Background())
	started := make(chan struct{})
	go func() {
		serving := false
		err := p.serve(ctx, func() { serving = true; close(started) })
		if err != nil {
			p.report(err)
		}
		if serving && ctx.Err() == nil {
			p.crashed <- err
		}
		p.ended <- err
	}()
	select {
	case <-started:
		return nil
	case err := <-p.ended:
		p.cancel()
		return err
	}
}

// Stop returns once running requests have finished.
func (p *program) Stop(service.Service) error {
	p.cancel()
	return <-p.ended
}

// runUnder also returns when serving fails, since the manager would go on showing a dead service as running.
func (p *program) runUnder(manager func() error) error {
	managed := make(chan error, 1)
	go func() { managed <- manager() }()
	select {
	case err := <-managed:
		return err
	case err := <-p.crashed:
		return err
	}
}

func (in *invocation) logTo(events service.Logger, p *program) {
	in.newLog = func(level slog.Leveler) slog.Handler { return newEventHandler(events, level) }
	p.report = func(err error) { slog.New(in.newLog(slog.LevelError)).Error("tdscache has failed", "error", err) }
}
