package insights_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestASQLLoginsSessionIsSentOnlyItsOwnRequests(t *testing.T) {
	bed := testbed.New(t)
	login := bed.NewLogin(t, "ann")
	sent := bed.Shim.Count(func(r *testbed.Request) bool { return !r.Monitor })
	bed.Wire(t, nil, bed.Through, testbed.As(login)).Batch("PRINT 'hello'")
	expect(t, "the requests that reached the backend", sent.Load(), "1")
	expectRows(t, bed.Connect(t, bed.Through), "SELECT login_name FROM "+requests+" WHERE command = 'PRINT ''hello'''", "[["+login.Name+"]]")
}

func TestRowsBelongToALoginAndNotToItsName(t *testing.T) {
	bed := testbed.New(t)
	login := testbed.Login{Name: bed.NewLogin(t, "ann").Name + "_x", Password: "Pw1-the-same-twice"}
	// Babelfish does not drop a login until its sessions' processes have gone.
	drop := func() {
		admin := bed.Connect(t)
		testbed.Eventually(t, "the login's end", func() bool { return admin.Run("DROP LOGIN "+login.Name).Err == nil })
	}
	create := fmt.Sprintf("CREATE LOGIN %s WITH PASSWORD = '%s'", login.Name, login.Password)
	bed.Exec(t, create)
	t.Cleanup(drop)
	connect := func(name string) *testbed.Conn {
		return bed.Connect(t, bed.Through, testbed.As(testbed.Login{Name: name, Password: login.Password}), testbed.With("database", "master"))
	}
	const marked = "SELECT command, login_name FROM " + requests + " WHERE command LIKE 'SELECT _ AS marked' ORDER BY command"

	first, reader := connect(strings.ToUpper(login.Name)), connect(login.Name)
	first.Query("SELECT 1 AS marked")
	expectRows(t, reader, marked, "[[SELECT 1 AS marked "+login.Name+"]]")
	brief := connect(strings.ToUpper(login.Name))
	brief.Query("SELECT 2 AS marked")
	brief.Close()
	expectRows(t, reader, marked, fmt.Sprintf("[[SELECT 1 AS marked %s] [SELECT 2 AS marked %[1]s]]", login.Name))
	expectRows(t, reader, "SELECT DISTINCT original_security_id FROM "+sessions, "[["+reader.Value("SELECT SUSER_SID()")+"]]")

	last := connect(login.Name)
	last.Query("SELECT 3 AS marked")
	for _, c := range []*testbed.Conn{first, reader, last} {
		c.Close()
	}
	drop()
	bed.Exec(t, create)
	heir := connect(login.Name)
	defer heir.Close()
	heir.Query("SELECT 4 AS marked")
	expectRows(t, heir, marked, "[[SELECT 4 AS marked "+login.Name+"]]")
}
