package testbed

import (
	"fmt"
	"testing"
)

// Source is a value of --changes.
type Source string

// The change sources.
const (
	Auto         Source = "auto"
	Log          Source = "log"
	Tracking     Source = "change-tracking"
	IndexCounts  Source = "counters"
	VersionTable Source = "version-table"
	Traffic      Source = "proxy"
)

// Sources lists them all.
var Sources = []Source{Auto, Log, Tracking, IndexCounts, VersionTable, Traffic}

// Flag selects the source.
func (s Source) Flag() string { return "--changes=" + string(s) }

// Announce returns the batch as a load job must send it for the source to notice its write to dbo.table.
func (s Source) Announce(write, table string) string {
	if s != VersionTable {
		return write
	}
	return fmt.Sprintf("BEGIN TRAN; %s; UPDATE tdscache.table_versions SET version = version + 1 WHERE schema_name = 'dbo' AND table_name = '%s'; COMMIT", write, table)
}

// Install prepares tables of dbo for a source, or skips the test if the backend lacks it.
func (b *Backend) Install(t testing.TB, source Source, tables ...string) {
	t.Helper()
	var setup []string
	var perTable string
	switch source {
	case Tracking:
		b.Need(t, ChangeTracking)
		setup = []string{"ALTER DATABASE " + b.Database + " SET CHANGE_TRACKING = ON"}
		perTable = "ALTER TABLE dbo.%s ENABLE CHANGE_TRACKING"
	case VersionTable:
		setup = []string{"CREATE SCHEMA tdscache", `CREATE TABLE tdscache.table_versions (schema_name nvarchar(128) NOT NULL,
			table_name nvarchar(128) NOT NULL, version bigint NOT NULL, PRIMARY KEY (schema_name, table_name))`}
		perTable = "INSERT INTO tdscache.table_versions (schema_name, table_name, version) VALUES ('dbo', '%s', 1)"
	case IndexCounts:
		b.Need(t, Counters)
		return
	default:
		return
	}
	for _, table := range tables {
		setup = append(setup, fmt.Sprintf(perTable, table))
	}
	b.Exec(t, setup...)
}
