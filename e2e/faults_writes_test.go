package e2e

import (
	"fmt"
	"strings"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// hiddenChange is a write that must make a cached query miss.
type hiddenChange struct {
	name         string
	needs        testbed.Feature
	setup        []string
	query, write string
}

// standIns have the effect of the write forms that a backend may lack. The proxy
// sees the real form, and the shim then puts its stand-in in its place.
var standIns = map[testbed.Feature]string{
	testbed.Merge:      raise,
	testbed.CTETarget:  raise,
	testbed.ViewTarget: raise,
	testbed.OutputInto: "DELETE FROM dbo.sales WHERE id = 19; INSERT INTO dbo.journal (id) VALUES (19)",
}

func checkChanges(t *testing.T, bed *testbed.Bed, cases []hiddenChange) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if standIn, ok := standIns[c.needs]; ok && !bed.Has(c.needs) {
				c.write = fmt.Sprintf("%-200s", c.write)
				defer bed.Shim.OnRequest(func(r *testbed.Request) { r.Replace(c.write, fmt.Sprintf("%-200s", standIn)) })()
			} else {
				bed.Need(t, c.needs)
			}
			writer := bed.Connect(t, bed.Through)
			writer.Exec(c.setup...)
			changes(t, bed.Session(t), c.query, func() { writer.Exec(c.write) })
		})
	}
}

func TestFault14WriteFormNotRecognized(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		const logged = "SELECT COUNT(*) AS n FROM dbo.journal"
		bed.Exec(t, "CREATE TABLE dbo.journal (id int NOT NULL)")
		checkChanges(t, bed, []hiddenChange{
			{"MERGE", testbed.Merge, nil, total, "MERGE dbo.sales AS t USING (SELECT 1 AS id) AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET amount = t.amount + 1;"},
			{"UPDATE alias", "", nil, total, "UPDATE a SET amount = a.amount + 1 FROM dbo.sales a JOIN dbo.stores s ON s.id = a.store_id"},
			{"alias named as another table", "", nil, total, "UPDATE stores SET amount = 1 FROM dbo.sales AS stores WHERE stores.id = 2"},
			{"DELETE alias", "", nil, total, "DELETE a FROM dbo.sales a WHERE a.id = 20"},
			{"CTE target", testbed.CTETarget, nil, total, "WITH c AS (SELECT id, amount FROM dbo.sales) UPDATE c SET amount = amount + 1"},
			{"OUTPUT INTO", testbed.OutputInto, nil, logged, "DELETE FROM dbo.sales OUTPUT deleted.id INTO dbo.journal (id) WHERE id = 19"},
			{"view target", testbed.ViewTarget, []string{"CREATE VIEW dbo.v AS SELECT id, amount FROM dbo.sales"}, total, "UPDATE dbo.v SET amount = amount + 1"},
			{"synonym target", testbed.Synonyms, []string{"CREATE SYNONYM dbo.aka FOR dbo.sales"}, total, "UPDATE dbo.aka SET amount = amount + 1"},
			{"under IF", "", nil, total, "IF 1 = 1 BEGIN " + raise + " END"},
			{"EXEC of a string", "", nil, total, "DECLARE @sql nvarchar(200) = N'" + raise + "'; EXEC (@sql)"},
			{"sp_executesql in a batch", "", nil, total, "EXEC sp_executesql N'" + raise + "'"},
		})
		t.Run("parameters", func(t *testing.T) {
			s := bed.Session(t)
			changes(t, s, total, func() { s.Write(func() { s.Query("UPDATE dbo.sales SET amount = @p1 WHERE id = 3", 77) }) })
		})
		t.Run("bulk load", func(t *testing.T) {
			s := bed.Session(t)
			changes(t, s, logged, func() { s.Write(func() { bulkLoad(t, s.Conn, "dbo.journal") }) })
		})
	})
}

func bulkLoad(t *testing.T, c *testbed.Conn, table string) {
	t.Helper()
	load, err := c.SQL.PrepareContext(t.Context(), mssql.CopyIn(table, mssql.BulkOptions{}, "id"))
	must(t, err)
	defer load.Close()
	for _, row := range [][]any{{1}, {2}, nil} { // the empty call ends it
		_, err := load.ExecContext(t.Context(), row...)
		must(t, err)
	}
}

func text(s string) tds.Param {
	return tds.Param{Type: tds.MustType("nvarchar", 4000), Value: tds.Text(s)}
}
func number(n int64) tds.Param { return tds.Param{Type: tds.MustType("int"), Value: tds.Int(n)} }

// named is the value of @n. Babelfish takes none by position.
func named(n int64) tds.Param {
	value := number(n)
	value.Name = "@n"
	return value
}

// prepare calls sp_prepare or sp_prepexec, and returns the handle with the reply.
func prepare(t *testing.T, w *testbed.Wire, proc tds.ProcID, statement string, rest ...tds.Param) (tds.Param, tds.Reply) {
	t.Helper()
	handle := tds.Param{Status: tds.ParamOutput, Type: tds.MustType("int"), Value: tds.Null()}
	reply := w.Call(proc, append([]tds.Param{handle, text("@n int"), text(statement)}, rest...)...)
	must(t, reply.Err())
	equal(t, "return values", len(reply.ReturnValues), 1)
	return number(reply.ReturnValues[0].Value.Int()), reply
}

func TestFault15PreparedWriteReused(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		s, w := bed.Session(t), bed.Wire(t, nil, bed.Through)
		handle, _ := prepare(t, w, tds.ProcPrepare, "UPDATE dbo.sales SET amount = amount + @n WHERE id = 1", number(1))
		for range 2 {
			changes(t, s, total, func() { s.Write(func() { must(t, w.Call(tds.ProcExecute, handle, named(5)).Err()) }) })
		}
	})
}

func TestFault16WriteSetLostBeforeCommit(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		s, writer := bed.Session(t), bed.Connect(t, bed.Through)
		changes(t, s, total, func() {
			for _, step := range []string{"BEGIN TRAN", "DELETE FROM dbo.stores WHERE id = 3", raise, "BEGIN TRAN", "COMMIT TRAN", "SELECT 1 AS one"} {
				writer.Exec(step)
				s.Same(total)
				s.Same(stores)
			}
			writer.Exec("COMMIT TRAN")
		})
		s.Warm(stores)
	})
}

func TestFault17FillRacesAWrite(t *testing.T) {
	eachSource(t, testbed.Sources, func(t *testing.T, bed *testbed.Bed, source testbed.Source) {
		slow, s := bed.Session(t), bed.Session(t)
		reply := bed.Shim.HoldReply(t, testbed.Marked("AS total"))
		fill := slow.Go(t.Context(), total)
		reply.Wait()
		s.Exec(source.Announce(raise, "sales"))
		reply.Release()
		old := <-fill
		must(t, old.Err)
		if s.Warm(total).Same(old) {
			t.Fatal("the slow query did not read the old rows")
		}
	})
}

func TestFault18HiddenReadDependency(t *testing.T) {
	const remove = "DELETE FROM dbo.sales WHERE id = (SELECT MIN(id) FROM dbo.sales)"
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		checkChanges(t, bed, []hiddenChange{
			{"EXISTS", "", nil, "SELECT COUNT(*) AS n FROM dbo.stores s WHERE EXISTS (SELECT 1 FROM dbo.sales f WHERE f.id = s.id)", remove},
			{"scalar subquery", "", nil, "SELECT (SELECT COUNT(*) FROM dbo.sales) AS n FROM dbo.stores WHERE id = 1", remove},
			{"CTE named as a table", "", nil, "WITH stores AS (SELECT id FROM dbo.sales) SELECT COUNT(*) AS n FROM stores", remove},
			{"view", "", []string{"CREATE VIEW dbo.v AS SELECT id FROM dbo.sales"}, "SELECT COUNT(*) AS n FROM dbo.v", remove},
			{"synonym", testbed.Synonyms, []string{"CREATE SYNONYM dbo.aka FOR dbo.sales"}, "SELECT COUNT(*) AS n FROM dbo.aka", remove},
			{"inline function", "", []string{"CREATE FUNCTION dbo.above(@id int) RETURNS TABLE AS RETURN (SELECT id FROM dbo.sales WHERE id > @id)"},
				"SELECT COUNT(*) AS n FROM dbo.above(0)", remove},
		})
	})
}

func TestFault19HiddenWriteTarget(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		checkChanges(t, bed, []hiddenChange{
			{"cascade", "", []string{
				"CREATE TABLE dbo.tills (id int NOT NULL PRIMARY KEY, store_id int NOT NULL REFERENCES dbo.stores (id) ON DELETE CASCADE)",
				"CREATE TABLE dbo.shifts (id int NOT NULL PRIMARY KEY, till_id int NOT NULL REFERENCES dbo.tills (id) ON DELETE CASCADE)",
				"INSERT INTO dbo.tills (id, store_id) VALUES (1, 3)", "INSERT INTO dbo.shifts (id, till_id) VALUES (1, 1)",
			}, "SELECT COUNT(*) AS n FROM dbo.shifts", "DELETE FROM dbo.stores WHERE id = 3"},
			{"procedure", "", []string{"CREATE PROCEDURE dbo.bump AS " + raise}, total, "EXEC dbo.bump"},
			{"procedure by RPC", "", []string{"CREATE PROCEDURE dbo.nudge AS " + raise}, total, "dbo.nudge"},
			{"trigger", testbed.Triggers, []string{"CREATE TRIGGER dbo.on_store ON dbo.stores AFTER INSERT AS " + raise}, total, "INSERT INTO dbo.stores (id, region) VALUES (4, 'West')"},
		})
	})
}

func TestFault20OneTableUnderTwoNames(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		const bracketed = "SELECT SUM(amount) AS total FROM [dbo].[SALES]"
		twin := func(name string) string {
			return fmt.Sprintf("SELECT amount + 1 AS amount INTO %s FROM dbo.sales", name)
		}
		checkChanges(t, bed, []hiddenChange{
			{"one part", "", nil, bracketed, "UPDATE Sales SET amount = amount + 1"},
			{"three parts", "", nil, bracketed, "UPDATE " + bed.Database + ".dbo.sales SET amount = amount + 1"},
			{"from another database", "", []string{"USE master"}, bracketed, "UPDATE " + bed.Database + ".dbo.sales SET amount = amount + 1"},
			{"after USE in the batch", "", []string{"USE master"}, bracketed, "USE " + bed.Database + "; UPDATE dbo.sales SET amount = amount + 1"},
			{"sp_rename", "", []string{twin("dbo.staged")}, bracketed, "EXEC sp_rename 'dbo.sales', 'retired', 'OBJECT'; EXEC sp_rename 'dbo.staged', 'sales', 'OBJECT'"},
			{"schema transfer", testbed.SchemaTransfer, []string{"CREATE SCHEMA stage", "CREATE SCHEMA attic", twin("stage.sales")},
				bracketed, "ALTER SCHEMA attic TRANSFER dbo.sales; ALTER SCHEMA dbo TRANSFER stage.sales"},
		})
	})
}

func TestFault21ChangeTheCacheNeverLearnsOf(t *testing.T) {
	eachSource(t, unaided, func(t *testing.T, bed *testbed.Bed, source testbed.Source) {
		s := bed.Session(t)
		for i, writer := range []*testbed.Conn{s.Direct, bed.Bed(t, source.Flag()).Session(t).Conn} {
			empty := fmt.Sprint("SELECT region FROM dbo.stores WHERE id = ", 10+i)
			changes(t, s, empty, func() { writer.Exec(fmt.Sprintf("INSERT INTO dbo.stores (id, region) VALUES (%d, 'West')", 10+i)) })
		}
	})
}

func TestFault22InvalidationStateLost(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		s := bed.Session(t)
		s.Warm(total)
		if bed.Shim.CutMonitors() == 0 {
			t.Fatal("no monitor was connected")
		}
		s.Exec(raise)
		s.Miss(total)
		eventuallyHits(t, s, total)

		bed.Kill()
		s.Direct.Exec(raise)
		bed.Start(t)
		bed.Session(t).Warm(total)
	})
}

// The client is gone, but its write is still on its way to the backend.
func TestWriteOutlivesItsConnection(t *testing.T) {
	eachWay(t, func(t *testing.T, bed *testbed.Bed) {
		s, writer := bed.Session(t), bed.Connect(t, bed.Through)
		s.Warm(total)
		request := bed.Shim.HoldRequest(t, testbed.Marked(raise))
		write := writer.Go(t.Context(), raise)
		request.Wait()
		writer.Close()
		<-write
		letItArrive()
		s.Same(total)
		s.Same(total)
		s.Write(func() {
			request.Release()
			letItArrive() // The server may also abandon it.
			// Until it has ended, an answer may differ from the direct one that follows it.
			testbed.Eventually(t, "the write's end", func() bool { return s.Query(total).Hit })
		})
		eventuallyHits(t, s, total)
	})
}

func TestSSMSChatterKeepsTheEntries(t *testing.T) {
	const options = `SET ROWCOUNT 0 SET TEXTSIZE 2147483647 SET NOCOUNT OFF SET CONCAT_NULL_YIELDS_NULL ON SET ARITHABORT ON
		SET LOCK_TIMEOUT -1 SET QUERY_GOVERNOR_COST_LIMIT 0 SET DEADLOCK_PRIORITY NORMAL SET TRANSACTION ISOLATION LEVEL READ COMMITTED
		SET ANSI_NULLS ON SET ANSI_NULL_DFLT_ON ON SET ANSI_PADDING ON SET ANSI_WARNINGS ON SET CURSOR_CLOSE_ON_COMMIT OFF
		SET IMPLICIT_TRANSACTIONS OFF SET QUOTED_IDENTIFIER ON`
	bed := testbed.New(t, testbed.Traffic.Flag())
	s, ssms := bed.Session(t), bed.Session(t)
	s.Warm(total)
	for _, chatter := range []string{
		"DECLARE @edition sysname; SET @edition = cast(SERVERPROPERTY(N'EDITION') as sysname); select case when @edition = N'SQL Azure' then 2 else 1 end as 'DatabaseEngineType'",
		"IF ((SELECT HAS_PERMS_BY_NAME(null, null, 'VIEW SERVER STATE')) = 1) SELECT 1 AS ok ELSE SELECT 0 AS ok",
		"create table #SVer(ID int, Name sysname) insert #SVer values (1, N'x') select ID from #SVer drop table #SVer",
		"EXEC('select SERVERPROPERTY(N''EngineEdition'') AS e')",
		"use [master]", "use [" + bed.Database + "]",
		"exec sp_executesql N'SELECT dtb.name FROM master.sys.databases AS dtb WHERE (dtb.name=@_msparam_0)', N'@_msparam_0 nvarchar(4000)', @_msparam_0=N'master'",
		options,
		"BEGIN TRY EXEC sp_executesql N'BEGIN TRAN; COMMIT TRAN' END TRY BEGIN CATCH SELECT 0 AS failed END CATCH",
	} {
		ssms.Write(func() { ssms.Same(chatter) })
		t.Run("after "+strings.Fields(chatter)[0], func(t *testing.T) { s.For(t).Hit(total) })
	}
	ssms.Same(total)
	ssms.Hit(total)
}
