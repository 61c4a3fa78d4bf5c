package catalog

import "context"

// identitySQL ends with an empty result, which leaves @@ROWCOUNT as a login does.
const identitySQL = `SELECT ORIGINAL_LOGIN(), SUSER_SID(), @@SPID; SELECT 0 WHERE 1 = 0`

// Identity asks a session that has just logged in for its login's name and SID, and
// for its SPID, which Babelfish leaves out of its packets.
func Identity(ctx context.Context, q Querier) (login, sid string, spid int, err error) {
	r := ask(ctx, q, identitySQL).one()
	login, sid, spid = r.text(), r.optional().String, r.int()
	for range r.rows() {
		r.fail("a row where none was expected")
	}
	return login, sid, spid, r.end()
}
