// Package socket takes the scheduler's bookkeeping out of a TCP connection's reads and writes.
//
// Go treats every system call as one that may block: it hands the processor to
// another thread if the call is slow, as a send is that wakes its receiver. A
// socket's calls never block, and on a hit those hand-overs cost more than the cache does.
package socket
