package demo

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
)

func TestGeneratedData(t *testing.T) {
	var progress []int
	srv, err := Start(t.Context(), Options{SalesRows: 50_001, Progress: func(done, _ int) { progress = append(progress, done) }})
	if err != nil {
		t.Fatal(err)
	}
	c := connect(t, srv)
	c.want(`SELECT COUNT(*), COUNT(DISTINCT p.category), COUNT(DISTINCT t.region), COUNT(DISTINCT d.date), MIN(d.year), MAX(d.quarter)
		FROM sales s JOIN products p ON p.id = s.product_id JOIN stores t ON t.id = s.store_id JOIN customers c ON c.id = s.customer_id
		JOIN dates d ON d.date = s.sale_date WHERE s.amount = s.quantity * p.price AND MONTH(s.sale_date) = d.month`, "50001,8,5,1096,2023,4")
	c.want("SELECT COUNT(*) FROM sys.change_tracking_tables; SELECT rows FROM sys.partitions WHERE object_id = OBJECT_ID('sales')", "3|50001")

	second := connect(t, start(t, 20))
	const sample, started = "SELECT * FROM sales WHERE id <= 20", "SELECT sqlserver_start_time FROM sys.dm_os_sys_info"
	second.want(sample, c.ask(sample))
	if second.ask(started) == c.ask(started) {
		t.Error("two servers have one start time")
	}
	if !slices.Equal(progress, []int{50_000, 50_001}) {
		t.Errorf("progress was %v", progress)
	}

	c.do("BEGIN TRAN; DELETE notes")
	if err := srv.Close(); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(srv.folder); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the data folder outlived Close: %v", err)
	}
}

func TestATakenPortIsNamed(t *testing.T) {
	taken := start(t, 0).Addr().String()
	if _, err := Start(t.Context(), Options{Listen: taken}); !strings.Contains(fmt.Sprint(err), taken) {
		t.Errorf("got %v, want an error that names %s", err, taken)
	}
}

func TestEncryptionModes(t *testing.T) {
	srv := start(t, 0)
	for _, mode := range []string{"disable", "false", "true"} {
		connectTo(t, srv.DSN()+"&packet+size=8000&encrypt="+mode).want("SELECT LEN(@p1), LEN(MAX(name)) FROM customers", "5000,12", strings.Repeat("x", 5000))
	}
}

func TestAPooledConnectionStartsClean(t *testing.T) {
	db := pool(t, start(t, 0).DSN())
	db.SetMaxOpenConns(1)
	var before, after int
	if err := db.QueryRow("SELECT @@SPID; CREATE TABLE #t (a int); SET DATEFIRST 3; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; USE master").Scan(&before); err != nil {
		t.Fatal(err)
	}
	var state string
	err := db.QueryRow(`SELECT @@SPID, CONCAT(OBJECT_ID('tempdb..#t'), ',', @@DATEFIRST, ',', DB_NAME(), ',', transaction_isolation_level)
		FROM sys.dm_exec_sessions WHERE session_id = @@SPID`).Scan(&after, &state)
	if err != nil || before != after || state != ",7,demo,4" {
		t.Errorf("session %d then %d, state %q, error %v", before, after, state, err)
	}
}

func TestDriverTransactionsAndBulkLoad(t *testing.T) {
	c := connect(t, start(t, 0))
	c.do("CREATE TABLE loaded (id int IDENTITY PRIMARY KEY, name nvarchar(20), amount decimal(9, 2), day date)")
	for _, end := range []func(*sql.Tx) error{(*sql.Tx).Rollback, (*sql.Tx).Commit} {
		tx, err := c.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelSnapshot})
		if err != nil {
			t.Fatal(err)
		}
		load, err := tx.Prepare(mssql.CopyIn("dbo.loaded", mssql.BulkOptions{}, "name", "amount", "day"))
		for i := 0; i < 1000 && err == nil; i++ {
			_, err = load.Exec(fmt.Sprint("row ", i), "1.25", time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC))
		}
		if err != nil {
			t.Fatal(err)
		}
		if _, err = load.Exec(); errors.Join(err, end(tx)) != nil {
			t.Fatal(err)
		}
	}
	c.want("SELECT COUNT(*), SUM(amount), MAX(name), MAX(DAY(day)), @@TRANCOUNT FROM loaded", "1000,1250.00,row 999,29,0")
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		start(b, 1_000_000)
	}
}

// BenchmarkSystemQueries measures whole round trips, in a catalog of 10,000 tables.
func BenchmarkSystemQueries(b *testing.B) {
	c := connectTo(b, start(b, 0).DSN()+"&encrypt=disable")
	c.do("DECLARE @i int = 0, @n varchar(9); BEGIN TRAN; WHILE @i < 10000 BEGIN SET @i += 1; SET @n = @i; EXEC ('CREATE TABLE t' + @n + ' (a int)') END COMMIT")
	for name, query := range map[string]string{
		"constant": "SELECT 1",
		"log":      logEnd,
		"object": `SELECT c.name, (SELECT COUNT(*) FROM sys.objects AS n WHERE n.name = o.name) FROM sys.objects AS o
			JOIN sys.columns AS c ON c.object_id = o.object_id WHERE o.object_id IN (OBJECT_ID('t77'), OBJECT_ID('sales'))`,
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				c.do(query)
			}
		})
	}
}
