package policies_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// ODBC prepares a query that has parameters, and later sends only its handle, without the comment.
const odbcReaders = `
import os, sys, pyodbc
def connect(place, app):
    return pyodbc.connect(f"{os.environ[place]};APP={app}", autocommit=True).cursor()
query = "SELECT CAST(SUM(amount) AS int) AS total FROM dbo.sales WHERE id < ?"
readers = [(connect("PROXY", "Dashboard 7"), query), (connect("PROXY", "report"), query + " /* tdscache:max-staleness=1h */"), (connect("PROXY", "ledger"), query)]
for write in ["", "", sys.argv[1]]:
    if write:
        connect("DIRECT", "writer").execute(write)
    print(*[cursor.execute(text, 3).fetchall()[0][0] for cursor, text in readers])
`

func TestPreparedQueriesOverODBC(t *testing.T) {
	python := testbed.Tool(t, "/usr/bin/python3")
	if exec.CommandContext(t.Context(), python, "-c", "import pyodbc; assert 'FreeTDS' in pyodbc.drivers()").Run() != nil {
		testbed.Missing(t, "Python has no pyodbc with FreeTDS")
	}
	s := newSite(t, tolerantDashboards, "--rules=extended")
	spell := func(target testbed.Target) string {
		host, port, err := net.SplitHostPort(target.Addr)
		check(t, err)
		return fmt.Sprintf("Driver=FreeTDS;Server=%s;Port=%s;Database=%s;UID=%s;PWD={%s}", host, port, s.Database, target.User, strings.ReplaceAll(target.Password, "}", "}}"))
	}
	command := exec.CommandContext(t.Context(), python, "-c", odbcReaders, raise)
	command.Env = append(os.Environ(), "PROXY="+spell(s.Target(s.Through)), "DIRECT="+spell(s.Target()))
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	expect(t, "the answers", string(output), "30 30 30\n30 30 30\n30 30 31\n")
	last := s.operator.Query(`SELECT TOP 3 program_name, result_cache_hit, ISNULL(result_cache_policy, 'none') FROM queryinsights.exec_requests_history
		WHERE program_name <> 'operator' AND result_cache_hit > 0 ORDER BY submit_time DESC`)
	expect(t, "the last round", fmt.Sprint(last.Rows()), "[[ledger 1 none] [report 2 none] [Dashboard 7 2 policy 1]]")
}
