package proxy

import (
	"errors"
	"time"

	"github.com/tdscache/tdscache/internal/backend/catalog"
)

// backendDate is today, by the backend's clock as one session sees it.
type backendDate struct {
	local, utc string
	read       time.Time // by our clock, just before asking
	remaining  time.Duration
}

// holds reports whether neither date can have turned. The margin allows for the two clocks' drift.
func (d backendDate) holds(now time.Time) bool {
	return now.Sub(d.read) < d.remaining-d.remaining/100
}

// readDate asks in the user's session, which on Babelfish has a time zone of its own.
func (p *prober) readDate(l *lookup) error {
	c := p.ch.connection
	now := c.server.config.Now()
	fresh := now.Sub(c.clock.read) < l.database.caching.MaxStaleness || !c.clock.read.Before(p.j.record.Submitted)
	if c.clockFacts != l.facts || !fresh || !c.clock.holds(now) {
		local, utc, err := catalog.Clock(c.server.ctx, p)
		if err != nil {
			return err
		}
		c.clockFacts = l.facts
		c.clock = backendDate{local.Format(time.DateOnly), utc.Format(time.DateOnly), now, min(untilMidnight(local), untilMidnight(utc))}
		if !c.clock.holds(c.server.config.Now()) {
			return errors.New("the backend's date is about to turn")
		}
	}
	l.date = c.clock
	return nil
}

func untilMidnight(t time.Time) time.Duration {
	const day = 24 * time.Hour
	return t.Truncate(day).Add(day).Sub(t)
}
