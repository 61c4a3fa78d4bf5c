package insights

import (
	"sync"
	"sync/atomic"
	"unsafe"
)

// maxBacklog bounds the memory of requests that wait for the collector: over 4 s at 70,000 a second.
const maxBacklog = 40 << 20

// A chunk holds requests of one session. Chunks are pooled, so an idle session holds none.
type chunk struct {
	requests [16]Request
	used     int
	next     *chunk
}

const chunkBytes = int64(unsafe.Sizeof(chunk{}))

// inbox is all that sessions share with each other and with the collector. It has no lock.
type inbox struct {
	queued  atomic.Pointer[Session] // a stack of the sessions that have news
	backlog atomic.Int64            // bytes of chunks, and of statements not yet described
	dropped atomic.Int64
	chunks  sync.Pool
}

func (in *inbox) push(s *Session) {
	for {
		s.nextQueued = in.queued.Load()
		if in.queued.CompareAndSwap(s.nextQueued, s) {
			return
		}
	}
}

// reserve refuses only once the backlog is full, so one statement of any size gets through.
func (in *inbox) reserve(bytes int64) bool {
	if in.backlog.Load() >= maxBacklog {
		return false
	}
	in.backlog.Add(bytes)
	return true
}

func (in *inbox) newChunk() *chunk {
	if !in.reserve(chunkBytes) {
		return nil
	}
	if c, ok := in.chunks.Get().(*chunk); ok {
		return c
	}
	return new(chunk)
}

func (in *inbox) recycle(c *chunk) {
	*c = chunk{}
	in.chunks.Put(c)
	in.backlog.Add(-chunkBytes)
}

// admit counts a statement's text in the backlog, once, since the first request for it may be all
// that keeps megabytes alive. It is only called for a request that is then sure to be queued.
func (in *inbox) admit(s *Statement) bool {
	if s.admitted.Load() {
		return true
	}
	if !in.reserve(s.size) {
		return false
	}
	if s.admitted.Swap(true) {
		in.backlog.Add(-s.size) // another session got there first
	}
	return true
}

// release undoes admit. Only the collector calls it.
func (in *inbox) release(s *Statement) {
	if !s.released {
		s.released = true
		in.backlog.Add(-s.size)
	}
}
