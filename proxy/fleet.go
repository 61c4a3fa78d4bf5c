package proxy

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/tds"
)

// ErrNotEverywhere means that a change holds on this node, and that other nodes of the fleet may not have it yet.
var ErrNotEverywhere = errors.New("the change holds on this node, but other nodes may not have it yet; they get it as soon as Redis reaches them")

// sharedSettings drops the results that another node's change has voided.
type sharedSettings struct{ server *Server }

func (s sharedSettings) Export() []byte { return s.server.switches.Export() }

func (s sharedSettings) Merge(other []byte) (bool, error) {
	merged, err := s.server.switches.Merge(other)
	for _, database := range merged.Voided {
		s.server.drop(database)
	}
	return merged.Lacking, err
}

// drop frees a database's results in every tier of this node.
func (s *Server) drop(database string) {
	s.lower.Drop(database)
	s.planner.DropResults(database)
}

// spread gives the other nodes a change of settings, whose saving ended in saved. If all
// of a database's results are void, it frees them.
func (s *Server) spread(database string, voided bool, saved error) error {
	if voided {
		s.drop(database)
	}
	if s.fleet == nil {
		return saved
	}
	err := s.fleet.Announce(s.ctx)
	if voided {
		s.fleet.Drop(strings.ToLower(database), s.switches.Database(database).Voided())
	}
	if saved != nil || err == nil {
		return saved
	}
	s.config.Logger.Warn("a change has not reached every node yet", "database", database, "error", err)
	return fmt.Errorf("%w (%w)", ErrNotEverywhere, err)
}

// changed ends a command that has changed the settings. One that has not reached every node succeeds with a message.
func (s *script) changed(err error) error {
	var tokens []byte
	if errors.Is(err, ErrNotEverywhere) {
		// The cause, which names addresses, is in the log.
		tokens = tds.Message{Class: 10, State: 1, Server: "tdscache", Line: 1, Text: "Warning: " + ErrNotEverywhere.Error() + "."}.Append(nil, s.ch.login.Dialect)
	} else if err != nil {
		return err
	}
	s.done(tokens, tds.Done{})
	return nil
}

const historyTopic = "history"

// historyPeers lets the views show the other nodes' rows.
type historyPeers struct{ server *Server }

func (s *Server) historyPeers() insights.Peers {
	if s.fleet == nil {
		return nil
	}
	return historyPeers{s}
}

func (p historyPeers) AskAll(ctx context.Context, question []byte) (map[string][]byte, error) {
	return p.server.fleet.AskAll(ctx, historyTopic, question)
}

func (p historyPeers) Ask(ctx context.Context, id string, question []byte) ([]byte, error) {
	return p.server.fleet.Ask(ctx, id, historyTopic, question)
}
