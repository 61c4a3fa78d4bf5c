package catalog

import (
	"context"
	"fmt"

	"github.com/tdscache/tdscache/internal/backend/dsn"
)

// GiveWay makes a session lose every deadlock and wait only briefly for a lock, and returns its id for Blocks.
func GiveWay(ctx context.Context, q Querier, platform Platform) (spid int, err error) {
	statements := "SET DEADLOCK_PRIORITY LOW; SET LOCK_TIMEOUT 1000; "
	if platform == Fabric || platform == Synapse { // Their readers take no locks on rows, and they lack these options.
		statements = ""
	}
	r := ask(ctx, q, statements+"SELECT @@SPID").one()
	return r.int(), r.end()
}

// A parallel query's workers wait for each other, and show as blocked by their own session.
var blocksSQL = map[Platform]string{
	SQLServer: sqlServerBlocks,
	AzureSQL:  sqlServerBlocks,
	Babelfish: `SELECT COUNT(*) FROM pg_catalog.pg_locks AS l
WHERE l.granted = 'false' AND pg_catalog.array_position(pg_catalog.pg_blocking_pids(l.pid), {spid}) IS NOT NULL`,
}

const sqlServerBlocks = `SELECT COUNT(*) FROM sys.dm_exec_requests WHERE blocking_session_id = {spid} AND session_id <> {spid}`

// Blocks reports whether another session waits for a lock that this one holds. On SQL Server, a
// monitor without VIEW SERVER STATE sees none.
func (d *Database) Blocks(ctx context.Context, spid int) (bool, error) {
	return with(ctx, d.facts, func(c *conn) (bool, error) {
		if blocksSQL[c.platform] == "" {
			return false, nil
		}
		r := ask(ctx, c, expand(blocksSQL[c.platform], "{spid}", fmt.Sprint(spid))).one()
		return r.bool(), r.end()
	})
}

// Babelfish reads a cancel, or notices a hang-up, only when it has rows to send. PostgreSQL lets a
// login cancel its own queries, but a session acts as its database's user until it sets that role aside.
var interruptSQL = map[Platform]string{
	Babelfish: `SELECT set_config('role', 'none', true), pg_catalog.pg_cancel_backend({spid})`,
}

// Interrupt stops a query from a second session of the same login, on a platform where a cancel does not.
func Interrupt(ctx context.Context, platform Platform, login dsn.Backend, database string, spid int) error {
	if interruptSQL[platform] == "" {
		return nil
	}
	c, err := connect(ctx, login, database)
	if err != nil {
		return err
	}
	defer c.hangUp()
	_, err = c.Query(ctx, expand(interruptSQL[platform], "{spid}", fmt.Sprint(spid)))
	return err
}
