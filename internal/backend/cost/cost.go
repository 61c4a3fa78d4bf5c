// Package cost counts what the proxy itself sends to the backend.
package cost

import (
	"sync/atomic"
	"time"
)

// Kind is why the proxy sent a request.
type Kind uint8

// The kinds. Nodes exchange Totals, so a new kind goes last.
const (
	Login   Kind = iota // of the monitor, with its set-up
	Probe               // for freshness
	Catalog             // any other query of the monitor's
	Session             // a probe in a client's session, or the restoring of its @@ROWCOUNT
	Prepare             // the handle that a hit's client asked for
	Audit
	Stream  // a query beside the change stream
	Refresh // a query that was run to renew its entry
	kinds
)

func (k Kind) String() string {
	return [kinds]string{"login", "probe", "catalog", "session", "prepare", "audit", "stream", "refresh"}[k]
}

// Total counts requests, and the time from sending each to the end of its reply. That includes
// the network's time, as does the time that a hit is said to save.
type Total struct {
	Requests int64
	Elapsed  time.Duration
}

// Totals are by Kind.
type Totals [kinds]Total

// Sum adds up all kinds.
func (t Totals) Sum() (sum Total) {
	for _, total := range t {
		sum.Requests += total.Requests
		sum.Elapsed += total.Elapsed
	}
	return sum
}

// A Meter is safe for concurrent use.
type Meter struct {
	requests, elapsed [kinds]atomic.Int64
}

// Add counts a request that was sent at the given time, and has just ended.
func (m *Meter) Add(kind Kind, sent time.Time) {
	m.requests[kind].Add(1)
	m.elapsed[kind].Add(int64(time.Since(sent)))
}

// Totals returns all that was added.
func (m *Meter) Totals() (totals Totals) {
	for kind := range totals {
		totals[kind] = Total{m.requests[kind].Load(), time.Duration(m.elapsed[kind].Load())}
	}
	return totals
}
