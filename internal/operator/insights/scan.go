package insights

import (
	"cmp"
	"container/heap"
	"encoding/binary"
	"slices"

	"github.com/google/uuid"
)

// storedRequest is a row with the block that it refers to.
type storedRequest struct {
	*row
	block *block
}

func (r storedRequest) description() *description { return &r.block.statements[r.statement] }
func (r storedRequest) state() *sessionState      { return &r.block.sessions[r.session] }
func (r storedRequest) ending() *cause            { return &r.block.causes[r.cause] }

func (r storedRequest) id() (id uuid.UUID) {
	binary.BigEndian.PutUint32(id[copy(id[:], r.block.origin.id[:]):], uint32(r.position))
	return id
}

// A run is the part of a segment that a scan has yet to yield. Its key and tie are negated in a
// descending scan, so that the least always comes first.
type run struct {
	key     int64 // no row of the run comes before this submit time
	tie     int
	segment int
	taken   int
}

type runHeap []run

func (h runHeap) Len() int      { return len(h) }
func (h runHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h runHeap) Less(i, j int) bool {
	return h[i].key < h[j].key || h[i].key == h[j].key && h[i].tie < h[j].tie
}
func (h *runHeap) Push(r any) { *h = append(*h, r.(run)) }
func (h *runHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// requestScan merges segments by submit time. They overlap, because a request is stored when it ends.
// A segment is decoded only once it may hold the next row, so the newest rows cost one segment.
type requestScan struct {
	reader     *reader
	within     span
	descending bool
	runs       runHeap

	segment int // the one that block and rows are of
	block   *block
	rows    []row // those within the span
}

func (r *reader) scanRequests(within span, descending bool) *requestScan {
	r.includePeers()
	s := &requestScan{reader: r, within: within, descending: descending, segment: -1}
	for i := range r.segments {
		switch span := r.segments[i].span; {
		case !span.overlaps(within):
		case descending:
			s.runs = append(s.runs, run{key: -span.last, tie: -i, segment: i})
		default:
			s.runs = append(s.runs, run{key: span.first, tie: i, segment: i})
		}
	}
	heap.Init(&s.runs)
	return s
}

func (s *requestScan) next() (storedRequest, bool, error) {
	for len(s.runs) > 0 {
		first := &s.runs[0]
		if err := s.load(first.segment); err != nil {
			return storedRequest{}, false, err
		}
		if first.taken >= len(s.rows) {
			heap.Pop(&s.runs)
			continue
		}
		r, key := s.rowAt(first.taken)
		if key > first.key {
			segment := first.segment
			first.key = key
			if heap.Fix(&s.runs, 0); s.runs[0].segment != segment {
				continue
			}
		}
		first.taken++
		return storedRequest{r, s.block}, true, nil
	}
	return storedRequest{}, false, nil
}

func (s *requestScan) rowAt(taken int) (r *row, key int64) {
	if s.descending {
		r = &s.rows[len(s.rows)-1-taken]
		return r, -r.submitted
	}
	return &s.rows[taken], s.rows[taken].submitted
}

func (s *requestScan) load(segment int) error {
	if s.segment == segment {
		return nil
	}
	b, err := s.reader.sortedBlock(segment)
	if err != nil {
		return err
	}
	firstFrom := func(t int64) int {
		i, _ := slices.BinarySearchFunc(b.rows, t, func(r row, t int64) int { return cmp.Compare(r.submitted, t) })
		return i
	}
	s.segment, s.block, s.rows = segment, b, b.rows[firstFrom(s.within.first):firstFrom(s.within.last+1)]
	return nil
}
