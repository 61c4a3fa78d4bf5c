package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/tdscache/tdscache/internal/operator/ops"
	"github.com/tdscache/tdscache/proxy"
)

// reloadable reports whether a reload applies a setting. Any other needs a restart.
func reloadable(key string) bool {
	return new(cachingFlags).setters()[key] != nil ||
		slices.Contains([]string{"databases", "policies", "exclude-logins", "exclude-applications", "observe", "log-level"}, key)
}

// settingValues spells each setting's value, by key, only to compare it with a later one. It holds secrets.
type settingValues map[string]string

func valuesOf(command *kong.Context, file *configFile) settingValues {
	values := settingValues{"databases": fmt.Sprintf("%q", file.databases), "policies": fmt.Sprintf("%q", file.policies)}
	for _, flag := range command.Flags() {
		if value := flag.Target; flag.IsSlice() {
			values[flag.Name] = fmt.Sprintf("%q", value) // An empty list is the same as none.
		} else {
			values[flag.Name] = fmt.Sprintf("%#v", value)
		}
	}
	// A secret counts by its content, which the flag's twin has been given.
	maps.DeleteFunc(values, func(key, _ string) bool {
		twin, isFile := strings.CutSuffix(key, "-file")
		return isFile && values[twin] != ""
	})
	return values
}

// A reloader gives a running proxy the settings that its command line would now start one with.
type reloader struct {
	in      *invocation
	server  *proxy.Server
	backend string // as the proxy was started with it
	logger  *slog.Logger

	mu      sync.Mutex    // orders the reloads, and guards inForce
	inForce settingValues // A setting that needs a restart keeps its first value, and so is listed by every reload.
}

// hearHangups keeps SIGHUP from ending the process. One that comes before the proxy has started is kept until it has.
func (in *invocation) hearHangups() (stop func()) {
	in.hangups = make(chan os.Signal, 1)
	signal.Notify(in.hangups, syscall.SIGHUP)
	return func() { signal.Stop(in.hangups) }
}

// askReload does what SIGHUP does, and does not wait.
func (in *invocation) askReload() {
	select {
	case in.hangups <- syscall.SIGHUP:
	default: // The reload that is pending will read the same file.
	}
}

func (r *reloader) followHangups(ctx context.Context) {
	for {
		select {
		case <-r.in.hangups:
			_, _ = r.reload() // The log has the outcome.
		case <-ctx.Done():
			return
		}
	}
}

func (r *reloader) reload() (ops.Reloaded, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	outcome, err := r.apply()
	if err != nil {
		r.logger.Error("the reload has changed nothing", "error", err)
		return outcome, err
	}
	r.logger.Info("the config file was reloaded", "changed", strings.Join(outcome.Changed, ","))
	if len(outcome.NeedsRestart) > 0 {
		r.logger.Warn("some changes need a restart", "settings", strings.Join(outcome.NeedsRestart, ","))
	}
	return outcome, nil
}

func (r *reloader) apply() (ops.Reloaded, error) {
	outcome := ops.Reloaded{Changed: []string{}, NeedsRestart: []string{}}
	next, flags, err := r.in.parseAgain()
	if err != nil {
		return outcome, err
	}
	config, err := flags.config(next, r.backend)
	if err != nil {
		return outcome, err
	}
	if err := r.server.Reload(config); err != nil {
		return outcome, fmt.Errorf("%s: %w", next.file.path, err)
	}
	r.in.level.Set(flags.LogLevel)
	next.warnOfMistakes(config, r.logger)
	for _, key := range slices.Sorted(maps.Keys(next.values)) {
		switch value := next.values[key]; {
		case value == r.inForce[key]:
		case reloadable(key):
			outcome.Changed, r.inForce[key] = append(outcome.Changed, key), value
		default:
			outcome.NeedsRestart = append(outcome.NeedsRestart, key)
		}
	}
	return outcome, nil
}

// parseAgain reads the arguments of serve or demo, and the files that they name, as at the start.
func (in *invocation) parseAgain() (*invocation, *proxyFlags, error) {
	if in.file.path == "" {
		return nil, nil, errors.New("there is no file to reload, because the proxy was started without --config")
	}
	// A pipe would now be read as an empty file, which has no policies.
	if info, err := os.Stat(in.file.path); err == nil && !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s cannot be read again, because it is not a regular file", in.file.path)
	}
	next := &invocation{ctx: in.ctx, stdout: in.stdout, stderr: in.stderr, newLog: in.newLog}
	var line commandLine
	command, err := next.parse(&line, in.args, in.options...)
	switch {
	case err != nil:
		return nil, nil, err
	case command.Command() == "demo":
		return next, &line.Demo.Proxy, nil
	}
	return next, &line.Serve.Proxy, nil
}
