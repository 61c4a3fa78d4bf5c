package admin

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

const cleanupTimeout = 30 * time.Second

// A scratch is a table made for one source's proof, and a connection that writes to it.
type scratch struct {
	source  invalidation.Source
	traits  *catalog.Traits
	catalog *catalog.Database
	pool    *sql.DB
	writer  *sql.Conn
	// spare is what table is switched into.
	table, spare catalog.Table
	undo         []string
}

func (c checker) openScratch(ctx context.Context, database string, source invalidation.Source) (*scratch, error) {
	connector, err := c.backend.Connector(database)
	if err != nil {
		return nil, err
	}
	name := "tdscache_proof_" + strings.ToLower(rand.Text()[:8])
	s := &scratch{
		source: source, traits: c.platform.Traits(), catalog: c.monitor.Database(database), pool: sql.OpenDB(connector),
		table: catalog.Table{Schema: "dbo", Name: name}, spare: catalog.Table{Schema: "dbo", Name: name + "_spare"},
	}
	// Closing the writer must end its session, and any transaction that a failed trial left open.
	s.pool.SetMaxIdleConns(0)
	if s.writer, err = s.pool.Conn(ctx); err != nil {
		return nil, errors.Join(err, s.pool.Close())
	}
	return s, nil
}

func (s *scratch) exec(batch string) action {
	return func(ctx context.Context) error {
		_, err := s.writer.ExecContext(ctx, batch)
		return err
	}
}

func (s *scratch) write(batch string) action { return steps(s.exec(batch), s.announce) }

// announce does what the source asks of a load job.
func (s *scratch) announce(ctx context.Context) error {
	if s.source != invalidation.VersionTable {
		return nil
	}
	return s.exec(raiseVersion(s.traits, s.table))(ctx)
}

// add runs a statement to its end even if the proof is interrupted, so that undo is needed exactly if it succeeded.
func (s *scratch) add(statement, undo string) action {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		err := s.exec(statement)(ctx)
		if err == nil {
			s.undo = append(s.undo, undo)
		}
		return err
	}
}

func (s *scratch) when(condition string, then action) action {
	return func(ctx context.Context) error {
		var holds bool
		if err := s.writer.QueryRowContext(ctx, "SELECT CASE WHEN "+condition+" THEN 1 ELSE 0 END").Scan(&holds); err != nil || !holds {
			return err
		}
		return then(ctx)
	}
}

func (s *scratch) create(ctx context.Context) error {
	table, key := s.table.String(), ""
	var install action
	switch s.source {
	case invalidation.ChangeTracking:
		key, install = " PRIMARY KEY", s.exec(enableTracking(table))
	case invalidation.VersionTable:
		install = steps(
			s.when(noVersionSchema, s.add(addVersionSchema, "DROP SCHEMA tdscache")),
			s.when(noVersionTable, s.add(addVersionTable(s.traits), "DROP TABLE "+versionTable)),
			s.add(addVersion(s.table), removeVersion(s.table)))
	default:
	}
	add := func(table string) action {
		return s.add("CREATE TABLE "+table+" (id int NOT NULL"+key+", n int NOT NULL)", "DROP TABLE "+table)
	}
	if err := steps(add(table), add(s.spare.String()), s.exec("INSERT INTO "+table+" (id, n) VALUES (1, 0)"), install)(ctx); err != nil {
		return err
	}
	return s.writer.QueryRowContext(ctx, "SELECT OBJECT_ID("+tsql.QuoteString(table)+")").Scan(&s.table.ID)
}

func (s *scratch) bulkLoad(ctx context.Context) (err error) {
	load, err := s.writer.PrepareContext(ctx, mssql.CopyIn(s.table.String(), mssql.BulkOptions{}, "id", "n"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, load.Close()) }()
	if _, err := load.ExecContext(ctx, 3, 0); err != nil {
		return err
	}
	_, err = load.ExecContext(ctx) // no values: send the rows
	return err
}

// remove drops what was added, on a new connection, also when the proof was interrupted.
func (s *scratch) remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = s.writer.Close() // already closed if its connection broke
	var failures []error
	for _, statement := range slices.Backward(s.undo) {
		if _, err := s.pool.ExecContext(ctx, statement); err != nil {
			failures = append(failures, fmt.Errorf("clean-up failed, so run %s yourself: %w", statement, err))
		}
	}
	return errors.Join(append(failures, s.pool.Close())...)
}
