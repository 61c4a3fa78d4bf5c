package proxy

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/wire/login"
	"github.com/tdscache/tdscache/internal/wire/smp"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/tds"
)

// connection is a client and its own session on the backend. It has one channel, or under MARS several.
type connection struct {
	server  *Server
	login   *login.Session
	history *insights.Session
	hitInfo []byte // the token that announces a hit

	requests   atomic.Int32 // begun and not yet answered
	packetSize atomic.Int32
	killed     atomic.Bool    // the backend hung up first
	checking   sync.WaitGroup // the checks of its fills

	// mu guards what follows. A channel holds it while it decides on a request,
	// session probes included, and while it takes in the outcome.
	mu       sync.Mutex
	state    *session.State
	planned  planner.Client // It holds state too.
	replica  *replica       // or nil
	identity identity
	// forwarded counts the clients' requests at the backend, and unsafe those that are not harmless.
	forwarded, unsafe int
	// disturbances counts the unsafe requests ever sent, so that a request can tell if one overlapped it.
	disturbances int
	writes       sessionWrites
	status       lastStatus
	sysDatabases []string // the columns of sys.databases
}

func (s *Server) newConnection(l *login.Session, accepted invalidation.Moment) *connection {
	c := &connection{
		server: s, login: l, state: session.New(l.Database),
		history: s.history.OpenSession(insights.SessionInfo{
			Login: l.User, Program: l.App, Host: l.Host, Database: l.Database,
			ClientAddress: l.Client.Conn.RemoteAddr().String(), BackendSPID: int(l.SPID),
		}),
	}
	c.packetSize.Store(int32(l.PacketSize))
	c.planned = planner.Client{State: c.state, Wire: append([]byte(s.backend.String()+"\x00"), l.Wire...), Login: l.User, Application: l.App}
	c.lookUpLogin()
	if fingerprint, decisive := l.Fingerprint(); decisive {
		c.state.LoggedIn(fingerprint, accepted)
	}
	if s.config.HitMessage && !l.FailsOnMessages {
		c.hitInfo = tds.Message{State: 1, Text: "Result set cache was used"}.Append(nil, l.Dialect)
	}
	return c
}

// doneSize is the length of the token that ends every reply.
func (c *connection) doneSize() int { return len(tds.Done{}.Append(nil, c.login.Dialect)) }

func (c *connection) serve() {
	client, backend := c.login.Client, c.login.Backend
	stop := context.AfterFunc(c.server.ctx, func() {
		client.Conn.Close()
		backend.Conn.Close()
	})
	defer stop()
	if c.login.MARS {
		c.serveMARS()
	} else {
		c.newChannel(leg{client.Reader, client.Conn}, leg{backend.Reader, backend.Conn}).serve()
	}
	backend.Conn.Close()
	c.abandonWrite()
	c.checking.Wait()
	if c.killed.Load() {
		c.history.Close(insights.Killed)
	} else {
		c.history.Close(insights.Succeeded)
	}
}

// leg is one end of a channel.
type leg struct {
	*tds.Reader
	io.WriteCloser
}

// serveMARS ends SMP on both legs, since a hit changes the number of frames.
func (c *connection) serveMARS() {
	clients, backend := smp.NewServer(c.login.Client.Conn), smp.NewClient(c.login.Backend.Conn)
	defer backend.Close()
	var channels sync.WaitGroup
	defer channels.Wait()
	defer clients.Close()
	for {
		near, err := clients.Accept()
		if err != nil {
			return
		}
		far, err := backend.Open()
		if err != nil {
			return
		}
		channels.Go(c.newChannel(leg{tds.NewReader(near), near}, leg{tds.NewReader(far), far}).serve)
	}
}
