// Package setup_test tests an operator's first steps through the real binary: init, and the warnings about mistakes.
package setup_test

import (
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// run returns what a command printed.
func run(t *testing.T, wantCode int, args ...string) string {
	t.Helper()
	p := testbed.Launch(t, args...)
	if code := p.ExitCode(t); code != wantCode {
		t.Fatalf("tdscache %s ended with %d, want %d:\n%s", args[0], code, wantCode, p.Log())
	}
	return p.Log()
}
