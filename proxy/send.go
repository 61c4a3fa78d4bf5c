package proxy

import (
	"net"
	"sync"

	"github.com/tdscache/tdscache/tds"
)

// gatherAbove is the size from which a copy of a reply costs more than a vectored write.
const gatherAbove = 32 << 10

var (
	sendBuffers = sync.Pool{New: func() any { return new([]byte) }}
	gatherings  = sync.Pool{New: func() any { return new(gathering) }}
)

type gathering struct {
	headers     []byte
	all, unsent net.Buffers
}

// send writes a whole reply of our own in one write.
func (ch *channel) send(owed, info, tokens []byte) error {
	if len(tokens) > gatherAbove && ch.login.Client.Clear && !ch.login.MARS {
		return ch.gather(owed, info, tokens)
	}
	buffer := sendBuffers.Get().(*[]byte)
	defer sendBuffers.Put(buffer)
	*buffer = ch.appendReply((*buffer)[:0], owed, info, tokens)
	_, err := ch.client.Write(*buffer)
	return err
}

// gather has the system take the bytes from where they are stored.
func (ch *channel) gather(tokens ...[]byte) error {
	g := gatherings.Get().(*gathering)
	defer gatherings.Put(g)
	g.all, g.headers = tds.MessageBuffers(g.all[:0], g.headers, ch.replyHeader(), int(ch.packetSize.Load()), tokens...)
	defer clear(g.all)
	g.unsent = g.all
	_, err := g.unsent.WriteTo(ch.login.Client.Conn)
	return err
}

func (ch *channel) appendReply(dst []byte, tokens ...[]byte) []byte {
	return tds.AppendMessage(dst, ch.replyHeader(), int(ch.packetSize.Load()), tokens...)
}

func (ch *channel) replyHeader() tds.Header {
	return tds.Header{Type: tds.PacketReply, SPID: ch.login.SPID}
}
