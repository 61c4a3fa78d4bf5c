package e2e

import (
	"strings"
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// These changes come between what the proxy has read of the objects and its use of that.

func TestPolicyAddedDuringAFillDropsIt(t *testing.T) {
	bed := testbed.New(t)
	s := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales"))
	held := bed.Shim.HoldRequest(t, testbed.Marked("AS total"))
	fill := s.Go(t.Context(), total)
	held.Wait()
	protectSales(t, bed)
	held.Release()
	must(t, (<-fill).Err)
	s.Recorded(testbed.NotApplicable, eligibility.ChangedDuringFill)
}

func TestShadowingTableCreatedDuringAFillPoisonsNobody(t *testing.T) {
	const count = "SELECT COUNT(*) AS counted FROM sales"
	bed := testbed.New(t, "--changes", "proxy")
	if bed.Platform == testbed.Babelfish {
		t.Skip("Babelfish does not look for a name in dbo after a user's own schema")
	}
	login := reader(t, bed.Backend, "ann", "dbo.sales")
	bed.Exec(t, "CREATE SCHEMA own", "ALTER USER ann WITH DEFAULT_SCHEMA = own")
	ann := bed.Session(t, login)
	held := bed.Shim.HoldRequest(t, testbed.Marked("AS counted"))
	fill := ann.Go(t.Context(), count)
	held.Wait()
	bed.Exec(t, "CREATE TABLE own.sales (id int NOT NULL)", "GRANT SELECT ON own.sales TO ann")
	held.Release()
	equal(t, "the rows that ann read", (<-fill).Value(), "0")
	ann.Recorded(testbed.NotApplicable, eligibility.ChangedDuringFill)
	equal(t, "the rows in dbo", bed.Session(t).Warm(count).Value(), "20")
}

// A session remembers that the rules admitted a query that hit. Whatever they went by must end that.
func TestARepeatedHitIsJudgedAgainAfterAChange(t *testing.T) {
	both := func(batch string) func(*testing.T, *testbed.Bed, *testbed.Session) {
		return func(_ *testing.T, _ *testbed.Bed, s *testbed.Session) { s.Both(batch) }
	}
	for name, c := range map[string]struct {
		change func(*testing.T, *testbed.Bed, *testbed.Session)
		want   eligibility.Rule
	}{
		"a setting":     {both("SET DATEFIRST 1"), eligibility.SessionSetting},
		"a transaction": {both("BEGIN TRAN"), eligibility.ExplicitTransaction},
		"the session's switch": {func(_ *testing.T, _ *testbed.Bed, s *testbed.Session) {
			s.Exec("SET RESULT_SET_CACHING OFF")
		}, eligibility.SessionOff},
		"the database's switch": {func(t *testing.T, bed *testbed.Bed, _ *testbed.Session) {
			bed.Session(t).Exec("ALTER DATABASE CURRENT SET RESULT_SET_CACHING OFF")
		}, eligibility.DatabaseOff},
		"the bypass": {func(t *testing.T, bed *testbed.Bed, _ *testbed.Session) {
			bed.Post(t, "/api/bypass", `{"bypass": true}`)
		}, eligibility.BypassSwitch},
		"an invalidation": {func(t *testing.T, bed *testbed.Bed, _ *testbed.Session) {
			bed.Post(t, "/api/invalidate", `{"database": "`+bed.Database+`", "tables": ["sales"]}`)
		}, eligibility.Invalidated},
		"a definition that another query has seen": {func(t *testing.T, bed *testbed.Bed, _ *testbed.Session) {
			bed.Exec(t, "ALTER TABLE dbo.sales ADD added int NULL")
			bed.Session(t).Miss("SELECT MAX(id) FROM dbo.sales")
		}, eligibility.DefinitionChanged},
	} {
		t.Run(name, func(t *testing.T) {
			bed := testbed.New(t, "--max-staleness", "1h")
			s := bed.Session(t)
			s.Warm(total)
			s.Hit(total)
			c.change(t, bed, s)
			s.Miss(total)
			if reason := s.History().Reason; !strings.HasPrefix(reason, c.want.String()) {
				t.Errorf("the reason is %q, want %s", reason, c.want)
			}
		})
	}
}

func TestMaxStalenessExcusesOnlyWrites(t *testing.T) {
	t.Run("a new user does not get rows from before a policy", func(t *testing.T) {
		bed := testbed.New(t, "--max-staleness", "1h")
		bed.Session(t).Warm(total)
		protectSales(t, bed)
		bed.Session(t, reader(t, bed.Backend, "tenant", "dbo.sales")).Uncached(eligibility.RowSecurity, total)
	})
	t.Run("a new session still hits after a write", func(t *testing.T) {
		bed := testbed.New(t, "--max-staleness", "1h")
		old := bed.Session(t).Warm(total)
		bed.Exec(t, raise)
		if got := bed.Session(t).Query(total); !got.Hit || !got.Same(old) {
			t.Fatalf("got %v, want a hit on %v", got, old)
		}
	})
	t.Run("a REVOKE through the proxy counts at once", func(t *testing.T) {
		bed := testbed.New(t, "--max-staleness", "1h")
		ann := bed.Session(t, reader(t, bed.Backend, "ann", "dbo.sales"))
		ann.Warm(total)
		bed.Session(t).Exec("REVOKE SELECT ON dbo.sales FROM ann")
		ann.Fails(total)
	})
	t.Run("a restart voids every query on a table", func(t *testing.T) {
		const largest = "SELECT MAX(amount) AS largest FROM dbo.sales"
		b := testbed.NewEmbedded(t)
		b.Sample(t)
		bed := b.Bed(t, "--max-staleness", "1h")
		before := bed.Session(t)
		before.Warm(total)
		before.Warm(largest)
		b.Reincarnate(t)
		b.Sample(t)
		b.Exec(t, "UPDATE dbo.sales SET amount = 9999 WHERE id = 1")
		after := bed.Session(t)
		after.Miss(total)
		eventuallyHits(t, after, total)
		after.Warm(largest)
	})
}
