package setup_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestMistakesAreNamedAtStartAndInCheck(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	b.Exec(t, "CREATE VIEW dbo.regions AS SELECT region FROM dbo.stores")
	config := filepath.Join(t.TempDir(), "tdscache.yaml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `
memory-size: 512
exclude-tables: [dbo.slaes, "[DBO].[Stores]", regions, east.sales]
exclude-logins: [nobody_at_all, sa]
databases:
  %s: {cache: true, exclude-tables: [stroes]}
  wharehouse: {cache: true}
policies:
  - {name: good, table: "dbo.sal*", database: "%[1]s", max-staleness: 1s}
  - {name: bad, table: "fact_*", max-staleness: 1s}
  - {name: worse, database: "dw_*", max-staleness: 1s}
`, b.Database), 0o600))
	const typo = "encrpyt" //nolint:misspell // It is the mistake.
	misspelt := testbed.With(typo, "true")
	checked := run(t, 0, "check", "--config", config, "--watch=1ms", "--min-table-rows=0", "--database", b.Database, "--backend", b.DSN(), "--backend", b.DSN(misspelt))
	p := b.Serve(t, misspelt, "--config", config, "--backend", b.DSN(misspelt))
	p.Await(t, `(dw_\*)`)
	want := []string{"dbo.slaes", "east.sales", "nobody_at_all", "stroes", "wharehouse", "fact_*", "dw_*", typo, "512 bytes", "more than once"}
	for marker, text := range map[string]string{"Warning: ": checked, "looks like a mistake": p.Log()} {
		contains(t, text, want...)
		if n := strings.Count(text, marker); n != len(want) {
			t.Errorf("%d warnings, want %d:\n%s", n, len(want), text)
		}
	}
	contains(t, strings.Join(strings.Fields(checked), " "), "[stores] 3 none not cached", "Why [dbo].[stores]: excluded")
}

func TestAnUnknownOptionIsNotShownIfItMayBeAPassword(t *testing.T) {
	b := testbed.NewEmbedded(t)
	printed := run(t, 0, "check", "--watch=1ms", "--backend", b.DSN(testbed.With("tail4711", "x")))
	contains(t, printed, "an option is unknown")
	lacks(t, printed, "tail4711")
}

func TestCheckDoesNotListAMaskedTableAsCached(t *testing.T) {
	b := testbed.NewEmbedded(t)
	b.Exec(t, "CREATE TABLE dbo.people (id int NOT NULL, mail varchar(40) MASKED WITH (FUNCTION = 'email()') NULL)")
	check := []string{"check", "--watch=1ms", "--min-table-rows=0", "--backend", b.DSN()}
	contains(t, run(t, 0, check...), "not cached", "--rules extended accepts it", "expect no hits on this table")
	lacks(t, run(t, 0, append(check, "--rules=extended")...), "not cached")
}

func TestAHealthCheckLogsNoWarning(t *testing.T) {
	b := testbed.NewEmbedded(t)
	p := b.Serve(t, nil, "--log-level=debug", "--login-timeout=300ms")
	address := p.Await(t, `is listening on (\S+)`)
	dial := func() *net.TCPConn {
		c, err := net.Dial("tcp", address)
		must(t, err)
		t.Cleanup(func() { c.Close() })
		return c.(*net.TCPConn)
	}
	dial().Close()
	reset := dial()
	must(t, reset.SetLinger(0))
	reset.Close()
	dial() // It stays open and silent.
	testbed.Eventually(t, "three checks", func() bool { return strings.Count(p.Log(), "client=") >= 3 })
	lacks(t, p.Log(), "level=WARN")

	_, err := dial().Write([]byte("\x12\x01"))
	must(t, err)
	p.Await(t, `(level=WARN msg="login failed")`)
}
