package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"sync"

	"github.com/tdscache/tdscache/internal/wire/smp"
	"github.com/tdscache/tdscache/tds"
)

// maxRequestBytes bounds a batch, an RPC or a bulk load, each of which is read whole.
const maxRequestBytes = 256 << 20

// link is a connection that has logged in.
type link struct {
	conn       net.Conn
	reader     *tds.Reader
	login      []byte // the LOGIN7 message
	session    *session
	packetSize int
	mars       bool
}

func (l *link) serve(ctx context.Context) error {
	if !l.mars {
		return l.converse(ctx, l.reader, l.conn)
	}
	streams := smp.NewServer(l.conn)
	var conversations sync.WaitGroup
	defer conversations.Wait()
	defer streams.Close()
	for {
		stream, err := streams.Accept()
		if err != nil {
			return err
		}
		conversations.Go(func() {
			if err := l.converse(ctx, tds.NewReader(stream), stream); errors.Is(err, jumpClose) {
				streams.Close()
			}
		})
	}
}

// message is a request, with a context that an attention or a hang-up cancels.
type message struct {
	ctx     context.Context
	header  tds.Header
	payload []byte
}

// converse answers the requests of a connection, or of one of its MARS streams, and then closes it.
// It reads while it answers, so that a cancel is seen at any time.
func (l *link) converse(ctx context.Context, in *tds.Reader, out io.WriteCloser) error {
	ctx, hangUp := context.WithCancel(ctx)
	messages := make(chan message)
	var readErr error
	var reading sync.WaitGroup
	reading.Go(func() {
		defer close(messages)
		defer hangUp()
		readErr = readMessages(ctx, in, messages)
	})
	err := l.answer(messages, out)
	hangUp()
	out.Close()
	reading.Wait()
	if err != nil {
		return err
	}
	return readErr
}

func readMessages(ctx context.Context, in *tds.Reader, messages chan<- message) error {
	cancel := func() {}
	defer func() { cancel() }()
	for {
		header, payload, err := in.ReadMessage(nil, maxRequestBytes)
		if err != nil {
			return err
		}
		if header.Type == tds.PacketAttention {
			cancel()
		}
		requestCtx, cancelRequest := context.WithCancel(ctx)
		select {
		case messages <- message{requestCtx, header, payload}:
		case <-ctx.Done():
		}
		cancel() // the request before this one has been answered
		cancel = cancelRequest
	}
}

func (l *link) answer(messages <-chan message, out io.Writer) (err error) {
	defer func() { // one statement's fault must not take the proxy down with it
		if cause := recover(); cause != nil {
			l.session.server.log.Error("the demo warehouse failed", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("%w: %v", jumpClose, cause)
		}
	}()
	// A MARS stream's reply is held back until its request has let go of the session: the client may
	// stop reading it until another stream has had its answer.
	r := &reply{out: out, spid: l.session.spid, packetSize: l.packetSize, dialect: l.session.dialect, spool: l.mars}
	for m := range messages {
		switch {
		case m.header.Type == tds.PacketAttention:
			r.done(tds.Done{Status: tds.DoneAttention})
		case m.header.Status&tds.StatusIgnore != 0:
			r.done(tds.Done{Status: tds.DoneError})
		default:
			err = l.session.handle(m.ctx, m.header, m.payload, r)
			if err == nil && m.ctx.Err() != nil {
				// A cancelled request ends in a message of its own, and the acknowledgement follows in
				// another. Microsoft's JDBC driver waits for both.
				r.done(tds.Done{Status: tds.DoneError})
			}
		}
		if err = errors.Join(err, r.end()); err != nil {
			return err
		}
	}
	return nil
}
