package proxy

import (
	"io"
	"sync"

	"github.com/tdscache/tdscache/internal/storage/budget"
	"github.com/tdscache/tdscache/tds"
)

// outlet writes a relayed reply to the client. After a write has failed it drops
// the rest, so that the reply is still followed to its end.
type outlet struct {
	client io.Writer
	buffer *[]byte // borrowed for the length of a reply

	mu      sync.Mutex
	queue   [][]byte
	memory  budget.Claim // for queue, and for what is being written of it
	writing bool         // a goroutine is emptying queue
	writer  sync.WaitGroup
	failed  bool // belongs to whoever is writing
}

func (o *outlet) add(packets []byte) {
	if o.buffer == nil {
		o.buffer = sendBuffers.Get().(*[]byte)
		*o.buffer = (*o.buffer)[:0]
	}
	*o.buffer = append(*o.buffer, packets...)
}

// addLeading adds a message's packets as the start of a longer one.
func (o *outlet) addLeading(packets []byte) {
	for packet, rest, err := tds.CutPacket(packets); err == nil; packet, rest, err = tds.CutPacket(rest) {
		packet.SetStatus(packet.Status() &^ tds.StatusEOM)
	}
	o.add(packets)
}

// flush waits for the client, which in turn holds the backend back.
func (o *outlet) flush() {
	o.drain()
	o.write(*o.buffer)
	*o.buffer = (*o.buffer)[:0]
}

// spool does not wait, so that a slow client cannot hold up those who wait for
// its fill. It reports false, and leaves the packets for flush, if there is no memory for them.
func (o *outlet) spool() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.memory.Grow(int64(len(*o.buffer))) {
		return false
	}
	o.queue = append(o.queue, append([]byte(nil), *o.buffer...))
	*o.buffer = (*o.buffer)[:0]
	if !o.writing {
		o.writing = true
		o.writer.Go(o.emptyQueue)
	}
	return true
}

func (o *outlet) emptyQueue() {
	for written := int64(0); ; {
		o.mu.Lock()
		o.memory.Shrink(written)
		queue := o.queue
		o.queue, o.writing = nil, len(queue) > 0
		o.mu.Unlock()
		if len(queue) == 0 {
			return
		}
		written = 0
		for _, packets := range queue {
			o.write(packets)
			written += int64(len(packets))
		}
	}
}

func (o *outlet) drain() { o.writer.Wait() }

func (o *outlet) write(packets []byte) {
	if !o.failed {
		_, err := o.client.Write(packets)
		o.failed = err != nil
	}
}

func (o *outlet) release() {
	sendBuffers.Put(o.buffer)
	o.buffer = nil
}
