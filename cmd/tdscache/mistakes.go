package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/operator/admin"
	"github.com/tdscache/tdscache/proxy"
)

// mistakesIn describes the settings that are valid, but can hardly be what was meant.
func mistakesIn(command *kong.Context, file *configFile) (mistakes []string) {
	flags, given := map[string]*kong.Flag{}, map[string]int{}
	for _, flag := range command.Flags() {
		flags[flag.Name] = flag
	}
	for _, step := range command.Path {
		if step.Flag != nil && !step.Resolved {
			given[step.Flag.Name]++
		}
	}
	for _, name := range []string{"backend", "backend-file"} {
		if given[name] > 1 {
			mistakes = append(mistakes, fmt.Sprintf("--%s is given more than once, and only the last counts; each server needs a proxy of its own", name))
		}
	}
	for _, name := range []string{"backend", "refresh-login"} {
		if flags[name] == nil {
			continue
		}
		backend, _ := dsn.Parse(flags[name].Target.String()) // The command reports a string that cannot be read.
		for _, mistake := range backend.Mistakes() {
			mistakes = append(mistakes, "--"+name+": "+mistake)
		}
	}
	for _, size := range []struct {
		name  string
		least byteSize
	}{{"memory-size", 64 << 10}, {"disk-size", 64 << 10}, {"history-size", 64 << 10}, {"max-result-size", 1 << 10}} {
		if n := sizeOf(size.name, flags[size.name], file); n > 0 && n < size.least {
			mistakes = append(mistakes, fmt.Sprintf("--%s is only %d bytes; a size needs its unit, as in 512MiB", size.name, n))
		}
	}
	return mistakes
}

// setting returns the text of one that the command has no flag for. Check speaks for the proxy that
// the same environment and file would start.
func (f *configFile) setting(name string) string {
	return cmp.Or(os.Getenv("TDSCACHE_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))), f.settings[name])
}

func sizeOf(name string, flag *kong.Flag, file *configFile) (size byteSize) {
	if flag == nil {
		_ = size.UnmarshalText([]byte(file.setting(name))) // What is no size stays zero.
		return size
	}
	if disk, isDisk := flag.Target.Interface().(diskSize); isDisk {
		return disk.bytes
	}
	return byteSize(flag.Target.Int())
}

// matchTimeout bounds the search for the names in the settings, which may list every database.
const matchTimeout = time.Minute

// warnOfMistakes logs what is wrong with the settings themselves at once, and what the backend shows when it has answered.
func (in *invocation) warnOfMistakes(config proxy.Config, logger *slog.Logger) {
	warn := func(mistakes []string) {
		for _, mistake := range mistakes {
			logger.Warn("a setting looks like a mistake", "problem", mistake)
		}
	}
	warn(in.mistakes)
	parsed, _ := dsn.Parse(config.Backend) // The proxy has started with it.
	go func() {
		ctx, cancel := context.WithTimeout(in.ctx, matchTimeout)
		defer cancel()
		mistakes, err := admin.Unmatched(ctx, parsed, plannerSettings(config))
		if warn(mistakes); err != nil && in.ctx.Err() == nil {
			logger.Info("the names in the settings could not be looked up; run tdscache check", "error", err)
		}
	}()
}
