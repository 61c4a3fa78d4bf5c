package tsql

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// A text's tokens and tree take up to 130 times its size, so long texts take turns. They do so in
// lanes by size, where a text waits only behind others of its kind. The lanes are the process's, as its memory is.
const (
	shortText  = 8 << 10 // never waits
	mediumText = 128 << 10
	longText   = 2 << 20
)

var (
	mediumLane = lane{semaphore.NewWeighted(2 * mediumText), 2 * mediumText}
	longLane   = lane{semaphore.NewWeighted(longText), longText}
)

// lane admits texts up to a total size. One that is larger still runs alone.
type lane struct {
	bytes *semaphore.Weighted
	size  int64
}

// InTurn runs work, which parses a client's text of that size, once there is memory for it. work must
// drop the tree before it returns, and must neither wait for I/O nor call InTurn.
func InTurn(size int, work func()) {
	if size > shortText {
		l := longLane
		if size <= mediumText {
			l = mediumLane
		}
		share := min(int64(size), l.size)
		_ = l.bytes.Acquire(context.Background(), share) // Only a context that ends makes it fail.
		defer l.bytes.Release(share)
	}
	work()
}
