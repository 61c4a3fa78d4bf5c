//go:build linux

package tools

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// program is a running script of the programs folder. It reads a request on each line of its
// input, and answers on descriptor 3, because the tools print their logs everywhere else.
type program struct {
	requests *json.Encoder
	answers  *json.Decoder
	charts   int
}

// request holds either a source for the charts that follow, which is answered with their number, or a chart.
type request struct {
	Source *source
	Chart  int
}

type source struct {
	Host, Port, User, Password, Database string
	Babelfish                            bool
}

func start(t *testing.T, args []string) *program {
	home := t.TempDir()
	log, logErr := os.Create(filepath.Join(home, "log"))
	answers, answering, pipeErr := os.Pipe()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Env = append(os.Environ(), "TOOL_HOME="+home)
	command.Stdout, command.Stderr, command.ExtraFiles = log, log, []*os.File{answering}
	requests, err := command.StdinPipe()
	if err := errors.Join(logErr, pipeErr, err, command.Start(), answering.Close(), log.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = command.Wait() // the end of the test's context kills it
		answers.Close()
		if printed, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the last output of %s:\n%s", args[len(args)-1], printed[max(0, len(printed)-4000):])
		}
	})
	return &program{requests: json.NewEncoder(requests), answers: json.NewDecoder(answers)}
}

func (p *program) connect(t *testing.T, target testbed.Target, platform testbed.Platform) {
	host, port, _ := net.SplitHostPort(target.Addr)
	p.charts = ask[int](t, p, request{Source: &source{host, port, target.User, target.Password, target.Params.Get("database"), platform == testbed.Babelfish}})
}

func (p *program) chart(t *testing.T, n int) string {
	return string(ask[json.RawMessage](t, p, request{Chart: n}))
}

func ask[T int | json.RawMessage](t *testing.T, p *program, r request) (answer T) {
	t.Helper()
	if err := errors.Join(p.requests.Encode(r), p.answers.Decode(&answer)); err != nil {
		t.Fatalf("the program has ended: %v", err)
	}
	return answer
}
