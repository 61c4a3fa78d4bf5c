package insights

import (
	"crypto/rand"
	"slices"
	"time"
)

// A query decodes a segment whole, and history is removed a segment at a time, so segments stay small.
const (
	maxSegmentRows  = 1 << 15
	maxSegmentBytes = 2 << 20
	maxSegmentAge   = time.Hour
)

// segment is a self-contained stretch of history.
type segment struct {
	peer   string // the id of the node that has it, if another does
	number int64
	span   span
	size   int64
	// data is nil once the segment is sealed and saved. It is only ever appended to,
	// so a copy of the slice can be read without the store's lock.
	data   []byte
	rows   int // counted only for a segment that this process wrote
	sealed bool
	lent   bool // a query may be reading data

	savedBytes, savedRows int
}

// slot remembers a statement's or session's position in the open segment, to spare a map lookup.
type slot struct {
	segment  int64
	position int32
}

// encoder appends to the open segment.
type encoder struct {
	*segment
	codec      codec
	opened     time.Time
	frameStart int // 0 between frames
	previous   int64
	statements map[description]int32
	causes     map[cause]int32
	sessions   int32
}

// newEncoder writes into data. It expects as much as the segment before held, if that
// has just filled up: growing to it would leave several times its size as garbage.
func newEncoder(number int64, node string, now time.Time, full *encoder, data []byte) *encoder {
	statements := map[description]int32{}
	if full != nil {
		data, statements = slices.Grow(data, int(full.size+full.size/8)), full.statements
		clear(statements)
	}
	e := &encoder{
		segment:    &segment{number: number, span: noSpan},
		codec:      codec{data: append(append(data, magic...), formatVersion)},
		opened:     now,
		statements: statements,
		causes:     map[cause]int32{},
	}
	o := origin{node: node}
	rand.Read(o.id[:])
	o.code(e.record(tagOrigin))
	return e
}

func (e *encoder) record(tag byte) *codec {
	if e.frameStart == 0 {
		e.frameStart = len(e.codec.data)
		e.codec.data = append(e.codec.data, make([]byte, frameOverhead)...)
	}
	e.codec.data = append(e.codec.data, tag)
	return &e.codec
}

// publish ends the frame, which shows its records to queries and to the writer.
func (e *encoder) publish() {
	if e.frameStart != 0 {
		finishFrame(e.codec.data[e.frameStart:])
		e.frameStart = 0
	}
	e.data, e.size = e.codec.data, int64(len(e.codec.data))
}

func (e *encoder) seal() {
	e.publish()
	e.codec.data = e.span.appendFrame(e.codec.data)
	e.publish()
	e.sealed = true
}

func (e *encoder) statement(s *Statement) int32 {
	if s.slot.segment != e.number {
		d := s.describe()
		position, known := e.statements[*d]
		if !known {
			position = int32(len(e.statements))
			e.statements[*d] = position
			d.code(e.record(tagStatement))
		}
		s.slot = slot{e.number, position}
	}
	return s.slot.position
}

func (e *encoder) session(s *Session, state *sessionState) int32 {
	if s.slot.segment != e.number {
		state.code(e.record(tagSession))
		e.span.include(state.lastSeen())
		s.slot = slot{e.number, e.sessions}
		e.sessions++
	}
	return s.slot.position
}

func (e *encoder) cause(k *cause) int32 {
	position, known := e.causes[*k]
	if !known {
		position = int32(len(e.causes))
		e.causes[*k] = position
		k.code(e.record(tagCause))
	}
	return position
}

func (e *encoder) row(r *row) {
	r.code(e.record(tagRequest), e.previous)
	e.previous = r.submitted
	e.span.include(r.submitted)
	e.rows++
}
