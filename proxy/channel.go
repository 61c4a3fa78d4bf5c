package proxy

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// keptBuffer is the most that a channel's buffers keep between requests.
const keptBuffer = 8 << 10

var (
	errCancelled   = errors.New("the client cancelled the request")
	errBackendGone = errors.New("the backend closed the connection")
)

// channel is a sequence of requests and replies. One goroutine reads the client
// and serves hits; the other reads the backend and relays replies, so that
// neither a cancel nor a hang-up ever waits behind a read.
type channel struct {
	*connection
	client, backend leg

	// turn is held from the start of a request until its reply has been written. For
	// a forwarded request, it is the backend's goroutine that lets go of it.
	turn sync.Mutex
	job  job

	// These belong to the client's goroutine.
	raw, payload []byte
	session      userSession   // kept here, so that a hit allocates none
	watch        chan incoming // set while another goroutine is reading the client
	previous     *request.Text // the last text forwarded, which bulk data may follow
	servedLocal  bool          // the backend never saw the last request
	lastAnswer   uint32        // the server's count of such requests, as of this channel's last

	reply   replyReader // the backend's goroutine's
	leaving atomic.Bool // the client's goroutine has ended

	exchangeMu sync.Mutex
	exchange   *exchange // the request that the backend is working on
	relayed    exchange  // reused for the client's requests
	broken     bool      // the backend's goroutine has ended
}

func (c *connection) newChannel(client, backend leg) *channel {
	ch := &channel{connection: c, client: client, backend: backend}
	ch.reply.scanner = tds.NewScanner(c.login.Dialect, ch.reply.note)
	return ch
}

func (ch *channel) serve() {
	var replies sync.WaitGroup
	replies.Go(func() {
		ch.guard(ch.relayReplies)
		ch.guard(func() error {
			ch.backendEnded()
			return errBackendGone
		})
	})
	ch.guard(ch.serveRequests)
	ch.leaving.Store(true)
	ch.client.Close()
	ch.awaitWrite()
	ch.backend.Close()
	replies.Wait()
	// Only a panic leaves a fill unfinished, and other sessions may be waiting for it.
	ch.job.abandonFill()
}

// guard keeps one session's fault from ending the others, and logs what is not a plain hang-up.
func (ch *channel) guard(loop func() error) {
	err := func() (err error) {
		defer ch.server.recoverInto(&err)
		return loop()
	}()
	if errors.Is(err, errInternal) {
		ch.login.Backend.Conn.Close()
	}
	if _, network := errors.AsType[*net.OpError](err); !network && !errors.Is(err, io.EOF) && !errors.Is(err, errBackendGone) && !errors.Is(err, net.ErrClosed) {
		ch.server.config.Logger.Warn("a session ended", "client", ch.login.Client.Conn.RemoteAddr().String(), "error", err)
	}
}

// attention passes a cancel on, unless the backend never saw the request. Drivers
// such as pyodbc send one after every query, and each must get one acknowledgement.
func (ch *channel) attention() error {
	ch.awaitRequestRead()
	running := ch.cancelExchange()
	if running {
		return ch.sendAttention()
	}
	ch.turn.Lock()
	if ch.servedLocal {
		defer ch.turn.Unlock()
		return ch.sendAcknowledgement()
	}
	if !ch.beginExchange(&exchange{cancelled: true, relayed: true}) {
		ch.turn.Unlock()
		return errBackendGone
	}
	return ch.sendAttention()
}

var attentionPacket = tds.AppendMessage(nil, tds.Header{Type: tds.PacketAttention}, tds.DefaultPacketSize)

func (ch *channel) sendAttention() error {
	_, err := ch.backend.Write(attentionPacket)
	return err
}

// cancelAtBackend cancels the request that the backend is working on, if it has not ended.
func (ch *channel) cancelAtBackend() error {
	ch.awaitRequestRead()
	running := ch.cancelExchange()
	if !running {
		return nil
	}
	return ch.sendAttention()
}

// awaitWrite follows a write whose client has gone until the backend has
// finished or cancelled it. Hanging up would leave us unable to tell when it commits.
// The end of its reply settles that, whether or not the backend acknowledges the cancel.
func (ch *channel) awaitWrite() {
	ch.exchangeMu.Lock()
	ex := ch.exchange
	writing := ex != nil && !ex.answered && ex.job != nil && ex.job.effects.MayWrite && !ex.streaming && ch.server.planner.FollowsWrites()
	cancelled := writing && ex.cancelled
	if writing {
		ex.abandoned = true
	}
	ch.exchangeMu.Unlock()
	if !writing {
		return
	}
	if !cancelled {
		if err := ch.cancelAtBackend(); err != nil {
			return
		}
	}
	ch.turn.Lock()
	ch.turn.Unlock() //nolint:staticcheck // the reply's end releases the turn
}

// shrunk empties a buffer, and lets a large one go.
func shrunk(buffer []byte) []byte {
	if cap(buffer) > keptBuffer {
		return nil
	}
	return buffer[:0]
}
