package catalog

import "context"

// A database keeps its family through a restore, and shares it with its replicas. Its date of
// creation would differ after a failover.
const sqlServerBirths = `SELECT d.name, CAST(r.family_guid AS varchar(36))
FROM sys.databases AS d JOIN sys.database_recovery_status AS r ON r.database_id = d.database_id`

const createDatesSQL = `SELECT name, CONVERT(varchar(30), create_date, 126) FROM sys.databases`

// Births returns, by name, a value for each database that differs once it has been dropped and
// made again. It leaves out the databases of which this one's connections cannot tell.
func (d *Database) Births(ctx context.Context) (map[string]string, error) {
	return with(ctx, d.facts, func(c *conn) (map[string]string, error) {
		births := map[string]string{}
		r := c.read(ctx, c.births)
		for range r.rows() {
			if name, birth := r.text(), r.optional(); birth.Valid {
				births[name] = birth.String
			}
		}
		return births, r.end()
	})
}
