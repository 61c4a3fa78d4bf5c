package drivers

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// plan is what a client is to do on one connection or pool. The scripts in
// clients read it as JSON, and print each step's rows and then the separator.
type plan struct {
	Host                     string
	Port                     int
	User, Password, Database string
	Encrypt                  bool
	// ODBCDriver is the name or path of Microsoft's driver. Without it, pyodbc uses FreeTDS.
	ODBCDriver string
	// Options are further parts of SqlClient's connection string.
	Options string

	Steps     []step
	Separator string
	// Held is the query whose reader a MARS client keeps open during each step.
	Held string
}

// step is a statement, with the value of @region if it has that parameter.
type step struct{ SQL, Region string }

// held returns more than SMP's window of four packets, so that it really stays open.
// It is cacheable, or the proxy could not rule out that it changes the session.
const held = `SELECT a.id * b.id AS n, REPLICATE(a.note, 20) AS padding FROM dbo.sales AS a CROSS JOIN dbo.sales AS b ORDER BY n`

func newPlan(t *testing.T, target testbed.Target, steps []step) plan {
	t.Helper()
	host, port, err := net.SplitHostPort(target.Addr)
	if err != nil {
		t.Fatal(err)
	}
	number, _ := strconv.Atoi(port)
	return plan{
		Host: host, Port: number, User: target.User, Password: target.Password, Database: target.Params.Get("database"),
		Steps: steps, Separator: "end of step", Held: held,
	}
}

// script spells the steps for a shell, which has no parameters and so gets literals.
func (p plan) script() string {
	var script strings.Builder
	for _, s := range p.Steps {
		text := strings.ReplaceAll(s.SQL, "@region", "N'"+s.Region+"'")
		fmt.Fprintf(&script, "%s\ngo\nSELECT '%s'\ngo\n", text, p.Separator)
	}
	return script.String()
}

// answers cuts a client's output into what it printed for each step.
func (p plan) answers(t *testing.T, output string) []string {
	t.Helper()
	parts := strings.Split(output, p.Separator)
	if len(parts) != len(p.Steps)+1 {
		t.Fatalf("want the answers to %d steps, got:\n%s", len(p.Steps), output)
	}
	for i, part := range parts {
		parts[i] = strings.TrimSpace(strings.ReplaceAll(part, testbed.HitMessage+"\n", ""))
	}
	return parts[:len(p.Steps)]
}
