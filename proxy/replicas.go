package proxy

import (
	"fmt"
	"slices"
	"sync"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/wire/login"
	"github.com/tdscache/tdscache/invalidation"
)

// maxReplicas bounds the monitors. An availability group has at most eight secondaries.
const maxReplicas = 32

// A replica is a server that logins are redirected to, and on which a database was found read-only.
type replica struct {
	monitor *catalog.Monitor
	planner *planner.Planner
	// These are guarded by replicas.mu.
	sessions int
	used     bool // since the last sweep
}

// replicas holds a server's, by replicaKey.
type replicas struct {
	mu      sync.Mutex
	known   map[string]*replica
	retired planner.Stats
}

// replicaKey includes the intent, because a monitor must log in as its sessions do to stay where they are.
func replicaKey(l *login.Session) string { return fmt.Sprint(l.RedirectedTo, " ", l.ReadOnlyIntent) }

// route tells the planner how the login went. A session on a known replica starts with that one's planner.
func (c *connection) route() {
	switch {
	case c.login.RedirectedTo != nil:
		c.planned.Route = planner.Redirected
		c.joinReplica(false)
	case c.login.ReadOnlyIntent || c.server.backend.Config.ReadOnlyIntent:
		c.planned.Route = planner.WithIntent
	}
}

// planner returns the one for the server that the session is on.
func (c *connection) planner() *planner.Planner {
	if c.replica != nil {
		return c.replica.planner
	}
	return c.server.planner
}

// followToReplica reports whether the session has just turned out to be on a replica, and now has its planner.
// The intent alone shows nothing: Azure SQL and Fabric redirect every login, and may have no replica.
func (c *connection) followToReplica() bool {
	facts, _ := c.state.Facts()
	if c.planned.Route != planner.Redirected || facts == nil || !facts.Replica || !c.joinReplica(true) {
		return false
	}
	c.state.DoubtFactsBefore(invalidation.Now()) // They were digested with the primary's Wire.
	return true
}

func (c *connection) joinReplica(mayAdd bool) (joined bool) {
	s, key := c.server, replicaKey(c.login)
	s.replicas.mu.Lock()
	defer s.replicas.mu.Unlock()
	r := s.replicas.known[key]
	if r == nil {
		if !mayAdd || len(s.replicas.known) >= maxReplicas {
			return false
		}
		r = &replica{monitor: s.monitor.At(c.login.RedirectedTo.For(c.state.Database, c.login.ReadOnlyIntent))}
		r.planner = s.planner.ForReplica(r.monitor)
		if s.replicas.known == nil {
			s.replicas.known = map[string]*replica{}
		}
		s.replicas.known[key] = r
		s.config.Logger.Info("following a read-only replica", "replica", c.login.RedirectedTo.String())
	}
	r.sessions++
	c.replica, c.planned.Route = r, planner.Direct
	c.planned.Wire = slices.Concat(c.planned.Wire, []byte("\x00"+key))
	return true
}

func (c *connection) leaveReplica() {
	if c.replica == nil {
		return
	}
	c.server.replicas.mu.Lock()
	defer c.server.replicas.mu.Unlock()
	c.replica.sessions--
	c.replica.used = true
}

// sweep closes the replicas that have had no session since the last call, or else all.
func (rs *replicas) sweep(all bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for key, r := range rs.known {
		if !all && (r.used || r.sessions > 0) {
			r.used = false
			r.planner.FreeUnused()
			continue
		}
		r.planner.Close()
		r.monitor.Close()
		rs.retired = rs.retired.Plus(r.planner.Stats())
		delete(rs.known, key)
	}
}

// plannerStats counts for the primary and the replicas together.
func (s *Server) plannerStats() planner.Stats {
	s.replicas.mu.Lock()
	defer s.replicas.mu.Unlock()
	stats := s.planner.Stats().Plus(s.replicas.retired)
	for _, r := range s.replicas.known {
		stats = stats.Plus(r.planner.Stats())
	}
	return stats
}
