package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/tdscache/tdscache/internal/wire/login"
	"github.com/tdscache/tdscache/invalidation"
)

// maxRefusing bounds the clients that are being told of the connection limit. Further ones are just closed.
const maxRefusing = 256

// Serve accepts clients until Shutdown, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	s.mu.Lock()
	s.listeners = append(s.listeners, listener)
	if s.closing {
		listener.Close()
	}
	s.mu.Unlock()
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil { // such as too many open files, which passes
			s.config.Logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		s.admit(client)
	}
}

func (s *Server) admit(client net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	full := len(s.clients)-s.refusing >= s.config.MaxConnections
	if s.closing || full && s.refusing >= maxRefusing {
		client.Close()
		return
	}
	s.clients[client] = nil
	if full {
		s.refusing++
	}
	s.running.Go(func() {
		if full {
			s.relay.Refuse(s.ctx, client, fmt.Errorf("the limit of %d connections is reached (--max-connections)", s.config.MaxConnections))
		} else {
			s.serveClient(client)
		}
		client.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.clients, client)
		if full {
			s.refusing--
		}
	})
}

func (s *Server) serveClient(client net.Conn) {
	var err error
	defer s.recoverInto(&err)
	accepted := invalidation.Now()
	loggedIn, err := s.relay.Accept(s.ctx, client)
	if err != nil {
		// A balancer's health check tries no login, and the backend logs its own rejections.
		if errors.Is(err, login.ErrRejected) || errors.Is(err, login.ErrNoLogin) {
			s.config.Logger.Debug("no login", "client", client.RemoteAddr().String(), "error", err)
		} else if s.ctx.Err() == nil {
			s.config.Logger.Warn("login failed", "client", client.RemoteAddr().String(), "error", err)
		}
		return
	}
	c := s.newConnection(loggedIn, accepted)
	if len(loggedIn.Recovered) > 0 {
		c.state.Recovered(loggedIn.Recovered)
	}
	c.route()
	defer c.leaveReplica()
	s.mu.Lock()
	s.clients[client] = c
	s.mu.Unlock()
	c.serve()
}

// Shutdown stops accepting, lets running requests finish until ctx ends, and
// closes the sessions and the data folder.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	again := s.closing
	s.closing = true
	for _, listener := range s.listeners {
		listener.Close()
	}
	s.mu.Unlock()
	if again {
		return nil
	}
	poll := time.NewTicker(10 * time.Millisecond)
	defer poll.Stop()
	for s.closeIdle() > 0 && ctx.Err() == nil {
		<-poll.C
	}
	s.settleLogins(ctx)
	s.cancel()
	s.running.Wait()
	defer s.lock.Close()
	s.closeTiers()
	s.replicas.sweep(true)
	s.monitor.Close()
	return s.history.Close()
}

// closeIdle returns the number of clients that are in the middle of a request.
func (s *Server) closeIdle() (busy int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for client, c := range s.clients {
		if c != nil && c.requests.Load() > 0 {
			busy++
		} else {
			client.Close()
		}
	}
	return busy
}
