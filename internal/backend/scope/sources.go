package scope

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/invalidation"
)

// A Choice is the source that follows one table, and the table's version there.
type Choice struct {
	invalidation.TableVersion
	// Problem says why no source follows the table, if none does. Only Table is set then.
	Problem error
	// PassedOver says why narrower sources that might have followed the table do not.
	PassedOver []string

	distrusted []invalidation.Source
}

// sourced is one source's answer for one table. It has either a version, or a reason to have none.
type sourced struct {
	version invalidation.Version
	refusal string
}

// ChooseSources is the one place where a table gets its change source. It offers each table to the
// sources that the setting allows, the narrowest first, and takes the first that gives it a
// version. The versions are at least as fresh as the reading, and in the order of the tables.
func (d *Database) ChooseSources(ctx context.Context, r *invalidation.Reading, tables []invalidation.Table) []Choice {
	return (&versionReads{Database: d}).chooseSources(ctx, r, tables)
}

func (d *versionReads) chooseSources(ctx context.Context, r *invalidation.Reading, tables []invalidation.Table) []Choice {
	choices := make([]Choice, len(tables))
	waiting := make([]*Choice, len(tables))
	for i, table := range tables {
		choices[i].Table, waiting[i] = table, &choices[i]
	}
	for _, source := range d.allowedSources(r.Tokens()) {
		waiting = d.offer(ctx, r, source, waiting)
	}
	for _, choice := range waiting {
		choice.Problem = d.noSource(choice)
	}
	return choices
}

func (d *Database) allowedSources(tokens invalidation.Tokens) []invalidation.Source {
	switch {
	case d.catalog.IsLakehouse() && (d.options.Source != invalidation.Proxy || d.options.TTL == 0):
		return nil
	case catalog.IsReadOnly(tokens) && !d.catalog.IsLakehouse():
		return d.readOnlySources(tokens)
	case d.options.Source != invalidation.Auto:
		return []invalidation.Source{d.options.Source}
	}
	sources := []invalidation.Source{invalidation.ChangeTracking}
	if d.options.Stream != nil {
		sources = append(sources, invalidation.ChangeStream)
	}
	if d.catalog.HasCounters() {
		sources = append(sources, invalidation.Counters)
	}
	// The version table is only as exact as the jobs that raise it, so it comes after the exact sources.
	if d.options.TrustVersionTable {
		sources = append(sources, invalidation.VersionTable)
	}
	return append(sources, invalidation.Log)
}

// readOnlySources leaves out the sources that see only the writes which a server runs itself.
func (d *Database) readOnlySources(tokens invalidation.Tokens) []invalidation.Source {
	switch {
	case d.options.Source != invalidation.VersionTable && !d.options.TrustVersionTable:
		return []invalidation.Source{invalidation.Log}
	case catalog.IsReplica(tokens):
		return []invalidation.Source{invalidation.VersionTable, invalidation.Log}
	}
	return []invalidation.Source{invalidation.Log, invalidation.VersionTable}
}

// offer asks one source about the tables that are waiting, and returns those that it does not follow.
func (d *versionReads) offer(ctx context.Context, r *invalidation.Reading, source invalidation.Source, waiting []*Choice) []*Choice {
	reason, dropped := (*d.distrusted.Load())[source]
	var asked []invalidation.Table
	for _, choice := range waiting {
		failure := d.failures.pausing(source, choice.Table)
		switch {
		case source == invalidation.ChangeTracking && !choice.Table.Tracked:
		case dropped:
			choice.PassedOver, choice.distrusted = append(choice.PassedOver, droppedBecause(source, reason)), append(choice.distrusted, source)
		case failure != "":
			choice.PassedOver = append(choice.PassedOver, failure)
		default:
			asked = append(asked, choice.Table)
		}
	}
	if len(asked) == 0 {
		return waiting
	}
	answers := d.ask(ctx, r, source, asked)
	return slices.DeleteFunc(waiting, func(choice *Choice) bool {
		answer, answered := answers[choice.Table.ID]
		if answer.refusal != "" {
			choice.PassedOver = append(choice.PassedOver, answer.refusal)
			return false
		}
		if answered {
			choice.Source, choice.Version = source, answer.version
		}
		return answered
	})
}

// ask turns a source's failure into a refusal of every table.
func (d *versionReads) ask(ctx context.Context, r *invalidation.Reading, source invalidation.Source, tables []invalidation.Table) map[int64]sourced {
	answers, err := d.read(ctx, r, source, tables)
	if err == nil {
		d.failures.succeeded(source, tables)
		return answers
	}
	failure := fmt.Sprintf("reading %s failed: %v", source, err)
	// A stream is asked at no cost to the backend, and warns of its own breaks.
	if source != invalidation.ChangeStream && d.ctx.Err() == nil {
		d.failures.failed(source, tables, failure)
		if d.failures.warningIsDue() {
			d.options.Logger.Warn("a change source cannot be read, so its tables fall back to the next one, if any",
				"source", source.String(), "table", tables[0].String(), "error", err)
		}
	}
	return forAll(tables, sourced{refusal: failure})
}

// read leaves out the tables that the source does not cover, unless there is a reason worth telling.
func (d *versionReads) read(ctx context.Context, r *invalidation.Reading, source invalidation.Source, tables []invalidation.Table) (map[int64]sourced, error) {
	switch source {
	case invalidation.ChangeTracking:
		return asAnswers(d.trackedVersions(ctx, tables))
	case invalidation.ChangeStream:
		if d.options.Stream == nil {
			return forAll(tables, sourced{refusal: "there is no --change-stream"}), nil
		}
		return d.readStream(ctx, r, tables)
	case invalidation.Counters:
		return d.readCounters(ctx, r, tables)
	case invalidation.VersionTable:
		return asAnswers(d.loadVersions(ctx, tables))
	case invalidation.Log:
		return d.readLog(ctx, r.Tokens(), tables)
	case invalidation.Proxy:
		return forAll(tables, sourced{}), nil // the versions are in the Ledger
	default:
		return nil, fmt.Errorf("%s is no source", source)
	}
}

// readLog gives each table the database's token. That may count a commit which is not visible
// yet, but then the writer is still open, and holds a lock on each table that it has written.
func (d *versionReads) readLog(ctx context.Context, tokens invalidation.Tokens, tables []invalidation.Table) (map[int64]sourced, error) {
	if tokens.Data == "" {
		return forAll(tables, sourced{refusal: tokens.Unavailable}), nil
	}
	answers := forAll(tables, sourced{version: invalidation.Version{Token: tokens.Data}})
	d.wanted.Locked = tables // Next time there may be writers.
	if tokens.Writers == "" {
		return answers, nil
	}
	locked, err := d.lockedTables(ctx, tables)
	for id := range locked {
		answers[id] = sourced{version: invalidation.Version{Token: tokens.Data, Busy: true}}
	}
	return answers, err
}

func asAnswers(versions map[int64]invalidation.Version, err error) (map[int64]sourced, error) {
	answers := make(map[int64]sourced, len(versions))
	for id, version := range versions {
		answers[id] = sourced{version: version}
	}
	return answers, err
}

func forAll(tables []invalidation.Table, answer sourced) map[int64]sourced {
	answers := make(map[int64]sourced, len(tables))
	for _, table := range tables {
		answers[table.ID] = answer
	}
	return answers
}

func (d *Database) noSource(choice *Choice) error {
	name := choice.Table.Schema + "." + choice.Table.Name
	switch {
	case len(choice.PassedOver) > 0:
		return fmt.Errorf("%w for %s: %s", invalidation.ErrNoSource, name, strings.Join(slices.Compact(choice.PassedOver), "; "))
	case d.catalog.IsLakehouse():
		return fmt.Errorf("%w: %s", invalidation.ErrNoSource, catalog.LakehouseAdvice)
	}
	return fmt.Errorf("%w: %s does not cover %s; see tdscache track", invalidation.ErrNoSource, d.options.Source, name)
}
