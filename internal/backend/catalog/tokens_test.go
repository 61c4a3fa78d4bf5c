package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const createT = "CREATE TABLE dbo.t (id int NOT NULL PRIMARY KEY, a int NULL, b int NULL)"

func TestTokensMoveWithEveryChange(t *testing.T) {
	f := newFixture(t, createT)
	f.NewLogin(t, "ann")
	for _, change := range []string{
		"INSERT INTO dbo.t (id) VALUES (1)", "UPDATE dbo.t SET a = 1", "TRUNCATE TABLE dbo.t",
		"GRANT SELECT ON dbo.t TO ann", "REVOKE SELECT ON dbo.t FROM ann", "ALTER TABLE dbo.t ADD c int NULL",
	} {
		before := f.tokens()
		f.exec(change)
		if after := f.tokens(); after.Data == before.Data || after.Incarnation != before.Incarnation {
			t.Errorf("%s: tokens went from %+v to %+v", change, before, after)
		}
	}
}

func TestAskingLeavesTheTokensAlone(t *testing.T) {
	f := newFixture(t, createT, "CREATE VIEW dbo.v AS SELECT id FROM dbo.t")
	other := f.monitor().Database(f.Database)
	err := f.Quietly(func() error {
		before := f.tokens()
		tables := f.describe("v").Tables
		get(f.db.CounterVersions(t.Context(), tables))(t)
		get(f.db.LoadVersions(t.Context(), tables))(t)
		get(f.db.WriteReach(t.Context(), []string{"v"}))(t)
		get(f.db.Survey(t.Context(), 3))(t)
		get(ViewerRights(t.Context(), f.admin, f.admin.platform))(t)
		if get(other.Tokens(t.Context()))(t) != before {
			return errors.New("the tokens moved, or differs between monitors")
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestTokensChangeWhenAWriteBecomesVisible(t *testing.T) {
	f := fixtureOn(t, testbed.NewEmbedded(t), createT, createU)
	tables, flushed, makeVisible := f.describe("t", "u").Tables, make(chan struct{}), make(chan struct{})
	quiet := f.tokens()
	f.exec("BEGIN TRAN; INSERT INTO dbo.t (id) VALUES (1)")
	equal(t, "tokens beside an open write", f.tokens(), quiet)
	f.Warehouse.OnCommit(func() {
		close(flushed)
		<-makeVisible
	})
	committed := make(chan error)
	go func() {
		_, err := f.admin.Query(t.Context(), "COMMIT")
		committed <- err
	}()
	<-flushed
	during, again, locked := f.tokens(), f.tokens(), get(f.db.LockedTables(t.Context(), tables))(t)
	close(makeVisible)
	equal(t, "the commit's error", <-committed, nil)
	equal(t, "locked tables", locked, map[int64]bool{tables[0].ID: true})
	if after := f.tokens(); during.Data == quiet.Data || again != during || after.Data != during.Data || after == during {
		t.Errorf("before the commit %+v, during it %+v and %+v, after it %+v", quiet, during, again, after)
	}
}

// Each step is one probe. A reply is: the database's state / its tokens / the open writers.
func TestWritersAreAskedForOnlyWhileTheyMatter(t *testing.T) {
	c := &conn{dialect: &sqlServer}
	for _, step := range []struct {
		what       string
		replies    []string
		writers    string
		committing bool
	}{
		{"the first token", []string{"READ_WRITE,0/1,m", ""}, "", false},
		{"it has moved again", []string{"READ_WRITE,0/2,m/8,0;7,1"}, "7 8", true},
		{"one writer is left", []string{"READ_WRITE,0/2,m/8,0"}, "8", false},
		{"none is left", []string{"READ_WRITE,0/2,m/"}, "", false},
		{"a later writer has yet to move the token", []string{"READ_WRITE,0/2,m/9,0"}, "", false},
		{"a quiet database", []string{"READ_WRITE,0/2,m"}, "", false},
		{"a grant in master", []string{"READ_WRITE,0/2,n", "9,0"}, "9", false},
	} {
		q := &script{replies: step.replies}
		if got := get(c.tokens(t.Context(), q))(t); got.Writers != step.writers || got.Committing != step.committing || len(q.batches) != len(step.replies) {
			t.Errorf("%s: %+v after %d requests", step.what, got, len(q.batches))
		}
	}
}

func TestTempdbHasNoLogToken(t *testing.T) {
	f := fixtureOn(t, testbed.NewEmbedded(t))
	if got := get(f.monitor().Database("TempDB").Tokens(t.Context()))(t); got.Data != "" || !strings.Contains(got.Unavailable, "tempdb") {
		t.Errorf("tokens = %+v", got)
	}
}

func TestAClosedDatabaseIsForgotten(t *testing.T) {
	f := newFixture(t)
	f.tokens()
	f.db.Close()
	equal(t, "connections", len(f.db.probes.open), 0)
	equal(t, "databases", len(f.db.monitor.databases), 0)
	get(f.db.monitor.Database(f.Database).Tokens(t.Context()))(t)
}

func TestTokensNameTheMissingGrantAndNoticeIt(t *testing.T) {
	f := newFixture(t)
	f.Need(t, testbed.MonitorGrants)
	login := f.NewLogin(t, "watcher")
	db := f.monitor(testbed.As(login)).Database(f.Database)
	tokens := get(db.Tokens(t.Context()))(t)
	equal(t, "data", tokens.Data, "")
	equal(t, "grant", tokens.MissingGrant, "USE master; GRANT VIEW SERVER STATE TO ["+login.Name+"];")
	f.exec(tokens.MissingGrant)
	if tokens = get(db.Tokens(t.Context()))(t); tokens.Data == "" || tokens.Grants == "" || tokens.Unavailable != "" {
		t.Errorf("after the grant: %+v", tokens)
	}
}

func TestRestartChangesTheIncarnation(t *testing.T) {
	f := fixtureOn(t, testbed.NewEmbedded(t))
	before := f.tokens()
	f.Reincarnate(t)
	if after := f.tokens(); after.Incarnation == before.Incarnation {
		t.Errorf("incarnation stayed %q", after.Incarnation)
	}
}

func TestTokenReplies(t *testing.T) {
	for _, test := range []struct {
		platform                  Platform
		reply, data, advice, fail string
	}{
		{platform: SQLServer, reply: "READ_WRITE,0/lsn,master", data: "lsn"},
		{platform: SQLServer, reply: "READ_WRITE,1/lsn,master", advice: "DELAYED_DURABILITY = DISABLED"},
		{platform: SQLServer, reply: "READ_ONLY,1/lsn,master", data: "lsn"},
		{platform: SQLServer, reply: "READ_ONLY,0/NULL,master"},
		{platform: SQLServer, reply: "READ_ONLY,0", advice: "GRANT VIEW SERVER STATE"},
		{platform: SQLServer, reply: "READ_WRITE,0/NULL,master", fail: "NULL"},
		{platform: SQLServer, reply: "READ_WRITE,0/", fail: "0 rows"},
		{platform: AzureSQL, reply: "READ_WRITE,0", advice: "GRANT VIEW DATABASE STATE TO [a]]{login}];"},
		{platform: Fabric, reply: "READ_WRITE,0", advice: "--changes version-table"},
	} {
		c := &conn{dialect: test.platform.dialect(), user: "a]{login}"}
		tokens, err := c.readTokens(scripted(t, test.reply))
		if test.fail != "" {
			mentions(t, err, test.fail)
		} else if err != nil || tokens.Data != test.data || !strings.Contains(tokens.Unavailable, test.advice) {
			t.Errorf("%s, %s: %+v, %v", test.platform, test.reply, tokens, err)
		}
	}
}

func TestDetect(t *testing.T) {
	for reply, want := range map[string]Platform{
		"3,NULL": SQLServer, "8,NULL": SQLServer, "5,NULL": AzureSQL, "6,NULL": Synapse, "11,NULL": Fabric, "2,1": Babelfish,
	} {
		equal(t, reply, get(Detect(t.Context(), &script{replies: []string{reply}}))(t), want)
	}
}

func TestMonitorListsDatabasesUntilClosed(t *testing.T) {
	f := newFixture(t)
	m := f.monitor()
	equal(t, "is Babelfish", get(m.Platform(t.Context()))(t) == Babelfish, f.Platform == testbed.Babelfish)
	if names := get(m.Databases(t.Context()))(t); !slices.Contains(names, f.Database) {
		t.Errorf("databases = %v", names)
	}
	_, err := m.Database("no such database").Tokens(t.Context())
	mentions(t, err, "cannot log in")
	m.Close()
	_, err = m.Database(f.Database).Tokens(t.Context())
	mentions(t, err, "closed")
}

func TestDeadAndIdleConnectionsAreReplaced(t *testing.T) {
	f := newFixture(t)
	before := f.tokens()
	f.db.probes.idle[0].hangUp()
	equal(t, "incarnation after a lost connection", f.tokens().Incarnation, before.Incarnation)
	f.db.probes.reap(time.Now())
	equal(t, "connections just used", len(f.db.probes.open), 1)
	f.db.probes.reap(time.Now().Add(idleLimit))
	equal(t, "connections long idle", len(f.db.probes.open), 0)
	equal(t, "incarnation after idling", f.tokens().Incarnation, before.Incarnation)
}

func TestSlowQuestionsBlockNeitherTheTokensNorTheirCaller(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	started, ended := make(chan struct{}), make(chan error)
	for range factConnections {
		go func() {
			_, err := with(ctx, f.db.facts, func(c *conn) ([][]Row, error) {
				started <- struct{}{}
				<-ctx.Done()
				return c.Query(ctx, "SELECT 1")
			})
			ended <- err
		}()
		<-started
	}
	f.tokens()
	cancel()
	for range factConnections {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("error = %v", err)
		}
	}
	equal(t, "connections kept after a cancel", len(f.db.facts.open), 0)
}
