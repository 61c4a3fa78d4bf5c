package insights

import (
	"slices"
	"time"
)

// segmentLog is the list of segments, oldest first.
type segmentLog struct {
	segments   []*segment
	open       *encoder // appends to the last segment; nil if that is sealed
	spare      []byte   // for the next segment, so that steady hits leave no garbage
	lastNumber int64
	node       string
	maxBytes   int64
}

func newSegmentLog(stored []*segment, node string, maxBytes int64) segmentLog {
	l := segmentLog{segments: stored, node: node, maxBytes: maxBytes}
	if len(stored) > 0 {
		l.lastNumber = stored[len(stored)-1].number
	}
	return l
}

// encoder returns the encoder of a segment that has room for another request.
func (l *segmentLog) encoder(now time.Time) *encoder {
	e := l.open
	if e != nil {
		if e.rows < maxSegmentRows && int64(len(e.codec.data)) < min(maxSegmentBytes, l.maxBytes/8) {
			return e
		}
		l.seal()
	}
	l.lastNumber++
	l.open, l.spare = newEncoder(l.lastNumber, l.node, now, e, l.spare), nil
	l.segments = append(l.segments, l.open.segment)
	return l.open
}

func (l *segmentLog) seal() {
	if l.open != nil {
		l.open.seal()
		l.open = nil
	}
}

func (l *segmentLog) sealIfOld(now time.Time) {
	if l.open != nil && now.Sub(l.open.opened) >= maxSegmentAge {
		l.seal()
	}
}

func (l *segmentLog) publish() {
	if l.open != nil {
		l.open.publish()
	}
}

// bytes returns the size of all segments, and of those that are held in memory.
func (l *segmentLog) bytes() (all, held int64) {
	for _, s := range l.segments {
		all += s.size
		held += int64(len(s.data))
	}
	return all, held
}

// expire removes the sealed segments that end before the horizon, and the oldest beyond the size limit.
// It returns those of them that have a file.
func (l *segmentLog) expire(horizon int64) (removed []*segment) {
	size, _ := l.bytes()
	l.segments = slices.DeleteFunc(l.segments, func(s *segment) bool {
		if !s.sealed || s.span.last >= horizon && size <= l.maxBytes {
			return false
		}
		size -= s.size
		if s.data == nil || s.savedBytes > 0 {
			removed = append(removed, s)
		}
		return true
	})
	return removed
}

// unload lets go of the data of a segment that is sealed and saved.
func (l *segmentLog) unload(s *segment) {
	if !s.lent {
		l.spare = s.data[:0]
	}
	s.data = nil
}

// abandon cuts a segment that cannot be written back to what is on disk, and returns the rows lost.
func (l *segmentLog) abandon(s *segment) int {
	if l.open != nil && l.open.segment == s {
		l.open = nil
	}
	s.data, s.size, s.sealed = nil, int64(s.savedBytes), true
	if s.savedBytes == 0 {
		l.segments = slices.DeleteFunc(l.segments, func(other *segment) bool { return other == s })
	}
	return s.rows - s.savedRows
}
