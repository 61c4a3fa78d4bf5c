package catalog

import (
	"context"
	"errors"
)

// Resolve asks what quoted names mean to the monitor login. It returns the database's own name,
// and for each name an id, which is zero if the monitor sees no such object there.
func (d *Database) Resolve(ctx context.Context, names []string) (database string, ids []int64, err error) {
	answer, err := with(ctx, d.facts, func(c *conn) (Answer, error) { return Probe(ctx, c, c.platform, names, true) })
	if err != nil {
		return "", nil, err
	}
	if len(answer.Access) != len(names) {
		return "", nil, errors.New("the monitor's session has IMPLICIT_TRANSACTIONS ON")
	}
	for _, access := range answer.Access {
		ids = append(ids, access.ID)
	}
	return answer.Session.Database, ids, nil
}
