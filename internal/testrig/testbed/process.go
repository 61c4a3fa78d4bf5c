package testbed

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// WaitLimit bounds every wait, so that a hang fails one test and not the whole run.
const WaitLimit = 30 * time.Second

// Eventually waits for a condition that no hook announces.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(WaitLimit); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Process is one run of the binary.
type Process struct {
	command *exec.Cmd
	output  output
	exited  chan struct{}
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

var crash = regexp.MustCompile(`WARNING: DATA RACE|panic|fatal error:`)

// Launch starts tdscache. A crash or a data race fails the test, and a failed test shows the output.
func Launch(t testing.TB, args ...string) *Process {
	t.Helper()
	p := &Process{command: exec.Command(Binary(t), args...), exited: make(chan struct{})}
	p.command.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "TDSCACHE_") })
	p.command.Env = append(p.command.Env, "GORACE=atexit_sleep_ms=0")
	p.command.Stdout, p.command.Stderr = &p.output, &p.output
	must(t, p.command.Start())
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // ExitCode tells
	}()
	t.Cleanup(func() {
		p.Kill()
		if crash.MatchString(p.Log()) {
			t.Error("tdscache crashed or raced")
		}
		if t.Failed() {
			t.Logf("output of tdscache:\n%s", p.Log())
		}
	})
	return p
}

// Log is what the process has printed so far, on both streams.
func (p *Process) Log() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

// PID is the operating system's id of the process.
func (p *Process) PID() int { return p.command.Process.Pid }

// Await waits until the output matches, and returns the pattern's last group.
func (p *Process) Await(t testing.TB, pattern string) string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	var match []string
	Eventually(t, pattern, func() bool {
		over := p.Exited()
		match = re.FindStringSubmatch(p.Log())
		return match != nil || over
	})
	if match == nil {
		t.Fatalf("tdscache ended without printing %q", pattern)
	}
	return match[len(match)-1]
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ExitCode waits for the process to end by itself.
func (p *Process) ExitCode(t testing.TB) int {
	t.Helper()
	Eventually(t, "tdscache to end", p.Exited)
	return p.command.ProcessState.ExitCode()
}

// Terminate sends SIGTERM and does not wait.
func (p *Process) Terminate(t testing.TB) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send SIGTERM")
	}
	must(t, p.command.Process.Signal(syscall.SIGTERM))
}

// Stop ends the process as a service manager would, and expects a clean exit.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	p.Terminate(t)
	if code := p.ExitCode(t); code != 0 {
		t.Fatalf("exit code %d after SIGTERM", code)
	}
}

// Kill ends the process without warning.
func (p *Process) Kill() {
	_ = p.command.Process.Kill() // it may have ended already
	<-p.exited
}
