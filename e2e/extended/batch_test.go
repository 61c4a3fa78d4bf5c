package extended

import (
	"testing"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

func TestConstructsThatOnlyExtendedCaches(t *testing.T) {
	bed := newBed(t, []string{"CREATE FUNCTION dbo.twice (@n int) RETURNS int AS BEGIN RETURN @n * 2 END"})
	strict, s := bed.Bed(t).Session(t), bed.Session(t)
	for _, c := range []struct {
		rule eligibility.Rule
		text string
	}{
		{eligibility.Batch, "DECLARE @n int = 2; SET @n += 1; SELECT region FROM dbo.stores WHERE id = @n"},
		{eligibility.Batch, testbed.Total + "; " + testbed.Stores},
		{eligibility.Batch, "IF EXISTS (SELECT 1 FROM dbo.sales) " + testbed.Stores + " ELSE PRINT 'none'"},
		{eligibility.Batch, "SET NOCOUNT OFF; SET ANSI_NULLS ON; " + testbed.Total},
		{eligibility.CorrelationWrapper, correlated(1, testbed.Stores)},
		{eligibility.WindowFunction, "SELECT id, SUM(amount) OVER (ORDER BY id) FROM dbo.sales ORDER BY id"},
		{eligibility.OrderByOutsideOutput, "SELECT region FROM dbo.stores ORDER BY id DESC"},
		{eligibility.DateCast, "SELECT MAX(CAST(sold AS date)) FROM dbo.sales"},
		{eligibility.UserFunction, "SELECT SUM(dbo.twice(id)) FROM dbo.sales"},
		{eligibility.SettingFunction, "SELECT MAX(id) + @@DATEFIRST FROM dbo.sales"},
		{eligibility.DirtyRead, "SELECT COUNT(*) FROM dbo.sales WITH (NOLOCK)"},
		{eligibility.Today, "SELECT CAST(GETDATE() AS date), COUNT(*) FROM dbo.sales"},
		{eligibility.Today, "SELECT DATEADD(day, DATEDIFF(day, 0, GETUTCDATE()), 0), COUNT(*) FROM dbo.sales"},
	} {
		t.Run(c.rule.String(), func(t *testing.T) {
			strict.For(t).Uncached(c.rule, c.text)
			s.For(t).Warm(c.text)
		})
	}
}

func TestConstructsThatExtendedRefuses(t *testing.T) {
	s := newBed(t, []string{"CREATE FUNCTION dbo.age (@at datetime) RETURNS int AS BEGIN RETURN DATEDIFF(second, @at, GETDATE()) END"}).Session(t)
	for _, c := range []struct {
		rule eligibility.Rule
		text string
	}{
		{eligibility.NotSelect, testbed.Total + "; " + testbed.Raise},
		{eligibility.Nondeterministic, "DECLARE @r float = RAND(); SELECT @r FROM dbo.stores"},
		{eligibility.Nondeterministic, "SELECT ROW_NUMBER() OVER (ORDER BY NEWID()) FROM dbo.stores"},
		{eligibility.Nondeterministic, "SELECT id FROM dbo.stores ORDER BY NEWID()"},
		{eligibility.VariantCast, "SELECT CAST(id AS sql_variant) FROM dbo.stores"},
		{eligibility.RuntimeConstant, "SELECT MAX(dbo.age(sold)) FROM dbo.sales"},
		{eligibility.RuntimeConstant, "SELECT DATEPART(hour, GETDATE()) FROM dbo.stores"},
		{eligibility.RuntimeConstant, "SELECT CAST(DATEADD(hour, -5, GETDATE()) AS date) FROM dbo.stores"},
		{eligibility.RuntimeConstant, "DECLARE @now datetime = GETDATE(); SELECT @now FROM dbo.stores"},
		{eligibility.RuntimeConstant, correlated(1, "SELECT SESSION_CONTEXT(N'client_correlation_id') FROM dbo.stores")},
		{eligibility.ChangesSession, "EXEC sys.sp_set_session_context N'client_correlation_id', N'left set'; " + testbed.Total},
		{eligibility.LockingHint, "SELECT id FROM dbo.stores WITH (UPDLOCK)"},
	} {
		t.Run(c.rule.String(), func(t *testing.T) { must(t, s.For(t).Relayed(c.rule, c.text).Err) })
	}
}

func TestFunctionIsFollowedToItsTables(t *testing.T) {
	bed := newBed(t, []string{"CREATE FUNCTION dbo.region_of (@id int) RETURNS varchar(20) AS BEGIN RETURN (SELECT region FROM dbo.stores WHERE id = @id) END"},
		testbed.Traffic.Flag())
	s := bed.Session(t)
	const query = "SELECT dbo.region_of(store_id) FROM dbo.sales WHERE id = 3"
	equal(t, "region", s.Warm(query).Value(), "North")
	s.Exec("UPDATE dbo.stores SET region = 'West' WHERE id = 1")
	equal(t, "region", s.Warm(query).Value(), "West")
	redefine(t, bed, s.Conn, "FUNCTION", "dbo.region_of", "(@id int) RETURNS varchar(20) AS BEGIN RETURN 'Nowhere' END")
	equal(t, "region", s.Warm(query).Value(), "Nowhere")
}

func TestBatchThatWouldChangeTheSessionIsForwarded(t *testing.T) {
	bed := newBed(t, nil)
	const text = "SET DATEFIRST 1; SELECT DATEPART(weekday, sold) FROM dbo.sales WHERE id = 1"
	first, second := bed.Session(t), bed.Session(t)
	first.Miss(text)
	first.Recorded(testbed.NotApplicable, eligibility.ChangesSession)
	first.Warm(text)

	second.Miss(text)
	equal(t, "@@DATEFIRST", second.Same("SELECT @@DATEFIRST").Value(), "1")
	second.Hit(text)
}

func TestRowCountAfterAHitOnABatch(t *testing.T) {
	s := newBed(t, []string{"CREATE PROCEDURE dbo.two AS SELECT id FROM dbo.sales; " + testbed.Stores}).Session(t)
	for _, text := range []string{"SELECT id FROM dbo.sales; " + testbed.Stores, "EXEC dbo.two", correlated(1, testbed.Stores)} {
		s.Warm(text)
		s.Same("SELECT @@ROWCOUNT")
	}
}

func TestCorrelationID(t *testing.T) {
	const read = "SELECT CAST(SESSION_CONTEXT(N'client_correlation_id') AS nvarchar(50))"
	s := newBed(t, nil).Session(t)
	s.Warm(correlated(1, testbed.Total))
	s.Hit(correlated(2, testbed.Total))
	equal(t, "id after a hit", s.Same(read).Value(), "NULL")

	s.Both("EXEC sys.sp_set_session_context N'client_correlation_id', N'mine'")
	s.Miss(correlated(3, testbed.Total))
	equal(t, "id that had been set", s.Same(read).Value(), "NULL")
	s.Hit(correlated(4, testbed.Total))

	// An error that ends the batch keeps it from clearing the id.
	s.Fails(correlated(5, "SELECT CAST(region AS int) FROM dbo.stores"))
	s.Miss(correlated(6, testbed.Total))
	equal(t, "id after a failed batch and a good one", s.Same(read).Value(), "NULL")
}
