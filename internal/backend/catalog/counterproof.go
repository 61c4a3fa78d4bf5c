package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// ProvableKinds are the kinds of table that ProveCounters can try.
var ProvableKinds = []TableKind{Heap, Clustered, Columnstore}

// TemporaryProofTable is a name for ProveCounters that takes no permission to create.
const TemporaryProofTable = "#tdscache_proof"

// ErrUncounted means that the counters did not show a write.
var ErrUncounted = errors.New("the counters missed a write")

// The columnstore index is built last, so that the first writes meet compressed rows.
var proofTables = map[TableKind][]string{
	Heap:        {`CREATE TABLE {table} (id int NOT NULL, n int NOT NULL)`, proofRowsSQL},
	Clustered:   {`CREATE TABLE {table} (id int NOT NULL PRIMARY KEY, n int NOT NULL)`, proofRowsSQL},
	Columnstore: {`CREATE TABLE {table} (id int NOT NULL, n int NOT NULL)`, proofRowsSQL, `CREATE CLUSTERED COLUMNSTORE INDEX proof ON {table}`},
}

const proofRowsSQL = `INSERT INTO {table} (id, n) VALUES (1, 0), (2, 0)`

// A proofStep is one write, which the lasting counters must show by themselves.
type proofStep struct {
	name     string
	batch    string
	bulkLoad bool // follows the batch
	open     bool // the batch leaves its transaction open
}

var proofSteps = []proofStep{
	{name: "UPDATE", batch: `UPDATE {table} SET n = 1 WHERE id = 1`},
	{name: "DELETE", batch: `DELETE FROM {table} WHERE id = 2`},
	{name: "INSERT", batch: `INSERT INTO {table} (id, n) VALUES (3, 0)`},
	{name: "an open write", batch: `BEGIN TRANSACTION; UPDATE {table} SET n = 2`, open: true},
	{name: "a write that was rolled back", batch: `BEGIN TRANSACTION; UPDATE {table} SET n = 3; ROLLBACK`},
	{name: "TRUNCATE", batch: `TRUNCATE TABLE {table}`},
	{name: "a bulk load", bulkLoad: true},
	// The table's size and its leaf counts end up as they were.
	{name: "TRUNCATE and a bulk load of as many rows", batch: `TRUNCATE TABLE {table}`, bulkLoad: true},
}

// ProveCounters makes a table of one kind, writes to it in every way, and returns an error unless
// the counters showed each write. Microsoft does not document when they move. The table's name is
// quoted. A temporary one is gone afterwards; any other may be left behind by an error.
func (d *Database) ProveCounters(ctx context.Context, kind TableKind, table string) error {
	// A failure is the proof's result, which must not make the pool try again.
	failure, err := with(ctx, d.facts, func(c *conn) (failure, _ error) {
		failure = (&proof{conn: c, kind: kind, table: table}).run(ctx)
		// Closing the connection ends any transaction that a failed step has left open.
		c.broken = c.broken || failure != nil
		return failure, nil
	})
	return errors.Join(err, failure)
}

// ProofIsConclusive reports whether trying again would end in the same way. It might not after a lost connection or a lock.
func ProofIsConclusive(err error) bool {
	const lockTimeout, deadlock = 1222, 1205
	number, raised := serverError(err)
	return err == nil || errors.Is(err, ErrUncounted) || raised && number != lockTimeout && number != deadlock
}

// Build names the server, its version and the database. A proof holds for as long as that is the same.
func (d *Database) Build(ctx context.Context) (string, error) {
	return with(ctx, d.facts, func(c *conn) (string, error) {
		r := ask(ctx, c, `SELECT CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(128))`)
		return c.server + " " + r.one().text() + " " + tsql.QuoteName(c.database), r.end()
	})
}

type proof struct {
	conn  *conn
	kind  TableKind
	table string
	where []string
	id    int64
}

func (p *proof) run(ctx context.Context) error {
	if err := p.create(ctx); err != nil {
		return fmt.Errorf("the table could not be made: %w", err)
	}
	before, err := p.read(ctx)
	if err != nil {
		return err
	}
	for _, step := range proofSteps {
		if before, err = p.try(ctx, step, before); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return p.exec(ctx, `DROP TABLE {table}`)
}

func (p *proof) create(ctx context.Context) error {
	for _, statement := range proofTables[p.kind] {
		if err := p.exec(ctx, statement); err != nil {
			return err
		}
	}
	name := p.table
	p.where = inThisDatabase
	if strings.HasPrefix(name, "#") {
		name, p.where = "tempdb.."+name, inTempdb
	}
	r := ask(ctx, p.conn, "SELECT OBJECT_ID("+tsql.QuoteString(name)+")")
	p.id = r.one().int64()
	return r.end()
}

func (p *proof) try(ctx context.Context, step proofStep, before counters) (counters, error) {
	if err := p.write(ctx, step); err != nil {
		return counters{}, err
	}
	after, err := p.read(ctx)
	switch {
	case err != nil:
		return counters{}, err
	case after.lasting == before.lasting:
		return counters{}, ErrUncounted
	case !step.open:
		return after, nil
	case !after.locked:
		return counters{}, fmt.Errorf("%w: its lock was not seen", ErrUncounted)
	case after.leaves == before.leaves:
		return counters{}, fmt.Errorf("%w: its rows were not counted", ErrUncounted)
	}
	if err := p.exec(ctx, `ROLLBACK`); err != nil {
		return counters{}, err
	}
	return p.read(ctx)
}

func (p *proof) write(ctx context.Context, step proofStep) error {
	if step.batch != "" {
		if err := p.exec(ctx, step.batch); err != nil {
			return err
		}
	}
	if !step.bulkLoad {
		return nil
	}
	driver, ok := p.conn.driver.(*mssql.Conn)
	if !ok {
		return errors.New("this connection cannot load in bulk")
	}
	defer context.AfterFunc(ctx, p.conn.hangUp)()
	load := driver.CreateBulkContext(context.WithoutCancel(ctx), p.table, []string{"id", "n"})
	if err := load.AddRow([]any{1, 0}); err != nil {
		return err
	}
	_, err := load.Done()
	return err
}

func (p *proof) exec(ctx context.Context, batch string) error {
	_, err := p.conn.Query(ctx, expand(batch, "{table}", p.table))
	return err
}

func (p *proof) read(ctx context.Context) (counters, error) {
	all, _, err := readCounters(ctx, p.conn, p.where, []int64{p.id})
	return all[p.id], err
}
