package tds

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAppendMessageCutsPackets(t *testing.T) {
	const room = MinPacketSize - HeaderSize
	h := Header{Type: PacketBatch, Status: StatusReset | StatusIgnore, SPID: 0x1234}
	for size, want := range map[int][]string{
		0:          {"010B 0008 1234 0100"},
		room:       {"010B 0200 1234 0100"},
		2*room + 1: {"0108 0200 1234 0100", "0100 0200 1234 0200", "0103 0009 1234 0300"},
	} {
		payload := bytes.Repeat([]byte("abcdefg"), size)[:size]
		wire := AppendMessage(nil, h, MinPacketSize, payload[:size/3], nil, payload[size/3:])
		rest := wire
		for _, header := range want {
			var p Packet
			if p, rest, _ = CutPacket(rest); !bytes.HasPrefix(p, unhex(header)) {
				t.Errorf("%d bytes: packet %.8x, want header %s", size, p, header)
			}
		}
		if got := readMessages(t, wire); len(got) != 1 || got[0].Header != h || !bytes.Equal(got[0].payload, payload) {
			t.Errorf("%d bytes came back as %v", size, got)
		}
	}
}

func TestReaderNamesWhatIsWrong(t *testing.T) {
	for input, want := range map[string]string{
		"47":                                    "unknown packet type 0x47",
		"160301":                                "TLS record",
		"02":                                    "older than TDS 7.0",
		"0101 0007 00000000":                    "packet length 7",
		"0101 FFFF 00000000":                    "packet length 65535",
		"0101 0010 00000000":                    "closed inside a message",
		"0100 0009 0000000000":                  "closed inside a message",
		"0100 0008 00000000 0301 0008 00000000": "RPC packet inside a batch",
		"0100 000A 00000000AAAA 0101 000A 00000000BBBB": "size limit",
	} {
		_, _, err := NewReader(bytes.NewReader(unhex(input))).ReadMessage(nil, 3)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", input, err, want)
		}
	}
}

// messageSource delivers the same message for ever, as a peer that waits for each answer does.
type messageSource struct {
	wire      []byte
	at, reads int
}

func (s *messageSource) Read(p []byte) (int, error) {
	n := copy(p, s.wire[s.at:])
	s.at, s.reads = (s.at+n)%len(s.wire), s.reads+1
	return n, nil
}

func TestReaderReadsLittleAndHoldsLittle(t *testing.T) {
	for _, c := range []struct{ payload, packetSize, reads int }{
		{100, 4096, 1}, {4088, 4096, 1}, {60_000, 4096, 2}, {30_000, MaxPacketSize, 2}, {1 << 20, 8000, 18},
	} {
		src := &messageSource{wire: AppendMessage(nil, Header{Type: PacketReply}, c.packetSize, make([]byte, c.payload))}
		r := NewReader(src)
		for range 2 {
			_, got, err := r.ReadMessage(nil, c.payload)
			if err != nil || len(got) != c.payload || src.reads != c.reads || len(r.buf) != idleBufferSize {
				t.Errorf("%+v: %d bytes in %d reads, %d held, %v", c, len(got), src.reads, len(r.buf), err)
			}
			src.reads = 0
		}
	}
}

func TestBufferedPacketsStayValidTogether(t *testing.T) {
	wire := AppendMessage(nil, Header{Type: PacketReply}, MinPacketSize, bytes.Repeat([]byte("abcde"), 300))
	r := NewReader(bytes.NewReader(slices.Concat(wire, wire[:20])))
	packets := []Packet{must(r.Next())}
	for r.Buffered() {
		packets = append(packets, must(r.Next()))
	}
	if got := slices.Concat(packets...); !bytes.Equal(got, wire) {
		t.Errorf("got %d packets of %d bytes, want %d bytes", len(packets), len(got), len(wire))
	}
}

func TestReaderLosesNothingToATimeout(t *testing.T) {
	wire := AppendMessage(nil, Header{Type: PacketBatch}, 0, []byte("text"))
	r := NewReader(iotest.TimeoutReader(iotest.OneByteReader(bytes.NewReader(wire))))
	if _, err := r.Next(); !errors.Is(err, iotest.ErrTimeout) {
		t.Fatalf("got %v, want a timeout", err)
	}
	if p, err := r.Next(); err != nil || !bytes.Equal(p, wire) {
		t.Errorf("got %x, %v", p, err)
	}
	if _, err := r.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want EOF", err)
	}
}

func TestRelayPathDoesNotAllocate(t *testing.T) {
	payload := AppendBatch(nil, Dialect{}, 7, "select 1")
	wire := AppendMessage(nil, Header{Type: PacketBatch}, DefaultPacketSize, payload)
	r, out := NewReader(&messageSource{wire: wire}), make([]byte, 0, len(wire))
	n := testing.AllocsPerRun(100, func() {
		request := must(SplitRequest(PacketBatch, must(r.Next()).Payload(), Dialect{}))
		out = AppendMessage(out[:0], Header{Type: PacketBatch}, DefaultPacketSize, request.Headers, request.Body)
	})
	if n != 0 || !bytes.Equal(out, wire) {
		t.Errorf("%v allocations; wrote %x, want %x", n, out, wire)
	}
}
