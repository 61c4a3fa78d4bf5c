package proxy

import "github.com/tdscache/tdscache/internal/backend/catalog"

// learnLogin asks, before a session's first request, whom the backend has let in.
// LOGIN7 names nobody under SSPI or Entra ID, may spell a name in any case, and
// cannot tell apart the users of one name in two contained databases.
func (ch *channel) learnLogin(j *job) error {
	if ch.identity.asked || !j.wasRead() {
		return nil
	}
	name, sid, spid, err := catalog.Identity(ch.server.ctx, &ch.session)
	if endsJob(err) {
		return err
	}
	ch.identity.asked = true
	if err == nil {
		ch.planned.Login = name
		ch.history.SetLogin(name, []byte(sid))
		ch.history.SetSPID(spid)
	}
	return nil
}

// identity is what a connection knows of whom the backend has let in.
type identity struct{ asked bool }
