package e2e

import (
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// eachLedger runs a test under both settings that go by the writes seen at the proxy.
func eachLedger(t *testing.T, objects []string, test func(*testing.T, *testbed.Bed)) {
	for _, flag := range []string{testbed.Traffic.Flag(), "--max-staleness=1h"} {
		t.Run(flag, func(t *testing.T) { test(t, smallTable(t, objects, flag)) })
	}
}

func TestACommitFromAnotherDatabaseIsSeen(t *testing.T) {
	eachLedger(t, nil, func(t *testing.T, bed *testbed.Bed) {
		s, writer := bed.Session(t), bed.Connect(t, bed.Through)
		s.Warm(sumOfT)
		writer.Exec("USE master", "BEGIN TRAN", "UPDATE "+bed.Database+".dbo.t SET n = 1")
		equal(t, "the sum before the commit", s.Same(sumOfT).Value(), "30")
		s.Same(sumOfT)
		writer.Exec("COMMIT")
		equal(t, "the sum after it", s.Warm(sumOfT).Value(), "3")
	})
}

// This is pyodbc without autocommit, in whose transaction the user has begun another.
func TestTheLastOfNestedCommitsIsSeen(t *testing.T) {
	eachLedger(t, nil, func(t *testing.T, bed *testbed.Bed) {
		s, target := bed.Session(t), bed.Target()
		writer := tdstest.Dial(t, bed.Listen, tdstest.Options{User: target.User, Password: target.Password, Database: bed.Database})
		commit := func() { must(t, writer.Transact(tds.TransactionRequest{Op: tds.TransactionCommit, Chain: true}).Err()) }
		s.Warm(sumOfT)
		s.Write(func() {
			must(t, writer.Transact(tds.TransactionRequest{Op: tds.TransactionBegin}).Err())
			writer.Exec("BEGIN TRAN")
			writer.Exec("UPDATE dbo.t SET n = 1")
			commit()
		})
		equal(t, "the sum before the last commit", s.Same(sumOfT).Value(), "30")
		s.Same(sumOfT)
		s.Write(func() {
			writer.Exec("COMMIT")
			commit()
		})
		equal(t, "the sum after it", s.Warm(sumOfT).Value(), "3")
	})
}

func TestAProcedureVoidsOnlyWhatItWrites(t *testing.T) {
	const other = "SELECT SUM(n) AS n FROM dbo.other"
	eachLedger(t, []string{
		"CREATE TABLE dbo.other (n int)", "INSERT INTO dbo.other VALUES (1)",
		"CREATE PROCEDURE dbo.raise_t AS UPDATE x SET n = n + (SELECT MAX(n) FROM dbo.other) FROM dbo.t x",
		"CREATE PROCEDURE dbo.load AS BEGIN TRAN; EXEC dbo.raise_t; COMMIT",
		"CREATE PROCEDURE dbo.dynamic AS DECLARE @s nvarchar(99) = 'UPDATE dbo.other SET n = n + 1'; EXEC (@s)",
	}, func(t *testing.T, bed *testbed.Bed) {
		s, job := bed.Session(t), bed.Connect(t, bed.Through)
		s.Warm(other)
		for _, call := range []string{"EXEC dbo.raise_t", "EXEC dbo.load"} {
			changes(t, s, sumOfT, func() { job.Exec(call) })
			s.Hit(other)
		}
		changes(t, s, other, func() { job.Exec("EXEC dbo.dynamic") })
		changes(t, s, other, func() {
			job.Exec("DROP PROCEDURE dbo.raise_t", "CREATE PROCEDURE dbo.raise_t AS UPDATE dbo.other SET n = n + 1")
			s.Same(other)
			s.Hit(other)
			job.Exec("EXEC dbo.load")
		})
	})
}

func TestAWriteThroughTheProxyCountsBesideTheVersionTable(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	b.Install(t, testbed.VersionTable, "sales", "stores")
	s := b.Bed(t, testbed.VersionTable.Flag()).Session(t)
	s.Warm(stores)
	changes(t, s, total, func() { s.Exec(raise) }) // It does not raise the version.
	s.Hit(stores)
}
