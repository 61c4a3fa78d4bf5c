// Package resultcache stores opaque replies by key, and lets many callers that
// miss on one key wait for a single fill. It never judges freshness: an entry
// carries the stamp it was stored under, and the caller compares it.
package resultcache

import (
	"sync/atomic"
	"time"
)

// Key names one reply.
type Key [32]byte

// Entry is one stored reply. Its fields must not change once it is published.
type Entry struct {
	Reply    []byte
	Stamp    [64]byte // the state of the backend that Reply was read from
	Database string
	Command  string // the query, for people to read
	Login    string // who ran it
	Tables   []string
	Rows     int64
	Cost     time.Duration // how long the backend took
	Filled   time.Time

	hits      atomic.Int64
	lastUsed  atomic.Int64 // Unix seconds: coarse, so that most hits need not write it
	confirmed atomic.Int64
}

// entryOverhead is the heap that an entry takes beside its reply: the struct,
// the key and the memory tier's node.
const entryOverhead = 352

// Size is about the memory that the entry takes. With Options.Reserve, it counts against the limit.
func (e *Entry) Size() int64 { return int64(cap(e.Reply)+len(e.Command)) + entryOverhead }

// Hit counts one use of the entry, which puts off its idle expiry.
func (e *Entry) Hit(now time.Time) {
	e.hits.Add(1)
	if second := now.Unix(); e.lastUsed.Load() != second {
		e.lastUsed.Store(second)
	}
}

// Hits is the number of uses on this node.
func (e *Entry) Hits() int64 { return e.hits.Load() }

// LastUsed is the time of the last hit, or of the fill, to the second.
func (e *Entry) LastUsed() time.Time { return time.Unix(e.lastUsed.Load(), 0) }

// Confirm records that the stamp was current at a moment on the caller's own
// clock. The latest moment is kept, and only in this process.
func (e *Entry) Confirm(moment int64) {
	for {
		known := e.confirmed.Load()
		if moment <= known || e.confirmed.CompareAndSwap(known, moment) {
			return
		}
	}
}

// Confirmed is the latest moment given to Confirm, or zero.
func (e *Entry) Confirmed() int64 { return e.confirmed.Load() }
