package changestream

import (
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pglogrepl"
)

const (
	// coverTimeout is how long a probe waits for the stream.
	coverTimeout = 500 * time.Millisecond
	// flushDelay gives the commits that are on their way, and other sessions' flushes, time to settle a probe.
	flushDelay = 2 * time.Millisecond
	// longestPageHeader is that of a segment's first page. Other pages have 24 bytes, and so has the shortest record.
	longestPageHeader = 40
	maxSchemas        = 1 << 16
)

var (
	errBehind    = errors.New("the change stream is behind the server")
	errElsewhere = errors.New("the change stream reads another server or database than the monitor: name Babelfish's PostgreSQL database")
)

// A Probe is what one statement read on the monitor's connection, as text.
type Probe struct {
	Server   string // ServerSQL
	Snapshot string // pg_current_snapshot()
	Inserted string // pg_current_wal_insert_lsn()
	Flushed  string // pg_current_wal_flush_lsn()
}

// A Relation is a table's row in PostgreSQL's catalog, as read after the probe.
type Relation struct {
	// Schema and Name are PostgreSQL's own, which the stream prints.
	Schema, Name string
	// Stamp differs after any change of the relation's name or storage, even one that was
	// undone. The stream shows none of those, and may have printed another name meanwhile.
	Stamp string
	// SchemaStamp is the oid and xmin of the schema's row in pg_namespace, with a space between.
	SchemaStamp string
	// Decoded says that the stream shows its writes. It does not for an unlogged table.
	Decoded bool
	// Unlogged is the one cause of that which a single statement cures.
	Unlogged bool
}

func (s *slot) versions(ctx context.Context, probe Probe, tables map[int64]Relation) (map[int64]string, error) {
	if probe.Server != s.server.identity {
		warned := s.elsewhere.Swap(true)
		if !warned {
			s.log.Warn(errElsewhere.Error(), "stream", s.server.identity, "monitor", probe.Server)
		}
		return nil, errElsewhere
	}
	at, err := parseSnapshot(probe.Snapshot)
	inserted, insertedErr := pglogrepl.ParseLSN(probe.Inserted)
	flushed, flushedErr := pglogrepl.ParseLSN(probe.Flushed)
	if err := errors.Join(err, insertedErr, flushedErr); err != nil {
		return nil, err
	}
	horizons := map[int64]xid{}
	for id, table := range tables {
		if !s.shows(table) {
			continue
		}
		if horizons[id], err = s.schemaHorizon(ctx, table.SchemaStamp); err != nil {
			return nil, err
		}
	}
	if len(horizons) == 0 {
		return nil, nil
	}
	if err := s.await(ctx, at, s.server.recordEnd(inserted), flushed); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history.advance(at)
	versions := map[int64]string{}
	for id, horizon := range horizons {
		table := tables[id]
		if commits, ok := s.history.token(at, name{table.Schema, table.Name}, horizon); ok {
			versions[id] = table.Stamp + "; " + table.SchemaStamp + "; " + commits
		}
	}
	return versions, nil
}

// shows reports whether every write to a table can be recognised in the stream, which is in the server's encoding.
func (s *slot) shows(r Relation) bool {
	ascii := !strings.ContainsFunc(r.Schema+r.Name, func(c rune) bool { return c >= utf8.RuneSelf })
	return r.Decoded && (ascii || s.server.utf8)
}

// recordEnd turns the position of the next record into one that the stream reaches with the last.
// They differ when the last record fills its page: the next one starts after the new page's
// header. No record fits between the two, so the start of the page stands for both.
func (s server) recordEnd(inserted pglogrepl.LSN) pglogrepl.LSN {
	if offset := inserted % s.pageSize; offset <= longestPageHeader {
		return inserted - offset
	}
	return inserted
}

// schemaHorizon returns an id above that of every transaction which may have written to a
// schema under an earlier name. Renaming a table waits for its writers, but renaming a schema does not:
//
//  1. A transaction writes to staging.sales.
//  2. Another renames staging to dbo, and a result is read from dbo.sales.
//  3. The first commits, and the stream prints staging.sales.
//
// A schema that is new to the slot costs one round trip.
func (s *slot) schemaHorizon(ctx context.Context, stamp string) (xid, error) {
	s.mu.Lock()
	horizon, known := s.schemas[stamp]
	s.mu.Unlock()
	if known {
		return horizon, nil
	}
	// An interrupted query would end the connection, so this one is left to finish.
	learned := make(chan error, 1)
	go func() {
		learned <- recovering(func() error { return s.learnSchema(context.WithoutCancel(ctx), stamp) })()
	}()
	select {
	case err := <-learned:
		if err != nil {
			return 0, err
		}
		return s.schemaHorizon(ctx, stamp)
	case <-time.After(coverTimeout):
		return 0, errBehind
	}
}

func (s *slot) learnSchema(ctx context.Context, stamp string) error {
	next, err := s.control.next(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.schemas) >= maxSchemas {
		clear(s.schemas)
	}
	if _, known := s.schemas[stamp]; !known {
		s.schemas[stamp] = next
	}
	return nil
}

// await waits until the stream has shown every commit that is visible in a snapshot.
//
// The stream carries only flushed log. A commit with synchronous_commit off is visible before it
// is flushed, and a probe cannot tell whether the unflushed log holds one. The server flushes such
// a commit within some 200 ms, but an open transaction's records only within 15 s. So if nothing
// else settles the probe, the log is flushed for it.
func (s *slot) await(ctx context.Context, at *snapshot, logEnd, flushed pglogrepl.LSN) error {
	moved, err := s.watch(at, logEnd)
	if moved == nil {
		return err
	}
	var flush <-chan time.Time
	if logEnd > flushed {
		flush = time.After(flushDelay)
	}
	timeout := time.After(coverTimeout)
	for moved != nil {
		select {
		case <-moved:
			moved, err = s.watch(at, logEnd)
		case <-flush:
			s.askForFlush(logEnd)
		case <-timeout:
			s.update(func() { s.overdue = max(s.overdue, logEnd) })
			return errBehind
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

// watch returns what to wait on, or nil if the snapshot is covered or waiting is in vain.
func (s *slot) watch(at *snapshot, logEnd pglogrepl.LSN) (moved <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.history.covers(at, logEnd):
		return nil, nil
	case s.ended || s.history.position < s.overdue:
		return nil, errBehind
	}
	if s.moved == nil {
		s.moved = make(chan struct{})
	}
	return s.moved, nil
}

func (s *slot) askForFlush(to pglogrepl.LSN) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unflushed = max(s.unflushed, to)
	select {
	case s.flushes <- struct{}{}:
	default:
	}
}
