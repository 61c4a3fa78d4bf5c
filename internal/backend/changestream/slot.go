package changestream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"github.com/tdscache/tdscache/internal/backend/cost"
)

const (
	// beat is how often the server is checked, and told how much log it may drop.
	beat = time.Second
	// maxSilence is how many beats may pass without a message. Each beat asks for one.
	maxSilence = 15
)

// A slot is one temporary replication slot and its two connections. It cannot be resumed: the
// server drops it with its connection, and the next one starts a new history.
type slot struct {
	name    string
	log     *slog.Logger
	control *control
	server  server
	// flushes wakes the goroutine that flushes the server's log as far as unflushed.
	flushes chan struct{}

	// elsewhere says that a probe has come from another server or database.
	elsewhere atomic.Bool

	mu      sync.Mutex
	history *history // nil until the stream starts
	ended   bool
	// moved, if anybody waits, is closed when the history grows or the slot ends.
	moved     chan struct{}
	unflushed pglogrepl.LSN
	// overdue is a position that a caller gave up waiting for.
	overdue pglogrepl.LSN
	// schemas holds a horizon for each Relation.SchemaStamp: see schemaHorizon.
	schemas map[string]xid
}

// follow makes a slot and reads it until that fails. It calls started once the slot can give versions.
func follow(ctx context.Context, config *pgconn.Config, log *slog.Logger, meter *cost.Meter, connected func(), started func(*slot)) error {
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	s := &slot{
		name: "tdscache_" + strings.ToLower(rand.Text()), log: log, control: &control{conn: conn, cost: meter},
		flushes: make(chan struct{}, 1), schemas: map[string]xid{},
	}
	defer s.control.close()
	if s.server, _, err = s.control.status(ctx, s.name); err != nil {
		return err
	}
	stream, err := pgconn.ConnectConfig(ctx, forReplication(config))
	if err != nil {
		return err
	}
	defer hangUp(stream)
	defer s.end()
	connected()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(recovering(func() error { return s.supervise(ctx) }))
	group.Go(recovering(func() error {
		if err := s.create(ctx, stream); err != nil {
			return err
		}
		started(s)
		return s.receive(ctx, stream)
	}))
	return group.Wait()
}

// recovering turns a panic into an error, so that it costs the stream and not the process.
func recovering(work func() error) func() error {
	return func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		return work()
	}
}

func (s *slot) create(ctx context.Context, stream *pgconn.PgConn) error {
	// A URL with several hosts, or a balancer, may have led the two connections apart.
	results, err := stream.Exec(ctx, "SELECT "+ServerSQL).ReadAll()
	if err != nil {
		return err
	}
	if string(results[0].Rows[0][0]) != s.server.identity {
		return errors.New("the address leads to more than one server")
	}
	created, err := pglogrepl.CreateReplicationSlot(ctx, stream, s.name, "test_decoding", pglogrepl.CreateReplicationSlotOptions{
		Temporary: true, Mode: pglogrepl.LogicalReplication, SnapshotAction: "NOEXPORT_SNAPSHOT",
	})
	if err != nil {
		return fmt.Errorf("creating a temporary slot: %w", err)
	}
	start, err := pglogrepl.ParseLSN(created.ConsistentPoint)
	if err != nil {
		return err
	}
	// The next id is read last, so that it is a horizon for the start and for these schemas.
	schemas, err := s.control.schemas(ctx)
	if err != nil {
		return err
	}
	next, err := s.control.next(ctx)
	if err != nil {
		return err
	}
	s.update(func() {
		s.history = newHistory(start, next)
		for _, stamp := range schemas {
			s.schemas[stamp] = next
		}
	})
	return pglogrepl.StartReplication(ctx, stream, s.name, start, pglogrepl.StartReplicationOptions{Mode: pglogrepl.LogicalReplication})
}

// update changes the slot under its lock, and wakes those who wait.
func (s *slot) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if s.moved != nil {
		close(s.moved)
		s.moved = nil
	}
}

func (s *slot) end() { s.update(func() { s.ended = true }) }

// receive reads the stream. Whenever the server has sent all that is flushed, it adds a keepalive
// with its position, unless that position was acknowledged. So a waiter need not ask for one.
func (s *slot) receive(ctx context.Context, stream *pgconn.PgConn) error {
	// A context for each message would cost more than the message.
	defer context.AfterFunc(ctx, func() { _ = stream.Conn().Close() })()
	var changes decoder
	for silence := 0; silence < maxSilence; silence++ {
		if err := s.acknowledge(ctx, stream, true); err != nil {
			return err
		}
		if err := stream.Conn().SetReadDeadline(time.Now().Add(beat)); err != nil {
			return err
		}
		for {
			message, err := stream.ReceiveMessage(context.Background())
			if pgconn.Timeout(err) {
				break
			}
			if err != nil {
				return err
			}
			silence = 0
			if err := s.handle(ctx, stream, &changes, message); err != nil {
				return err
			}
		}
	}
	return errors.New("the server has stopped answering")
}

func (s *slot) handle(ctx context.Context, stream *pgconn.PgConn, changes *decoder, message pgproto3.BackendMessage) error {
	switch message := message.(type) {
	case *pgproto3.NoticeResponse, *pgproto3.ParameterStatus:
		return nil
	case *pgproto3.ErrorResponse:
		return pgconn.ErrorResponseToPgError(message)
	case *pgproto3.CopyData:
		switch {
		case len(message.Data) == 0:
		case message.Data[0] == pglogrepl.XLogDataByteID:
			return s.handleChange(changes, message.Data[1:])
		case message.Data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
			return s.handleKeepalive(ctx, stream, message.Data[1:])
		}
		return errNotUnderstood
	}
	return errors.New("the server has ended the stream")
}

func (s *slot) handleChange(changes *decoder, data []byte) error {
	change, err := pglogrepl.ParseXLogData(data)
	if err != nil {
		return err
	}
	t, ended, err := changes.read(change.WALData)
	if ended {
		// The position that comes with a COMMIT is the end of its record.
		s.update(func() {
			s.history.add(commit{id: s.history.near.widen(t.id), end: change.WALStart, tables: t.tables, everything: t.everything})
		})
	}
	return err
}

func (s *slot) handleKeepalive(ctx context.Context, stream *pgconn.PgConn, data []byte) error {
	keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data)
	if err != nil {
		return err
	}
	// Whatever its name, this field is the end of the last record that the server has decoded.
	s.update(func() { s.history.position = max(s.history.position, keepalive.ServerWALEnd) })
	if keepalive.ReplyRequested {
		return s.acknowledge(ctx, stream, false)
	}
	return nil
}

// acknowledge lets the server drop the log that has been read.
func (s *slot) acknowledge(ctx context.Context, stream *pgconn.PgConn, wantReply bool) error {
	s.mu.Lock()
	position := s.history.position
	s.mu.Unlock()
	if err := stream.Conn().SetWriteDeadline(time.Now().Add(queryTimeout)); err != nil {
		return err
	}
	return pglogrepl.SendStandbyStatusUpdate(ctx, stream, pglogrepl.StandbyStatusUpdate{WALWritePosition: position, ReplyRequested: wantReply})
}

// supervise ends the slot as soon as it could harm the server, and flushes the log for waiters.
func (s *slot) supervise(ctx context.Context) error {
	beats := time.NewTicker(beat)
	defer beats.Stop()
	flushes := s.flushes
	var flushed pglogrepl.LSN
	for {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-beats.C:
			err = s.checkServer(ctx)
		case <-flushes:
			flushed, err = s.flushAfter(ctx, flushed)
			if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == insufficientPrivilege {
				s.log.Warn("the change stream may not flush the log, so some hits will wait or miss", "error", err)
				flushes, err = nil, nil
			}
		}
		if err != nil {
			return err
		}
	}
}

const insufficientPrivilege = "42501"

func (s *slot) checkServer(ctx context.Context) error {
	now, next, err := s.control.status(ctx, s.name)
	if err != nil {
		return err
	}
	if now != s.server {
		return errors.New("the server's statistics were reset, as they are after a crash")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Other databases use up ids too, and the stream shows none of theirs.
	if s.history != nil {
		s.history.near = max(s.history.near, next)
	}
	return nil
}

// flushAfter flushes the log, unless the previous flush has served all who asked.
func (s *slot) flushAfter(ctx context.Context, previous pglogrepl.LSN) (pglogrepl.LSN, error) {
	s.mu.Lock()
	served := s.unflushed <= max(previous, s.history.position)
	s.mu.Unlock()
	if served {
		return previous, nil
	}
	return s.control.flush(ctx)
}
