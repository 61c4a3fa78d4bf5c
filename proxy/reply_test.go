package proxy

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/tdscache/tdscache/internal/wire/login"
	"github.com/tdscache/tdscache/tds"
)

func TestAReadyReplyIsEachSessionsOwn(t *testing.T) {
	rows, others := bytes.Repeat([]byte("a"), 2*readyAbove), bytes.Repeat([]byte("b"), 2*readyAbove)
	var ready readyReply
	for i, c := range []struct {
		spid          uint16
		packetSize    int32
		leading, info string
		tokens        []byte
	}{
		{51, 4096, "", "hit", rows},
		{52, 4096, "", "hit", rows},
		{52, 8000, "", "hit", rows},
		{52, 8000, "reset", "hit", rows},
		{52, 8000, "reset", "", rows},
		{52, 8000, "reset", "", others},
		{52, 8000, "reset", "", others[:len(others)-1]},
	} {
		ch := &channel{connection: &connection{login: &login.Session{SPID: c.spid}}}
		ch.packetSize.Store(c.packetSize)
		leading, info := []byte(c.leading), []byte(c.info)
		if !bytes.Equal(ready.hold(ch, leading, info, c.tokens), ch.appendReply(nil, leading, info, c.tokens)) {
			t.Errorf("reply %d is an earlier one's", i)
		}
	}
}

// pieces notes the largest write.
type pieces struct {
	bytes.Buffer
	io.Closer
	largest int
}

func (p *pieces) Write(piece []byte) (int, error) {
	p.largest = max(p.largest, len(piece))
	return p.Buffer.Write(piece)
}

func TestAReplyInPiecesIsTheSameMessage(t *testing.T) {
	rows := make([]byte, 3*pieceBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(rows)
	for _, packetSize := range []int{tds.MinPacketSize, 4096, tds.MaxPacketSize} {
		perPiece := pieceBytes / packetSize * (packetSize - tds.HeaderSize)
		for _, size := range []int{pieceBytes, pieceBytes + 1, 2*perPiece - 1, 2 * perPiece, 2*perPiece + 1, len(rows)} {
			var client pieces
			ch := &channel{connection: &connection{login: &login.Session{SPID: 51}}, client: leg{WriteCloser: &client}}
			ch.packetSize.Store(int32(packetSize))
			err := ch.send(rows[:3], localReply{info: rows[3:9], tokens: rows[9 : size-20], tail: rows[size-20 : size]})
			if err != nil || !bytes.Equal(client.Bytes(), ch.appendReply(nil, rows[:size])) || size > pieceBytes && client.largest > pieceBytes {
				t.Errorf("%d bytes in packets of %d: another message, or a write of %d bytes: %v", size, packetSize, client.largest, err)
			}
		}
	}
}
