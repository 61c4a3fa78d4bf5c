package proxy

import (
	"bytes"
	"sync"

	"github.com/tdscache/tdscache/tds"
)

// readyAbove is the size from which cutting a reply into packets counts beside sending it.
const readyAbove = 16 << 10

var (
	sendBuffers  = sync.Pool{New: func() any { return new([]byte) }}
	readyReplies = sync.Pool{New: func() any { return new(readyReply) }}
)

// readyReply holds the packets of a large reply, for the next session that is sent the same.
type readyReply struct {
	owed, info, tokens []byte
	packetSize         int32
	packets            []byte
}

// send writes a whole reply of our own in one write. No part of it may change afterwards.
func (ch *channel) send(owed, info, tokens []byte) error {
	if len(tokens) > readyAbove {
		ready := readyReplies.Get().(*readyReply)
		defer readyReplies.Put(ready)
		_, err := ch.client.Write(ready.hold(ch, owed, info, tokens))
		return err
	}
	buffer := sendBuffers.Get().(*[]byte)
	defer sendBuffers.Put(buffer)
	*buffer = ch.appendReply((*buffer)[:0], owed, info, tokens)
	_, err := ch.client.Write(*buffer)
	return err
}

// hold returns the packets for ch. It knows the tokens by their address, which no others can get while it refers to them.
func (r *readyReply) hold(ch *channel, owed, info, tokens []byte) []byte {
	size := ch.packetSize.Load()
	if len(r.tokens) != len(tokens) || &r.tokens[0] != &tokens[0] || r.packetSize != size || !bytes.Equal(r.owed, owed) || !bytes.Equal(r.info, info) {
		*r = readyReply{owed, info, tokens, size, ch.appendReply(r.packets[:0], owed, info, tokens)}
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
