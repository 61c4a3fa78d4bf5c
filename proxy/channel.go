package proxy

import (
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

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
	prober       prober        // kept here, so that a hit allocates none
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

type incoming struct {
	packet tds.Packet
	err    error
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
		ch.backendEnded()
	})
	ch.guard(ch.serveRequests)
	ch.leaving.Store(true)
	ch.client.Close()
	ch.awaitWrite()
	ch.backend.Close()
	replies.Wait()
}

// guard keeps one session's fault from ending the others, and logs what is not a plain hang-up.
func (ch *channel) guard(loop func() error) {
	log := ch.server.config.Logger
	defer func() {
		if fault := recover(); fault != nil {
			log.Error("a session ended on an internal error", "error", fmt.Sprint(fault), "stack", string(debug.Stack()))
			ch.login.Backend.Conn.Close()
		}
	}()
	err := loop()
	if _, network := errors.AsType[*net.OpError](err); !network && !errors.Is(err, io.EOF) && !errors.Is(err, errBackendGone) && !errors.Is(err, net.ErrClosed) {
		log.Warn("a session ended", "client", ch.login.Client.Conn.RemoteAddr().String(), "error", err)
	}
}

func (ch *channel) serveRequests() error {
	for {
		packet, err := ch.next()
		if err != nil {
			return err
		}
		if packet.Type() == tds.PacketAttention {
			err = ch.attention()
		} else {
			err = ch.handle(packet)
		}
		if err != nil {
			return err
		}
		if ch.servedLocal {
			ch.yieldInACrowd()
		}
	}
}

// yieldInACrowd lets the other sessions go first. A read just after a reply finds nothing;
// after their turns it often finds the next request, which spares a system call and a
// wake-up. With few sessions at work, yielding would only wake an idle thread.
func (ch *channel) yieldInACrowd() {
	const crowd = 4
	last := ch.lastAnswer
	if ch.lastAnswer = ch.server.answers.Add(1); ch.lastAnswer-last > crowd {
		runtime.Gosched()
	}
}

func (ch *channel) next() (tds.Packet, error) {
	if ch.watch == nil {
		return ch.client.Next()
	}
	in := <-ch.watch
	ch.watch = nil
	return in.packet, in.err
}

// await waits for done or the limit while it listens to the client. It returns
// errCancelled for an attention, which the caller must then acknowledge.
func (ch *channel) await(done <-chan struct{}, limit <-chan time.Time) error {
	if ch.watch == nil {
		watch := make(chan incoming, 1)
		ch.watch = watch
		go func() {
			packet, err := ch.client.Next()
			watch <- incoming{packet, err}
		}()
	}
	for listening := ch.watch; ; listening = nil {
		select {
		case <-done:
			return nil
		case <-limit:
			return nil
		case in := <-listening:
			if in.err == nil && in.packet.Type() == tds.PacketAttention {
				ch.watch = nil
				return errCancelled
			}
			ch.watch <- in // a request that came early, or an error, stays for next
			if in.err != nil {
				return in.err
			}
		}
	}
}

// attention passes a cancel on, unless the backend never saw the request. Drivers
// such as pyodbc send one after every query, and each must get one acknowledgement.
func (ch *channel) attention() error {
	if ch.cancelExchange() {
		return ch.sendAttention()
	}
	ch.turn.Lock()
	if ch.servedLocal {
		defer ch.turn.Unlock()
		return ch.send(nil, nil, tds.Done{Status: tds.DoneAttention}.Append(nil, ch.login.Dialect))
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

// awaitWrite follows a write whose client has gone until the backend has
// finished or cancelled it. Hanging up would leave us unable to tell when it commits.
func (ch *channel) awaitWrite() {
	ch.exchangeMu.Lock()
	ex := ch.exchange
	writing := ex != nil && ex.job != nil && ex.job.mayWrite && !ex.streaming && ch.server.ledger != nil
	cancelled := writing && ex.cancelled
	ch.exchangeMu.Unlock()
	if !writing {
		return
	}
	if !cancelled && ch.cancelExchange() && ch.sendAttention() != nil {
		return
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
