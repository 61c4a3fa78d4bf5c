package planner

import (
	"crypto/sha256"

	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/resultcache"
)

// key hashes parts of fixed length, each a digest of length-prefixed parts, and then those that only some queries have.
func (plan *Plan) key(state *session.State) resultcache.Key {
	var buffer [288]byte
	normal, text := plan.query.Normal(), plan.call.Text
	parts := append(append(append(buffer[:0], plan.facts.Settings[:]...), plan.access.Objects[:]...), normal[:]...)
	parts = append(append(parts, plan.call.Values[:]...), text.Declared[:]...)
	if plan.needs.PerPrincipal || plan.facts.Impersonated || plan.traits.HiddenRowFilters {
		parts = append(append(parts, 'p'), plan.facts.Principal[:]...)
	}
	if plan.needs.LocalDate {
		parts = append(append(parts, 'l'), plan.date.local...)
	}
	if plan.needs.UTCDate {
		parts = append(append(parts, 'u'), plan.date.utc...)
	}
	if plan.traits.LayoutMatters || text.Usage().Prints {
		parts = append(append(parts, 'w'), text.Layout[:]...)
	}
	if plan.private {
		parts = append(append(parts, 's'), state.Partition()...)
	}
	return sha256.Sum256(parts)
}
