package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestDisqualifiedQueries(t *testing.T) {
	bed := testbed.New(t)
	other := bed.NewDatabase(t)
	bed.Connect(t, testbed.With("database", other)).Exec("CREATE TABLE dbo.far (id int NOT NULL)")
	s := bed.Session(t)
	s.Both("CREATE TABLE #scratch (id int NOT NULL)")
	for _, c := range []struct {
		rule  eligibility.Rule
		query string
	}{
		{eligibility.SystemObject, "SELECT COUNT(*) AS n FROM dbo.sales, sys.tables t WHERE t.name = 'sales'"},
		{eligibility.TemporaryTable, "SELECT COUNT(*) AS n FROM dbo.sales s LEFT JOIN #scratch t ON t.id = s.id"},
		{eligibility.MetadataFunction, "SELECT OBJECT_ID('dbo.sales') AS o, COUNT(*) AS n FROM dbo.sales"},
		{eligibility.NoTable, "SELECT 1 AS one"},
		{eligibility.CrossDatabase, "SELECT COUNT(*) AS n FROM dbo.sales s LEFT JOIN " + other + ".dbo.far f ON f.id = s.id"},
		{eligibility.WhileLoop, "DECLARE @i int = 0; WHILE @i < 2 BEGIN " + total + "; SET @i = @i + 1 END"},
		{eligibility.DateCast, "SELECT MAX(CAST(sold AS date)) AS d FROM dbo.sales"},
		{eligibility.DateCast, "SELECT COUNT(*) AS n FROM dbo.sales WHERE sold > CONVERT(date, '20240105')"},
		{eligibility.RuntimeConstant, "SELECT COUNT(*) AS n FROM dbo.sales WHERE sold < GETDATE()"},
		{eligibility.RuntimeConstant, "SELECT CURRENT_USER AS who, COUNT(*) AS n FROM dbo.sales"},
		{eligibility.Nondeterministic, "SELECT COUNT(*) AS n FROM dbo.sales WHERE RAND() < 2"},
		{eligibility.WindowFunction, "SELECT id, SUM(amount) OVER (PARTITION BY store_id ORDER BY id) AS running FROM dbo.sales ORDER BY id"},
		{eligibility.WindowFunction, "SELECT id, ROW_NUMBER() OVER (ORDER BY id) AS n FROM dbo.sales ORDER BY id"},
		{eligibility.OrderByOutsideOutput, "SELECT id FROM dbo.sales ORDER BY amount"},
		{eligibility.DirtyRead, total + " WITH (NOLOCK)"},
	} {
		t.Run(c.rule.String(), func(t *testing.T) { s.For(t).Uncached(c.rule, c.query) })
	}
	// Not every backend can run these, or run them twice.
	for rule, query := range map[eligibility.Rule]string{
		eligibility.NotSelect:   "SELECT id INTO dbo.copied FROM dbo.sales",
		eligibility.VariantCast: "SELECT CAST(id AS sql_variant) AS v FROM dbo.sales",
		eligibility.TimeTravel:  total + " OPTION (FOR TIMESTAMP AS OF '2024-03-13T19:39:35.28')",
	} {
		t.Run(rule.String(), func(t *testing.T) { s.For(t).Relayed(rule, query) })
	}
	equal(t, "rows copied", s.Direct.Value("SELECT COUNT(*) FROM dbo.copied"), "20")
	s.Warm(total)
}

func TestDisqualifiedSessions(t *testing.T) {
	bed := testbed.New(t)
	for _, c := range []struct {
		rule              eligibility.Rule
		change, undo, say string
	}{
		{eligibility.ExplicitTransaction, "BEGIN TRAN", "COMMIT TRAN", ""},
		{eligibility.SessionSetting, "SET QUOTED_IDENTIFIER OFF", "SET QUOTED_IDENTIFIER ON", "sqlcmd -I"},
		{eligibility.SessionSetting, "SET ANSI_NULLS OFF", "SET ANSI_NULLS ON", "ANSI_NULLS"},
		{eligibility.DirtyRead, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "SET TRANSACTION ISOLATION LEVEL READ COMMITTED", ""},
	} {
		t.Run(c.change, func(t *testing.T) {
			s := bed.Session(t)
			s.Same(total)
			s.Hit(total)
			s.Both(c.change)
			contains(t, s.Uncached(c.rule, total).Reason, c.say)
			s.Both(c.undo)
			s.Hit(total)
		})
	}
}

func TestWhatDriversSetIsDefault(t *testing.T) {
	bed := testbed.New(t)
	for _, set := range []string{"SET NOCOUNT ON", "SET ARITHABORT ON", "SET ARITHABORT OFF", "SET TEXTSIZE 4096", "SET LANGUAGE us_english SET DATEFORMAT mdy SET DATEFIRST 7"} {
		s := bed.Session(t)
		s.Same(total)
		s.Both(set)
		s.Same(total)
		s.Hit(total)
	}
}

func TestDefaultLimits(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	b.Exec(t, "CREATE TABLE dbo.big (id int NOT NULL)", "INSERT INTO dbo.big (id) SELECT v FROM GENERATE_SERIES(1, 99999) AS g(v)")
	p := b.Serve(t, nil)
	p.Enable(t)
	s := p.Session(t)
	const joined = "SELECT COUNT(*) AS n FROM dbo.big b JOIN dbo.stores s ON s.id = b.id"
	s.Uncached(eligibility.SmallTables, joined)
	s.Direct.Exec("INSERT INTO dbo.big (id) VALUES (100000)")
	s.Warm(joined)
	s.Uncached(eligibility.SmallTables, total)

	const first = "SELECT id FROM dbo.big WHERE id <= %d ORDER BY id"
	equal(t, "rows", len(s.Warm(fmt.Sprintf(first, 10000)).Rows()), 10000)
	s.Uncached(eligibility.TooManyRows, fmt.Sprintf(first, 10001))
}

// pairs is about 12 KB long.
const pairs = "SELECT a.id, b.id AS other, a.note FROM dbo.sales a CROSS JOIN dbo.sales b ORDER BY 1, 2"

func TestResultOverTheByteLimit(t *testing.T) {
	s := testbed.New(t, "--max-result-size", "2KiB").Session(t)
	s.Uncached(eligibility.TooManyBytes, pairs)
	s.Warm(total)
}

func TestMemoryIsBounded(t *testing.T) {
	s := testbed.New(t, "--memory-size", "256KiB", "--disk-size", "0").Session(t)
	const kinds = 60
	query := func(i int) string { return fmt.Sprintf("SELECT %d AS kind, %s", i, pairs[len("SELECT "):]) + ", 3" }
	s.Warm(query(0))
	for i := 1; i < kinds; i++ {
		s.Miss(query(i))
	}
	hits := 0
	for i := range kinds {
		if s.Same(query(i)).Hit {
			hits++
		}
	}
	if hits > kinds*2/3 {
		t.Errorf("%d results of over 8 KB were hits from 256 KiB", hits)
	}
}

func TestEntriesExpire(t *testing.T) {
	const life = time.Second
	t.Run("idle", func(t *testing.T) {
		s := testbed.New(t, "--idle-expiry", life.String()).Session(t)
		eventuallyHits(t, s, total)
		time.Sleep(life + time.Second) // the time of last use is kept in whole seconds
		s.Miss(total)
		s.Recorded(testbed.Created, eligibility.IdleExpiry)
	})
	t.Run("ttl", func(t *testing.T) {
		s := testbed.New(t, "--ttl", life.String(), testbed.Traffic.Flag()).Session(t)
		eventuallyHits(t, s, total)
		filled := time.Now()
		s.Direct.Exec(raise)
		// Use does not prolong it.
		for began := filled; s.Run(total).Hit; began = time.Now() {
			if age := began.Sub(filled); age > life {
				t.Fatalf("a hit at least %v after the fill", age)
			}
			time.Sleep(life / 20)
		}
		s.Recorded(testbed.Created, eligibility.TTLExpiry)
		eventuallyHits(t, s, total)
	})
}
