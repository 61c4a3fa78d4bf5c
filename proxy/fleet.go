package proxy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/tds"
)

// ErrNotEverywhere means that a change holds on this node, and that other nodes of the fleet may not have it yet.
var ErrNotEverywhere = errors.New("the change holds on this node, but other nodes may not have it yet; they get it as soon as Redis reaches them")

// sharedSettings drops the results that another node's change has voided.
type sharedSettings struct{ server *Server }

func (s sharedSettings) Export() []byte { return s.server.settings.Export() }

func (s sharedSettings) Merge(other []byte) (bool, error) {
	merged, err := s.server.settings.Merge(other)
	for _, database := range merged.Voided {
		s.server.drop(database)
	}
	return merged.Lacking, err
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
		s.fleet.Drop(strings.ToLower(database), s.settings.Database(database).Voided())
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

// The pauses between looks at another node's lease grow with the wait.
const shortestLeasePause, longestLeasePause = time.Millisecond, 50 * time.Millisecond

// claim makes the job's fill the only one in the fleet, waiting while another node runs
// the query. If the job has no fill afterwards, it must look again.
func (p *prober) claim(l *lookup) error {
	ch, j := p.ch, p.j
	f, shared, disturbances := j.fill, ch.server.fleet, ch.disturbances
	if shared == nil || f.lead == nil {
		return nil
	}
	for {
		var claim fleet.Claim
		claim, f.lease = shared.Claim(p.want(l))
		waited := ch.server.config.Now().Sub(j.record.Submitted)
		if !f.mayWait || claim != fleet.Stored && (claim != fleet.Taken || waited >= fillPatience) {
			return nil
		}
		var err error
		if claim == fleet.Taken {
			ch.mu.Unlock()
			err = ch.await(nil, time.After(min(max(waited/8, shortestLeasePause), longestLeasePause)))
			ch.mu.Lock()
		}
		// Another MARS stream may have changed the settings that the key was made from, or taken locks.
		if claim == fleet.Stored || err != nil || ch.disturbances != disturbances || ch.forwarded > 0 {
			f.abandon()
			j.fill = nil
			return err
		}
	}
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
