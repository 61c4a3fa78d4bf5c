package dsn

import (
	"maps"

	"github.com/microsoft/go-mssqldb/msdsn"
)

// For returns the same login with another default database, and with or without ApplicationIntent=ReadOnly.
func (b Backend) For(database string, readOnly bool) Backend {
	c := &b.Config
	c.Database, c.ReadOnlyIntent, c.Parameters = database, readOnly, maps.Clone(c.Parameters)
	delete(c.Parameters, msdsn.ApplicationIntent)
	if readOnly {
		c.Parameters[msdsn.ApplicationIntent] = "ReadOnly"
	}
	return b
}
