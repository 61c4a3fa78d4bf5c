package insights

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Peers reaches the other nodes of a fleet, whose stores answer with AnswerPeer. Each
// node keeps its own history, and a query gathers it, so a row is seen as soon as it is recorded.
type Peers interface {
	// AskAll returns the answers that came, by node id, even with an error.
	AskAll(ctx context.Context, question []byte) (map[string][]byte, error)
	Ask(ctx context.Context, id string, question []byte) ([]byte, error)
}

// maxPeerEntryBytes bounds a node's list of entries, since Redis cuts off a subscriber that is sent too much at once.
const maxPeerEntryBytes = 4 << 20

type subject string

const (
	ofSegments subject = "segments"
	ofSegment  subject = "segment"
	ofEntries  subject = "entries"
	ofStats    subject = "stats"
)

type peerQuestion struct {
	Subject subject
	// Number and Size name a segment as it was listed.
	Number, Size int64
}

type peerAnswer struct {
	Node     string
	Segments []peerSegment `json:",omitempty"`
	Open     []byte        `json:",omitempty"` // the open sessions' records
	Data     []byte        `json:",omitempty"`
	Entries  []peerEntry   `json:",omitempty"`
	Stats    *Snapshot     `json:",omitempty"`
}

type peerSegment struct{ Number, Size, First, Last int64 }

type peerEntry struct {
	Entry
	Command string
}

// AnswerPeer holds nothing back: the node that asks knows its viewer, and filters the rows as it does its own.
func (st *Store) AnswerPeer(question []byte) ([]byte, error) {
	var q peerQuestion
	err := json.Unmarshal(question, &q)
	a, r := peerAnswer{Node: st.opts.Node}, st.newReader(context.Background(), Viewer{})
	switch q.Subject {
	case ofSegments:
		a.Segments, a.Open = r.manifest()
	case ofSegment:
		if i := slices.IndexFunc(r.segments, func(s segment) bool { return s.number == q.Number }); i >= 0 {
			a.Data, err = r.dataOf(&r.segments[i])
			a.Data = a.Data[:min(int64(len(a.Data)), q.Size)]
		}
	case ofEntries:
		a.Entries = st.entriesForPeer()
	case ofStats:
		snapshot := st.Snapshot()
		snapshot.Rules, snapshot.Series, a.Stats = nil, nil, &snapshot
	default:
		err = fmt.Errorf("a question about %q", q.Subject)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(a)
}

func (r *reader) manifest() (segments []peerSegment, open []byte) {
	for _, s := range r.segments {
		segments = append(segments, peerSegment{s.number, s.size, s.span.first, s.span.last})
	}
	var c codec
	for i := range r.open {
		r.open[i].code(&c)
	}
	return segments, c.data
}

func (st *Store) entriesForPeer() (list []peerEntry) {
	if st.opts.Entries == nil {
		return nil
	}
	const fields = 256
	room := maxPeerEntryBytes
	for e := range st.opts.Entries {
		command := e.Statement.Command()
		room -= fields + len(command)
		if room < 0 {
			break
		}
		e.Statement = nil
		list = append(list, peerEntry{e, command})
	}
	return list
}

// askPeers returns the answers by node id. A node that gives none is left out of the view.
func (r *reader) askPeers(about subject) map[string]*peerAnswer {
	opts := &r.store.opts
	if opts.Peers == nil {
		return nil
	}
	question, _ := json.Marshal(peerQuestion{Subject: about}) // cannot fail
	raw, err := opts.Peers.AskAll(r.ctx, question)
	if err != nil {
		r.lose(err)
	}
	answers := map[string]*peerAnswer{}
	for id, text := range raw {
		if a := new(peerAnswer); json.Unmarshal(text, a) == nil {
			answers[id] = a
		}
	}
	return answers
}

// lose notes that the query goes on without some of the other nodes' rows.
func (r *reader) lose(cause error) {
	r.partial = true
	r.store.opts.Logger.Warn("a query on the history lacks other nodes' rows", "error", cause)
}

// includePeers adds the other nodes' segments and open sessions, once.
func (r *reader) includePeers() {
	if r.peersIncluded {
		return
	}
	r.peersIncluded = true
	answers := r.askPeers(ofSegments)
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		a := answers[id]
		for _, s := range a.Segments {
			r.segments = append(r.segments, segment{peer: id, number: s.Number, size: s.Size, span: span{s.First, s.Last}})
		}
		for c := (codec{data: a.Open, reading: true}); len(c.data) > 0 && !c.broken; {
			s := openElsewhere{node: a.Node}
			if s.code(&c); !c.broken {
				r.elsewhere = append(r.elsewhere, s)
			}
		}
	}
}

type openElsewhere struct {
	sessionState
	node string
}

func (r *reader) dataOf(s *segment) ([]byte, error) {
	switch {
	case s.data != nil:
		return s.data, nil
	case s.peer == "":
		return r.store.folder.read(s)
	case slices.Contains(r.silent, s.peer):
		return nil, nil
	}
	question, _ := json.Marshal(peerQuestion{ofSegment, s.number, s.size}) // cannot fail
	text, err := r.store.opts.Peers.Ask(r.ctx, s.peer, question)
	var a peerAnswer
	if err = cmp.Or(err, json.Unmarshal(text, &a)); err != nil && r.ctx.Err() == nil {
		r.silent = append(r.silent, s.peer)
		r.lose(err)
	}
	return a.Data, r.ctx.Err()
}
