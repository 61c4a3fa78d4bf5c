package planner

import (
	"crypto/sha256"
	"fmt"

	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/resultcache"
)

// key hashes parts of fixed length, each a digest of length-prefixed parts, and then those that only some queries have.
func (plan *Plan) key(state *session.State) resultcache.Key {
	var buffer [288]byte
	normal, text := plan.normal(), plan.call.Text
	parts := append(append(append(buffer[:0], plan.facts.Settings[:]...), plan.access.Objects[:]...), normal[:]...)
	parts = append(append(parts, plan.call.Values[:]...), text.Declared[:]...)
	if plan.isPerPrincipal() {
		parts = append(append(parts, 'p'), plan.facts.Principal[:]...)
	}
	if plan.values != nil {
		parts = append(append(parts, 'v'), plan.values.Digest[:]...)
	}
	for _, other := range plan.others {
		parts = fmt.Appendf(parts, "d%q%x", other.database.Name, other.access.Objects)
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
	if plan.traits.LayoutMatters && text.Effect.Label != "" { // Babelfish can be set to refuse hints.
		parts = append(parts, 'h')
	}
	if plan.private {
		parts = append(append(parts, 's'), state.Partition()...)
	}
	return sha256.Sum256(parts)
}

func (plan *Plan) normal() [32]byte { return plan.terms.Policy.Normal(plan.query.Statement) }
