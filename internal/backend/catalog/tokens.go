package catalog

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/invalidation"
)

const readWrite = "READ_WRITE"

// Tokens reads the database's tokens, mostly in one round trip.
func (d *Database) Tokens(ctx context.Context) (invalidation.Tokens, error) {
	return with(ctx, d.probes, func(c *conn) (invalidation.Tokens, error) {
		d.noteIncarnation(c)
		return d.tokensOn(ctx, c, c)
	})
}

func (d *Database) noteIncarnation(c *conn) {
	if d.memory.Load().incarnation != c.incarnation {
		fresh := newMemory(c.incarnation)
		fresh.isLakehouse, fresh.hasCounters = c.isLakehouse, c.counters
		d.memory.Store(fresh)
	}
}

// tokensOn sends its queries through q, which leads to c.
func (d *Database) tokensOn(ctx context.Context, c *conn, q Querier) (tokens invalidation.Tokens, err error) {
	memory := d.memory.Load()
	if d.readsForStream(c) {
		tokens, err = memory.tokensWithPosition(ctx, c, q)
	} else {
		tokens, err = c.tokens(ctx, q)
	}
	if err != nil {
		return tokens, err
	}
	memory.isReadOnly.Store(IsReadOnly(tokens))
	if !IsReadOnly(tokens) || c.isLakehouse {
		return tokens, nil
	}
	return c.readOnlyTokens(ctx, tokens)
}

// masterWriter starts the ids of the transactions in master, among Tokens.Writers.
const masterWriter = "m"

// ServerRights differs whenever rights that are kept outside the database may have changed. It
// includes master's open writers, because the log shows a commit before it is visible.
func ServerRights(tokens invalidation.Tokens) string {
	_, inMaster, _ := strings.Cut(tokens.Writers, masterWriter) // They sort last.
	return tokens.Incarnation + " " + tokens.Grants + " " + inMaster
}

// IsLakehouse reports whether the last Tokens came from the SQL endpoint of a Fabric lakehouse.
func (d *Database) IsLakehouse() bool { return d.memory.Load().isLakehouse }

// tokens closes a race on SQL Server, whose log token moves when a commit is flushed:
//
//  1. A transaction's commit record is flushed, and the token moves.
//  2. We read the token, and then a definition, which is still the old one.
//  3. The transaction becomes visible, and the token does not move again.
//
// So the open writers are read after the token, and are part of the tokens: step 3 then changes
// them. Once no writer was open after a token, they need not be read again until it moves,
// because a later writer has yet to flush its commit.
func (c *conn) tokens(ctx context.Context, q Querier) (invalidation.Tokens, error) {
	batch, withWriters := c.tokensSQL, c.expectsWriters
	if withWriters {
		batch += ";\n" + c.gate
	}
	r := ask(ctx, q, batch)
	var writers []Row
	if withWriters && len(r.sets) > 0 {
		last := len(r.sets) - 1
		r.sets, writers = r.sets[:last], r.sets[last]
	}
	tokens, err := c.readTokens(r)
	c.expectsWriters = err == nil && tokens.NeedsGate && (tokens.Data != "" || IsReadOnly(tokens)) && tokens != c.writerlessAt
	if !c.expectsWriters {
		return tokens, err
	}
	r = &reply{sets: [][]Row{writers}}
	if !withWriters {
		r = ask(ctx, q, c.gate)
	}
	tokens.Writers, tokens.Committing = readWriters(r)
	if err := r.end(); err != nil {
		return invalidation.Tokens{}, err
	}
	if tokens.Writers == "" {
		c.writerlessAt = tokens
	}
	return tokens, nil
}

func readWriters(r *reply) (writers string, committing bool) {
	var ids []string
	for range r.rows() {
		ids = append(ids, r.text())
		committing = r.bool() || committing
	}
	slices.Sort(ids)
	return strings.Join(ids, " "), committing
}

func (c *conn) readTokens(r *reply) (invalidation.Tokens, error) {
	tokens := invalidation.Tokens{Incarnation: c.incarnation, Fragile: c.anonymous}
	updateability, delayedDurability := r.one().text(), r.bool()
	tokens.Server = serverAs(c.server, updateability)
	// The tokens follow in the same row or, where reading them takes a permission, in a second result.
	if r.more() {
		r.one()
	}
	answered := len(r.row) > 0
	if answered {
		if !r.row[0].Valid && updateability != readWrite { // A secondary gives no end of its log.
			r.row[0] = sql.NullString{Valid: true}
		}
		tokens.Data, tokens.Grants, tokens.NeedsGate = r.text(), r.text(), c.gate != ""
	}
	if err := r.end(); err != nil {
		return invalidation.Tokens{}, err
	}
	const alternatives = "use --changes version-table or proxy"
	switch {
	case updateability != readWrite && !c.isLakehouse && (answered || c.platform != SQLServer): // See readOnlyTokens.
	case c.gate != "" && c.database == "tempdb":
		tokens.Data, tokens.NeedsGate = "", false
		tokens.Unavailable = "a commit in tempdb does not flush the log: " + alternatives
	case delayedDurability:
		tokens.Data = ""
		tokens.Unavailable = "delayed durability lets a commit be seen before the log shows it: " +
			"run ALTER DATABASE CURRENT SET DELAYED_DURABILITY = DISABLED, or " + alternatives
	case tokens.Data != "":
	case c.isLakehouse:
		tokens.Unavailable = LakehouseAdvice
	case c.stateGrant != "":
		tokens.MissingGrant = c.grant(c.stateGrant)
		tokens.Unavailable = "the monitor may not read the end of the log: " + tokens.MissingGrant
	default:
		tokens.Unavailable = c.platform.String() + " does not tell when its data changes: " + alternatives
	}
	return tokens, nil
}

// LakehouseAdvice says why a lakehouse endpoint has no change source. Its tables are written
// elsewhere and synchronized one by one, so even a version table can arrive before its data.
const LakehouseAdvice = "nothing tells when a lakehouse endpoint's tables change: use --changes proxy with a --ttl"
