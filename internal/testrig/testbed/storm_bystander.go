package testbed

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// asideTable is written in a storm, and never read.
const asideTable = "storm_aside"

// bystander writes a table that no reader reads, around the proxies. Half of the
// time it leaves a write open, so that its records are the last in the log.
func (s *tempest) bystander(random *rand.Rand) error {
	c, err := s.beds[0].TryConnect(s.t)
	if err != nil {
		return err
	}
	defer c.Close()
	const write = "UPDATE dbo." + asideTable + " SET n = n + 1"
	for open := false; ; {
		select {
		case <-s.ctx.Done():
			return nil
		case <-s.asidePace:
		}
		batch := write
		switch choice := random.IntN(4); {
		case open && choice == 0:
			batch, open = "ROLLBACK TRAN", false
		case open && choice == 1:
			batch, open = "COMMIT TRAN", false
		case !open && choice < 2 && s.mayStayOpen():
			batch, open = "BEGIN TRAN; "+write, true
		}
		if err := c.Run(batch).Err; err != nil {
			return fmt.Errorf("writing %s: %w", asideTable, err)
		}
		s.asideWrites.Add(1)
		// The readers set the pace, and they may be waiting for a writer that waits for this transaction.
		if open {
			time.AfterFunc(5*lag, func() { nudge(s.asidePace) })
		}
	}
}

// mayStayOpen is false on the embedded warehouse, where one open write holds up all others.
func (s *tempest) mayStayOpen() bool { return s.beds[0].Warehouse == nil }

// nudge gives a turn to a writer that is not already due one.
func nudge(pace chan<- struct{}) {
	select {
	case pace <- struct{}{}:
	default:
	}
}
