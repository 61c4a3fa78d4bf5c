package planner

import (
	"errors"
	"time"

	"github.com/tdscache/tdscache/internal/planner/session"
)

var errMidnight = errors.New("the backend's date is turning")

// backendDate is today, by the backend's clock as one session sees it.
type backendDate struct {
	local, utc string
	facts      *session.Facts // the settings that it was read under
	read       time.Time      // by our clock, just before asking
	remaining  time.Duration  // from then until either date turns
	// atMidnight says that a date had only just turned, so that the clock may still equal it.
	atMidnight bool
}

// holds reports whether neither date can have turned. The margin allows for the two clocks' drift.
func (d backendDate) holds(now time.Time) bool {
	return now.Sub(d.read) < d.remaining-d.remaining/100
}

func (p *Planner) now() time.Time { return laterOf(p.options.Now()) }

// readDate asks in the user's session, which on Babelfish has a time zone of its own.
func (pl *planning) readDate() error {
	date, now := &pl.client.date, pl.planner.now()
	fresh := now.Sub(date.read) < pl.bound || !date.read.Before(pl.request.started)
	if date.facts != pl.facts || !fresh || date.atMidnight || !date.holds(now) {
		local, utc, err := pl.session.Clock(pl.ctx)
		if err != nil {
			return err
		}
		*date = backendDate{local.Format(time.DateOnly), utc.Format(time.DateOnly), pl.facts, now, min(untilMidnight(local), untilMidnight(utc)), isMidnight(local) || isMidnight(utc)}
		if !date.holds(pl.planner.now()) || date.atMidnight && (pl.context.LocalDate || pl.context.UTCDate) {
			return errMidnight
		}
	}
	pl.date = *date
	return nil
}

const day = 24 * time.Hour

// untilMidnight allows for the fraction of a second that the reading lacks.
func untilMidnight(t time.Time) time.Duration { return t.Truncate(day).Add(day).Sub(t) - time.Second }

func isMidnight(t time.Time) bool { return t.Truncate(day).Equal(t) }
