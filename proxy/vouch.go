package proxy

import (
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/invalidation"
)

// voucher holds the definitions by which a request was judged.
type voucher struct {
	database    *database
	scope       *scope.Scope
	state       *scope.State
	resolved    invalidation.Moment // when its names last meant these objects
	unqualified bool
}

func (l *lookup) voucher() voucher {
	return voucher{l.database, l.access.Scope, l.state, l.access.AsOf, l.query.Unqualified}
}

// difference says why the request may have run other code than was judged, if so.
func (v voucher) difference(after *invalidation.Reading) (string, error) {
	switch state, err := v.scope.At(after); {
	case err != nil:
		return "", err
	case state.Fingerprint != v.state.Fingerprint:
		return "a definition or a policy", nil
	case state.Namesakes && v.unqualified && !after.Covers(v.resolved):
		return "a name without a schema may have meant another object", nil
	}
	return "", nil
}

// vouch lets the latest definitions say whether a call may write. Under a
// staleness bound, older ones may already have said otherwise.
func (j *job) vouch(l *lookup) {
	if !j.mayWrite && j.vouched.state == nil {
		return
	}
	if j.mayWrite, j.vouched = !l.state.Rules.ReadOnly(), (voucher{}); !j.mayWrite {
		j.vouched = l.voucher()
	}
}

// lapsed reports that a procedure may have been altered or shadowed before it ran, and so may have written after all.
func (v voucher) lapsed() bool {
	if v.state == nil {
		return false
	}
	after, err := v.database.Tracker.Probe()
	if err != nil {
		return true
	}
	what, err := v.difference(after)
	return err != nil || what != ""
}
