package insights

import (
	"encoding/binary"
	"math"
)

// origin says where a segment was written.
type origin struct {
	id   [12]byte // random; with a request's position it makes the distributed_statement_id
	node string
}

func (o *origin) code(c *codec) {
	c.fixed(o.id[:])
	c.text(&o.node)
}

// description is what is stored of a statement.
type description struct {
	command string
	hash    string
	kind    string
	label   string
}

func (d *description) code(c *codec) {
	c.text(&d.command)
	c.text(&d.hash)
	c.text(&d.kind)
	c.text(&d.label)
}

func (s *sessionState) code(c *codec) {
	c.fixed(s.id[:])
	for _, v := range [...]*string{&s.Login, &s.sid, &s.Program, &s.Host, &s.ClientAddress, &s.Database} {
		c.text(v)
	}
	number(c, &s.BackendSPID)
	number(c, &s.started)
	number(c, &s.ended)
	below(c, &s.status, statusCount)
	if c.flag(&s.hasSettings); s.hasSettings {
		s.settings.code(c)
	}
}

func (s *Settings) code(c *codec) {
	c.text(&s.Language)
	c.text(&s.DateFormat)
	for _, v := range [...]*int{&s.DateFirst, &s.TextSize, &s.LockTimeout, &s.IsolationLevel} {
		number(c, v)
	}
	for _, v := range [...]*bool{
		&s.QuotedIdentifier, &s.ArithAbort, &s.ANSINullDefault, &s.ANSIWarnings, &s.ANSIPadding, &s.ANSINulls, &s.ConcatNullIsNull,
	} {
		c.flag(v)
	}
}

// cause is how a request ended and why: the fields that many requests have in common.
type cause struct {
	database     string
	rule         string // by name, since a rule's number may change between releases
	detail       string
	tables       string
	policy       string
	errorNumber  int32
	status       Status
	outcome      Outcome
	observed     Observation
	databaseWide bool
	refresh      bool
}

func (k *cause) code(c *codec) {
	c.text(&k.database)
	c.text(&k.rule)
	c.text(&k.detail)
	c.text(&k.tables)
	number(c, &k.errorNumber)
	below(c, &k.status, statusCount)
	below(c, &k.outcome, outcomeCount)
	below(c, &k.observed, observationCount)
	c.flag(&k.databaseWide)
	if !c.format1 {
		c.text(&k.policy)
		c.flag(&k.refresh)
	}
}

// row is a stored request. Times are in microseconds.
type row struct {
	submitted, elapsed, saved, rowCount int64
	age                                 int64 // in milliseconds, or noAge
	statement, session, cause           int32 // positions in the segment
	position                            int32 // not stored: the row's own
}

// noAge is the age of a request that did not hit, or that was stored before ages were.
const noAge = -1

// code stores the submit time as its distance from that of the row before.
func (r *row) code(c *codec, previous int64) {
	distance := r.submitted - previous
	number(c, &distance)
	r.submitted = previous + distance
	number(c, &r.elapsed)
	number(c, &r.saved)
	number(c, &r.rowCount)
	below(c, &r.statement, math.MaxInt32)
	below(c, &r.session, math.MaxInt32)
	below(c, &r.cause, math.MaxInt32)
	if c.format1 {
		r.age = noAge
	} else {
		number(c, &r.age)
	}
}

// span is a closed range of Unix microseconds.
type span struct{ first, last int64 }

var noSpan = span{math.MaxInt64, math.MinInt64}

func (s *span) include(t int64) { s.first, s.last = min(s.first, t), max(s.last, t) }

func (s span) overlaps(o span) bool { return max(s.first, o.first) <= min(s.last, o.last) }

func (s span) appendFrame(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, frameOverhead)...)
	dst = append(dst, tagSpan)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(s.first))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(s.last))
	finishFrame(dst[start:])
	return dst
}

func readSpanFrame(frame []byte) (span, bool) {
	for p := range frames(frame) {
		if len(p) == spanFrameSize-frameOverhead && p[0] == tagSpan {
			return span{int64(binary.LittleEndian.Uint64(p[1:])), int64(binary.LittleEndian.Uint64(p[9:]))}, true
		}
	}
	return span{}, false
}

// lastSeen is the latest time in the record.
func (s *sessionState) lastSeen() int64 { return max(s.started, s.ended) }
