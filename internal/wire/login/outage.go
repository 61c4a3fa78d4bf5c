package login

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/tdscache/tdscache/internal/backend/dsn"
)

const (
	// connectTimeout is below the 15 seconds that drivers wait, so that they get our error and not their own.
	connectTimeout = 10 * time.Second
	// outagePatience is how long a login tries again, as SqlClient would on a direct connection.
	outagePatience = 5 * time.Second
	retryInterval  = 250 * time.Millisecond
	// unavailableNumber is Azure SQL's "database is not currently available". It is on the
	// lists of transient errors of SqlClient, JDBC and Entity Framework, which then try again.
	unavailableNumber = 40613
	// unavailableClass is below 20, from which SqlClient dooms the connection even if its next try succeeds.
	unavailableClass = 17
)

// outageError is a failure that may pass by itself: the backend did not answer, or hung up.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

func isOutage(err error) bool {
	_, is := errors.AsType[outageError](err)
	return is
}

// outageIfCutOff tells a broken connection from a reply that makes no sense, which will not get better.
func outageIfCutOff(err error) error {
	// crypto/tls reports the peer's alerts as an OpError too.
	broken, is := errors.AsType[*net.OpError](err)
	if is && broken.Op != "remote error" && broken.Op != "local error" || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return outageError{err}
	}
	return err
}

// connectContext leaves time to tell the client of a failure.
func (a *attempt) connectContext(limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(a.ctx, min(limit, time.Until(a.deadline)*3/4))
}

// connect reaches the target or its failover partner, and waits out a short outage.
func (a *attempt) connect(target dsn.Backend) (*hop, error) {
	ctx, cancel := a.connectContext(connectTimeout)
	defer cancel()
	giveUp := time.Now().Add(min(outagePatience, time.Until(a.deadline)/2))
	// A try that loses to the partner may outlive this call, so it gets a copy of what it reads.
	greeting := a.greeting()
	for {
		h, err := dsn.Reach(ctx, target, greeting.open, (*hop).close)
		if err == nil {
			return h, a.adopt(h)
		}
		if !isOutage(err) || time.Until(giveUp) < retryInterval {
			return nil, err
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return nil, err
		}
	}
}
