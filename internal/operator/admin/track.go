// Package admin holds the operator's commands that look at a backend without serving it.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// TrackOptions says which tables get versions of their own.
type TrackOptions struct {
	// Database defaults to the one in the tables' names, or else in the connection string.
	Database string
	// Tables are names of one to three parts. A view stands for the tables that it reads.
	Tables []string
	// VersionTable chooses tdscache.table_versions even where Change Tracking can be had.
	VersionTable bool
}

// Track prints a script that gives tables their own versions, with its undo as comments. It
// changes nothing itself.
func Track(ctx context.Context, backend dsn.Backend, options TrackOptions, w io.Writer) error {
	database, names, err := parseTables(options)
	if err != nil {
		return err
	}
	monitor := catalog.Open(backend)
	defer monitor.Close()
	db := monitor.Database(database)
	survey, err := db.Survey(ctx, 0)
	if err != nil {
		return err
	}
	platform, err := monitor.Platform(ctx)
	if err != nil {
		return err
	}
	if _, err := db.Tokens(ctx); err != nil {
		return err
	}
	if db.IsLakehouse() {
		return errors.New(catalog.LakehouseAdvice)
	}
	tables, err := findTables(ctx, db, survey, names)
	if err != nil {
		return err
	}
	var trackable []catalog.SurveyedTable
	var loaded []catalog.Table
	for _, table := range tables {
		if canTrack(survey, table) && !options.VersionTable {
			trackable = append(trackable, table)
		} else {
			loaded = append(loaded, table.Table)
		}
	}
	s := &script{}
	s.comment("Run this in the database " + tsql.QuoteName(survey.Database) + ", as its owner.")
	if platform.Traits().LogicalDecoding {
		s.comment("On Babelfish, --change-stream gives tables their own versions with no script and no change to any job; see docs/change-stream.md.")
	}
	if !platform.Traits().NoUseStatement {
		s.run("USE " + tsql.QuoteName(survey.Database) + ";")
	}
	s.changeTracking(survey, trackable)
	s.versionTable(platform.Traits(), survey.User, loaded)
	_, err = io.WriteString(w, s.finish())
	return err
}

func parseTables(options TrackOptions) (database string, names []tsql.ObjectName, err error) {
	if len(options.Tables) == 0 {
		return "", nil, errors.New("name at least one table")
	}
	database = options.Database
	for _, text := range options.Tables {
		name, err := tsql.ParseName(strings.TrimSpace(text))
		if err != nil || name.Server != "" {
			return "", nil, fmt.Errorf("%q is not a table's name: write schema.table, with brackets around a part that has spaces", text)
		}
		database = cmp.Or(database, name.Database)
		if name.Database != "" && !strings.EqualFold(name.Database, database) {
			return "", nil, fmt.Errorf("%s is not in the database %s: track one database at a time", name, database)
		}
		names = append(names, name)
	}
	return database, names, nil
}

// canTrack leaves out tables with text, since Change Tracking does not see UPDATETEXT.
func canTrack(survey catalog.Survey, table catalog.SurveyedTable) bool {
	return offersTracking(survey) && table.HasPrimaryKey && !table.HasText
}

// offersTracking is false in a system database, where SQL Server refuses Change Tracking with error 5090.
func offersTracking(survey catalog.Survey) bool {
	return survey.CanTrack && !slices.Contains(systemDatabases, survey.Database)
}

// findTables returns the tables that the names stand for, each once.
func findTables(ctx context.Context, db *catalog.Database, survey catalog.Survey, names []tsql.ObjectName) ([]catalog.SurveyedTable, error) {
	var found []catalog.SurveyedTable
	for _, name := range names {
		objects, err := db.TablesUnder(ctx, name.Object)
		if err != nil {
			return nil, err
		}
		for _, table := range survey.Tables {
			objects[catalog.Ref{ID: table.ID, Schema: table.Schema, Name: table.Name}] = survey.WithChildren(table.Table)
		}
		object, err := findObject(slices.Collect(maps.Keys(objects)), name, survey.Database)
		if err != nil {
			return nil, err
		}
		for _, table := range survey.Tables {
			isRead := slices.ContainsFunc(objects[object], func(read catalog.Table) bool { return read.ID == table.ID })
			if isRead && !slices.Contains(found, table) {
				found = append(found, table)
			}
		}
	}
	return found, nil
}

func findObject(objects []catalog.Ref, name tsql.ObjectName, database string) (catalog.Ref, error) {
	var found []catalog.Ref
	for _, object := range objects {
		if object.Schema == name.Schema && object.Name == name.Object {
			return object, nil
		}
		if strings.EqualFold(object.Name, name.Object) && (name.Schema == "" || strings.EqualFold(object.Schema, name.Schema)) {
			found = append(found, object)
		}
	}
	switch len(found) {
	case 0:
		return catalog.Ref{}, fmt.Errorf("the monitor sees no table or view %s in the database %s", name, database)
	case 1:
		return found[0], nil
	}
	slices.SortFunc(found, func(a, b catalog.Ref) int { return strings.Compare(a.String(), b.String()) })
	return catalog.Ref{}, fmt.Errorf("%s could be %s or %s: write it in full", name, found[0], found[1])
}
