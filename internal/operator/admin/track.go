// Package admin holds the operator's commands that look at a backend without serving it.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
	// Tables are names of one to three parts.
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
	var trackable []catalog.SurveyedTable
	var loaded []catalog.Table
	for _, name := range names {
		table, err := findTable(survey, name)
		switch {
		case err != nil:
			return err
		case slices.Contains(trackable, table) || slices.Contains(loaded, table.Table):
		case survey.CanTrack && table.HasPrimaryKey && !options.VersionTable:
			trackable = append(trackable, table)
		default:
			loaded = append(loaded, table.Table)
		}
	}
	s := &script{}
	s.comment("Run this in the database " + tsql.QuoteName(survey.Database) + ", as its owner.")
	if platform == catalog.SQLServer || platform == catalog.Babelfish {
		s.run("USE " + tsql.QuoteName(survey.Database) + ";")
	}
	s.changeTracking(survey, trackable)
	s.versionTable(platform, survey.User, loaded)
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
		if database = cmp.Or(database, name.Database); name.Database != "" && !strings.EqualFold(name.Database, database) {
			return "", nil, fmt.Errorf("%s is not in the database %s: track one database at a time", name, database)
		}
		names = append(names, name)
	}
	return database, names, nil
}

func findTable(survey catalog.Survey, name tsql.ObjectName) (catalog.SurveyedTable, error) {
	var found []catalog.SurveyedTable
	for _, table := range survey.Tables {
		if table.Schema == name.Schema && table.Name == name.Object {
			return table, nil
		}
		if strings.EqualFold(table.Name, name.Object) && (name.Schema == "" || strings.EqualFold(table.Schema, name.Schema)) {
			found = append(found, table)
		}
	}
	switch len(found) {
	case 0:
		return catalog.SurveyedTable{}, fmt.Errorf("the monitor sees no table %s in the database %s (for a view, name the tables beneath it)", name, survey.Database)
	case 1:
		return found[0], nil
	}
	return catalog.SurveyedTable{}, fmt.Errorf("%s could be %s or %s: write it in full", name, found[0], found[1])
}
