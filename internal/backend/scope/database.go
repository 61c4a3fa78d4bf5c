// Package scope keeps what is known of the objects that a query names: their
// definitions, their tables and those tables' versions. Versions are read again
// only when the database has changed and a query asks, and definitions only when
// their own token, the marks, has changed too.
package scope

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/storage/bounded"
	"github.com/tdscache/tdscache/invalidation"
)

const (
	// readWait is how long requests wait for facts. The read itself may take up to readTimeout,
	// so that a slow login or a first count of a table still serves later requests.
	readWait    = 3 * time.Second
	readTimeout = 30 * time.Second
	maxScopes   = 20_000 // for each database
)

// Options are the operator's settings for one database.
type Options struct {
	// Source is the value of --changes.
	Source invalidation.Source
	// TrustVersionTable lets Auto use the version table for the tables that it lists.
	TrustVersionTable bool
	// Stream is nil except in tests. The monitor's change stream takes its place, if there is one.
	Stream Stream
	// LargeRows is how far a table's rows are counted where statistics do not tell.
	LargeRows int64
	// TTL is the age at which entries expire, or zero. A lakehouse endpoint is cached only with one.
	TTL time.Duration
	// DataDir is the folder where check --prove records its results, or empty.
	DataDir string
	// ProofWait is how long the first reads wait for the proof of the counters. Zero suits a client's request.
	ProofWait time.Duration
	// Logger is warned when a source fails. It should name the database, and may be nil.
	Logger *slog.Logger
}

// A Stream gives tables versions of their own, from a stream of the backend's changes.
type Stream interface {
	// Versions returns versions that count every write which the reading's tokens count. A table that
	// is left out, or every table after an error, falls back to the database's token. Calls come
	// from many goroutines, and a request waits for each.
	Versions(ctx context.Context, r *invalidation.Reading, tables []invalidation.Table) (map[int64]invalidation.Version, error)
}

// Database holds one database's tracker and scopes.
type Database struct {
	Tracker *invalidation.Tracker

	ctx        context.Context
	cancel     context.CancelFunc
	catalog    *catalog.Database
	options    Options
	scopes     bounded.Map[*Scope]
	distrusted atomic.Pointer[distrust]
	proof      counterProof
	failures   sourceFailures
	tables     tableList
	rights     rightsClock
	next       nextProbe

	grantsSince atomic.Int64

	// Reused and Read count the requests for facts that were and were not answered from memory.
	Reused, Read atomic.Int64
}

// distrust holds the reason for each source that has been dropped. It is replaced, never changed.
type distrust map[invalidation.Source]string

// NewDatabase follows the changes of a database until ctx ends or Close is called.
func NewDatabase(ctx context.Context, monitor *catalog.Database, options Options) *Database {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.ProofWait = cmp.Or(options.ProofWait, readWait*2/3)
	d := &Database{catalog: monitor, options: options, scopes: bounded.New(maxScopes, bounded.One[*Scope], nil)}
	d.ctx, d.cancel = context.WithCancel(ctx)
	d.distrusted.Store(&distrust{})
	d.followStream()
	d.Tracker = invalidation.Track(d.ctx, d.readTokens)
	return d
}

// Close ends the reads under way and the monitor's connections to the database, and makes the
// monitor forget it. Every later probe fails. The proxy's Ledger has a Forget of its own.
func (d *Database) Close() {
	d.cancel()
	d.catalog.Close()
}

func (d *Database) readTokens(ctx context.Context) (invalidation.Tokens, error) {
	tokens, err := d.probe(ctx)
	if err != nil {
		return tokens, err
	}
	// An unmoved log token confirms every other source too, so a distrusted one must not be seen at all.
	if reason, dropped := (*d.distrusted.Load())[invalidation.Log]; dropped {
		tokens.Data, tokens.Unavailable = "", droppedBecause(invalidation.Log, reason)
	}
	d.tables.noteDatabaseToken(tokens.Data)
	if last := d.Tracker.Latest(); last == nil || last.Tokens().Grants != tokens.Grants {
		d.grantsSince.Store(int64(invalidation.Now()))
	}
	return tokens, nil
}

// GrantsSince returns a moment since which no probe has seen Tokens.Grants move.
func (d *Database) GrantsSince() invalidation.Moment {
	return invalidation.Moment(d.grantsSince.Load())
}

// Distrust stops using a source in this database, for as long as the Database lives. Every state
// is read again, and a stamp that rested on the source counts as voided against the new one. Its
// tables fall back to their next source, if the setting allows one.
func (d *Database) Distrust(source invalidation.Source, reason string) {
	for {
		before := d.distrusted.Load()
		if _, dropped := (*before)[source]; dropped {
			return
		}
		after := maps.Clone(*before)
		after[source] = reason
		if d.distrusted.CompareAndSwap(before, &after) {
			d.tables.noteDistrust(source, droppedBecause(source, reason))
			return
		}
	}
}

func droppedBecause(source invalidation.Source, reason string) string {
	return "the source " + source.String() + " was dropped: " + reason
}

// IsLakehouse reports whether the database is a Fabric lakehouse's endpoint. It is false before the first probe.
func (d *Database) IsLakehouse() bool { return d.catalog.IsLakehouse() }

// Reach is a ledger's resolver for this database.
func (d *Database) Reach(ctx context.Context, names []string) (map[string]invalidation.Reach, error) {
	return d.catalog.WriteReach(ctx, names)
}
