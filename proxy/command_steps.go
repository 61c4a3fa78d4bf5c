package proxy

import (
	"context"
	"fmt"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/tds"
)

// platform is asked of the monitor. Where that cannot log in, the user's own session tells.
func (s *script) platform() (catalog.Platform, error) {
	server := s.ch.server
	if platform, known := server.monitor.KnownPlatform(); known {
		return platform, nil
	}
	return catalog.Detect(server.ctx, s)
}

// mayAlter returns the database's name as the backend spells it, or SQL Server's own error.
func (s *script) mayAlter(database string) (string, error) {
	platform, err := s.platform()
	if err != nil {
		return "", err
	}
	name, allowed, err := catalog.MayAlter(s.ch.server.ctx, s, platform, database)
	if err != nil || allowed {
		return name, err
	}
	if database == "" {
		database = s.ch.state.Database
	}
	return "", serverError(5011, 14, fmt.Sprintf(
		"User does not have permission to alter database '%s', the database does not exist, or the database is not in a state that allows access checks.", database))
}

func (s *script) setDatabase(step *commands.Step) error {
	if s.ch.state.InTransaction() { // a rollback could not undo it
		return serverError(226, 16, "ALTER DATABASE statement not allowed within multi-statement transaction.")
	}
	name, err := s.mayAlter(step.Database)
	if err != nil {
		return err
	}
	server := s.ch.server
	if err := server.checkImposed(name, step.On); err != nil {
		return err
	}
	var births map[string]string
	if step.On {
		// Without an answer, the database's first query takes its birth.
		births, _ = server.planner.Births("")
	}
	if err := server.switches.Set(name, step.On, births[name]); err != nil {
		return fmt.Errorf("the setting is unchanged (POST /api/bypass stops serving at once): %w", err)
	}
	server.config.Logger.Info("result set caching was set", "database", name, "on", step.On, "login", s.ch.planned.Login)
	return s.changed(server.spread(name, !step.On, nil))
}

func (s *script) dropCache() error {
	name, err := s.mayAlter("")
	if err != nil {
		return err
	}
	return s.changed(s.ch.server.Invalidate(name))
}

func (s *script) viewer() (catalog.Viewer, error) {
	platform, err := s.platform()
	if err != nil {
		return catalog.Viewer{}, err
	}
	return catalog.ViewerRights(s.ch.server.ctx, s, platform)
}

// showSpace gives Synapse's four columns, in KB.
func (s *script) showSpace() error {
	viewer, err := s.viewer()
	if err != nil {
		return err
	}
	if !viewer.ServerState {
		return serverError(300, 14, "VIEW SERVER STATE permission was denied on object 'server', database 'master'.")
	}
	var reserved, data int64
	for _, e := range s.ch.server.cache.All() {
		if strings.EqualFold(e.Database, s.ch.state.Database) {
			reserved, data = reserved+e.Size()+reservedBytes, data+int64(len(e.Reply))
		}
	}
	kilobytes := func(bytes int64) int64 { return (bytes + 1023) / 1024 }
	data, index := kilobytes(data), kilobytes(reserved-data)
	var columns []tds.Column
	for _, name := range []string{"reserved_space", "data_space", "index_space", "unused_space"} {
		columns = append(columns, tds.Column{Name: name, Type: tds.MustType("bigint"), Flags: tds.ColumnNullable})
	}
	tokens, err := tds.AppendRow(tds.AppendColumns(nil, s.ch.login.Dialect, columns), columns,
		[]tds.Value{tds.Int(data + index), tds.Int(data), tds.Int(index), tds.Int(0)})
	if err == nil {
		s.rows(tokens, 1)
	}
	return err
}

func (s *script) queryInsights(step *commands.Step) error {
	s.j.record.Verdict = eligibility.Verdict{Rule: eligibility.SystemObject, Detail: "queryinsights"}
	viewer, err := s.viewer()
	if err != nil {
		return err
	}
	query := insights.Query{Statement: step.Query, Text: step.Text, Declarations: s.j.Calls[0].Text.Declarations, Dialect: s.ch.login.Dialect, Memory: &s.memory}
	if s.rpc {
		calls, err := tds.ParseRPC(s.j.split.Body, s.ch.login.Dialect)
		if err != nil {
			return err
		}
		layout, _ := request.LayoutOf(calls[0].ID)
		query.Params = calls[0].Params[min(layout.Values, len(calls[0].Params)):]
	}
	asker := insights.Viewer{Login: viewer.Login, AllRowsOf: viewer.AllRowsOf}
	if viewer.Login != "" {
		if err := s.learnReader(); err != nil {
			return err
		}
		asker.Session = s.ch.history
	}
	ctx, cancel := context.WithCancel(s.ch.server.ctx)
	defer cancel()
	var tokens []byte
	var count int64
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer s.ch.server.recoverInto(&err)
		s.ch.server.settleLogins(ctx)
		tokens, count, err = s.ch.server.history.Query(ctx, asker, query)
	}()
	interrupted := s.ch.await(done, nil)
	cancel()
	<-done
	if interrupted != nil {
		return &planner.SessionError{Err: interrupted}
	}
	if err == nil {
		s.rows(tokens, count)
	}
	return err
}
