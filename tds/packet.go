package tds

import "fmt"

// Packet sizes, header included (2.2.3).
const (
	HeaderSize        = 8
	MinPacketSize     = 512
	DefaultPacketSize = 4096 // in force until login ends
	MaxPacketSize     = 32768
)

// PacketType says what kind of message a packet belongs to.
type PacketType byte

// The packet types of TDS 7 and 8.
const (
	PacketBatch       PacketType = 0x01
	PacketRPC         PacketType = 0x03
	PacketReply       PacketType = 0x04
	PacketAttention   PacketType = 0x06
	PacketBulk        PacketType = 0x07
	PacketFedAuth     PacketType = 0x08
	PacketTransaction PacketType = 0x0E
	PacketLogin7      PacketType = 0x10
	PacketSSPI        PacketType = 0x11
	PacketPrelogin    PacketType = 0x12
)

var packetNames = [256]string{
	PacketBatch: "batch", PacketRPC: "RPC", PacketReply: "reply", PacketAttention: "attention",
	PacketBulk: "bulk load", PacketFedAuth: "federated authentication token",
	PacketTransaction: "transaction manager request", PacketLogin7: "LOGIN7",
	PacketSSPI: "SSPI", PacketPrelogin: "PRELOGIN",
}

func (t PacketType) String() string {
	if name := packetNames[t]; name != "" {
		return name
	}
	return fmt.Sprintf("packet type 0x%02X", byte(t))
}

// Status holds the status bits of a packet. Clients set others too: test bits,
// never the whole byte.
type Status byte

// The status bits. The reset bits count only on a message's first packet.
const (
	StatusEOM                  Status = 0x01
	StatusIgnore               Status = 0x02
	StatusReset                Status = 0x08
	StatusResetKeepTransaction Status = 0x10
)

// Packet is one whole packet, header included.
type Packet []byte

// Type returns the kind of message that p belongs to.
func (p Packet) Type() PacketType { return PacketType(p[0]) }

// Status returns the status bits.
func (p Packet) Status() Status { return Status(p[1]) }

// SetStatus replaces the status bits in place.
func (p Packet) SetStatus(s Status) { p[1] = byte(s) }

// EOM reports whether p ends its message.
func (p Packet) EOM() bool { return p.Status()&StatusEOM != 0 }

// SPID returns the server's session id.
func (p Packet) SPID() uint16 { return be.Uint16(p[4:]) }

// SetSPID replaces the session id in place.
func (p Packet) SetSPID(spid uint16) { be.PutUint16(p[4:], spid) }

// Payload returns what follows the header.
func (p Packet) Payload() []byte { return p[HeaderSize:] }

// packetLength checks a header and returns the length that it declares.
func packetLength(header []byte) (int, error) {
	if err := checkPacketType(header[0]); err != nil {
		return 0, err
	}
	n := int(be.Uint16(header[2:]))
	if n < HeaderSize || n > MaxPacketSize {
		return 0, malformed("packet length %d is outside %d to %d", n, HeaderSize, MaxPacketSize)
	}
	return n, nil
}

func checkPacketType(t byte) error {
	switch {
	case packetNames[t] != "":
		return nil
	case t == 0x02:
		return malformed("the peer uses a login older than TDS 7.0")
	case t == recordHandshake || t == recordData:
		return malformed("a TLS record arrived where a TDS packet was due")
	}
	return malformed("unknown packet type 0x%02X; the peer may not speak TDS", t)
}

// CutPacket splits the first packet off b. It returns [ErrTruncated] unless
// the whole packet is there.
func CutPacket(b []byte) (p Packet, rest []byte, err error) {
	if len(b) < HeaderSize {
		return nil, b, ErrTruncated
	}
	n, err := packetLength(b)
	if err != nil {
		return nil, b, err
	}
	if n > len(b) {
		return nil, b, ErrTruncated
	}
	return b[:n:n], b[n:], nil
}

// Header is what the packets of one message have in common.
type Header struct {
	Type PacketType
	// Status holds the reset bits, which travel on the first packet, and
	// StatusIgnore, which travels on the last. StatusEOM is implied.
	Status Status
	SPID   uint16
}

// AppendMessage appends the concatenated parts as one message, cut into packets
// of packetSize bytes. A size outside the protocol's range is moved into it.
func AppendMessage(dst []byte, h Header, packetSize int, parts ...[]byte) []byte {
	room := min(max(packetSize, MinPacketSize), MaxPacketSize) - HeaderSize
	left := 0
	for _, part := range parts {
		left += len(part)
	}
	if need := left + (left/room+1)*HeaderSize; cap(dst)-len(dst) < need {
		dst = append(dst, make([]byte, need)...)[:len(dst)]
	}
	status := h.Status &^ (StatusEOM | StatusIgnore)
	var part []byte
	for id := byte(1); ; id++ {
		n := min(left, room)
		left -= n
		if left == 0 {
			status |= StatusEOM | h.Status&StatusIgnore
		}
		dst = append(dst, byte(h.Type), byte(status))
		dst = be.AppendUint16(dst, uint16(n+HeaderSize))
		dst = append(be.AppendUint16(dst, h.SPID), id, 0)
		for n > 0 {
			if len(part) == 0 {
				part, parts = parts[0], parts[1:]
			}
			k := min(n, len(part))
			dst, part, n = append(dst, part[:k]...), part[k:], n-k
		}
		if left == 0 {
			return dst
		}
		status = 0
	}
}
