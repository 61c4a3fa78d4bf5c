package main

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/proxy"
)

const (
	samplePassword = "Hunter2xyz"
	sampleDSN      = "sqlserver://monitor:" + samplePassword + "@127.0.0.1:1"
)

func saveFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// serveConfig is what serve would start its proxy with.
func serveConfig(args ...string) (proxy.Config, error) {
	in := &invocation{stdout: io.Discard, stderr: io.Discard, newLog: func(slog.Leveler) slog.Handler { return slog.DiscardHandler }}
	var line commandLine
	if _, err := in.parse(&line, append([]string{"serve"}, args...), fromEnvars); err != nil {
		return proxy.Config{}, err
	}
	config, err := line.Serve.Proxy.config(in, line.Serve.Backend.Backend)
	config.Logger, config.Now = nil, nil // so that two can be compared
	return config, err
}

func mustServeConfig(t *testing.T, args ...string) proxy.Config {
	t.Helper()
	config, err := serveConfig(args...)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

// wantRefusal also checks that the message holds no part of the password.
func wantRefusal(t *testing.T, err error, mentions ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one that mentions %q", mentions)
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			t.Errorf("error %q does not mention %q", err, mention)
		}
	}
	if strings.Contains(err.Error(), samplePassword[:6]) {
		t.Errorf("error %q holds the password", err)
	}
}

func TestSizesAsTyped(t *testing.T) {
	for typed, want := range map[string]int64{"512MiB": 512 << 20, "1.5GB": 1_500_000_000, "2 gib": 2 << 30, "4096": 4096} {
		if got := mustServeConfig(t, "--backend", sampleDSN, "--memory-size", typed).MemoryBytes; got != want {
			t.Errorf("%q = %d bytes, want %d", typed, got, want)
		}
	}
}

func TestDurationsAsTyped(t *testing.T) {
	for typed, want := range map[string]time.Duration{"500ms": 500 * time.Millisecond, "1h 30m": 90 * time.Minute, "2D": 48 * time.Hour, "0": 0} {
		if got := mustServeConfig(t, "--backend", sampleDSN, "--ttl", typed).Caching.TTL; got != want {
			t.Errorf("%q = %v, want %v", typed, got, want)
		}
	}
}

func TestWrongValuesAreNamed(t *testing.T) {
	for _, arg := range []string{"--memory-size=1,5GiB", "--ttl=10", "--ttl=-1s", "--rules=fabrik", "--changes=magic", "--log-level=loud"} {
		flag, value, _ := strings.Cut(arg, "=")
		_, err := serveConfig("--backend", sampleDSN, arg)
		wantRefusal(t, err, flag, value)
	}
}
