package catalog

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestProbeAgreesWithTheServer(t *testing.T) {
	f := newFixture(t, createT, createU, "CREATE VIEW dbo.v AS SELECT id FROM dbo.u", "CREATE TABLE dbo.[a'b {names}] (id int)",
		"CREATE TABLE dbo.part (a int, b int)", "CREATE PROCEDURE dbo.p AS SELECT 1", "CREATE PROCEDURE dbo.q AS SELECT 1")
	ann := f.session(testbed.As(f.NewLogin(t, "ann")))
	f.exec("GRANT SELECT ON dbo.t TO ann", "GRANT SELECT ON dbo.v TO ann", "GRANT INSERT ON dbo.u TO ann",
		"GRANT SELECT ON dbo.[a'b {names}] TO ann", "GRANT SELECT (a) ON dbo.part TO ann", "GRANT EXECUTE ON dbo.p TO ann")
	allowed := []string{"[t]", "[dbo].[T]", "[" + f.Database + "].[dbo].[t]", "[" + f.Database + "]..[t]", "[v]", "[a'b {names}]", "[dbo].[p]"}
	for i, access := range probe(t, ann, allowed...).Access {
		equal(t, allowed[i], access, Access{ID: get(Probe(t.Context(), f.admin, ann.platform, allowed[i:], false))(t).Access[0].ID, Allowed: true})
	}
	refused := []string{"[u]", "[part]", "[dbo].[q]", "[missing]", "[master].[sys].[objects]", "[nowhere].[dbo].[t]", "[far].[db].[dbo].[t]", "[#t]", "x'); DROP TABLE t --"}
	for i, access := range probe(t, ann, refused...).Access {
		equal(t, refused[i]+" allowed", access.Allowed, false)
	}
	f.exec("REVOKE SELECT ON dbo.t FROM ann")
	equal(t, "allowed after REVOKE", probe(t, ann, "[t]").Access[0].Allowed, false)
}

func TestProbeResolvesAsAQueryDoes(t *testing.T) {
	f := newFixture(t, "CREATE SCHEMA s", "CREATE TABLE dbo.t (id int)", "CREATE TABLE s.t (id int)", "INSERT INTO s.t VALUES (1)")
	login := f.NewLogin(t, "ann")
	f.exec("ALTER USER ann WITH DEFAULT_SCHEMA = s", "GRANT SELECT ON dbo.t TO ann", "GRANT SELECT ON s.t TO ann")
	ann, byRows := f.session(testbed.As(login)), f.ids("dbo.t", "s.t")
	equal(t, "t", probe(t, ann, "[t]").Access[0].ID, byRows[1])
	for _, change := range []string{"SELECT 1", "ALTER USER ann WITH DEFAULT_SCHEMA = dbo"} {
		f.exec(change)
		for _, name := range []string{"[t]", "[" + f.Database + "]..[t]"} {
			read := byRows[ask(t.Context(), ann, "SELECT COUNT(*) FROM "+name).one().int()]
			if id := probe(t, ann, name).Access[0].ID; id != 0 && id != read {
				t.Errorf("after %s, %s resolves to %d, but a query reads %d", change, name, id, read)
			}
		}
	}
}

func TestProbeListsDeniedColumns(t *testing.T) {
	f := newFixture(t, createT)
	f.Need(t, testbed.Deny)
	ann := f.session(testbed.As(f.NewLogin(t, "ann")))
	f.exec("GRANT SELECT ON dbo.t TO ann", "DENY SELECT (a, b) ON dbo.t TO ann")
	run(t, ann, "SET ROWCOUNT 1")
	equal(t, "access", probe(t, ann, "[t]").Access, []Access{{ID: f.ids("t")[0], Partial: true, DeniedColumns: []string{"a", "b"}}})
}

func TestProbeReadsTheSession(t *testing.T) {
	f := newFixture(t)
	login := f.NewLogin(t, "ann")
	ann := f.session(testbed.As(login))
	want := *probe(t, ann).Session
	equal(t, "identity", []string{want.Database, want.Login, want.OriginalLogin, want.User, want.Language, want.Server},
		[]string{f.Database, login.Name, login.Name, "ann", "us_english", f.tokens().Server})
	equal(t, "state", []bool{want.Impersonated, want.Replica, want.Isolation == 2}, []bool{false, false, true})
	run(t, ann, "SET DATEFIRST 3; SET TEXTSIZE 2; SET NOCOUNT ON; SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "BEGIN TRAN")
	want.DateFirst, want.TextSize, want.Options, want.Isolation, want.TranCount = 3, 2, want.Options|512, 1, 1
	got := *probe(t, ann).Session
	if f.admin.platform == Babelfish { // There Extra has a digest of all the settings.
		equal(t, "the digest has changed", got.Extra != want.Extra, true)
		want.Extra = got.Extra
	}
	equal(t, "facts", got, want)

	_, utc, err := Clock(t.Context(), ann)
	if err != nil || time.Since(utc).Abs() > time.Hour {
		t.Errorf("clock = %v, %v", utc, err)
	}
}

func TestProbeSeesImpersonation(t *testing.T) {
	f := newFixture(t)
	f.Need(t, testbed.ExecuteAs)
	f.NewLogin(t, "ann")
	f.exec("EXECUTE AS USER = 'ann'")
	equal(t, "the login whose rows are the viewer's own", get(ViewerRights(t.Context(), f.admin, f.admin.platform))(t).Login, "")
	facts := probe(t, f.admin).Session
	if !facts.Impersonated || facts.User != "ann" {
		t.Errorf("facts = %+v", facts)
	}
}

func TestQuestionsLeaveNoTrace(t *testing.T) {
	f := newFixture(t, createT, createU)
	for _, setting := range []string{
		"SET ROWCOUNT 1", "SET QUOTED_IDENTIFIER OFF", "SET TEXTSIZE 1", "SET ANSI_NULLS OFF", "SET CONCAT_NULL_YIELDS_NULL OFF",
		"BEGIN TRAN", "SET IMPLICIT_TRANSACTIONS ON", "SET IMPLICIT_TRANSACTIONS ON; SELECT * FROM dbo.t",
	} {
		c := f.session()
		run(t, c, setting)
		state := func() [][]Row {
			return get(c.Query(t.Context(), "SELECT @@OPTIONS, @@TRANCOUNT; SELECT 1 UNION ALL SELECT 2"))(t)
		}
		before, wantAccess := state(), []Access{{ID: f.ids("t")[0], Allowed: true}, {ID: f.ids("u")[0], Allowed: true}}
		equal(t, setting+": access", probe(t, c, "[t]", "[u]").Access, wantAccess)
		if _, allowed, err := MayAlter(t.Context(), c, c.platform, ""); !allowed {
			t.Errorf("%s: may not alter: %v", setting, err)
		}
		if viewer := get(ViewerRights(t.Context(), c, c.platform))(t); !viewer.ServerState || !slices.Contains(viewer.AllRowsOf, f.Database) {
			t.Errorf("%s: viewer = %+v", setting, viewer)
		}
		get(Detect(t.Context(), c))(t)
		equal(t, setting+": state", state(), before)
		c.hangUp()
	}
}

func TestMayAlterAndViewerRights(t *testing.T) {
	f := newFixture(t)
	login, other := f.NewLogin(t, "ann"), f.NewDatabase(t)
	ann := f.session(testbed.As(login))
	check := func(c *conn, database, wantName string, want bool) {
		t.Helper()
		if name, allowed, err := MayAlter(t.Context(), c, c.platform, database); err != nil || name != wantName || allowed != want {
			t.Errorf("%s on %q: %q, %v, %v", c.login, database, name, allowed, err)
		}
	}
	check(f.admin, "", f.Database, true)
	check(f.admin, strings.ToUpper(other), other, true)
	check(f.admin, "it's missing", "", false)
	check(ann, "", f.Database, false)
	check(ann, other, other, false)
	equal(t, "viewer", get(ViewerRights(t.Context(), ann, ann.platform))(t), Viewer{Login: login.Name})
}
