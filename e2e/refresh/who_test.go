package refresh

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

func TestLoginWithFewerRightsAndTheGrantsOfCheck(t *testing.T) {
	backend := newBackend(t)
	warmer, ann, eve := backend.NewLogin(t, "warmer"), backend.NewLogin(t, "ann"), backend.NewLogin(t, "eve")
	backend.Exec(t, "GRANT SELECT ON dbo.sales TO ann", "GRANT SELECT ON dbo.stores TO ann", "GRANT SELECT ON dbo.stores TO warmer")
	b := bedOf(t, backend, &warmer)
	s := b.Session(t, testbed.As(ann))
	s.Warm(total)
	s.Warm(stores)
	runs := b.Shim.Count(isTotal)
	s.Direct.Close()
	b.Exec(t, raise)
	got := b.refresh()
	if got.Warm || got.Refreshed != 1 || got.Failed != 1 || runs.Load() != 0 {
		t.Fatalf("got %+v after %d runs, want only the query on stores to be run", got, runs.Load())
	}
	contains(t, got.Problems[0], "may not read", "sales")
	s = b.Session(t, testbed.As(ann))
	s.Hit(stores)
	s.Warm(total)

	check := func() string {
		p := testbed.Launch(t, "check", "--watch=10ms", "--data-dir", t.TempDir(), "--database", b.Database,
			"--backend", b.DSN(), "--refresh-login", b.DSN(testbed.As(warmer)))
		equal(t, "the exit code of check", p.ExitCode(t), 0)
		return p.Log()
	}
	printed := check()
	contains(t, printed, "Refresh login: it may not read 1 of")
	b.Exec(t, regexp.MustCompile(`GRANT SELECT ON SCHEMA.*`).FindString(printed))
	contains(t, check(), "Refresh login: it may read every table and view")
	b.expectRefreshed(2)
	s.Hit(total)

	// The entry is the refresh login's work, and each reader's own rights still decide.
	b.Session(t, testbed.As(eve)).Fails(total)
	b.Exec(t, "REVOKE SELECT ON dbo.sales FROM ann")
	b.expectRefreshed(1, "sales")
	s.Fails(total)
}

func TestLoginWithAnotherDefaultSchema(t *testing.T) {
	backend := newBackend(t)
	ann := backend.NewLogin(t, "ann")
	backend.Exec(t, "CREATE SCHEMA east", "SELECT id, amount INTO east.sales FROM dbo.sales WHERE id < 5",
		"ALTER USER ann WITH DEFAULT_SCHEMA = east", "GRANT SELECT ON east.sales TO ann")
	b := bedOf(t, backend, nil)
	const bare, qualified = "SELECT SUM(amount) AS total FROM sales", "SELECT SUM(amount) FROM east.sales"
	east, admin := b.Session(t, testbed.As(ann)), b.Session(t)
	east.Warm(bare)
	runs := b.Shim.Count(isTotal)
	b.Exec(t, "UPDATE east.sales SET amount = amount + 1")
	b.expectCold("its names mean other objects to the refresh login")
	equal(t, "runs", runs.Load(), 0)

	east.Warm(bare)
	admin.Warm(bare)
	if got := b.refresh(); got.Refreshed != 1 || got.Failed != 1 {
		t.Fatalf("got %+v, want only the administrator's query to be refreshed", got)
	}
	admin.Hit(bare)
	east.Miss(bare)

	east.Warm(qualified)
	got := b.refresh()
	if b.Platform == testbed.Babelfish { // There the default schema is a setting, and so part of every key.
		contains(t, strings.Join(got.Problems, ""), "cannot be given the client's settings")
		east.Miss(qualified)
	} else {
		east.Hit(qualified)
	}
}

func TestWrongPasswordFailsNoQuery(t *testing.T) {
	backend := newBackend(t)
	warmer := backend.NewLogin(t, "warmer")
	warmer.Password = "Not-the-password1"
	b := bedOf(t, backend, &warmer)
	s := b.Session(t)
	s.Warm(total)
	b.expectCold("the refresh login cannot log in")
	s.Warm(total)
	if strings.Contains(b.Log(), warmer.Password) {
		t.Error("the log has the password")
	}
}

func TestPerUserEntriesAreNotRefreshed(t *testing.T) {
	backend := newBackend(t)
	backend.Exec(t, "CREATE PROCEDURE dbo.report AS "+total)
	b := bedOf(t, backend, nil, "--rules=extended")
	s := b.Session(t)
	queries := []string{"EXEC dbo.report", "SELECT COUNT(*) FROM dbo.sales WHERE note <> SUSER_SNAME()"}
	for _, query := range queries {
		s.Warm(query)
	}
	b.expectRefreshed(0)
	for _, query := range queries {
		s.Miss(query)
	}
}

func TestNothingRunsThatTheRulesNowRefuse(t *testing.T) {
	backend := newBackend(t)
	backend.Exec(t, "CREATE VIEW dbo.shown AS SELECT amount FROM dbo.sales")
	b := bedOf(t, backend, nil, "--rules=extended")
	b.Session(t).Warm("SELECT SUM(amount) AS total FROM dbo.shown")
	runs := b.Shim.Count(isTotal)
	b.Exec(t, "DROP VIEW dbo.shown", "CREATE VIEW dbo.shown AS SELECT amount * RAND() AS amount FROM dbo.sales")
	b.expectCold("RAND")
	equal(t, "runs", runs.Load(), 0)
}

// Each client's hit must be, byte for byte, what its own run would have stored.
func TestBytesAreTheClients(t *testing.T) {
	backend := newBackend(t)
	// The shim does not speak MARS.
	b := bed{&testbed.Bed{Backend: backend, Proxy: backend.Serve(t, nil, "--refresh", "--min-table-rows=0", "--rules=extended", "--hit-message=false")}, t}
	b.Enable(t)
	const query = "SELECT id, amount, sold, note, DATEPART(weekday, sold) AS d, CAST(note AS nvarchar(max)) AS n FROM dbo.sales WHERE id < @P1 ORDER BY id"
	batch := func(c *tdstest.Client) tdstest.Reply { return c.Exec(strings.Replace(query, "@P1", "4", 1)) }
	below, text, declared := tdstest.Param("", tds.Int(4)), tdstest.Param("", tds.Text(query)), tdstest.Param("", tds.Text("@P1 int"))
	handle := tds.Param{Status: tds.ParamOutput, Type: tds.MustType("int"), Value: tds.Null()}
	type client struct {
		options tdstest.Options
		setUp   string
		send    func(*tdstest.Client) tdstest.Reply
	}
	clients := map[string]client{
		"plain":     {send: batch},
		"TDS 7.3":   {options: tdstest.Options{Version: tds.Version73}, send: batch},
		"UTF-8":     {options: tdstest.Options{Features: tds.Features{{ID: tds.FeatureUTF8}}}, send: batch},
		"OLE DB":    {options: tdstest.Options{EditLogin: func(l *tds.Login7) { l.TypeFlags |= 0x10 }}, send: batch},
		"no ODBC":   {options: tdstest.Options{EditLogin: func(l *tds.Login7) { l.OptionFlags2 &^= 0x02 }}, send: batch},
		"options":   {setUp: "SET NOCOUNT ON; SET ARITHABORT ON; SET ANSI_NULLS OFF; SET QUOTED_IDENTIFIER OFF", send: batch},
		"numbers":   {setUp: "SET DATEFIRST 3; SET TEXTSIZE 4", send: batch},
		"isolation": {setUp: "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", send: batch},
		"sp_executesql": {options: tdstest.Options{MARS: b.Warehouse != nil}, send: func(c *tdstest.Client) tdstest.Reply {
			return c.RPC(tdstest.ExecuteSQL(query, tdstest.Param("@P1", tds.Int(5))))
		}},
		"sp_execute": {send: func(c *tdstest.Client) tdstest.Reply {
			prepared := c.RPC(tds.Call{ID: tds.ProcPrepare, Params: []tds.Param{handle, declared, text}}).ReturnValues[0].Value
			return c.RPC(tds.Call{ID: tds.ProcExecute, Params: []tds.Param{tdstest.Param("", prepared), below}})
		}},
		"sp_prepexec": {send: func(c *tdstest.Client) tdstest.Reply {
			reply := c.RPC(tds.Call{ID: tds.ProcPrepExec, Params: []tds.Param{handle, declared, text, tdstest.Param("", tds.Int(6))}})
			must(t, reply.Err())
			reply.Raw = fmt.Append(nil, reply.Results[0].Columns, reply.Text(), reply.Dones) // The handle is each session's own.
			return reply
		}},
	}
	if b.Warehouse != nil { // Babelfish has one language.
		clients["language"] = client{setUp: "SET LANGUAGE Deutsch; SET DATEFORMAT ymd", send: batch}
	}
	dial := func(c client, route testbed.Option) *tdstest.Client {
		target := b.Target(route)
		c.options.User, c.options.Password, c.options.Database = target.User, target.Password, b.Database
		conn := tdstest.Dial(t, target.Addr, c.options)
		if c.setUp != "" {
			conn.Exec(c.setUp)
		}
		return conn
	}
	proxied := map[string]*tdstest.Client{}
	for name, c := range clients {
		proxied[name] = dial(c, b.Through)
		for range 2 {
			must(t, c.send(proxied[name]).Err())
		}
	}
	b.Exec(t, raise)
	if got := b.refresh(); !got.Warm || got.Refreshed < len(clients)-1 { // A server without UTF-8 takes that client for the plain one.
		t.Fatalf("got %+v for %d clients", got, len(clients))
	}
	admin := b.Connect(t, b.Through)
	misses := func() string { return admin.Value("SELECT result_misses FROM queryinsights.result_cache_stats") }
	hits := func() string { return admin.Value("SELECT result_hits FROM queryinsights.result_cache_stats") }
	for name, c := range clients {
		missed, hit := misses(), hits()
		if got, want := c.send(proxied[name]), c.send(dial(c, nil)); !bytes.Equal(got.Raw, want.Raw) {
			t.Errorf("%s:\ngot  %q\nwant %q", name, got.Raw, want.Raw)
		}
		if misses() != missed || hits() == hit {
			t.Errorf("%s: want a hit", name)
		}
	}
}
