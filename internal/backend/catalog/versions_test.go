package catalog

import (
	"context"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

type source func(*Database, context.Context, []Table) (map[int64]Version, error)

func TestSourcesFollowOnlyTheirTable(t *testing.T) {
	for name, read := range map[testbed.Source]source{
		testbed.Tracking: (*Database).TrackedVersions, testbed.IndexCounts: (*Database).CounterVersions, testbed.VersionTable: (*Database).LoadVersions,
	} {
		t.Run(string(name), func(t *testing.T) {
			f := newFixture(t, createT, createU, "INSERT INTO dbo.t (id) VALUES (1)")
			f.Install(t, name, "t", "u")
			tables := f.describe("t", "u").Tables
			changed, bystander := tables[0].ID, tables[1].ID
			before := get(read(f.db, t.Context(), tables))(t)
			// The first TRUNCATE comes before any tracked change, so it raises no version.
			for _, write := range []string{
				"TRUNCATE TABLE dbo.t", "INSERT INTO dbo.t (id) VALUES (1), (2)", "UPDATE dbo.t SET a = 1", "DELETE FROM dbo.t WHERE id = 1", "TRUNCATE TABLE dbo.t",
			} {
				f.exec(name.Announce(write, "t"))
				after := get(read(f.db, t.Context(), tables))(t)
				if len(after) != 2 || after[changed] == before[changed] || after[changed].Busy || after[bystander] != before[bystander] {
					t.Errorf("%s: versions went from %v to %v", write, before, after)
				}
				equal(t, "a new node's versions", get(read(f.monitor().Database(f.Database), t.Context(), tables))(t), after)
				before = after
			}
		})
	}
}

func TestUncoveredTablesAreAbsent(t *testing.T) {
	f := newFixture(t, createT, createU)
	tables := f.describe("t").Tables
	equal(t, "tracked", len(get(f.db.TrackedVersions(t.Context(), tables))(t)), 0)
	equal(t, "with no version table", len(get(f.db.LoadVersions(t.Context(), tables))(t)), 0)
	f.Install(t, testbed.VersionTable, "u")
	equal(t, "with no row", len(get(f.db.LoadVersions(t.Context(), tables))(t)), 0)
}

func TestCountersAreBusyUnderAnOpenWrite(t *testing.T) {
	f := newFixture(t, createT)
	f.Need(t, testbed.Counters)
	tables := f.describe("t").Tables
	busy := func() bool { return get(f.db.CounterVersions(t.Context(), tables))(t)[tables[0].ID].Busy }
	f.exec("BEGIN TRAN; INSERT INTO dbo.t (id) VALUES (1)")
	equal(t, "busy", busy(), true)
	f.exec("COMMIT")
	equal(t, "busy after the commit", busy(), false)
}

func TestTrackingNeedsItsGrants(t *testing.T) {
	f := newFixture(t, createT)
	f.Install(t, testbed.Tracking, "t")
	db := f.monitor(testbed.As(f.NewLogin(t, "watcher"))).Database(f.Database)
	f.exec(get(db.Survey(t.Context(), 0))(t).MissingGrants...)
	tables := func() []Table { return get(db.Describe(t.Context(), f.ids("t"), 0))(t).Tables }
	equal(t, "tracked without grants", tables()[0].Tracked, false)
	f.exec("GRANT SELECT, VIEW CHANGE TRACKING ON dbo.t TO watcher")
	equal(t, "versions with grants", len(get(db.TrackedVersions(t.Context(), tables()))(t)), 1)
}

// Each reply is: the current version / the table's id, latest change, whether it has rows and its empty partitions / its epoch and oldest valid version.
func TestCursor(t *testing.T) {
	q := &script{}
	m := newMemory("")
	for _, step := range []struct {
		what    string
		replies []string
		since   string
		want    Version
	}{
		{"first read", []string{"10/1,7,1,0/1,e,0"}, "0", Version{Token: "e 0 7 true 0"}},
		{"11 commits just after the changes were read", []string{"10/1,0,1,0/1,e,0"}, "10", Version{Token: "e 0 7 true 0"}},
		{"so the next read finds it", []string{"12/1,11,1,0/1,e,0"}, "10", Version{Token: "e 0 11 true 0"}},
		{"14 is seen while 13 may not be", []string{"12/1,14,1,0/1,e,0"}, "12", Version{Token: "e 0 14 true 0", Busy: true}},
		{"both have settled", []string{"14/1,14,1,0/1,e,0"}, "12", Version{Token: "e 0 14 true 0"}},
		{"clean-up removed an unread change", []string{"30/1,0,1,0/1,e,20"}, "14", Version{Token: "e 20 20 true 0"}},
		{"a partition was truncated", []string{"30/1,0,1,1/1,e,20"}, "30", Version{Token: "e 20 20 true 1"}},
		{"versions were rewound", []string{"5/1,0,1,0/1,e,0", "5/1,3,1,0/1,e,0"}, "0", Version{Token: "e 0 3 true 0"}},
		{"tracking was enabled again", []string{"6/1,0,1,0/1,f,1", "6/1,2,1,0/1,f,1"}, "0", Version{Token: "f 1 2 true 0"}},
	} {
		q.replies = append(q.replies, step.replies...)
		equal(t, step.what, get(m.trackedVersions(t.Context(), q, []Table{{ID: 1, Schema: "s", Name: "t"}}))(t)[1], step.want)
		if batch := q.batches[len(q.replies)-1]; !strings.Contains(batch, "CHANGES [s].[t], "+step.since+")") {
			t.Errorf("%s: did not read since %s:\n%s", step.what, step.since, batch)
		}
	}
	for reply, want := range map[string]string{"6/2,0,1,0/1,f,1": "another table", "6/1,0,1,0/": "lost its Change Tracking", "NULL/1,0,1,0/1,f,1": "NULL"} {
		_, err := m.trackedVersions(t.Context(), &script{replies: []string{reply}}, []Table{{ID: 1}})
		mentions(t, err, want)
	}
}
