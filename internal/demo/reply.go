package demo

import (
	"encoding/binary"
	"io"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/tds"
)

// streamBytes is how much of a reply is gathered before it is sent.
const streamBytes = 32 << 10

// reply writes one reply's tokens and cuts them into packets.
type reply struct {
	out        io.Writer
	spid       int
	packetSize int
	dialect    tds.Dialect
	spool      bool // hold everything back until end

	tokens  []byte
	packets []byte
	sent    byte // packets of this reply, as their headers count them
	// The last DONE is held back, because only what follows decides its "more" bit.
	lastDone tds.Done
	holding  bool
	encoder  *engine.Encoder // while a result set is open
	err      error
}

// next prepares for another token.
func (r *reply) next() {
	if r.holding {
		r.holding = false
		r.lastDone.Status |= tds.DoneMore
		r.tokens = r.lastDone.Append(r.tokens, r.dialect)
	}
	if len(r.tokens) > streamBytes && !r.spool {
		r.send(false)
	}
}

func (r *reply) done(done tds.Done) {
	r.next()
	r.lastDone, r.holding, r.encoder = done, true, nil
}

// endResult closes a result set that an error has cut short.
func (r *reply) endResult(kind tds.TokenType) {
	if r.encoder != nil {
		r.done(tds.Done{Type: kind, Command: tds.CommandSelect})
	}
}

func (r *reply) message(m tds.Message) {
	r.next()
	m.Server = serverName
	r.tokens = m.Append(r.tokens, r.dialect)
}

func (r *reply) envChange(change tds.EnvChange) {
	r.next()
	r.tokens = change.Append(r.tokens)
}

func (r *reply) returnStatus(status int32) {
	r.next()
	r.tokens = tds.AppendReturnStatus(r.tokens, status)
}

func (r *reply) returnValue(value tds.ReturnValue) (err error) {
	r.next()
	r.tokens, err = value.Append(r.tokens, r.dialect)
	return err
}

func (r *reply) columns(columns []engine.Column) {
	r.next()
	r.encoder = engine.NewEncoder(columns)
	r.tokens = r.encoder.AppendMetadata(r.tokens, r.dialect)
}

// row returns an error also once the client has gone, which ends the query.
func (r *reply) row(row []engine.Datum) (err error) {
	r.next()
	if r.tokens, err = r.encoder.AppendRow(r.tokens, row); err != nil {
		return err
	}
	return r.err
}

// end sends the rest of the reply, which always closes with a DONE.
func (r *reply) end() error {
	if !r.holding || r.lastDone.Type == tds.TokenDoneInProc {
		r.done(tds.Done{})
	}
	r.tokens, r.holding = r.lastDone.Append(r.tokens, r.dialect), false
	r.send(true)
	r.sent = 0
	if cap(r.tokens) > tds.DefaultPacketSize { // an idle session keeps only small buffers
		r.tokens, r.packets = nil, nil
	}
	return r.err
}

// send writes the full packets that have gathered, and at the end the last one.
func (r *reply) send(final bool) {
	room, rest := r.packetSize-tds.HeaderSize, r.tokens
	for ; len(rest) > room; rest = rest[room:] {
		if r.packet(0, rest[:room]); len(r.packets) > 2*streamBytes {
			r.write()
		}
	}
	if final {
		r.packet(tds.StatusEOM, rest)
		rest = nil
	}
	r.write()
	r.tokens = append(r.tokens[:0], rest...)
}

func (r *reply) packet(status tds.Status, payload []byte) {
	r.sent++
	r.packets = append(r.packets, byte(tds.PacketReply), byte(status))
	r.packets = binary.BigEndian.AppendUint16(r.packets, uint16(tds.HeaderSize+len(payload)))
	r.packets = binary.BigEndian.AppendUint16(r.packets, uint16(r.spid))
	r.packets = append(append(r.packets, r.sent, 0), payload...)
}

func (r *reply) write() {
	if r.err == nil && len(r.packets) > 0 {
		_, r.err = r.out.Write(r.packets)
	}
	r.packets = r.packets[:0]
}
