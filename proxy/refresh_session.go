package proxy

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/cost"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/refresh"
	"github.com/tdscache/tdscache/internal/wire/login"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/tds"
)

const (
	// refreshApplication names the refresh login's sessions, at the backend and in the history.
	refreshApplication = "tdscache refresh"
	// maxRefreshSessions bounds a runner's connections. Each serves the clients with one set of settings.
	maxRefreshSessions = 4
)

// refreshRunner keeps its sessions from one query to the next.
type refreshRunner struct {
	*refreshing
	sessions []*refreshSession // the one used last comes last
}

// refreshSession is a channel of the refresh login's, whose client never sends anything.
type refreshSession struct {
	*channel
	settings []byte // the digest of the recipes that it was set up for
	user     string
	spid     int
	// reusable is false once a query may have left something behind, or has ended badly.
	reusable bool
	replies  sync.WaitGroup
}

// Close is part of refresh.Runner.
func (r *refreshRunner) Close() {
	for _, s := range r.sessions {
		s.close()
	}
	r.sessions = nil
}

// take returns a session for the recipe, which the caller must give back.
func (r *refreshRunner) take(ctx context.Context, recipe *refresh.Recipe) (*refreshSession, error) {
	r.sessions = slices.DeleteFunc(r.sessions, (*refreshSession).closeIfLost)
	at := slices.IndexFunc(r.sessions, func(s *refreshSession) bool { return bytes.Equal(s.settings, recipe.SettingsDigest) })
	if at >= 0 {
		s := r.sessions[at]
		r.sessions = slices.Delete(r.sessions, at, at+1)
		return s, nil
	}
	server := r.server
	defer server.monitor.Cost().Add(cost.Login, time.Now())
	l, err := login.Open(ctx, r.login, recipe.Database, refreshApplication, recipe.Options, server.relay.Timeout)
	if err != nil {
		return nil, err
	}
	silent, _ := net.Pipe()
	l.Client = login.Leg{Conn: silent, Reader: tds.NewReader(silent)}
	c := server.newConnection(l, invalidation.Now())
	c.route() // The connection string may lead to a replica, whose answers must not pass for the primary's.
	// Without the login's fingerprint, the session borrows no facts and lends none.
	c.state = session.New(l.Database)
	s := &refreshSession{channel: c.newChannel(leg{l.Client.Reader, silent}, leg{l.Backend.Reader, l.Backend.Conn})}
	s.replies.Go(func() {
		s.guard(s.relayReplies)
		s.backendEnded()
	})
	return s, nil
}

func (r *refreshRunner) giveBack(s *refreshSession) {
	if !s.reusable {
		s.close()
		return
	}
	if r.sessions = append(r.sessions, s); len(r.sessions) > maxRefreshSessions {
		r.sessions[0].close()
		r.sessions = slices.Delete(r.sessions, 0, 1)
	}
}

// setUp gives a new session the recipe's settings. The planner then asks the backend what they have become.
func (s *refreshSession) setUp(ctx context.Context, recipe *refresh.Recipe) error {
	platform, err := s.server.monitor.Platform(ctx)
	if err != nil {
		return err
	}
	if s.spid, err = catalog.GiveWay(ctx, &s.session, platform); err != nil {
		return err
	}
	answer, err := catalog.Probe(ctx, &s.session, platform, nil, true)
	if err != nil {
		return err
	}
	s.settings, s.user = recipe.SettingsDigest, cmp.Or(answer.Session.OriginalLogin, s.login.User)
	s.history.SetLogin(s.user, nil)
	s.history.SetSPID(s.spid)
	if batch := answer.Session.Settings().Toward(recipe.Settings); batch != "" {
		_, err = s.session.Query(ctx, batch)
	}
	return err
}

// closeIfLost reports whether the backend has ended the session, as in a restart.
func (s *refreshSession) closeIfLost() bool {
	lost := s.killed.Load()
	if lost {
		s.close()
	}
	return lost
}

func (s *refreshSession) hangUp() {
	s.leaving.Store(true)
	s.client.Close()
	s.backend.Close()
}

func (s *refreshSession) close() {
	s.hangUp()
	s.replies.Wait()
	s.leaveReplica()
	s.history.Close(insights.Succeeded)
}
