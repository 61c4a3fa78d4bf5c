package proxy

import (
	"testing"

	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/tds"
)

func TestRequestLeavesTheTransactionThatItsResetEnded(t *testing.T) {
	for _, c := range []struct {
		name    string
		leading []byte
		want    uint64
	}{{"the reset went with a probe", resetAck, 0}, {"the request goes as it came", nil, 77}} {
		raw := tds.AppendMessage(nil, tds.Header{Type: tds.PacketBatch}, tds.DefaultPacketSize, tds.AppendBatch(nil, tds.Dialect{}, 77, "SELECT 1"))
		split := func() tds.Request {
			request, err := tds.SplitRequest(tds.PacketBatch, tds.Packet(raw).Payload(), tds.Dialect{})
			if err != nil {
				t.Fatal(err)
			}
			return request
		}
		ch := &channel{connection: &connection{state: session.New("d")}}
		if ch.nameTransaction(&job{raw: raw, split: split(), leading: c.leading}); split().Transaction != c.want {
			t.Errorf("%s: descriptor %d, want %d", c.name, split().Transaction, c.want)
		}
	}
}
