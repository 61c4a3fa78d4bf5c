//go:build unix

package fleet

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// redisServer is a redis-server of the test's own, on a loopback port.
type redisServer struct {
	*redis.Client
	t         testing.TB
	port, dir string
	args      []string
	command   *exec.Cmd
}

const redisPassword = "s3cret-of-redis"

func freePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	must(t, err)
	return port
}

// newRedis starts a server with further lines of configuration.
func newRedis(t testing.TB, config ...string) *redisServer {
	t.Helper()
	logging.Disable()
	r := &redisServer{t: t, port: freePort(t), dir: t.TempDir()}
	lines := slices.Concat([]string{"bind 127.0.0.1", "port " + r.port, "dir " + r.dir, "requirepass " + redisPassword}, config)
	r.args = []string{filepath.Join(r.dir, "redis.conf")}
	if len(config) > 0 && strings.HasPrefix(config[0], "sentinel ") {
		r.args = append(r.args, "--sentinel")
	} else {
		lines = append(lines, `save ""`, "masterauth "+redisPassword)
	}
	must(t, os.WriteFile(r.args[0], []byte(strings.Join(lines, "\n")), 0o600))
	r.Client = redis.NewClient(&redis.Options{Addr: r.addr(), Password: redisPassword})
	t.Cleanup(func() { r.Close() })
	r.start()
	t.Cleanup(r.kill)
	return r
}

func (r *redisServer) addr() string { return "127.0.0.1:" + r.port }
func (r *redisServer) url() string  { return "redis://:" + redisPassword + "@" + r.addr() }

// start loads what SAVE has last written, if anything.
func (r *redisServer) start() {
	r.t.Helper()
	r.command = exec.Command(testbed.Tool(r.t, "redis-server"), r.args...)
	must(r.t, r.command.Start())
	testbed.Eventually(r.t, "redis-server", func() bool { return r.Ping(r.t.Context()).Err() == nil })
}

func (r *redisServer) kill() {
	_ = r.command.Process.Kill() // it may have ended already
	_ = r.command.Wait()
}

func (r *redisServer) do(args ...any) {
	r.t.Helper()
	must(r.t, r.Do(r.t.Context(), args...).Err())
}

// results are the keys of the results.
func (r *redisServer) results() []string {
	r.t.Helper()
	keys, err := r.Keys(r.t.Context(), "tdscache:*}").Result()
	must(r.t, err)
	return keys
}

func (r *redisServer) awaitResults(n int) (keys []string) {
	r.t.Helper()
	testbed.Eventually(r.t, "results in Redis", func() bool {
		keys = r.results()
		return len(keys) == n
	})
	return keys
}

func (r *redisServer) pause() (resume func()) { return pause(r.t, r.command.Process.Pid) }

func pause(t testing.TB, pid int) (resume func()) {
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	return func() { must(t, syscall.Kill(pid, syscall.SIGCONT)) }
}
