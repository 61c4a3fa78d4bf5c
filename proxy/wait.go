package proxy

import (
	"time"

	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/resultcache"
	"github.com/tdscache/tdscache/tds"
)

const (
	// fillTimeout bounds a request's wait for other sessions' fills, and maxTakeovers the leaders that it outlasts.
	fillTimeout  = 30 * time.Second
	maxTakeovers = 3
	// The pauses between looks at another node's lease grow with the wait.
	shortestLeasePause, longestLeasePause = time.Millisecond, 50 * time.Millisecond
)

// fillWait is a wait for another session of this node to end its fill, or else a pause for another node.
type fillWait struct {
	other *resultcache.Fill
	pause time.Duration
}

// waitFor returns errCancelled if the client cancels meanwhile.
func (ch *channel) waitFor(j *job, wait *fillWait) error {
	if wait.pause > 0 {
		return ch.await(nil, time.After(wait.pause))
	}
	j.takeovers++
	if wait.other == nil { // That fill has just ended.
		return nil
	}
	err := ch.await(wait.other.Done(), time.After(fillTimeout-j.waited()))
	// Only a leader that gave up is worth replacing. After any other end, the waiters run the query side by side.
	if !isAbandoned(wait.other) {
		j.takeovers = maxTakeovers + 1
	}
	return err
}

// waited is the time since the job first had to wait, by the system's clock.
func (j *job) waited() time.Duration {
	if j.waitingSince.IsZero() {
		j.waitingSince = time.Now()
	}
	return time.Since(j.waitingSince)
}

func isAbandoned(f *resultcache.Fill) bool {
	select {
	case <-f.Done():
		return f.Abandoned()
	default:
		return false
	}
}

// claimFill makes the job's fill the only one in the fleet, or returns a pause while another node
// runs the query. If the job has no fill afterwards, it must be decided again.
func (ch *channel) claimFill(j *job) *fillWait {
	// During a pause, another MARS stream may have changed the settings that the key was made from, or taken locks.
	disturbed := !j.waitingSince.IsZero() && (ch.disturbances != j.disturbances || ch.forwarded > 0 && j.MayWait)
	claim := fleet.Stored
	if !disturbed {
		claim = j.fill.Claim()
	}
	switch {
	case claim == fleet.Stored:
		j.abandonFill()
		j.takeovers = maxTakeovers + 1
	case claim == fleet.Taken && j.waited() < fillTimeout:
		return &fillWait{pause: min(max(j.waited()/8, shortestLeasePause), longestLeasePause)}
	}
	return nil
}

func (j *job) abandonFill() {
	if j.fill != nil {
		j.fill.Abandon()
		j.fill = nil
	}
}

type incoming struct {
	packet tds.Packet
	err    error
}

// watchClient reads the client's next packet in another goroutine, so that a wait can notice a cancel.
func (ch *channel) watchClient() chan incoming {
	if ch.watch == nil {
		watch := make(chan incoming, 1)
		ch.watch = watch
		go func() {
			packet, err := ch.client.Next()
			watch <- incoming{packet, err}
		}()
	}
	return ch.watch
}

// await waits for done or the limit while it listens to the client. It returns
// errCancelled for an attention, which the caller must then acknowledge.
func (ch *channel) await(done <-chan struct{}, limit <-chan time.Time) error {
	for listening := ch.watchClient(); ; listening = nil {
		select {
		case <-done:
			return nil
		case <-limit:
			return nil
		case in := <-listening:
			if in.err == nil && in.packet.Type() == tds.PacketAttention {
				ch.watch = nil
				return errCancelled
			}
			ch.watch <- in // A request that came early, or an error, stays for nextPacket.
			if in.err != nil {
				return in.err
			}
		}
	}
}
