package wire

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// ssmsWindow is what a query window sends before the user's first query.
var ssmsWindow = []string{
	"DECLARE @edition sysname; SET @edition = cast(SERVERPROPERTY(N'EDITION') as sysname); select case when @edition = N'SQL Azure' then 2 else 1 end as 'DatabaseEngineType'",
	"SELECT SYSTEM_USER",
	"SET ROWCOUNT 0 SET TEXTSIZE 2147483647 SET NOCOUNT OFF SET CONCAT_NULL_YIELDS_NULL ON SET ARITHABORT ON SET LOCK_TIMEOUT -1 " +
		"SET QUERY_GOVERNOR_COST_LIMIT 0 SET DEADLOCK_PRIORITY NORMAL SET TRANSACTION ISOLATION LEVEL READ COMMITTED  SET ANSI_NULLS ON " +
		"SET ANSI_NULL_DFLT_ON ON SET ANSI_PADDING ON SET ANSI_WARNINGS ON SET CURSOR_CLOSE_ON_COMMIT OFF SET IMPLICIT_TRANSACTIONS OFF SET QUOTED_IDENTIFIER ON",
	"BEGIN TRY EXEC sp_executesql N'BEGIN TRAN; SELECT 1 AS probe; COMMIT TRAN' END TRY BEGIN CATCH SELECT 0 AS probe END CATCH",
}

func TestSSMS(t *testing.T) {
	p := plainSite(t).pair(t, tdstest.Options{})
	for _, sql := range ssmsWindow {
		p.same(batch(sql))
	}
	top := batch("/****** Script for SelectTopNRows command from SSMS  ******/\r\nSELECT TOP (1000) [id]\r\n      ,[region]\r\n  FROM [" + p.site.Database + "].[dbo].[stores]\r\n")
	p.warm(top)
}

func TestSSMSPlanAndStatisticsButtonsBypass(t *testing.T) {
	// The warehouse has no plans, so the facade takes the SETs.
	p := facade{answer: func(_ *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		if strings.HasPrefix(r.Text, "SET S") {
			return tdstest.Done(0)
		}
		return pass()
	}}.site(t).pair(t, tdstest.Options{})
	p.warm(total)
	for _, option := range []string{"SHOWPLAN_XML", "SHOWPLAN_ALL", "STATISTICS XML", "STATISTICS IO", "STATISTICS TIME, IO", "STATISTICS PROFILE"} {
		p.Exec("SET " + option + " ON")
		p.miss(total)
		p.miss(total)
		p.Exec("SET " + option + " OFF")
		p.hitAfter(batch("SELECT 1"), total)
	}
}

func TestCommandsAsPeopleTypeThem(t *testing.T) {
	p := plainSite(t).pair(t, tdstest.Options{})
	for _, form := range []string{
		"alter database current set result_set_caching %s",
		"ALTER DATABASE [$db] SET RESULT_SET_CACHING %s;",
		"Alter Database \"$db\"\r\n\tSet Result_Set_Caching %s With No_Wait;;\r\n",
		"-- switch\nALTER /* it */ DATABASE $DB SET RESULT_SET_CACHING %s -- now",
		"USE [$db]; ALTER DATABASE CURRENT SET RESULT_SET_CACHING %s; SELECT 1",
		"ALTER DATABASE $db SET RESULT_SET_CACHING OFF ALTER DATABASE $db SET RESULT_SET_CACHING %s",
		"EXEC sp_executesql N'ALTER DATABASE [$db] SET RESULT_SET_CACHING %s'",
		"execute sys.sp_executesql @stmt = N'ALTER DATABASE CURRENT SET RESULT_SET_CACHING %s;';",
		"EXEC ('ALTER DATABASE CURRENT SET RESULT_SET_CACHING %s')",
		"rpc: ALTER DATABASE CURRENT SET RESULT_SET_CACHING %s",
	} {
		form = strings.NewReplacer("$db", p.site.Database, "$DB", strings.ToUpper(p.site.Database)).Replace(form)
		for flag, state := range []string{"off", "ON"} {
			sql, isRPC := strings.CutPrefix(fmt.Sprintf(form, state), "rpc: ")
			send := batch(sql)
			if isRPC {
				send = rpc(tdstest.ExecuteSQL(sql))
			}
			if err := send(p.Client).Err(); err != nil {
				t.Fatalf("%s: %v", sql, err)
			}
			if got := p.Exec("SELECT is_result_set_caching_on FROM sys.databases WHERE name = DB_NAME()").Text(); got != fmt.Sprint(flag) {
				t.Fatalf("%s: the flag is %s", sql, got)
			}
			p.miss(total)
			if flag == 1 {
				p.hitAfter(total, total)
			}
		}
	}
}

func TestCommandThatCannotRunInOrderSaysSo(t *testing.T) {
	const off = "ALTER DATABASE CURRENT SET RESULT_SET_CACHING OFF"
	p := plainSite(t).pair(t, tdstest.Options{})
	before := p.warm(total)
	for i, r := range []request{
		batch("IF 1 = 1 " + off),
		batch("DECLARE @n int = 1; " + testbed.Raise + "; " + off + "; SELECT @n"),
		rpc(tdstest.ExecuteSQL(testbed.Raise + "; " + off)),
		rpc(tdstest.ExecuteSQL(testbed.Raise), tdstest.ExecuteSQL(off)),
	} {
		if err := r(p.Client).Err(); err == nil || !strings.Contains(strings.ToLower(err.Error()), "send it alone") {
			t.Errorf("request %d: got %v", i+1, err)
		}
	}
	if after := p.hitAfter(total, total); after.Text() != before.Text() {
		t.Error("a part of a refused request ran")
	}
}

func TestPreparedCommandRunsEachTime(t *testing.T) {
	p, off := plainSite(t).pair(t, tdstest.Options{}), statement{}
	must(t, off.prepared(prepExec("SET RESULT_SET_CACHING OFF", ""))(p.Client).Err())
	p.Exec("SET RESULT_SET_CACHING ON")
	p.warm(total)
	must(t, off.with(call(tds.ProcExecute))(p.Client).Err())
	p.miss(total)
}

func TestHitMessageCanBeTurnedOff(t *testing.T) {
	p := newSite(t, testbed.NewEmbedded(t), nil, "--hit-message=false").pair(t, tdstest.Options{})
	first, second := p.miss(total), p.same(total)
	if reasons := p.site.history(t); string(first.Raw) != string(second.Raw) || reasons[0] != "NULL" {
		t.Errorf("want a silent hit, got %x after %q", second.Raw, reasons)
	}
}
