package drivers

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// client runs a plan and returns what it printed.
type client func(*testing.T, plan) string

func goPool(t *testing.T, p plan) string {
	dsn := url.URL{Scheme: "sqlserver", Host: net.JoinHostPort(p.Host, strconv.Itoa(p.Port)), User: url.UserPassword(p.User, p.Password),
		RawQuery: url.Values{"database": {p.Database}, "encrypt": {strconv.FormatBool(p.Encrypt)}, "trustservercertificate": {"true"}}.Encode()}
	pool, err := sql.Open("sqlserver", dsn.String())
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	var output strings.Builder
	for _, s := range p.Steps {
		if err := printRows(t.Context(), &output, pool, s); err != nil {
			t.Fatalf("%s: %v", s.SQL, err)
		}
		fmt.Fprintln(&output, p.Separator)
	}
	return output.String()
}

func printRows(ctx context.Context, output *strings.Builder, pool *sql.DB, s step) error {
	var args []any
	if s.Region != "" {
		args = append(args, sql.Named("region", s.Region))
	}
	rows, err := pool.QueryContext(ctx, s.SQL, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id, amount, sold, note string
		if err := rows.Scan(&id, &amount, &sold, &note); err != nil {
			return err
		}
		fmt.Fprintln(output, id, amount, sold, note)
	}
	return rows.Err()
}

func sqlcmd(t *testing.T, p plan) string {
	args := []string{"-S", fmt.Sprint(p.Host, ",", p.Port), "-U", p.User, "-d", p.Database, "-C", "-I", "-b", "-W", "-h", "-1"}
	if p.Encrypt {
		args = append(args, "-N", "true")
	}
	output := execute(t, p.script(), []string{"SQLCMDPASSWORD=" + p.Password}, testbed.Tool(t, "sqlcmd"), args...)
	return strings.ReplaceAll(output, p.Separator+"\n\n(1 row affected)", p.Separator)
}

func tsql(t *testing.T, p plan) string {
	return execute(t, p.script(), []string{"TDSVER=7.4"}, testbed.Tool(t, "tsql"),
		"-H", p.Host, "-p", strconv.Itoa(p.Port), "-U", p.User, "-P", p.Password, "-D", p.Database, "-J", "UTF-8", "-o", "fhq")
}

func sqlClient(mode string, options ...string) client {
	return func(t *testing.T, p plan) string {
		p.Options = strings.Join(options, ";")
		return script(t, p, testbed.Tool(t, "pwsh"), "-NoProfile", "-NonInteractive", "-File", "clients/sqlclient.ps1", mode)
	}
}

func tedious(args ...string) client {
	return func(t *testing.T, p plan) string {
		node := testbed.Tool(t, "node")
		need(t, "tedious is not on NODE_PATH", node, "-e", "require.resolve('tedious')")
		return script(t, p, node, append([]string{"clients/tedious.js"}, args...)...)
	}
}

// python is the system's own, which alone sees Debian's packages.
func python(module string, args ...string) client {
	return func(t *testing.T, p plan) string {
		python := testbed.Tool(t, "/usr/bin/python3")
		need(t, "Python has no "+module, python, "-c", "import "+module)
		if module == "pyodbc" && p.ODBCDriver == "" {
			need(t, "ODBC has no FreeTDS driver", python, "-c", "import pyodbc; assert 'FreeTDS' in pyodbc.drivers()")
		}
		return script(t, p, python, append([]string{"-X", "utf8", "clients/python.py", module}, args...)...)
	}
}

// odbc18 is pyodbc on Microsoft's driver.
func odbc18(args ...string) client {
	return func(t *testing.T, p plan) string {
		p.ODBCDriver = microsoftDriver(t, "TDSCACHE_TEST_ODBC")
		return python("pyodbc", args...)(t, p)
	}
}

func pdo(t *testing.T, p plan) string {
	php := testbed.Tool(t, "php")
	need(t, "PHP has no pdo_dblib", php, "--ri", "pdo_dblib")
	return script(t, p, php, "clients/pdo.php")
}

func sqlsrv(args ...string) client {
	return func(t *testing.T, p plan) string {
		extension := "extension=" + microsoftDriver(t, "TDSCACHE_TEST_SQLSRV")
		return script(t, p, testbed.Tool(t, "php"), append([]string{"-d", extension, "clients/sqlsrv.php"}, args...)...)
	}
}

// perl is the system's own, as python is.
func perl(t *testing.T, p plan) string {
	perl := testbed.Tool(t, "/usr/bin/perl")
	need(t, "Perl has no DBD::Sybase", perl, "-MDBD::Sybase", "-e", "1")
	return script(t, p, perl, "clients/dbi.pl")
}

func need(t *testing.T, lack, program string, args ...string) {
	t.Helper()
	if exec.CommandContext(t.Context(), program, args...).Run() != nil {
		testbed.Missing(t, lack)
	}
}

func script(t *testing.T, p plan, program string, args ...string) string {
	t.Helper()
	input, err := json.Marshal(p)
	if err != nil {
		t.Fatal(err)
	}
	return execute(t, string(input), []string{"POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off"}, program, args...)
}

func execute(t *testing.T, input string, environment []string, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.WaitLimit)
	defer cancel()
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Stdin, command.Stderr, command.Env = strings.NewReader(input), &complaints, append(os.Environ(), environment...)
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, output, &complaints)
	}
	return string(output)
}
