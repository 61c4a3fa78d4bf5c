// Package catalog asks the backend about objects, principals and changes: through the monitor
// login's own connections (Monitor), or in a user's live session (Probe, MayAlter, ViewerRights).
//
// An error, an unexpected NULL or a missing row is always an error, never "none".
package catalog

import (
	"context"
	"database/sql"

	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// A Row holds every value as text. A bit is "0" or "1".
type Row []sql.NullString

// A Querier runs a batch and returns its result sets, the empty ones included.
type Querier interface {
	Query(ctx context.Context, batch string) ([][]Row, error)
}

// Platform is a kind of backend.
type Platform uint8

// The platforms. Azure SQL Managed Instance behaves as SQLServer.
const (
	SQLServer Platform = iota
	AzureSQL
	Fabric
	Synapse
	Babelfish
)

// String returns the product's name.
func (p Platform) String() string {
	return [...]string{"SQL Server", "Azure SQL", "Fabric", "Synapse", "Babelfish"}[p]
}

// Detect asks any session what its server is.
func Detect(ctx context.Context, q Querier) (Platform, error) {
	r := ask(ctx, q, platformSQL).one()
	engineEdition := r.int()
	if r.optional().String == "1" {
		return Babelfish, r.end()
	}
	return map[int]Platform{5: AzureSQL, 6: Synapse, 11: Fabric, 12: AzureSQL}[engineEdition], r.end()
}

func (p Platform) dialect() *dialect {
	return [...]*dialect{&sqlServer, &azureSQL, &fabric, &synapse, &babelfish}[p]
}

// A dialect is one platform's queries. A query that is empty does not exist there.
type dialect struct {
	platform Platform
	traits   Traits

	// For the monitor.
	setup, identity string
	databases       string
	tokensSQL, gate string
	stateGrant      string // lets the monitor run tokensSQL and gate
	counters        bool
	lakehouse       string
	sight, objects  string
	shadows         string // lists the users' functions that are named like built-in ones
	marks           string // See Marks.
	dataToken       string // an expression for Tokens.Data
	tables          string
	find, writes    string
	births          string // lists each database with a value that differs once it has been dropped and made again
	readsError      string // counts the modules that mention @@ERROR

	// For a user's session.
	settings, scope  string
	session, access  string
	token            string // lists the roles that the session holds
	objectID         func(tsql.ObjectName) string
	mayAlter, viewer string
}

// A Ref names an object.
type Ref struct {
	ID           int64
	Schema, Name string
}

// String returns the quoted two-part name.
func (r Ref) String() string { return tsql.QuoteName(r.Schema) + "." + tsql.QuoteName(r.Name) }

// A Table is a base table.
type Table = invalidation.Table
