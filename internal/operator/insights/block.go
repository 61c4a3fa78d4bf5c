package insights

import (
	"slices"

	"github.com/google/uuid"
)

// block is a decoded segment.
type block struct {
	origin     origin
	statements []description
	sessions   []sessionState // a session appears again whenever it has changed
	causes     []cause
	rows       []row
	span       span
}

// decodeBlock reads as much of a segment as is intact.
func decodeBlock(data []byte) *block {
	b := &block{span: noSpan}
	if checkHeader(data) != nil {
		return b
	}
	defer b.backdateIdentities()
	b.rows = make([]row, 0, min(maxSegmentRows, len(data)/8))
	for payload := range frames(data[headerSize:]) {
		c := codec{data: payload, reading: true, format1: data[len(magic)] == 1}
		for len(c.data) > 0 {
			if !b.decodeRecord(&c) {
				return b
			}
		}
	}
	return b
}

// backdateIdentities gives a session's earlier states the login and SPID that were learned after its first requests.
func (b *block) backdateIdentities() {
	latest := map[uuid.UUID]*sessionState{}
	for i := range slices.Backward(b.sessions) {
		s := &b.sessions[i]
		if later := latest[s.id]; later != nil {
			s.Login, s.sid, s.BackendSPID = later.Login, later.sid, later.BackendSPID
		} else {
			latest[s.id] = s
		}
	}
}

func (b *block) decodeRecord(c *codec) bool {
	tag := c.data[0]
	c.data = c.data[1:]
	switch tag {
	case tagOrigin:
		b.origin.code(c)
	case tagStatement:
		var d description
		d.code(c)
		b.statements = append(b.statements, d)
	case tagCause:
		var k cause
		k.code(c)
		b.causes = append(b.causes, k)
	case tagSession:
		var s sessionState
		if s.code(c); !c.broken {
			b.sessions = append(b.sessions, s)
			b.span.include(s.lastSeen())
		}
	case tagRequest:
		return b.decodeRow(c)
	default:
		return false
	}
	return !c.broken
}

func (b *block) decodeRow(c *codec) bool {
	var previous int64
	if n := len(b.rows); n > 0 {
		previous = b.rows[n-1].submitted
	}
	r := row{position: int32(len(b.rows))}
	r.code(c, previous)
	if c.broken || int(r.statement) >= len(b.statements) || int(r.session) >= len(b.sessions) || int(r.cause) >= len(b.causes) {
		return false
	}
	b.rows = append(b.rows, r)
	b.span.include(r.submitted)
	return true
}
