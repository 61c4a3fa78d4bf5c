package catalog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const createU = "CREATE TABLE dbo.u (id int NOT NULL PRIMARY KEY)"

func sorted(names []string) []string { return slices.Sorted(slices.Values(names)) }

func TestDescribeFollowsViews(t *testing.T) {
	const outer = "CREATE VIEW Sales.[It's Odd] AS SELECT id FROM dbo.v WHERE EXISTS (SELECT 1 FROM dbo.u)"
	f := newFixture(t, createT, createU, "CREATE TABLE dbo.unrelated (id int)", "CREATE SCHEMA Sales",
		"CREATE VIEW dbo.v AS SELECT id FROM dbo.t", outer)
	c := f.describe("[Sales].[It's Odd]")
	equal(t, "objects", len(c.Objects), 4)
	equal(t, "tables", c.Tables, []Table{{ID: f.ids("t")[0], Schema: "dbo", Name: "t"}, {ID: f.ids("u")[0], Schema: "dbo", Name: "u"}})
	equal(t, "definition", c.Objects[3].Definition, outer)
	equal(t, "view", object(t, c, "v"), eligibility.Object{
		ID: f.ids("v")[0], Database: f.Database, Schema: "dbo", Name: "v", Kind: eligibility.View,
		Definition: "CREATE VIEW dbo.v AS SELECT id FROM dbo.t", QuotedIdentifier: true,
	})
	equal(t, "caller checked", c.CallerChecked, nil)
}

func TestDescribeFollowsRoutines(t *testing.T) {
	f := newFixture(t, createT, createU, "CREATE SCHEMA s", "CREATE TABLE s.own (id int)",
		"CREATE FUNCTION dbo.inline (@n int) RETURNS TABLE AS RETURN SELECT id FROM dbo.t WHERE id > @n",
		"CREATE VIEW dbo.v AS SELECT id FROM dbo.inline(1)",
		"CREATE PROCEDURE dbo.nested AS SELECT id FROM dbo.u",
		"CREATE PROCEDURE s.p AS SELECT id FROM own; SELECT id FROM dbo.v; EXEC dbo.nested",
		"CREATE PROCEDURE dbo.broken AS SELECT id FROM dbo.missing",
		"CREATE PROCEDURE dbo.far AS SELECT id FROM master.dbo.t")
	c := f.describe("s.p")
	equal(t, "names", sorted(c.Names), []string{"dbo.inline", "dbo.nested", "dbo.t", "dbo.u", "dbo.v", "s.own", "s.p"})
	equal(t, "kinds", []eligibility.Kind{object(t, c, "p").Kind, object(t, c, "inline").Kind}, []eligibility.Kind{eligibility.Procedure, eligibility.InlineFunction})
	equal(t, "unresolved", object(t, c, "p").Unresolved, false)
	equal(t, "broken is unresolved", f.describe("broken").Objects[0].Unresolved, true)
	equal(t, "far is outside", f.describe("far").Objects[0].Outside, true)
	if f.Platform == testbed.Babelfish {
		equal(t, "caller checked", fmt.Sprint(f.describe("v").CallerChecked), "[[dbo].[t] [dbo].[inline]]")
	}
}

func TestDescribeFollowsSynonymsAndOwners(t *testing.T) {
	f := newFixture(t, createT)
	f.Need(t, testbed.Synonyms)
	f.NewLogin(t, "ann")
	f.exec("CREATE SYNONYM dbo.near FOR dbo.t", "CREATE SYNONYM dbo.far FOR master.dbo.t", "CREATE SYNONYM dbo.bare FOR t")
	before := f.describe("near")
	equal(t, "names", before.Names, []string{"dbo.t", "dbo.near"})
	equal(t, "far is outside", f.describe("far").Objects[0].Outside, true)
	equal(t, "bare is unresolved", f.describe("bare").Objects[0].Unresolved, true)
	f.exec("CREATE SCHEMA anns AUTHORIZATION ann", "CREATE VIEW anns.v AS SELECT id FROM dbo.t")
	after := f.describe("anns.v")
	equal(t, "caller checked", fmt.Sprint(before.CallerChecked, after.CallerChecked), "[] [[dbo].[t]]")
}

func TestFingerprintMovesOnlyWithDefinitions(t *testing.T) {
	f := newFixture(t, createT, "CREATE VIEW dbo.v AS SELECT id FROM dbo.t")
	for _, test := range []struct {
		change string
		moves  bool
	}{
		{"INSERT INTO dbo.t (id) VALUES (1), (2), (3), (4)", false},
		{createU, false},
		{"ALTER TABLE dbo.t ADD c int NULL", true},
		{"EXEC sp_rename 'dbo.t', 'renamed', 'OBJECT'; EXEC sp_rename 'dbo.u', 't', 'OBJECT'", true},
		{"DROP VIEW dbo.v; EXEC ('CREATE VIEW dbo.v AS SELECT id FROM dbo.t')", true},
	} {
		before := f.describe("v").Fingerprint
		f.exec(test.change)
		after := get(f.monitor().Database(f.Database).Describe(t.Context(), f.ids("v"), 0))(t).Fingerprint
		equal(t, test.change+": moved", before != after, test.moves)
	}
}

func TestDescribeSeesNamesakesSystemObjectsAndAbsence(t *testing.T) {
	f := newFixture(t, createT, createU, "CREATE SCHEMA s", "CREATE TABLE s.T (id int)")
	equal(t, "t has a namesake", f.describe("dbo.t").Namesakes, true)
	equal(t, "u has a namesake", f.describe("dbo.u").Namesakes, false)
	equal(t, "sys.objects is system", f.describe("sys.objects").Objects[0].System, true)
	dropped := f.ids("u")
	f.exec("DROP TABLE dbo.u")
	_, err := f.db.Describe(t.Context(), dropped, 0)
	mentions(t, err, "there is no object")
}

func TestRowsAreOnTheRightSideAtOnce(t *testing.T) {
	f := newFixture(t, createT)
	for _, test := range []struct {
		change string
		large  bool
	}{
		{"INSERT INTO dbo.t (id) VALUES (1), (2)", false},
		{"INSERT INTO dbo.t (id) VALUES (3)", true},
		{"TRUNCATE TABLE dbo.t", false},
	} {
		f.exec(test.change)
		rows := f.describe("t").Objects[0].Rows
		if rows < 0 || rows >= 3 != test.large {
			t.Errorf("%s: rows = %d", test.change, rows)
		}
	}
}

func TestLargeCountsAreRemembered(t *testing.T) {
	const wanted = 100_000
	q := &script{replies: []string{"20000", "100000", "-1"}}
	m := newMemory("")
	rows := func(id int64, s size) int64 { return get(m.rows(t.Context(), q, Ref{ID: id}, s, wanted))(t) }
	unknown := func(storage string) size { return size{estimate: unknownRows, most: unknownRows, storage: storage} }
	equal(t, "first count", rows(1, unknown("a")), 20_000)
	equal(t, "unchanged storage", rows(1, unknown("a")), 20_000)
	equal(t, "grown storage", rows(1, unknown("b")), wanted)
	equal(t, "grown again", rows(1, unknown("c")), wanted)
	equal(t, "emptied", rows(1, size{}), 0)
	equal(t, "unreadable", rows(2, size{estimate: 5, most: wanted}), unknownRows)
	equal(t, "counts", len(q.batches), 3)
}

func TestBlindMonitorNamesItsGrants(t *testing.T) {
	f := newFixture(t, createT, "CREATE SCHEMA policies")
	f.Need(t, testbed.MonitorGrants)
	db := f.monitor(testbed.As(f.NewLogin(t, "watcher"))).Database(f.Database)
	f.exec("GRANT SELECT ON dbo.t TO watcher")
	_, err := db.Describe(t.Context(), f.ids("t"), 0)
	mentions(t, err, "GRANT VIEW DEFINITION TO [watcher];")
	f.exec(get(db.Survey(t.Context(), 0))(t).MissingGrants...)
	equal(t, "names", get(db.Describe(t.Context(), f.ids("t"), 0))(t).Names, []string{"dbo.t"})
	f.exec("DENY VIEW DEFINITION ON SCHEMA::policies TO watcher")
	_, err = db.Describe(t.Context(), f.ids("t"), 0)
	mentions(t, err, "revoke each DENY")
}

func TestProtectionsAreReadAndFingerprinted(t *testing.T) {
	const plain = "1,dbo,t,U,1,0,date,NULL,1,0,0,0,0,0,5,NULL,/1,c,int,0,0,0,NULL,0,NULL//"
	read := func(reply string) (*Closure, error) {
		g := graph{}
		if err := g.readLevel(scripted(t, reply), []int64{1}, &Traits{}); err != nil {
			return nil, err
		}
		return g.closure([]int64{1}, databaseFacts{}), nil
	}
	base := get(read(plain))(t)
	for _, test := range []struct {
		old, replacement string
		edit             func(*eligibility.Object)
	}{
		{"NULL//", "NULL/1,1,predicate,(f(c)),1/", func(o *eligibility.Object) { o.RowSecurity, o.Predicates = true, []string{"(f(c))"} }},
		{"NULL//", "NULL/1,0,disabled/", func(*eligibility.Object) {}},
		{"0,0,0,NULL,0,NULL", "1,0,0,NULL,0,email()", func(o *eligibility.Object) { o.Masked, o.Masks = true, []eligibility.Mask{{Column: "c"}} }},
		{"0,0,0,NULL,0,NULL", "1,0,0,NULL,0,random(1)", func(o *eligibility.Object) { o.Masked, o.Masks = true, []eligibility.Mask{{Column: "c", Random: true}} }},
		{"int,0,0,0,NULL,0", "date,0,0,0,NULL,1", func(o *eligibility.Object) { o.Dates = []string{"c"} }},
		{"int,0,0", "int,0,1", func(o *eligibility.Object) { o.Encrypted = true }},
		{"0,NULL,0,NULL//", "1,(getdate()),0,NULL//", func(o *eligibility.Object) { o.Computed = []string{"(getdate())"} }},
		{"NULL,1,0,0,0", "NULL,1,0,1,0", func(o *eligibility.Object) { o.Kind = eligibility.Other }},
		{"NULL,1,0,0,0", "NULL,1,0,0,1", func(o *eligibility.Object) { o.Audited = true }},
	} {
		c, want := get(read(strings.Replace(plain, test.old, test.replacement, 1)))(t), base.Objects[0]
		test.edit(&want)
		equal(t, test.replacement, c.Objects[0], want)
		equal(t, test.replacement+": same fingerprint", c.Fingerprint == base.Fingerprint, false)
	}
	for _, damaged := range []string{strings.TrimSuffix(plain, "/"), plain + "/", strings.Replace(plain, "int,0", "int,NULL", 1), "///"} {
		_, err := read(damaged)
		mentions(t, err, "unexpected answer")
	}
}

func TestWriteReach(t *testing.T) {
	f := newFixture(t, createT, "CREATE SCHEMA s", "CREATE TABLE s.t (id int)",
		"CREATE TABLE dbo.child (id int NOT NULL PRIMARY KEY REFERENCES dbo.t (id) ON DELETE CASCADE)",
		"CREATE TABLE dbo.grandchild (id int NULL REFERENCES dbo.child (id) ON DELETE SET NULL)",
		"CREATE TABLE dbo.bystander (id int NULL REFERENCES dbo.t (id))",
		"CREATE VIEW dbo.v AS SELECT id FROM dbo.child")
	equal(t, "reach", get(f.db.WriteReach(t.Context(), []string{"T", "v", "grandchild", "it's missing"}))(t), map[string]Reach{
		"T":            {Tables: distinct(f.ids("dbo.t", "s.t", "child", "grandchild"))},
		"v":            {Tables: distinct(f.ids("child", "grandchild"))},
		"grandchild":   {Tables: f.ids("grandchild")},
		"it's missing": {Everything: true},
	})
	t.Run("trigger", func(t *testing.T) {
		f.Need(t, testbed.Triggers)
		f.exec("CREATE TRIGGER dbo.g ON dbo.grandchild AFTER UPDATE AS DELETE FROM s.t")
		equal(t, "reach", get(f.db.WriteReach(t.Context(), []string{"v"}))(t)["v"], Reach{Everything: true})
	})
}

func BenchmarkQuestions(b *testing.B) {
	f := newFixture(b, createT, "CREATE VIEW dbo.v AS SELECT id FROM dbo.t")
	table, view := f.ids("t"), f.ids("v")
	for name, question := range map[string]func(){
		"tokens":         func() { f.tokens() },
		"describe table": func() { get(f.db.Describe(b.Context(), table, 100_000))(b) },
		"describe view":  func() { get(f.db.Describe(b.Context(), view, 100_000))(b) },
		"write reach":    func() { get(f.db.WriteReach(b.Context(), []string{"t"}))(b) },
		"probe":          func() { probe(b, f.admin, "[dbo].[t]") },
		"probe names":    func() { get(Probe(b.Context(), f.admin, f.admin.platform, []string{"[dbo].[t]"}, false))(b) },
	} {
		question()
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				question()
			}
		})
	}
}
