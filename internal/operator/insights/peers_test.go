package insights

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// fickle is one other node, which lists its segments and may then stop answering.
type fickle struct {
	*Store
	gone bool
}

func (p *fickle) AskAll(_ context.Context, question []byte) (map[string][]byte, error) {
	answer, err := p.AnswerPeer(question)
	return map[string][]byte{"peer": answer}, err
}

func (p *fickle) Ask(_ context.Context, _ string, question []byte) ([]byte, error) {
	if p.gone {
		return nil, errors.New("no answer")
	}
	return p.AnswerPeer(question)
}

func TestAPeerThatStopsDuringAQueryCostsOnlyItsRows(t *testing.T) {
	other := newFixture(t, Options{})
	other.record(other.login("bob"), "SELECT 2", aHit)
	peer := &fickle{Store: other.Store}
	f := newFixture(t, Options{Peers: peer})
	f.record(f.login("ann"), "SELECT 1", aHit)

	const query = "SELECT command FROM ~exec_requests_history ORDER BY command"
	if got := f.rows(everyone, query); !slices.Equal(got, []string{"SELECT 1", "SELECT 2"}) {
		t.Errorf("with the peer: %q", got)
	}
	peer.gone = true
	if got := f.rows(everyone, query); !slices.Equal(got, []string{"SELECT 1"}) || !strings.Contains(f.log.String(), "lacks other nodes' rows") {
		t.Errorf("without it: %q, and the log has %q", got, f.log.String())
	}
}

// format1Peer is a node that has not been upgraded. Its answers are spelled out, since that node's code will not change.
type format1Peer struct{ segment []byte }

func (p format1Peer) AskAll(context.Context, []byte) (map[string][]byte, error) {
	const list = `{"Node":"node1","Segments":[{"Number":1,"Size":%d,"First":%d,"Last":%d}]}`
	return map[string][]byte{"peer": fmt.Appendf(nil, list, len(p.segment), epoch.UnixMicro(), epoch.UnixMicro()+5e6)}, nil
}

func (p format1Peer) Ask(context.Context, string, []byte) ([]byte, error) {
	return fmt.Appendf(nil, `{"Node":"node1","Data":%q}`, base64.StdEncoding.EncodeToString(p.segment)), nil
}

func TestAFormat1PeersRowsAreReadWhole(t *testing.T) {
	segment, err := os.ReadFile("testdata/format1/000000000001.history")
	must(t, err)
	f := newFixture(t, Options{Peers: format1Peer{segment}})
	f.record(f.login("cy"), "SELECT 3", Request{Outcome: Hit, Policy: "tolerant"})
	f.expect(everyone, "SELECT login_name, result_cache_hit, row_count, "+format2Columns+" FROM ~exec_requests_history ORDER BY 1, submit_time",
		"ann|1|0|NULL|NULL|0", "ann|2|20|NULL|NULL|0", "ann|1|0|NULL|NULL|0", "bob|0|0|NULL|NULL|0", "bob|0|0|NULL|NULL|0", "cy|2|0|tolerant|0|0")
}
