package catalog

import "context"

// Under IMPLICIT_TRANSACTIONS, any query that reads a table opens a transaction. Every login may read these.
const (
	sqlServerOpens = `SELECT COUNT(*) FROM sys.schemas WHERE schema_id = 1`
	babelfishOpens = `SELECT COUNT(*) FROM pg_catalog.pg_am`
)

// OpenImplicitly has a user's session open the transaction that its next query would have opened.
func OpenImplicitly(ctx context.Context, q Querier, platform Platform) error {
	query := sqlServerOpens
	if platform.Traits().PostgreSQLNames {
		query = babelfishOpens
	}
	r := ask(ctx, q, query+";\nSELECT @@TRANCOUNT")
	r.one().int()
	if r.one().int() != 1 {
		r.fail("reading a table has opened no transaction")
	}
	return r.end()
}
