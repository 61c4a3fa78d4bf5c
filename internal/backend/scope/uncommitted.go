package scope

import (
	"context"
	"fmt"

	"github.com/tdscache/tdscache/invalidation"
)

// Uncommitted returns the versions of a state's tables for a query that reads uncommitted rows,
// as they are after the reading. The log and the other sources move only at a commit, so the
// tables' counters are added, which move with each statement and stay moved after a rollback.
func (s *Scope) Uncommitted(state *State, _ *invalidation.Reading) (invalidation.Versions, error) {
	ctx, cancel := context.WithTimeout(s.database.ctx, patience)
	defer cancel()
	counters, err := monitored{s.database.catalog, newSightings()}.Versions(ctx, invalidation.Counters, state.Tables)
	if err != nil {
		return invalidation.Versions{}, err
	}
	versions := state.Versions
	for _, table := range state.Tables {
		counter, covered := counters[table.ID]
		if !covered {
			return invalidation.Versions{}, fmt.Errorf("%w: nothing shows uncommitted writes to %s.%s", invalidation.ErrNoSource, table.Schema, table.Name)
		}
		// An open write must end the hits, even one that the counters have not counted yet.
		counter.Token = fmt.Sprint(counter.Token, " ", counter.Busy)
		versions = versions.With(counter)
	}
	return versions, nil
}

// StayedUnwritten reports that no write, committed or not, has touched the state's tables between
// the call of Uncommitted that gave before and the reading. Only then did a query that ran in
// between read no row that may be rolled back.
func (s *Scope) StayedUnwritten(state *State, before invalidation.Versions, r *invalidation.Reading) (bool, error) {
	after, err := s.Uncommitted(state, r)
	if err != nil {
		return false, err
	}
	return !after.Busy && after.Stamp(state.Fingerprint, 0, 0) == before.Stamp(state.Fingerprint, 0, 0), nil
}
