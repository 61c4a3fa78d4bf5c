package login

import (
	"slices"
	"time"

	"github.com/tdscache/tdscache/internal/backend/dsn"
)

// partnerTimeout is short, since the client already has an answer, which may be that its password is wrong.
const partnerTimeout = 3 * time.Second

// logInToEither repeats a rejected login on the other server of a mirrored pair, as the monitor does:
// a mirror answers on its port, and turns down the logins to its database. The first
// server's error stands unless the other one lets the client in.
func (a *attempt) logInToEither() (answer, error) {
	rejection, err := a.exchangeCredentials()
	// A Windows login cannot be repeated. It goes to the server that the monitor or another client last got in to.
	if err != nil || rejection.LoginAck != nil || a.routed || a.login.Integrated() {
		return rejection, err
	}
	servers := a.Backend.Servers()
	other := slices.IndexFunc(servers, func(s dsn.Backend) bool { return s.String() != a.backend.target.String() })
	if other < 0 {
		return rejection, nil
	}
	if granted, ok := a.logInTo(servers[other]); ok {
		a.Backend.Prefer(servers[other])
		return granted, nil
	}
	return rejection, nil
}

func (a *attempt) logInTo(server dsn.Backend) (reply answer, granted bool) {
	ctx, cancel := a.connectContext(partnerTimeout)
	defer cancel()
	next, err := a.greeting().open(ctx, server)
	if err != nil || a.adopt(next) != nil {
		return reply, false
	}
	previous := a.backend
	previous.close()
	a.backend = next
	// The client has been told the first server's answer about MARS.
	if next.prelogin.MARS() != previous.prelogin.MARS() {
		return reply, false
	}
	reply, err = a.exchangeCredentials()
	return reply, err == nil && reply.LoginAck != nil
}
