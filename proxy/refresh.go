package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/backend/cost"
	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/refresh"
	"github.com/tdscache/tdscache/internal/storage/seal"
	"github.com/tdscache/tdscache/tds"
)

// Refresh makes the proxy run valuable queries again by itself, so that their next readers do not
// wait. Limits that are zero get the values of DefaultConfig.
type Refresh struct {
	On bool
	// Login is a connection string for the same server as Config.Backend, which it defaults to.
	Login string
	// Concurrency is how many queries run at once, and Share the part of the time, up to 1, that each of those places is in use.
	Concurrency int
	Share       float64
	// Timeout is the longest that one may take.
	Timeout time.Duration
	// Within is how long after its last hit an entry is still refreshed.
	Within time.Duration
}

var defaultRefresh = Refresh{Concurrency: 1, Share: 0.25, Timeout: 5 * time.Minute, Within: 24 * time.Hour}

func (r *Refresh) complete() error {
	r.Concurrency, r.Share = cmp.Or(r.Concurrency, defaultRefresh.Concurrency), cmp.Or(r.Share, defaultRefresh.Share)
	r.Timeout, r.Within = cmp.Or(r.Timeout, defaultRefresh.Timeout), cmp.Or(r.Within, defaultRefresh.Within)
	const mostAtOnce, leastShare = 64, 1e-6
	switch {
	case r.Concurrency < 0 || r.Concurrency > mostAtOnce:
		return fmt.Errorf("--refresh-concurrency must be from 1 to %d", mostAtOnce)
	case r.Share >= leastShare && r.Share <= 1 && r.Timeout > 0 && r.Within > 0:
		return nil
	}
	return errors.New("--refresh-share must be from 0.0001% to 100%, and --refresh-timeout and --refresh-within above zero")
}

// refreshing is a Server as the refresher's Backend.
type refreshing struct {
	*refresh.Refresher
	server  *Server
	login   dsn.Backend
	timeout time.Duration
}

// openRefresh leaves s.refresh nil if refreshing is off.
func (s *Server) openRefresh() error {
	c, file := s.config.Refresh, filepath.Join(s.config.DataDir, "refresh")
	if !c.On {
		_ = os.Remove(file) // It holds parameter values, which nothing would ever expire.
		return nil
	}
	if err := c.complete(); err != nil {
		return err
	}
	login, err := s.backend.OtherLogin(c.Login)
	if err != nil {
		return fmt.Errorf("--refresh-login: %w", err)
	}
	s.refresh = &refreshing{server: s, login: login, timeout: c.Timeout}
	options := refresh.Options{
		Backend: s.refresh, Concurrency: c.Concurrency, Share: c.Share, Within: c.Within, File: file, Key: s.key, Logger: s.config.Logger,
	}
	// Without a disk tier, s.key rests on no secret.
	if s.config.Storage.SecretFile == "" {
		secret, err := seal.OwnSecret(filepath.Join(s.config.DataDir, "secret"))
		options.Key = seal.NewKey(secret, strings.ToLower(s.backend.String()))
		if err != nil {
			s.config.Logger.Warn("there is no secret to seal the queries to refresh; they are kept in memory only", "error", err)
			options.File = ""
		}
	}
	s.refresh.Refresher, s.memo.KeepsSources = refresh.New(options), true
	return nil
}

func (r *refreshing) Poll(watches []*planner.Watch) (sightings []planner.Sighting) {
	var err error
	sightings = make([]planner.Sighting, len(watches))
	defer r.server.recoverInto(&err)
	return r.server.planner.Poll(watches)
}

func (r *refreshing) NewRunner() refresh.Runner { return &refreshRunner{refreshing: r} }

// learnRecipe tells the refresher how to run a request that has hit.
func (ch *channel) learnRecipe(j *job, w *planner.Watch) {
	var recipe *refresh.Recipe
	if body := withoutHandle(j, ch.login.Dialect); body != nil && len(body) <= refresh.MaxRequestBytes {
		recipe = &refresh.Recipe{Recipe: w.Recipe, Options: ch.login.Options, Kind: j.kind, Body: body}
	}
	ch.server.refresh.Learn(w, recipe)
}

// withoutHandle returns a copy of the request that any session can send, or nil. A prepared
// statement becomes a call of sp_executesql, which has the same key unless it has output values.
func withoutHandle(j *job, dialect tds.Dialect) []byte {
	call := j.Calls[0]
	if call.Kind != request.Execute && call.Kind != request.PrepareAndExecute {
		return slices.Clone(j.split.Body)
	}
	calls, err := tds.ParseRPC(j.split.Body, dialect)
	if err != nil || call.HasOutput {
		return nil
	}
	layout, _ := request.LayoutOf(calls[0].ID)
	params := []tds.Param{textParam("", call.Text.Source)}
	if values := calls[0].Params[min(layout.Values, len(calls[0].Params)):]; len(values) > 0 || call.Text.Declarations != "" {
		params = append(append(params, textParam("", call.Text.Declarations)), values...)
	}
	body, _ := tds.AppendRPC(nil, dialect, tds.Call{ID: tds.ProcExecuteSQL, Flags: calls[0].Flags, Params: params})
	return body
}

const (
	refreshTopic = "refresh"
	// The pauses between looks at a call's progress grow with its length.
	shortestProgressPause, longestProgressPause = 5 * time.Millisecond, 250 * time.Millisecond
)

// refreshOnRequest is nil if refreshing is off.
func (s *Server) refreshOnRequest() func(context.Context, string, []string) (refresh.Report, error) {
	if s.refresh == nil {
		return nil
	}
	return s.refreshNow
}

// refreshNow waits until every node has refreshed its entries on some tables, which have just been invalidated.
func (s *Server) refreshNow(ctx context.Context, database string, tables []string) (refresh.Report, error) {
	call := refresh.Call{ID: rand.Text(), Database: database, Tables: tables}
	for began := time.Now(); ; {
		report := s.refresh.Progress(call)
		if err := s.addPeersProgress(ctx, call, &report); err != nil || report.Pending == 0 {
			return report, err
		}
		select {
		case <-ctx.Done():
			return report, ctx.Err()
		case <-s.ctx.Done():
			return report, errors.New("the proxy is shutting down")
		case <-time.After(min(max(time.Since(began)/8, shortestProgressPause), longestProgressPause)):
		}
	}
}

// addPeersProgress is needed because each node knows only the queries that have hit on it.
func (s *Server) addPeersProgress(ctx context.Context, call refresh.Call, report *refresh.Report) error {
	if s.fleet == nil {
		return nil
	}
	question, _ := json.Marshal(call) // Strings cannot fail.
	answers, err := s.fleet.AskAll(ctx, refreshTopic, question)
	for _, answer := range answers {
		var theirs refresh.Report
		err = errors.Join(err, json.Unmarshal(answer, &theirs))
		report.Add(theirs)
	}
	return err
}

func (s *Server) answerRefresh(question []byte) ([]byte, error) {
	var call refresh.Call
	var report refresh.Report
	if err := json.Unmarshal(question, &call); err != nil {
		return nil, err
	}
	if s.refresh != nil {
		report = s.refresh.Progress(call)
	}
	return json.Marshal(report)
}

// refreshStats is nil if refreshing is off.
func (s *Server) refreshStats() *refresh.Stats {
	if s.refresh == nil {
		return nil
	}
	stats := s.refresh.Stats()
	stats.MS = float64(s.monitor.Cost().Totals()[cost.Refresh].Elapsed.Microseconds()) / 1000
	return &stats
}
