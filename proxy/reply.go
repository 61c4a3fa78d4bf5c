package proxy

import (
	"bytes"
	"sync"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/storage/budget"
	"github.com/tdscache/tdscache/resultcache"
	"github.com/tdscache/tdscache/tds"
)

// localReply is an answer that does not come from the backend. Without tokens, there is none.
type localReply struct {
	info, tokens []byte
	tail         []byte             // follows the tokens
	entry        *resultcache.Entry // of a hit; it is pinned until the reply has been sent
}

// replyFrom turns a hit into this session's reply. If that cannot be done, there is none, and the job is forwarded.
func (ch *channel) replyFrom(j *job, hit *planner.Outcome) (localReply, error) {
	s, call, e := ch.server, &j.Calls[0], hit.Entry
	if !s.pins.add(e, s.memory) {
		if hit.Audit != nil {
			hit.Audit.Abandon()
		}
		j.record.Verdict = planner.NoMemory
		return localReply{}, nil
	}
	reply := localReply{info: ch.hitInfo, tokens: e.Reply, entry: e}
	if err := ch.standIn(call, &reply); err != nil {
		s.pins.remove(e)
		if hit.Audit != nil {
			hit.Audit.Abandon()
		}
		if endsJob(err) {
			return localReply{}, err
		}
		j.record.Verdict = eligibility.Verdict{Rule: eligibility.UnsupportedRequest, Detail: err.Error()}
		return localReply{}, nil
	}
	e.Hit(j.Arrived)
	j.audit, j.record.Outcome, j.record.Rows, j.record.Saved = hit.Audit, insights.Hit, e.Rows, e.Cost
	j.record.Age = j.Arrived.Sub(e.Filled)
	ch.noteAnswered(e.Rows)
	if !call.Text.Single {
		if isLarge(e) {
			ch.status.rows = s.lastCounts.of(e, ch.login.Dialect)
		} else {
			ch.status.reply = e.Reply
		}
		if call.Kind != request.PrepareAndExecute {
			ch.noteRerun(j)
		}
	}
	return reply, nil
}

// standIn does in the backend's session what running the call would have left there.
func (ch *channel) standIn(call *planner.Call, reply *localReply) error {
	if call.Kind == request.PrepareAndExecute {
		last := len(reply.tokens) - ch.doneSize()
		tail, err := ch.session.withHandle(reply.tokens[last:], false)
		if err != nil {
			return err
		}
		reply.tokens, reply.tail = reply.tokens[:last], tail
	}
	if ch.state.QueryOpensTransaction() {
		return ch.openTransaction()
	}
	return nil
}

// sendLocal ends a job with a reply of our own.
func (ch *channel) sendLocal(j *job, reply localReply) error {
	if reply.entry != nil {
		defer ch.server.pins.remove(reply.entry)
	} else {
		// It was built within the budget, and a client that stalls keeps it alive.
		memory := ch.server.memory.Claim()
		memory.Set(int64(len(reply.tokens)))
		defer memory.Release()
	}
	if j.sessionState != nil {
		reply = ch.withSessionState(reply, j.sessionState)
	}
	ch.servedLocal = true
	ch.record(j)
	err := ch.send(j.leading, reply)
	if j.audit == nil {
		return err
	}
	defer func() { j.audit = nil }() // An idle session would keep the entry alive through it.
	if err != nil {
		j.audit.Abandon()
		return err
	}
	return ch.runAudit(j)
}

// sendCancelled ends a job that the client has cancelled before the backend saw it. A server ends
// the request in one message and acknowledges the cancel in another. Microsoft's JDBC driver waits
// for both, and its ODBC driver takes an acknowledgement alone for a success.
func (ch *channel) sendCancelled(j *job) error {
	j.record.Status, j.record.Outcome = insights.Canceled, insights.NotApplicable
	j.record.Verdict = eligibility.Verdict{Rule: eligibility.ReplyCancelled}
	if err := ch.sendLocal(j, localReply{tokens: tds.Done{Status: tds.DoneError}.Append(nil, ch.login.Dialect)}); err != nil {
		return err
	}
	return ch.sendAcknowledgement()
}

func (ch *channel) sendAcknowledgement() error {
	return ch.send(nil, localReply{tokens: tds.Done{Status: tds.DoneAttention}.Append(nil, ch.login.Dialect)})
}

const (
	// readyAbove is the size from which cutting a reply into packets counts beside sending it.
	readyAbove = 16 << 10
	// pieceBytes is the most of a reply that a reader has a copy of.
	pieceBytes = budget.Allowance
)

var (
	sendBuffers  = sync.Pool{New: func() any { return new([]byte) }}
	readyReplies = sync.Pool{New: func() any { return new(readyReply) }}
)

// readyReply holds the packets of a reply of middle size, for the next session that is sent the same.
type readyReply struct {
	leading, info, tokens []byte
	packetSize            int32
	packets               []byte
}

// send writes a reply of our own. No part of it may change afterwards.
func (ch *channel) send(leading []byte, r localReply) error {
	size := len(leading) + len(r.info) + len(r.tokens) + len(r.tail)
	if size <= pieceBytes && len(r.tokens) > readyAbove && r.tail == nil {
		ready := readyReplies.Get().(*readyReply)
		defer readyReplies.Put(ready)
		_, err := ch.client.Write(ready.hold(ch, leading, r.info, r.tokens))
		return err
	}
	buffer := sendBuffers.Get().(*[]byte)
	defer sendBuffers.Put(buffer)
	if size > pieceBytes {
		return ch.sendInPieces(buffer, size, [4][]byte{leading, r.info, r.tokens, r.tail})
	}
	*buffer = ch.appendReply((*buffer)[:0], leading, r.info, r.tokens, r.tail)
	_, err := ch.client.Write(*buffer)
	return err
}

// sendInPieces writes the packets that appendReply would make of parts, which have size bytes together.
func (ch *channel) sendInPieces(buffer *[]byte, size int, parts [4][]byte) error {
	const idOffset = 6 // of PacketID in a packet's header, MS-TDS 2.2.3.1
	packetSize := min(max(int(ch.packetSize.Load()), tds.MinPacketSize), tds.MaxPacketSize)
	perPiece := pieceBytes / packetSize * (packetSize - tds.HeaderSize)
	for id := byte(1); size > 0; {
		var piece [len(parts)][]byte
		room := perPiece
		for i, part := range parts {
			n := min(room, len(part))
			piece[i], parts[i], room, size = part[:n], part[n:], room-n, size-n
		}
		packets := tds.AppendMessage((*buffer)[:0], tds.Header{Type: tds.PacketReply, SPID: ch.login.SPID}, packetSize, piece[:]...)
		*buffer = packets
		for at := 0; at < len(packets); at, id = at+packetSize, id+1 {
			packets[at+idOffset] = id
		}
		if size > 0 {
			tds.Packet(packets[len(packets)-packetSize:]).SetStatus(0)
		}
		if _, err := ch.client.Write(packets); err != nil {
			return err
		}
	}
	return nil
}

// hold returns the packets for ch. It knows the tokens by their address, which no others can get while it refers to them.
func (r *readyReply) hold(ch *channel, leading, info, tokens []byte) []byte {
	size := ch.packetSize.Load()
	if len(r.tokens) != len(tokens) || &r.tokens[0] != &tokens[0] || r.packetSize != size || !bytes.Equal(r.leading, leading) || !bytes.Equal(r.info, info) {
		*r = readyReply{leading, info, tokens, size, ch.appendReply(r.packets[:0], leading, info, tokens)}
		return r.packets
	}
	for packet, rest, err := tds.CutPacket(r.packets); err == nil; packet, rest, err = tds.CutPacket(rest) {
		packet.SetSPID(ch.login.SPID)
	}
	return r.packets
}

func (ch *channel) appendReply(dst []byte, tokens ...[]byte) []byte {
	return tds.AppendMessage(dst, tds.Header{Type: tds.PacketReply, SPID: ch.login.SPID}, int(ch.packetSize.Load()), tokens...)
}
