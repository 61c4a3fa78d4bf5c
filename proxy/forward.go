package proxy

import (
	"bytes"
	"encoding/binary"

	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// prepareForward first gives the backend what hits have kept from it.
func (ch *channel) prepareForward(j *job) error {
	// Nothing may come between INSERT BULK and its data, and no hit comes just before.
	if j.kind != tds.PacketBulk {
		if err := ch.edit(j); err != nil {
			return err
		}
		if err := ch.restoreStatus(j); err != nil {
			return err
		}
		if err := ch.flushReset(j); err != nil {
			return err
		}
	}
	ch.nameTransaction(j)
	j.setUp = setUpOf(j)
	ch.reply.cursor.Store(ch.cursorUseOf(j))
	ch.noteForwarded(j)
	if j.fill != nil {
		j.fill.Start()
	}
	return nil
}

// setUpOf copies the body, because the client's goroutine may reuse its buffer before the reply has ended.
func setUpOf(j *job) []byte {
	if !j.wasRead() || j.effects.Harmless || len(j.Calls) != 1 {
		return nil
	}
	call := j.Calls[0]
	if j.kind != tds.PacketTransaction && (!call.Text.Usage().SetUp || call.Kind != request.Batch && call.Kind != request.ExecuteSQL) {
		return nil
	}
	return append([]byte{byte(j.kind)}, j.split.Body...)
}

// noteForwarded counts a request as running at the backend, until noteRan.
func (c *connection) noteForwarded(j *job) {
	c.beginWrite(j, j.effects.MayWrite)
	c.forwarded++
	if !j.effects.Harmless {
		c.unsafe++
		c.disturbances++
	}
	j.disturbances = c.disturbances
}

// nameTransaction corrects the request's descriptor if a request of ours has ended or begun a
// transaction in its place, as a reset that goes ahead with a probe can. SQL Server would refuse the old one.
func (ch *channel) nameTransaction(j *job) {
	if j.leading == nil || (j.split.Transaction != 0) == ch.state.InTransaction() {
		return
	}
	const descriptorHeader = "\x02\x00"
	headers := j.raw[:min(len(j.raw), tds.HeaderSize+len(j.split.Headers))][tds.HeaderSize:]
	if at := bytes.Index(headers, binary.LittleEndian.AppendUint64([]byte(descriptorHeader), j.split.Transaction)); at >= 0 {
		binary.LittleEndian.PutUint64(headers[at+len(descriptorHeader):], ch.state.Descriptor())
	}
}

// flushReset sends a deferred reset by itself, so that the client's request and
// its reply stay as they are.
// A request that was not read may be withdrawn or malformed, and the backend
// could drop with it a reset that the session's state has already taken in.
func (ch *channel) flushReset(j *job) error {
	carries := j.wasRead()
	if j.reset == tds.StatusReset && carries && !ch.login.MARS {
		ch.state.ResetDeferred = false
	}
	if !ch.state.ResetDeferred && (j.reset == 0 || carries) {
		return nil
	}
	_, err := ch.ask(j, batchOf(doNothing), discard)
	return err
}

// doNothing is a batch that carries a reset and leaves @@ROWCOUNT alone.
const doNothing = "/* tdscache: reset */"

// forward sends the request. From here on the job is the backend's goroutine's.
func (ch *channel) forward(j *job) error {
	raw, whole := j.raw, j.whole
	first := tds.Packet(raw)
	first.SetStatus(first.Status()&^resetBits | j.reset)
	ch.previous = j.Calls[0].Text
	ch.relayed = exchange{job: j, relayed: true, streaming: !whole, unread: ch.unreadSignal(j.reset)}
	if !ch.beginExchange(&ch.relayed) {
		defer ch.endTurn(j)
		ch.finishForwarded(j, &summary{lost: true, unanswered: true}, false)
		return errBackendGone
	}
	if _, err := ch.backend.Write(raw); err != nil || whole {
		return err
	}
	return ch.streamRest()
}

// streamRest relays the remaining packets of a large request or a bulk load.
func (ch *channel) streamRest() error {
	var out []byte
	for {
		packet, err := ch.nextPacket()
		if err != nil {
			return err
		}
		if packet.Type() == tds.PacketAttention {
			ch.cancelExchange()
		}
		out = append(out, packet...)
		if packet.EOM() {
			ch.exchangeMu.Lock()
			ch.relayed.streaming = false
			ch.exchangeMu.Unlock()
		} else if ch.client.Buffered() {
			continue
		}
		if _, err := ch.backend.Write(out); err != nil || packet.EOM() {
			return err
		}
		out = out[:0]
	}
}

func (ch *channel) endTurn(j *job) {
	if j != nil {
		ch.requests.Add(-1)
		j.raw, j.split = nil, tds.Request{} // An idle session would keep megabytes alive.
	}
	ch.turn.Unlock()
}
