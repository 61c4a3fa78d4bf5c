package catalog

import (
	"context"
	"fmt"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// A Survey is the whole of a database, for an operator. Unlike every other question, its cost
// grows with the number of tables.
type Survey struct {
	// Database and User are the database's own name, and the monitor's in it.
	Database, User string
	// MissingGrants are the statements without which nothing in the database is cached.
	MissingGrants []string
	// CanTrack says that the platform has Change Tracking and counters; Tracking that the former is on.
	CanTrack, Tracking bool
	// Tables are the user tables that the monitor can see, by name.
	Tables []SurveyedTable

	family graph // nil unless tables inherit
}

// A SurveyedTable is one table of a Survey.
type SurveyedTable struct {
	Table
	Rows          int64 // negative if unknown
	HasPrimaryKey bool  // set only where the Survey CanTrack
	// TrackingEnabled says that it has Change Tracking, whether or not the monitor may read it.
	TrackingEnabled bool
	// HasText says that it has a text, ntext or image column. It is set only where the Survey CanTrack.
	HasText bool

	size size
}

const surveyDependenciesSQL = `SELECT COALESCE(HAS_PERMS_BY_NAME(N'sys.sql_expression_dependencies', 'OBJECT', 'SELECT'), 0)`

const surveyTrackingSQL = `SELECT COUNT(*) FROM sys.change_tracking_databases WHERE database_id = DB_ID()`

const surveyTextSQL = `SELECT o.object_id FROM sys.objects AS o WHERE o.type = 'U' AND EXISTS (SELECT 1 FROM ` + textColumnSQL + `)`

// Survey lists the database's tables and what the monitor lacks. Rows are counted as by Describe.
func (d *Database) Survey(ctx context.Context, rowsWanted int64) (Survey, error) {
	memory := d.memory.Load()
	return with(ctx, d.facts, func(c *conn) (Survey, error) {
		s := Survey{Database: c.database, User: c.user, CanTrack: c.counters}
		if err := s.readRights(ctx, c); err != nil {
			return Survey{}, err
		}
		hasText, err := c.tablesWithText(ctx)
		if err != nil {
			return Survey{}, err
		}
		r := c.read(ctx, c.tables)
		for range r.rows() {
			t := SurveyedTable{Table: Table{ID: r.int64(), Schema: r.text(), Name: r.text()}, HasPrimaryKey: r.bool()}
			t.HasText = hasText[t.ID]
			tracking := r.int()
			t.Tracked, t.TrackingEnabled, t.size = tracking == tracked, tracking != untracked, readSize(r)
			s.Tables = append(s.Tables, t)
		}
		if err := r.end(); err != nil {
			return Survey{}, err
		}
		if err := s.readChildren(ctx, c); err != nil {
			return Survey{}, err
		}
		for i := range s.Tables {
			t := &s.Tables[i]
			if t.Rows, err = memory.rows(ctx, c, Ref{ID: t.ID, Schema: t.Schema, Name: t.Name}, t.size, rowsWanted); err != nil {
				return Survey{}, fmt.Errorf("counting %s: %w", t, err)
			}
		}
		return s, nil
	})
}

func (c *conn) tablesWithText(ctx context.Context) (map[int64]bool, error) {
	found := map[int64]bool{}
	if !c.counters {
		return found, nil
	}
	r := ask(ctx, c, surveyTextSQL)
	for range r.rows() {
		found[r.int64()] = true
	}
	return found, r.end()
}

func (s *Survey) readRights(ctx context.Context, c *conn) error {
	if c.sight == "" {
		return nil
	}
	r := ask(ctx, c, c.sight+";\n"+surveyDependenciesSQL).one()
	seesDefinitions, denials := r.bool(), r.int()
	if !seesDefinitions {
		s.MissingGrants = append(s.MissingGrants, c.grant(definitionGrant))
	}
	if !r.one().bool() {
		s.MissingGrants = append(s.MissingGrants, c.grant(dependencyGrant))
	}
	if denials > 0 {
		s.MissingGrants = append(s.MissingGrants, "-- "+c.grant(denialAdvice))
	}
	if err := r.end(); err != nil || !s.CanTrack {
		return err
	}
	r = ask(ctx, c, surveyTrackingSQL).one()
	s.Tracking = r.bool()
	return r.end()
}

// TablesUnder returns each view or synonym with a name, in any schema and case, and the tables that it reads.
func (d *Database) TablesUnder(ctx context.Context, name string) (map[Ref][]Table, error) {
	ids, err := with(ctx, d.facts, func(c *conn) (ids []int64, _ error) {
		r := c.read(ctx, c.finding([]string{name}))
		for range r.rows() {
			r.index(1)
			ids = append(ids, r.int64())
		}
		return ids, r.end()
	})
	if err != nil {
		return nil, err
	}
	found := map[Ref][]Table{}
	for _, id := range ids {
		closure, err := d.Describe(ctx, []int64{id}, 0)
		if err != nil {
			return nil, err
		}
		for _, o := range closure.Objects {
			if o.Unresolved || o.Outside {
				return nil, fmt.Errorf("%s.%s reads something that is hidden, missing or in another database", o.Schema, o.Name)
			}
			if o.ID == id && (o.Kind == eligibility.View || o.Kind == eligibility.Synonym) {
				found[Ref{ID: id, Schema: o.Schema, Name: o.Name}] = closure.Tables
			}
		}
	}
	return found, nil
}

const lockedOutSQL = `SELECT name FROM sys.databases WHERE state = 0 AND HAS_DBACCESS(name) = 0`

// LockedOut returns the databases that the monitor can list but not enter, each with the
// statements that would let it in. Only SQL Server and Babelfish tell.
func (m *Monitor) LockedOut(ctx context.Context) (map[string][]string, error) {
	return with(ctx, m.Database("").facts, func(c *conn) (map[string][]string, error) {
		locked := map[string][]string{}
		if c.databases != databasesSQL {
			return locked, nil
		}
		grants := []string{"CREATE USER {login} FOR LOGIN {login};"}
		if c.sight != "" {
			grants = append(grants, definitionGrant, dependencyGrant)
		}
		for i, grant := range grants {
			grants[i] = expand(grant, "{login}", tsql.QuoteName(c.login), "{user}", tsql.QuoteName(c.login))
		}
		r := ask(ctx, c, lockedOutSQL)
		for range r.rows() {
			locked[r.text()] = grants
		}
		return locked, r.end()
	})
}
