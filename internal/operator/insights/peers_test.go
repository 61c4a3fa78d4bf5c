package insights

import (
	"context"
	"errors"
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
