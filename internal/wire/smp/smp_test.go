package smp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tdscache/tdscache/tds"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// pipe has no buffer, so a goroutine that blocks in the wrong place fails the test.
func pipe(t *testing.T) (a, b net.Conn) {
	a, b = net.Pipe()
	_ = a.SetDeadline(time.Now().Add(30 * time.Second))
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return a, b
}

func connect(t *testing.T) (*Client, *Server) {
	a, b := pipe(t)
	return NewClient(a), NewServer(b)
}

func message(packets int, fill byte) []byte {
	payload := bytes.Repeat([]byte{fill}, packets*(tds.MinPacketSize-tds.HeaderSize))
	return tds.AppendMessage(nil, tds.Header{Type: tds.PacketBatch}, tds.MinPacketSize, payload)
}

func expect(t *testing.T, r io.Reader, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %.40x, %v; want %.40x", got, err, want)
	}
}

func TestAStalledStreamHoldsUpNoOther(t *testing.T) {
	client, server := connect(t)
	var wg sync.WaitGroup
	stalled, unread := must(client.Open()), must(server.Accept())
	wg.Go(func() { must(stalled.Write(message(50, 0))) })
	var others sync.WaitGroup
	for fill := range byte(8) {
		near, far := must(client.Open()), must(server.Accept())
		for _, s := range []*Stream{near, far} {
			others.Go(func() { must(s.Write(message(100, fill))) })
			others.Go(func() { expect(t, s, message(100, fill)) })
		}
	}
	others.Wait()
	expect(t, unread, message(50, 0))
	wg.Wait()
}

func TestOnePacketMessagesKeepTheWindowOpen(t *testing.T) {
	client, server := connect(t)
	near, far := must(client.Open()), must(server.Accept())
	for i := range byte(20) {
		must(near.Write(message(1, i)))
		expect(t, far, message(1, i))
	}
}

func TestServerFramesOnTheWire(t *testing.T) {
	peer, transport := pipe(t)
	server := NewServer(transport)
	packets := slices.Collect(slices.Chunk(message(5, 1), tds.MinPacketSize))
	go func() {
		s := must(server.Accept())
		for range 3 {
			must(io.ReadFull(s, make([]byte, tds.MinPacketSize)))
		}
		must(s.Write(message(5, 1)))
		must(io.ReadAll(s))
		_ = s.Close()
	}()
	send := func(f frame) { must(peer.Write(f.append(nil))) }
	must(peer.Write([]byte{0x53, 1, 9, 0, 16, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0}))
	send(frame{kindDATA, 9, 1, 4, packets[0]})
	send(frame{kindDATA, 9, 2, 4, packets[1]})
	expect(t, peer, []byte{0x53, 2, 9, 0, 16, 0, 0, 0, 0, 0, 0, 0, 6, 0, 0, 0})
	send(frame{kindDATA, 9, 3, 4, packets[4]})
	for i := range uint32(window) {
		expect(t, peer, frame{kindDATA, 9, i + 1, 7, packets[i]}.append(nil))
	}
	send(frame{kindACK, 9, 3, 5, nil})
	expect(t, peer, frame{kindDATA, 9, 5, 7, packets[4]}.append(nil))
	send(frame{kindFIN, 9, 3, 5, nil})
	expect(t, peer, frame{kindFIN, 9, 5, 7, nil}.append(nil))
}

func TestAPeerThatBreaksTheProtocolIsDropped(t *testing.T) {
	data := func(sequence uint32) []byte { return frame{kindDATA, 0, sequence, 4, message(1, 0)}.append(nil) }
	control := func(k kind, stream uint16) []byte { return frame{k, stream, 0, 4, nil}.append(nil) }
	var flood []byte
	for id := range uint16(MaxStreams) {
		flood = append(flood, control(kindSYN, id+1)...)
	}
	for name, c := range map[string]struct {
		wire []byte
		want error
	}{
		"a bare packet":     {message(1, 0), ErrProtocol},
		"two flags":         {control(kindACK|kindFIN, 0), ErrProtocol},
		"a huge frame":      {[]byte{0x53, 8, 0, 0, 255, 255, 255, 255, 1, 0, 0, 0, 4, 0, 0, 0}, ErrProtocol},
		"an unknown stream": {control(kindACK, 1), ErrProtocol},
		"a second SYN":      {control(kindSYN, 0), ErrProtocol},
		"a gap":             {data(2), ErrProtocol},
		"past the window":   {slices.Concat(data(1), data(2), data(3), data(4), data(5)), ErrProtocol},
		"data after FIN":    {slices.Concat(control(kindFIN, 0), data(1)), ErrProtocol},
		"too many streams":  {flood, ErrTooManyStreams},
	} {
		peer, transport := pipe(t)
		server := NewServer(transport)
		_, _ = peer.Write(append(control(kindSYN, 0), c.wire...)) // cut short by the drop
		var err error
		for err == nil {
			_, err = server.Accept()
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestClosedStreamsGiveBackTheirIDs(t *testing.T) {
	client, server := connect(t)
	for range 2 * MaxStreams {
		near, far := must(client.Open()), must(server.Accept())
		must(near.Write(message(1, 7)))
		_ = near.Close()
		if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, message(1, 7)) {
			t.Fatalf("read %d bytes before FIN, %v", len(got), err)
		}
		if _, err := far.Write(message(1, 0)); !errors.Is(err, io.ErrClosedPipe) {
			t.Fatalf("write after FIN: %v", err)
		}
		_ = far.Close()
	}
}

func TestCloseWakesReadersAndWriters(t *testing.T) {
	for _, whole := range []bool{false, true} {
		client, _ := connect(t)
		s := must(client.Open())
		errs := make(chan error)
		go func() { _, err := s.Read(make([]byte, 1)); errs <- err }()
		must(s.Write(message(window, 0)))
		go func() { _, err := s.Write(message(1, 0)); errs <- err }()
		if whole {
			_ = client.Close()
		} else {
			_ = s.Close()
		}
		for range 2 {
			if err := <-errs; !errors.Is(err, net.ErrClosed) {
				t.Errorf("got %v, want ErrClosed", err)
			}
		}
	}
}

func TestWriteRefusesPartOfAPacket(t *testing.T) {
	client, _ := connect(t)
	if n, err := must(client.Open()).Write(message(2, 0)[:600]); n != 0 || !errors.Is(err, tds.ErrTruncated) {
		t.Errorf("wrote %d, %v", n, err)
	}
}
