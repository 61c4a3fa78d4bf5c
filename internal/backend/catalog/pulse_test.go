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

func TestPulseMovesWithEveryChange(t *testing.T) {
	f := newFixture(t, createT)
	f.NewLogin(t, "ann")
	for _, change := range []string{
		"INSERT INTO dbo.t (id) VALUES (1)", "UPDATE dbo.t SET a = 1", "TRUNCATE TABLE dbo.t",
		"GRANT SELECT ON dbo.t TO ann", "REVOKE SELECT ON dbo.t FROM ann", "ALTER TABLE dbo.t ADD c int NULL",
	} {
		before := f.pulse()
		f.exec(change)
		if after := f.pulse(); after.Data == before.Data || after.Incarnation != before.Incarnation {
			t.Errorf("%s: pulse went from %+v to %+v", change, before, after)
		}
	}
}

func TestAskingLeavesThePulseAlone(t *testing.T) {
	f := newFixture(t, createT, "CREATE VIEW dbo.v AS SELECT id FROM dbo.t")
	other := f.monitor().Database(f.Database)
	err := f.Quietly(func() error {
		before := f.pulse()
		tables := f.describe("v").Tables
		get(f.db.WritersInFlight(t.Context()))(t)
		get(f.db.CounterVersions(t.Context(), tables))(t)
		get(f.db.LoadVersions(t.Context(), tables))(t)
		get(f.db.WriteReach(t.Context(), []string{"v"}))(t)
		get(f.db.Survey(t.Context(), 3))(t)
		get(ViewerRights(t.Context(), f.admin, f.admin.platform))(t)
		if get(other.Pulse(t.Context()))(t) != before {
			return errors.New("the pulse moved, or differs between monitors")
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestGateSeesAnOpenWriter(t *testing.T) {
	f := newFixture(t, createT)
	f.exec("BEGIN TRAN; INSERT INTO dbo.t (id) VALUES (1)")
	during := f.pulse()
	equal(t, "writers in flight", get(f.db.WritersInFlight(t.Context()))(t), during.NeedsGate)
	f.exec("COMMIT")
	equal(t, "writers after the commit", get(f.db.WritersInFlight(t.Context()))(t), false)
	if !during.NeedsGate && f.pulse().Data == during.Data {
		t.Error("a token without a gate did not move at the commit")
	}
}

func TestPulseNamesTheMissingGrantAndNoticesIt(t *testing.T) {
	f := newFixture(t)
	f.Need(t, testbed.MonitorGrants)
	login := f.NewLogin(t, "watcher")
	db := f.monitor(testbed.As(login)).Database(f.Database)
	pulse := get(db.Pulse(t.Context()))(t)
	equal(t, "data", pulse.Data, "")
	equal(t, "grant", pulse.MissingGrant, "USE master; GRANT VIEW SERVER STATE TO ["+login.Name+"];")
	f.exec(pulse.MissingGrant)
	if pulse = get(db.Pulse(t.Context()))(t); pulse.Data == "" || pulse.Grants == "" || pulse.Unavailable != "" {
		t.Errorf("after the grant: %+v", pulse)
	}
}

func TestRestartChangesTheIncarnation(t *testing.T) {
	f := fixtureOn(t, testbed.NewEmbedded(t))
	before := f.pulse()
	f.Reincarnate(t)
	if after := f.pulse(); after.Incarnation == before.Incarnation {
		t.Errorf("incarnation stayed %q", after.Incarnation)
	}
}

func TestPulseReplies(t *testing.T) {
	for _, test := range []struct {
		platform                  Platform
		reply, data, advice, fail string
	}{
		{platform: SQLServer, reply: "READ_WRITE,0/lsn,master", data: "lsn"},
		{platform: SQLServer, reply: "READ_WRITE,1/lsn,master", advice: "DELAYED_DURABILITY = DISABLED"},
		{platform: SQLServer, reply: "READ_ONLY,0/lsn,master", fail: "READ_ONLY"},
		{platform: SQLServer, reply: "READ_WRITE,0/NULL,master", fail: "NULL"},
		{platform: SQLServer, reply: "READ_WRITE,0/", fail: "0 rows"},
		{platform: AzureSQL, reply: "READ_WRITE,0", advice: "GRANT VIEW DATABASE STATE TO [a]]{login}];"},
		{platform: Fabric, reply: "READ_WRITE,0", advice: "--changes version-table"},
	} {
		c := &conn{dialect: test.platform.dialect(), user: "a]{login}"}
		pulse, err := c.readPulse(scripted(t, test.reply))
		if test.fail != "" {
			mentions(t, err, test.fail)
		} else if err != nil || pulse.Data != test.data || !strings.Contains(pulse.Unavailable, test.advice) {
			t.Errorf("%s, %s: %+v, %v", test.platform, test.reply, pulse, err)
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
	_, err := m.Database("no such database").Pulse(t.Context())
	mentions(t, err, "cannot log in")
	m.Close()
	_, err = m.Database(f.Database).Pulse(t.Context())
	mentions(t, err, "closed")
}

func TestDeadAndIdleConnectionsAreReplaced(t *testing.T) {
	f := newFixture(t)
	before := f.pulse()
	f.db.pulses.idle[0].hangUp()
	equal(t, "incarnation after a lost connection", f.pulse().Incarnation, before.Incarnation)
	f.db.pulses.reap(time.Now())
	equal(t, "connections just used", len(f.db.pulses.open), 1)
	f.db.pulses.reap(time.Now().Add(idleLimit))
	equal(t, "connections long idle", len(f.db.pulses.open), 0)
	equal(t, "incarnation after idling", f.pulse().Incarnation, before.Incarnation)
}

func TestSlowQuestionsBlockNeitherThePulseNorTheirCaller(t *testing.T) {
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
	f.pulse()
	cancel()
	for range factConnections {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("error = %v", err)
		}
	}
	equal(t, "connections kept after a cancel", len(f.db.facts.open), 0)
}
