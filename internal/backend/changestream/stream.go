// Package changestream gives each table of a Babelfish server a version of its own, from
// PostgreSQL's logical decoding. A Stream reads a temporary slot with the test_decoding module, and
// keeps only which tables each commit wrote. The versions are those of a probe's snapshot, whether
// the stream is behind that snapshot or ahead of it.
package changestream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tdscache/tdscache/internal/backend/cost"
)

const (
	firstBackoff, longestBackoff = 50 * time.Millisecond, 10 * time.Second
	// A slot that has lasted this long was not part of a run of failures.
	steady = time.Second
)

var (
	errConnecting = errors.New("the change stream is connecting")
	errWaiting    = errors.New("the change stream starts once the write transactions that are open have ended")
)

// A Stream follows one PostgreSQL database, which holds all of Babelfish's. It is safe for concurrent use.
type Stream struct {
	log  *slog.Logger
	cost *cost.Meter
	stop context.CancelFunc
	done chan struct{}

	mu      sync.Mutex
	slot    *slot
	problem error // why slot is nil
	// settled is closed once the first slot has started or failed.
	settled chan struct{}
}

// Open starts to follow the database at a URL, and connects again whenever that fails.
// No error and no log line holds the password.
func Open(url string, log *slog.Logger, meter *cost.Meter) (*Stream, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Stream{log: log, cost: meter, stop: stop, done: make(chan struct{}), problem: errConnecting, settled: make(chan struct{})}
	go s.run(ctx, config)
	return s, nil
}

// Close drops the slot and its connections.
func (s *Stream) Close() {
	s.stop()
	<-s.done
}

// AwaitStart waits until the first slot has started or failed, or ctx ends.
func (s *Stream) AwaitStart(ctx context.Context) {
	select {
	case <-s.settled:
	case <-ctx.Done():
	}
}

// Problem says why the stream gives no versions, or is nil. Only a call of Versions can show that it reads the wrong server.
func (s *Stream) Problem() error {
	slot, err := s.current()
	if err == nil && slot.elsewhere.Load() {
		return errElsewhere
	}
	return err
}

// Versions gives a token for each table, by the caller's id. A partition is a table of its own.
//
// Two tokens of a table are equal only if no commit to it became visible between the snapshots of
// their probes. That holds across streams and processes, within one run of the server. A table
// that the stream cannot confirm is left out, and if that goes for all, the error says why.
//
// It usually asks the server nothing, and waits at most half a second for the stream.
func (s *Stream) Versions(ctx context.Context, probe Probe, tables map[int64]Relation) (map[int64]string, error) {
	slot, err := s.current()
	if err != nil {
		return nil, err
	}
	return slot.versions(ctx, probe, tables)
}

func (s *Stream) current() (*slot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.slot, s.problem
}

func (s *Stream) set(slot *slot, problem error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slot, s.problem = slot, problem
}

func (s *Stream) run(ctx context.Context, config *pgconn.Config) {
	defer close(s.done)
	settle := sync.OnceFunc(func() { close(s.settled) })
	var reported string // a failure that repeats is logged once
	connected := func() { s.set(nil, errWaiting) }
	started := func(slot *slot) {
		s.set(slot, nil)
		s.log.Info("the change stream has started", "slot", slot.name)
		reported = ""
		settle()
	}
	for backoff := firstBackoff; ; backoff = min(2*backoff, longestBackoff) {
		began := time.Now()
		err := recovering(func() error { return follow(ctx, config, s.log, s.cost, connected, started) })()
		s.set(nil, fmt.Errorf("the change stream is down: %w", err))
		settle()
		if ctx.Err() != nil {
			return
		}
		if err.Error() != reported {
			reported = err.Error()
			s.log.Warn("the change stream is down, so any write voids all entries", "error", err)
		}
		if time.Since(began) > steady {
			backoff = firstBackoff
		}
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
			return
		}
	}
}
