package proxy

import (
	"bytes"
	"sync"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// localReply is an answer that does not come from the backend. Without tokens, there is none.
type localReply struct{ info, tokens []byte }

// replyFrom turns a hit into this session's reply. If that cannot be done, there is none, and the job is forwarded.
func (ch *channel) replyFrom(j *job, hit *planner.Outcome) (localReply, error) {
	call, e := &j.Calls[0], hit.Entry
	reply := localReply{info: ch.hitInfo, tokens: e.Reply}
	if call.Kind == request.PrepareAndExecute {
		var err error
		reply.tokens, err = ch.session.withHandle(e.Reply, false)
		if endsJob(err) {
			return localReply{}, err
		}
		if err != nil {
			j.record.Verdict = eligibility.Verdict{Rule: eligibility.UnsupportedRequest, Detail: err.Error()}
			return localReply{}, nil
		}
	}
	e.Hit(j.Arrived)
	j.audit, j.record.Outcome, j.record.Rows, j.record.Saved = hit.Audit, insights.Hit, e.Rows, e.Cost
	ch.noteAnswered(e.Rows)
	if !call.Text.Single {
		ch.status.reply = e.Reply
		if call.Kind != request.PrepareAndExecute {
			ch.noteRerun(j)
		}
	}
	return reply, nil
}

// sendLocal ends a job with a reply of our own.
func (ch *channel) sendLocal(j *job, reply localReply) error {
	ch.servedLocal = true
	ch.record(j)
	err := ch.send(j.leading, reply.info, reply.tokens)
	if j.audit == nil {
		return err
	}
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
	return ch.send(nil, nil, tds.Done{Status: tds.DoneAttention}.Append(nil, ch.login.Dialect))
}

// readyAbove is the size from which cutting a reply into packets counts beside sending it.
const readyAbove = 16 << 10

var (
	sendBuffers  = sync.Pool{New: func() any { return new([]byte) }}
	readyReplies = sync.Pool{New: func() any { return new(readyReply) }}
)

// readyReply holds the packets of a large reply, for the next session that is sent the same.
type readyReply struct {
	leading, info, tokens []byte
	packetSize            int32
	packets               []byte
}

// send writes a whole reply of our own in one write. No part of it may change afterwards.
func (ch *channel) send(leading, info, tokens []byte) error {
	if len(tokens) > readyAbove {
		ready := readyReplies.Get().(*readyReply)
		defer readyReplies.Put(ready)
		_, err := ch.client.Write(ready.hold(ch, leading, info, tokens))
		return err
	}
	buffer := sendBuffers.Get().(*[]byte)
	defer sendBuffers.Put(buffer)
	*buffer = ch.appendReply((*buffer)[:0], leading, info, tokens)
	_, err := ch.client.Write(*buffer)
	return err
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
