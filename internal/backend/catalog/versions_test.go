package catalog

import (
	"context"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/invalidation"
)

type source func(*Database, context.Context, []Table) (map[int64]invalidation.Version, error)

func counterVersions(d *Database, ctx context.Context, tables []Table) (map[int64]invalidation.Version, error) {
	counted, err := d.CounterVersions(ctx, tables)
	versions := map[int64]invalidation.Version{}
	for id, table := range counted {
		versions[id] = table.Version
	}
	return versions, err
}

func TestSourcesFollowOnlyTheirTable(t *testing.T) {
	for name, read := range map[testbed.Source]source{
		testbed.Tracking: (*Database).TrackedVersions, testbed.IndexCounts: counterVersions, testbed.VersionTable: (*Database).LoadVersions,
	} {
		t.Run(string(name), func(t *testing.T) {
			f := newFixture(t, createT, createU, "INSERT INTO dbo.u (id) VALUES (1)", "INSERT INTO dbo.t (id) VALUES (1)")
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

// Each reply is: the table's id, the current version, the cursor, the latest change after it, whether
// the table has rows and its empty partitions / its epoch and oldest valid version.
func TestCursor(t *testing.T) {
	q := &script{}
	m := newMemory("")
	for _, step := range []struct {
		what    string
		replies []string
		since   string
		token   string
		busy    bool
	}{
		{"first read", []string{"1,10,0,7,1,0/e,0"}, "NULL", "e 0 7 true 0", false},
		{"11 commits just after the changes were read", []string{"1,10,10,0,1,0/e,0"}, "10", "e 0 7 true 0", false},
		{"so the next read finds it", []string{"1,12,10,11,1,0/e,0"}, "10", "e 0 11 true 0", false},
		{"15 is seen while 14 may not be", []string{"1,13,12,15,1,0/e,0"}, "12", "e 0 15 true 0", true},
		{"both have settled", []string{"1,15,13,15,1,0/e,0"}, "13", "e 0 15 true 0", false},
		{"clean-up removed an unread change", []string{"1,30,15,0,1,0/e,20"}, "15", "e 20 20 true 0", false},
		{"a partition was truncated", []string{"1,30,30,0,1,1/e,20"}, "30", "e 20 20 true 1", false},
		{"versions were rewound", []string{"1,5,30,0,1,0/e,0", "1,5,0,3,1,0/e,0"}, "NULL", "e 0 3 true 0", false},
		{"tracking was enabled again, and has a long history", []string{"1,6,5,0,1,0/f,1", "1,6,6,0,1,0/f,1"}, "NULL", "f 1 6 true 0", false},
	} {
		q.replies = append(q.replies, step.replies...)
		got := get(m.trackedVersions(t.Context(), q, []Table{{ID: 1, Schema: "s", Name: "t"}}))(t)[1]
		equal(t, step.what, got, invalidation.Version{Token: step.token, Busy: step.busy})
		text, since, _ := strings.Cut(q.batches[len(q.replies)-1], "@since bigint', 1, ")
		if since != step.since || !strings.HasPrefix(q.batches[0], text) {
			t.Errorf("%s: want the first read's text, since %s:\n%s", step.what, step.since, q.batches[len(q.replies)-1])
		}
	}
	for reply, want := range map[string]string{"2,6,6,0,1,0/f,1": "another table", "1,6,6,0,1,0/": "lost its Change Tracking", "1,NULL,6,0,1,0/f,1": "NULL"} {
		_, err := m.trackedVersions(t.Context(), &script{replies: []string{reply}}, []Table{{ID: 1}})
		mentions(t, err, want)
	}
}

func TestALongHistoryIsNotRead(t *testing.T) {
	f := newFixture(t, createT, createU)
	f.Install(t, testbed.Tracking, "t", "u")
	f.exec("INSERT INTO dbo.t (id) SELECT value FROM GENERATE_SERIES(1, 10001)", "INSERT INTO dbo.u (id) VALUES (1)")
	tables := f.describe("t").Tables
	read := func(db *Database) invalidation.Version {
		return get(db.TrackedVersions(t.Context(), tables))(t)[tables[0].ID]
	}
	first := read(f.db)
	if c := f.db.memory.Load().cursors[tables[0].ID]; c.last != c.through {
		t.Errorf("the cursor %+v knows the table's last change, so the history was read", c)
	}
	f.exec("INSERT INTO dbo.u (id) VALUES (2)")
	equal(t, "the version after a write elsewhere", read(f.db), first)
	later := f.monitor().Database(f.Database)
	read(later)
	f.exec("DELETE FROM dbo.t WHERE id = 1", "INSERT INTO dbo.u (id) VALUES (3)")
	if changed := read(f.db); changed == first || read(later) != changed {
		t.Errorf("after the table's next change, two nodes have %v and %v", changed, read(later))
	}
}

func TestTablesWithTextAreNotTracked(t *testing.T) {
	f := newFixture(t)
	f.Install(t, testbed.Tracking)
	for column, tracked := range map[string]bool{"text": false, "ntext": false, "image": false, "nvarchar(max)": true} {
		f.exec("DROP TABLE IF EXISTS dbo.t", "CREATE TABLE dbo.t (id int NOT NULL PRIMARY KEY, a "+column+" NULL)", "ALTER TABLE dbo.t ENABLE CHANGE_TRACKING")
		table := f.describe("t").Tables[0]
		equal(t, column+" is tracked", table.Tracked, tracked)
		equal(t, column+" has text", get(f.db.CounterVersions(t.Context(), []Table{table}))(t)[table.ID].Kind == WithText, !tracked)
	}
}

// The demo has no audits, so tables stand in for its catalog views.
func TestAuditGroupsThatRecordQueries(t *testing.T) {
	f := fixtureOn(t, testbed.NewEmbedded(t), createT)
	for _, level := range []string{"database", "server"} {
		f.exec(expand(`SELECT 1 AS {level}_specification_id, 1 AS is_state_enabled INTO dbo.{level}_audit_specifications;
			SELECT 1 AS {level}_specification_id, CAST('' AS varchar(60)) AS audit_action_name, 0 AS class, 0 AS major_id INTO dbo.{level}_audit_specification_details`,
			"{level}", level))
	}
	query := "SELECT " + strings.ReplaceAll(sqlServerAudited, "sys.", "dbo.") + " FROM sys.objects AS o WHERE o.name = 't'"
	for _, level := range []string{"database", "server"} {
		for _, group := range []string{"BATCH_COMPLETED_GROUP", "BATCH_STARTED_GROUP", "SENSITIVE_BATCH_COMPLETED_GROUP", "FAILED_LOGIN_GROUP"} {
			f.exec("UPDATE dbo." + level + "_audit_specification_details SET audit_action_name = '" + group + "'")
			equal(t, level+" "+group, ask(t.Context(), f.admin, query).one().bool(), group != "FAILED_LOGIN_GROUP")
		}
	}
}
