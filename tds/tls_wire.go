package tds

import (
	"bytes"
	"io"
	"net"
	"sync"
)

// recordWire is what a tls.Conn sees of the socket.
type recordWire struct {
	net.Conn

	// During a TDS 7 handshake, records travel inside PRELOGIN packets.
	wrapped    bool
	flight     []byte // written and not yet sent
	packetLeft int    // unread payload of the current packet

	// crypto/tls reads ahead, and would swallow the plain packets that follow a
	// login-only LOGIN7. With exact set, no read passes the end of a record.
	exact  bool
	record unitReader

	mu       sync.Mutex    // guards gathered, and orders writes: a Read can write an alert
	gathered *bytes.Buffer // if set, writes collect here
}

func (w *recordWire) Read(p []byte) (int, error) {
	switch {
	case w.wrapped:
		return w.readWrapped(p)
	case w.exact:
		return w.record.read(w.Conn, p, recordHeaderSize, recordLength)
	default:
		return w.Conn.Read(p)
	}
}

func recordLength(header []byte) (int, error) {
	return recordHeaderSize + int(be.Uint16(header[3:])), nil
}

func (w *recordWire) readWrapped(p []byte) (int, error) {
	if err := w.sendFlight(); err != nil {
		return 0, err
	}
	for w.packetLeft == 0 {
		header := make(Packet, HeaderSize)
		if _, err := io.ReadFull(w.Conn, header); err != nil {
			return 0, err
		}
		n, err := packetLength(header)
		if err != nil {
			return 0, err
		}
		// Some servers send their flights as replies.
		if t := header.Type(); t != PacketPrelogin && t != PacketReply {
			return 0, malformed("a %s packet inside the TLS handshake", t)
		}
		w.packetLeft = n - HeaderSize
	}
	n, err := w.Conn.Read(p[:min(len(p), w.packetLeft)])
	w.packetLeft -= n
	return n, err
}

func (w *recordWire) sendFlight() error {
	if len(w.flight) == 0 {
		return nil
	}
	_, err := w.Conn.Write(AppendMessage(nil, Header{Type: PacketPrelogin}, DefaultPacketSize, w.flight))
	w.flight = nil
	return err
}

func (w *recordWire) Write(p []byte) (int, error) {
	if w.wrapped {
		w.flight = append(w.flight, p...)
		return len(p), nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.gathered != nil {
		return w.gathered.Write(p)
	}
	return w.Conn.Write(p)
}

func (w *recordWire) gather(records *bytes.Buffer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gathered = records
}

func (w *recordWire) sendGathered() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.Conn.Write(w.gathered.Bytes())
	w.gathered = nil
	return err
}

// unitReader passes on a stream of units, each with its length in a header,
// and never reads past the end of the current one.
type unitReader struct {
	header []byte // what has been seen of an unfinished header
	left   int    // unread bytes after the header
}

// done reports whether the reader stands between units.
func (u *unitReader) done() bool { return u.left == 0 && len(u.header) == 0 }

func (u *unitReader) read(src io.Reader, p []byte, headerSize int, length func(header []byte) (int, error)) (int, error) {
	if u.left > 0 {
		n, err := src.Read(p[:min(len(p), u.left)])
		u.left -= n
		return n, err
	}
	n, err := src.Read(p[:min(len(p), headerSize-len(u.header))])
	u.header = append(u.header, p[:n]...)
	if len(u.header) < headerSize {
		return n, err
	}
	total, lengthErr := length(u.header)
	if lengthErr != nil {
		return 0, lengthErr
	}
	u.header, u.left = nil, total-headerSize
	return n, err
}
