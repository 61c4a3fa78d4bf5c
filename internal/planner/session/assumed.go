package session

import (
	"slices"

	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const maxAssumptions = 32

// An Assumption says that a query was taken for harmless because of what its names led to some time
// ago. A table may have become a view that changes the session since, so the next probe must check it.
type Assumption struct {
	Scope   *scope.Scope
	Objects *scope.State
}

func (s *State) assume(a Assumption) {
	at := slices.IndexFunc(s.assumed, func(other Assumption) bool { return other.Scope == a.Scope })
	switch {
	case at >= 0 && s.assumed[at].Objects.Stable == a.Objects.Stable:
		s.assumed[at] = a
	case at < 0 && len(s.assumed) < maxAssumptions:
		s.assumed = append(s.assumed, a)
	default:
		s.DoubtAssumptions()
	}
}

// Assumptions returns those that no probe has checked.
func (s *State) Assumptions() []Assumption { return s.assumed }

// ConfirmAssumptions notes that their objects have not changed.
func (s *State) ConfirmAssumptions() { s.assumed = nil }

// DoubtAssumptions notes that their queries may have done anything that a function can.
func (s *State) DoubtAssumptions() {
	s.Ran(Outcome{Effect: &tsql.Effect{}, Failed: s.lastFailed, MayRunCode: true, MayWrite: true, Unannounced: true})
}
