package catalog

import (
	"context"
	"time"
)

// Clock asks a session for its GETDATE() and GETUTCDATE(). Both are wall-clock readings, labelled UTC.
func Clock(ctx context.Context, q Querier) (local, utc time.Time, err error) {
	r := ask(ctx, q, clockSQL).one()
	read := func() time.Time {
		t, err := time.Parse(time.DateTime, r.text())
		if err != nil {
			r.fail("a value is not a time")
		}
		return t
	}
	return read(), read(), r.end()
}
