package proxy

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/logins"
)

// loginsWait is how long a query on the history, or a shutdown, waits for the lookups of recent logins.
const loginsWait = 2 * time.Second

// identity is what a connection knows of whom the backend has let in.
type identity struct {
	asked bool // the session itself
	// lookedUp is the monitor's answer, until the next request takes it. It needs no lock.
	lookedUp atomic.Pointer[catalog.Principal]
}

func (s *Server) newDirectory() *logins.Directory {
	return logins.NewDirectory(s.ctx, func(ctx context.Context, claims []catalog.Claim) (_ []catalog.Principal, err error) {
		defer s.recoverInto(&err)
		// A connection of the monitor's keeps a database from being dropped, so it enters only those that are cached.
		return s.monitor.Principals(ctx, claims, s.Caches)
	})
}

func (s *Server) settleLogins(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, loginsWait)
	defer cancel()
	s.logins.Settle(ctx)
}

// lookUpLogin has the monitor find a SQL login's principal. LOGIN7 may spell a name in any case,
// and cannot tell apart the users of one name in two contained databases.
func (c *connection) lookUpLogin() {
	if c.login.User == "" {
		return
	}
	claim := catalog.Claim{User: c.login.User}
	if c.login.NamedDatabase {
		claim.Database = c.login.Database
	}
	name := c.server.logins.Add(logins.Session{
		Claim: claim,
		Open:  c.history.IsOpen,
		Found: func(who catalog.Principal) {
			c.history.SetLogin(who.Name, []byte(who.SID))
			c.identity.lookedUp.Store(&who)
		},
	}, c.login.Began)
	c.planned.Login = strings.TrimRight(name, " ") // SQL Server ignores them, so an exclusion must too.
}

// learnLogin comes before each request. Under SSPI or Entra ID, only the session can name its login.
func (ch *channel) learnLogin(j *job) error {
	if ch.identity.lookedUp.Load() != nil {
		ch.planned.Login = ch.identity.lookedUp.Swap(nil).Name
	}
	if ch.login.User != "" || ch.identity.asked || !j.wasRead() {
		return nil
	}
	return ch.noteIdentity(catalog.Identity(ch.server.ctx, &ch.session))
}

// learnReader asks a session that reads the history who it is, since its SID decides what it sees.
func (s *script) learnReader() error {
	if s.ch.identity.asked {
		return nil
	}
	platform, err := s.platform()
	if err != nil {
		return err
	}
	return s.ch.noteIdentity(catalog.IdentityInUse(s.ch.server.ctx, s, platform))
}

// noteIdentity returns only an error that ends the job. After any other, the session stays without a SID.
func (c *connection) noteIdentity(who catalog.Principal, spid int, err error) error {
	if endsJob(err) {
		return err
	}
	c.identity.asked = true
	if err == nil {
		c.planned.Login = who.Name
		c.history.SetLogin(who.Name, []byte(who.SID))
		c.history.SetSPID(spid)
	}
	return nil
}
