package testbed

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var buildDir string

// Main runs a package's tests and removes the binary afterwards. Call it from TestMain.
func Main(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "tdscache-testbed-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	if ready := os.Getenv("TDSCACHE_TEST_BINARY"); ready != "" {
		return exec.LookPath(ready)
	}
	if buildDir == "" {
		return "", fmt.Errorf("TestMain must call testbed.Main")
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	if err := touchSources(root); err != nil {
		return "", err
	}
	// Windows needs the extension, and no other system minds it.
	path := filepath.Join(buildDir, "tdscache.exe")
	command := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", underRace()), "-o", path, "./cmd/tdscache")
	command.Dir = root
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, nil
})

// touchSources opens the module's folders. The tests do not import the binary's
// code, so go test would otherwise repeat a cached pass after it has changed.
func touchSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}

func underRace() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Binary is the path of tdscache, built once, with the race detector if the tests have it.
// TDSCACHE_TEST_BINARY names a ready one instead, such as an older release that a new test must fail on.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	must(t, err)
	return path
}

// Tool finds a program on PATH. Without it the test is skipped, or fails if
// TDSCACHE_TEST_REQUIRE_TOOLS is set.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, err.Error())
	}
	return path
}

// Missing ends a test for want of something that .ci/run installs.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("TDSCACHE_TEST_REQUIRE_TOOLS") != "" {
		t.Fatal(what)
	}
	t.Skip(what)
}
