package proxy

import (
	"crypto/sha256"
	"fmt"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// confirmAccess makes sure that the user's access and the objects' state are as
// fresh as the reading. The user's session is asked again only if the database has changed.
func (p *prober) confirmAccess(l *lookup) eligibility.Verdict {
	state, now := p.ch.state, p.j.record.Submitted
	access := state.Access(l.query.NameSet, now)
	known := access != nil && l.reading.Covers(access.AsOf)
	var verdict eligibility.Verdict
	if !known {
		if access, verdict = p.resolveNames(l); access == nil {
			state.Confirm(l.query.NameSet, nil)
			return verdict
		}
	}
	var err error
	if l.state, err = access.Scope.At(l.reading); err != nil {
		return p.ch.server.cannotTell(l.database, eligibility.ProbeFailed, err)
	}
	if !known {
		if verdict = p.confirmBeneath(l); !verdict.Cacheable() {
			state.Confirm(l.query.NameSet, nil)
			return verdict
		}
		access.Confirmed = now
		state.Confirm(l.query.NameSet, access)
	}
	access.AsOf = max(access.AsOf, l.reading.Started)
	l.access = access
	return cacheable
}

// resolveNames asks what the query's own names mean to this user, and whether they may be read.
func (p *prober) resolveNames(l *lookup) (*session.Access, eligibility.Verdict) {
	names := l.query.Names()
	answer, err := catalog.Probe(p.ch.server.ctx, p, l.detected.platform, names, false)
	if err == nil && len(answer.Access) != len(names) {
		err = fmt.Errorf("%d answers for %d names", len(answer.Access), len(names))
	}
	if err != nil {
		return nil, eligibility.Verdict{Rule: eligibility.ProbeFailed, Detail: err.Error()}
	}
	access, ids := &session.Access{}, make([]int64, len(names))
	for i, object := range answer.Access {
		// The backend hides what a user has no right to, so an unknown name and a forbidden one look alike.
		if object.ID == 0 || !object.Allowed && (!object.Partial || len(object.DeniedColumns) == 0) {
			return nil, eligibility.Verdict{Rule: eligibility.PermissionNotConfirmed, Detail: names[i]}
		}
		ids[i] = object.ID
		access.DeniedColumns = append(access.DeniedColumns, object.DeniedColumns...)
	}
	access.Scope, access.Objects = l.database.Scope(ids), sha256.Sum256(fmt.Append(nil, ids))
	return access, cacheable
}

// confirmBeneath asks about the objects under a view or a procedure that an ownership chain does not cover.
func (p *prober) confirmBeneath(l *lookup) eligibility.Verdict {
	refs := l.state.CallerChecked
	if len(refs) == 0 {
		return cacheable
	}
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = tsql.QuoteName(ref.Schema) + "." + tsql.QuoteName(ref.Name)
	}
	answer, err := catalog.Probe(p.ch.server.ctx, p, l.detected.platform, names, false)
	if err != nil {
		return eligibility.Verdict{Rule: eligibility.ProbeFailed, Detail: err.Error()}
	}
	for i, ref := range refs {
		if i >= len(answer.Access) || answer.Access[i].ID != ref.ID || !answer.Access[i].Allowed {
			return eligibility.Verdict{Rule: eligibility.PermissionNotConfirmed, Detail: "an object beneath, which has another owner"}
		}
	}
	return cacheable
}
