package proxy

import (
	"time"

	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/tds"
)

// exchange is a request at the backend: the client's, whose reply is relayed, or
// one of our own, whose reply is collected. channel.exchangeMu guards its flags.
type exchange struct {
	relayed   bool
	job       *job // nil for a lone attention, and for our own requests
	streaming bool // the request is still being sent
	cancelled bool // an attention was sent, so that only its acknowledgement ends the reply
	answered  bool // the request's own reply has ended, although an acknowledgement may be due
	abandoned bool // its client has gone, so no acknowledgement is waited for
	// unread is set while the backend could lose an attention, and closed by its first packet. See awaitRequestRead.
	unread chan struct{}

	// These are for a request of our own. interrupted says that its sender gave up on it.
	interrupted bool
	limit       int // of payload
	payload     []byte
	fill        *planner.Fill // captures the reply instead, if set
	summary     summary
	done        chan struct{}
}

func (ch *channel) beginExchange(ex *exchange) bool {
	ch.exchangeMu.Lock()
	defer ch.exchangeMu.Unlock()
	if !ch.broken {
		ch.exchange = ex
	}
	return !ch.broken
}

// requestReadLimit is how long a backend is given to read a request from its socket.
const requestReadLimit = time.Second

// unreadSignal returns the value of exchange.unread for a request with this status.
func (ch *channel) unreadSignal(status tds.Status) chan struct{} {
	if status&resetBits == 0 || !ch.server.planner.Traits().ResetDropsInput {
		return nil
	}
	return make(chan struct{})
}

// awaitRequestRead comes before an attention. Where a reset drops the server's input, this could happen:
//
//  1. A client sends a request with the reset bit, and cancels it while we are waiting for a probe.
//  2. We send the request and the attention at once, and the server reads both together.
//  3. The reset empties its buffer, and the client waits for an acknowledgement that never comes.
func (ch *channel) awaitRequestRead() {
	var unread chan struct{}
	ch.exchangeMu.Lock()
	if ch.exchange != nil {
		unread = ch.exchange.unread
	}
	ch.exchangeMu.Unlock()
	if unread == nil {
		return
	}
	select {
	case <-unread:
	case <-time.After(requestReadLimit):
	}
}

// cancelExchange reports whether there was one to cancel.
func (ch *channel) cancelExchange() bool {
	ch.exchangeMu.Lock()
	defer ch.exchangeMu.Unlock()
	if ch.exchange != nil {
		ch.exchange.cancelled = true
	}
	return ch.exchange != nil
}

// exchangeOf returns the exchange that a packet belongs to, and ends it on its last.
// The acknowledgement of a cancel may come in a message after the reply.
func (ch *channel) exchangeOf(packet tds.Packet) (ex *exchange, ends, cancelled bool) {
	ch.exchangeMu.Lock()
	defer ch.exchangeMu.Unlock()
	ex = ch.exchange
	if ex == nil {
		return nil, false, false
	}
	if ex.unread != nil {
		close(ex.unread)
		ex.unread = nil
	}
	ex.answered = ex.answered || packet.EOM()
	ends = packet.EOM() && (!ex.cancelled || ex.abandoned || ch.reply.acknowledged())
	if ends {
		ch.exchange = nil
	}
	return ex, ends, ex.cancelled
}

// relayReplies reads the backend for as long as the channel lives.
func (ch *channel) relayReplies() error {
	out := outlet{client: ch.client, memory: ch.server.memory.Claim()}
	defer out.drain()
	for {
		packet, err := ch.backend.Next()
		if err != nil {
			return err
		}
		ch.reply.feed(packet)
		ex, ends, cancelled := ch.exchangeOf(packet)
		switch {
		case ex == nil: // such as the last words of a session that was killed
			out.add(packet)
			out.flush()
			ch.reply.restart()
		case !ex.relayed:
			ch.collect(ex, packet, ends)
		default:
			ch.relay(ex.job, packet, ends, cancelled, &out)
		}
	}
}

func (ch *channel) collect(ex *exchange, packet tds.Packet, ends bool) {
	if len(ex.payload) <= ex.limit {
		ex.payload = append(ex.payload, packet.Payload()...)
	}
	if ex.fill != nil {
		ex.fill.Capture(packet.Payload(), ch.reply.rows)
	}
	if ends {
		ex.summary = ch.reply.take()
		close(ex.done)
	}
}

func (ch *channel) relay(j *job, packet tds.Packet, ends, cancelled bool, out *outlet) {
	if j != nil && j.leading != nil {
		out.addLeading(ch.appendReply(nil, j.leading))
		j.leading = nil
	}
	out.add(packet)
	filling := j != nil && j.fill != nil && j.fill.Capture(packet.Payload(), ch.reply.rows)
	if !ends {
		switch {
		case ch.backend.Buffered():
		case filling && out.spool():
		case filling:
			j.fill.Refuse(planner.NoMemory)
			out.flush()
		default:
			out.flush()
		}
		return
	}
	defer ch.endTurn(j)
	if j != nil {
		ch.finishForwarded(j, &ch.reply.summary, cancelled)
	} else {
		ch.finishCancel(&ch.reply.summary)
	}
	ch.reply.restart()
	out.flush()
	out.release()
}

// finishCancel takes in the answer to a cancel of nothing, which under XACT_ABORT can still roll back.
func (ch *channel) finishCancel(reply *summary) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.applyChanges(reply)
	ch.endWriteIfDone()
}

// backendEnded hangs up on the client, as the server would have.
func (ch *channel) backendEnded() {
	ch.exchangeMu.Lock()
	ex := ch.exchange
	ch.exchange, ch.broken = nil, true
	ch.exchangeMu.Unlock()
	if !ch.leaving.Load() {
		ch.killed.Store(true)
		ch.login.Client.Conn.Close()
	}
	if ex == nil {
		return
	}
	reply := ch.reply.take()
	reply.unanswered = !ex.answered || !ex.relayed
	if !ex.relayed {
		ex.summary = reply
		close(ex.done)
		return
	}
	defer ch.endTurn(ex.job)
	if ex.job != nil {
		ch.finishForwarded(ex.job, &reply, ex.cancelled || ch.leaving.Load())
	}
}
