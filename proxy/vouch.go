package proxy

import "github.com/tdscache/tdscache/internal/scope"

// voucher holds the definitions by which a request's procedures were found to write nothing.
type voucher struct {
	database *database
	scope    *scope.Scope
	state    *scope.State
}

// vouch lets the latest definitions say whether a call may write. Under a
// staleness bound, older ones may already have said otherwise.
func (j *job) vouch(l *lookup) {
	if !j.mayWrite && j.vouched.state == nil {
		return
	}
	if j.mayWrite, j.vouched = !l.state.Rules.ReadOnly(), (voucher{}); !j.mayWrite {
		j.vouched = voucher{l.database, l.access.Scope, l.state}
	}
}

// lapsed reports that a procedure may have been altered before it ran, and so may have written after all.
func (v voucher) lapsed() bool {
	if v.state == nil {
		return false
	}
	after, err := v.database.Tracker.Probe()
	if err != nil {
		return true
	}
	state, err := v.scope.At(after)
	return err != nil || state.Fingerprint != v.state.Fingerprint
}
