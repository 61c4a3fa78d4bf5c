package planner

import (
	"slices"
	"sync"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/storage/budget"
)

// capture is a fill's copy of the reply.
type capture struct {
	reply  []byte
	buffer *[]byte      // borrowed from captures from the first packet until giveBack
	memory budget.Claim // for reply's capacity
}

// NoMemory is the verdict on a result that the budget has no room to capture or to send.
var NoMemory = eligibility.Verdict{Rule: eligibility.CacheFull, Detail: "too many large replies are under way"}

// captures spares a fill the growing of its buffer, which would take three times the reply's size.
var captures = sync.Pool{New: func() any { return new([]byte) }}

const keptCaptureBytes = 1 << 20

// Start notes that the request is about to be sent.
func (f *Fill) Start() {
	f.memory, f.started = f.planner.options.Memory.Claim(), f.planner.options.Now()
}

// Capture adds a packet's payload, after which the reply has so many rows. It reports whether the fill goes on.
func (f *Fill) Capture(payload []byte, rows int64) bool {
	if f.refusal != nil {
		return false
	}
	policy, size := &f.plan.terms.Policy, len(f.reply)+len(payload)
	if f.estimate != nil { // Its limits are no tighter, and Ended still applies the fill's own.
		policy = &f.estimate.plan.terms.Policy
	}
	if verdict := policy.Size(rows, int64(size)); !verdict.Cacheable() {
		f.Refuse(verdict)
		return false
	}
	if f.buffer == nil {
		f.buffer = captures.Get().(*[]byte)
		if f.memory.Grow(int64(cap(*f.buffer))) {
			f.reply = *f.buffer
		} else {
			*f.buffer = nil
		}
	}
	if size > cap(f.reply) {
		// append grows by a quarter, and would leave five times a large reply's size as garbage.
		room := max(size, 2*cap(f.reply))
		if limit := policy.MaxResultBytes; limit > 0 && int64(room) > limit/2 {
			room = int(limit)
		}
		if !f.memory.Grow(int64(room - cap(f.reply))) {
			f.Refuse(NoMemory)
			return false
		}
		f.reply = append(make([]byte, 0, room), f.reply...)
	}
	f.reply = append(f.reply, payload...)
	return true
}

// Captured returns the reply so far, or nil after a refusal. It is valid until Cut or the fill's end.
func (f *Fill) Captured() []byte { return f.reply }

// Cut takes a token that belongs to this session alone out of the reply.
func (f *Fill) Cut(from, to int) { f.reply = slices.Delete(f.reply, from, to) }

// giveBack drops the copy, and frees its share of the budget. A second call does nothing.
func (f *Fill) giveBack() {
	if f.buffer == nil {
		return
	}
	f.memory.Release()
	if cap(f.reply) > cap(*f.buffer) && cap(f.reply) <= keptCaptureBytes {
		*f.buffer = f.reply[:0]
	}
	captures.Put(f.buffer)
	f.reply, f.buffer = nil, nil
}
