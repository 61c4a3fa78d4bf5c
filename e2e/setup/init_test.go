package setup_test

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// stepOf returns the commands under the step that starts with some words.
func stepOf(printed, words string) string {
	match := regexp.MustCompile(`(?s)\d\. ` + words + `.*?\n\n(.*?)\n\n`).FindStringSubmatch(printed)
	if match == nil {
		return ""
	}
	return match[1] + "\n"
}

func TestInitLeadsALoginWithoutRightsToHits(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	login := b.NewLogin(t, "watcher")
	b.Exec(t, "DROP USER watcher")
	folder := filepath.Join(t.TempDir(), "new folder")
	args := []string{"init", folder, "--watch=10ms", "--database", strings.ToUpper(b.Database), "--backend", b.DSN(testbed.As(login), testbed.With("database", "master"))}
	printed := run(t, 0, args...)
	config := filepath.Join(folder, "tdscache.yaml")
	text, err := os.ReadFile(config)
	must(t, err)
	lacks(t, printed+string(text), login.Password, "\nrefresh: true", "\nmax-staleness")
	contains(t, printed, "tdscache serve --config '"+config+"'", "Server=127.0.0.1,14330;Database="+b.Database+";")
	secret, err := os.Stat(filepath.Join(folder, "tdscache-secrets", "backend"))
	if must(t, err); runtime.GOOS != "windows" && secret.Mode().Perm() != 0o600 {
		t.Errorf("the password's file has the mode %v", secret.Mode())
	}
	contains(t, run(t, 1, args...), "exists already")
	contains(t, run(t, 1, "check", "--config", config, "--watch=10ms", "--database", b.Database), "could inspect no database")

	batches := strings.Split(stepOf(printed, "Have an administrator"), "\nGO\n")
	b.Connect(t).Exec(batches[:len(batches)-1]...)
	stream := stepOf(printed, "Have a superuser")
	if stream != "" {
		postgres := b.Postgres(t)
		postgres.Exec("RESET ROLE")
		postgres.Exec(stream)
		t.Cleanup(func() { postgres.Exec("DROP ROLE " + strings.Fields(stream)[2]) })
	}
	lacks(t, run(t, 0, "check", "--config", config, "--watch=10ms", "--database", b.Database), "Grants still needed", "Warning:", "Problem:")
	args[1] = t.TempDir()
	lacks(t, run(t, 0, args...), "Have an administrator")
	text, err = os.ReadFile(filepath.Join(args[1], "tdscache.yaml"))
	must(t, err)
	contains(t, string(text), "\n# refresh: true\n")

	p := b.Serve(t, testbed.As(login), "--config", config, "--min-table-rows=0")
	if stream != "" {
		p.AwaitStream(t, 1)
	}
	p.Await(t, "(connected to the backend)")
	const ranked = "SELECT id, RANK() OVER (ORDER BY amount, id) AS place FROM dbo.sales ORDER BY id"
	s := p.Session(t)
	s.Warm(ranked)
	s.Direct.Exec("UPDATE dbo.stores SET region = 'x'")
	s.Hit(ranked)
	s.Direct.Exec(testbed.Raise)
	s.Miss(ranked)
}

func TestInitForAnOwner(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Sample(t)
	folder := t.TempDir()
	contains(t, run(t, 1, "init", folder, "--backend", b.DSN(), "--database", "nowhere"), `no database named "nowhere"`)
	contains(t, run(t, 1, "init", folder, "--backend", b.DSN(), "--watch=1ms", "--change-stream", "postgres://u:p@"+b.Addr()+"/d?connect_timeout=1"), "only for Babelfish")
	lacks(t, run(t, 0, "init", folder, "--watch=1ms", "--backend", b.DSN()), "Have an")
	text, err := os.ReadFile(filepath.Join(folder, "tdscache.yaml"))
	must(t, err)
	contains(t, string(text), "\nrules: extended\n", "\nrefresh: true\n", `"`+b.Database+"\":\n    cache: true\n")
	contains(t, run(t, 0, "check", "--config", filepath.Join(folder, "tdscache.yaml"), "--watch=1ms"), "it may read every table")
}

func TestDemoTrafficHits(t *testing.T) {
	p, _ := testbed.Demo(t, "--traffic", "--sales-rows=1000", "--min-table-rows=0")
	testbed.Eventually(t, "a hit", func() bool {
		_, status := p.Get(t, "/api/status")
		return regexp.MustCompile(`"requests":{"hit":[1-9]`).MatchString(status)
	})
	p.Stop(t)
	lacks(t, p.Log(), "level=WARN")
}
