package scope

import (
	"context"
	"errors"
	"fmt"

	"github.com/tdscache/tdscache/invalidation"
)

// Uncommitted returns the versions of a state's tables for a query that reads uncommitted rows,
// as they are after the reading. The log and the other sources move only at a commit, so the
// tables' counters are added, which move with each statement and stay moved after a rollback.
func (s *Scope) Uncommitted(state *State, r *invalidation.Reading) (invalidation.Versions, error) {
	if len(state.Tables) == 0 {
		return state.Versions, nil
	}
	counters, err := s.counterReads.After(int64(r.Started)).Wait()
	if err != nil {
		return invalidation.Versions{}, err
	}
	versions := state.Versions
	for _, table := range state.Tables {
		answer, answered := counters[table.ID]
		if !answered {
			return invalidation.Versions{}, errRedefined
		}
		if answer.refusal != "" {
			return invalidation.Versions{}, fmt.Errorf("%w: nothing shows uncommitted writes to %s.%s: %s",
				invalidation.ErrNoSource, table.Schema, table.Name, answer.refusal)
		}
		// An open write must end the hits, even one that the counters have not counted yet.
		answer.version.Token += fmt.Sprint(" ", answer.version.Busy)
		versions = versions.With(answer.version)
	}
	return versions, nil
}

var errRedefined = errors.New("the objects changed while their tables' counters were read")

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

func (s *Scope) readCounters(ctx context.Context) (map[int64]sourced, error) {
	d, state := s.database, s.state.Load()
	if state == nil || len(state.Tables) == 0 {
		return nil, errRedefined
	}
	if reason, dropped := (*d.distrusted.Load())[invalidation.Counters]; dropped {
		return forAll(state.Tables, sourced{refusal: droppedBecause(invalidation.Counters, reason)}), nil
	}
	return (&versionReads{Database: d}).readCounters(ctx, d.Tracker.Latest(), state.Tables)
}
