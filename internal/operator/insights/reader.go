package insights

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/tdscache/tdscache/internal/storage/budget"
)

// maxDecodedBlocks bounds the segments that one query keeps decoded.
const maxDecodedBlocks = 6

// decodedBlockBytes is about what a full one takes.
const decodedBlockBytes = 4 << 20

// reader is one query's access to history: as it was when the query began, and only what its viewer may see.
type reader struct {
	sight
	ctx      context.Context
	store    *Store
	retained span
	segments []segment      // each node's, oldest first
	open     []sessionState // everyone's
	decoded  []decodedBlock // least recently used first
	newest   []*block       // if set, all that eachBlock visits

	memory  budget.Claim
	starved bool // The budget has refused the query.

	peersIncluded bool
	elsewhere     []openElsewhere
	silent        []string // peers that have stopped answering
	partial       bool
}

type decodedBlock struct {
	segment int
	block   *block
}

func (st *Store) newReader(ctx context.Context, v Viewer) *reader {
	st.opts.BeforeRead()
	r := &reader{sight: newSight(v), ctx: ctx, store: st, retained: span{st.horizon(), math.MaxInt64}}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.collect()
	for _, s := range st.log.segments {
		if s.span.overlaps(r.retained) {
			s.lent = true
			r.segments = append(r.segments, *s)
		}
	}
	r.open = slices.Collect(maps.Values(st.sessions))
	return r
}

// charge reports whether the query may take so many more bytes. If not, it is bound to fail.
func (r *reader) charge(bytes int64) bool {
	r.starved = r.starved || !r.memory.Grow(bytes)
	return !r.starved
}

// interruption is the reason to stop reading, if there is one.
func (r *reader) interruption() error {
	if r.starved {
		return noRoom()
	}
	return r.ctx.Err()
}

// visibleBlock decodes a segment and removes the rows that the viewer may not see.
// Every view of requests is computed from what is left.
func (r *reader) visibleBlock(segment int) (*block, error) {
	if err := r.interruption(); err != nil {
		return nil, err
	}
	data, err := r.dataOf(&r.segments[segment])
	if err != nil {
		return nil, err
	}
	b := decodeBlock(data)
	own, overseen := make([]bool, len(b.sessions)), make([]bool, len(b.causes))
	for i := range own {
		own[i] = r.ownsSession(&b.sessions[i])
	}
	for i := range overseen {
		overseen[i] = r.overseesDatabase(b.causes[i].database)
	}
	b.rows = slices.DeleteFunc(b.rows, func(row row) bool {
		return row.submitted < r.retained.first || !own[row.session] && !overseen[row.cause]
	})
	return b, nil
}

// eachBlock visits the visible blocks, each node's newest first.
func (r *reader) eachBlock(visit func(*block)) error {
	if r.newest != nil {
		for _, b := range r.newest {
			visit(b)
		}
		return nil
	}
	r.includePeers()
	for i := range slices.Backward(r.segments) {
		b, err := r.visibleBlock(i)
		if err != nil {
			return err
		}
		visit(b)
	}
	return nil
}

// sortedBlock is visibleBlock with rows by submit time, and then as they were recorded.
func (r *reader) sortedBlock(segment int) (*block, error) {
	d := decodedBlock{segment: segment}
	if i := slices.IndexFunc(r.decoded, func(d decodedBlock) bool { return d.segment == segment }); i >= 0 {
		d = r.decoded[i]
		r.decoded = slices.Delete(r.decoded, i, i+1)
	} else {
		if len(r.decoded) < maxDecodedBlocks && !r.charge(decodedBlockBytes) {
			return nil, r.interruption()
		}
		var err error
		if d.block, err = r.visibleBlock(segment); err != nil {
			return nil, err
		}
		slices.SortFunc(d.block.rows, func(a, b row) int {
			if a.submitted != b.submitted {
				return cmp.Compare(a.submitted, b.submitted)
			}
			return cmp.Compare(a.position, b.position)
		})
		r.decoded = slices.Delete(r.decoded, 0, max(0, len(r.decoded)+1-maxDecodedBlocks))
	}
	r.decoded = append(r.decoded, d)
	return d.block, nil
}
