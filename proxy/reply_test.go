package proxy

import (
	"bytes"
	"testing"

	"github.com/tdscache/tdscache/internal/wire/login"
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
