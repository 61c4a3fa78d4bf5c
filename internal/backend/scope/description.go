package scope

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

const (
	// descriptionLife is how long the marks stand in for a description. Then the tables' sizes are read again.
	descriptionLife = time.Minute
	// settleTime is how long rights count as being edited after a change. See Description.Settled.
	settleTime = 2 * time.Second
)

// Description is all of a State that no write to a table's rows changes. It is immutable.
type Description struct {
	Rules         *eligibility.Closure
	Fingerprint   [32]byte
	Namesakes     bool
	CallerChecked []catalog.Ref
	Code          catalog.Code
	Tables        []invalidation.Table
	TableNames    []string // as schema.name
	Names         []string // of every object, as schema.name
	BareNames     []string // the tsql.NameKeys of every object

	// Rights covers the users, the roles and all rights on these objects. It is zero without marks.
	Rights [32]byte

	// Stable is a moment since which no probe has seen these objects, or anyone's rights on them, change.
	Stable invalidation.Moment
	// Settled is later than Stable if that was a change. Most marks show only how things stand, so
	// they miss a right that is granted and withdrawn between two probes. While rights are being
	// edited, equal marks before and after a session's answer therefore do not prove it right.
	Settled invalidation.Moment

	describedAsOf invalidation.Moment // the start of the probe after which it was read
	marks         *catalog.Marks      // nil if there are none to go by
	serverRights  string
	relations     catalog.Relations
}

// ChangedAfter reports whether a change of the objects or of rights has been seen after a moment.
func (desc *Description) ChangedAfter(m invalidation.Moment) bool {
	return desc.marks != nil && desc.Settled > desc.Stable && desc.Stable > m
}

// usesMarks is false without a data token, because rights outside the database then have none either.
func usesMarks(r *invalidation.Reading) bool { return r.Tokens().Data != "" }

func (desc *Description) mayHoldAt(r *invalidation.Reading) bool {
	return desc.marks != nil && usesMarks(r) && desc.serverRights == catalog.ServerRights(r.Tokens()) &&
		desc.describedAsOf.Within(descriptionLife, time.Now())
}

// stillHolds compares the description's marks with the backend's. If no probe has read those
// ahead, it reads them now, together with the versions that the state took last time.
func (state *State) stillHolds(ctx context.Context, r *invalidation.Reading, reads *versionReads) bool {
	if !state.mayHoldAt(r) {
		return false
	}
	var wanted catalog.Wanted
	if reads.ahead == nil && wanted.Add(state.wanted) {
		reads.ahead, _ = reads.catalog.ReadAhead(ctx, wanted) // Describing will meet the same error, and report it.
	}
	return reads.ahead != nil && reads.ahead.Marks.Confirms(state.marks)
}

func (s *Scope) describe(ctx context.Context, r *invalidation.Reading) (*Description, error) {
	d, last := s.database, &Description{}
	if state := s.state.Load(); state != nil {
		last = state.Description
	}
	closure, err := s.readClosure(ctx, r, last)
	if err != nil {
		return nil, err
	}
	desc := &Description{
		Fingerprint: closure.Fingerprint, Namesakes: closure.Namesakes, CallerChecked: closure.CallerChecked, Code: closure.Code, Tables: closure.Tables,
		Names: closure.Names, describedAsOf: r.Started, marks: closure.Marks, serverRights: catalog.ServerRights(r.Tokens()), relations: closure.Relations,
	}
	if desc.marks != nil {
		desc.Rights = sha256.Sum256(fmt.Append(nil, desc.marks.Digest(), desc.serverRights))
	}
	for _, table := range closure.Tables {
		desc.TableNames = append(desc.TableNames, table.Schema+"."+table.Name)
	}
	for _, object := range closure.Objects {
		desc.BareNames = append(desc.BareNames, tsql.NameKeys(object.Name)...)
	}
	if last.Fingerprint == desc.Fingerprint { // This spares parsing the same definitions again.
		desc.Rules = last.Rules.Resized(closure.Objects)
	} else {
		desc.Rules = eligibility.NewClosure(closure.Objects)
	}
	desc.follow(last)
	d.rights.note(desc)
	return desc, nil
}

func (s *Scope) readClosure(ctx context.Context, r *invalidation.Reading, last *Description) (*catalog.Closure, error) {
	d := s.database
	if usesMarks(r) {
		return d.catalog.DescribeWithMarks(ctx, s.ids, last.marks.IDs(), d.options.LargeRows)
	}
	return d.catalog.Describe(ctx, s.ids, d.options.LargeRows)
}

// follow sets Stable and Settled, given the scope's description before.
func (desc *Description) follow(last *Description) {
	if desc.marks.Confirms(last.marks) && desc.serverRights == last.serverRights && desc.Fingerprint == last.Fingerprint {
		desc.Stable, desc.Settled = last.Stable, last.Settled
		return
	}
	desc.Stable = invalidation.Now()
	desc.Settled = desc.Stable
	if last.Stable != 0 {
		desc.Settled += invalidation.Moment(settleTime)
	}
}

// rightsClock knows when the logins, users and roles were last seen to change.
type rightsClock struct {
	since atomic.Int64

	mu   sync.Mutex
	mark string
}

// note is called for each description, since any change of the database's mark causes one. Of two
// calls at once the older may come last. That only counts as one more change.
func (c *rightsClock) note(desc *Description) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if desc.marks == nil {
		c.mark = ""
		c.since.Store(math.MaxInt64)
		return
	}
	if mark := desc.serverRights + desc.marks.Database; mark != c.mark {
		c.mark = mark
		c.since.Store(int64(invalidation.Now()))
	}
}

// RightsSince returns a moment since which the logins, users and roles have not changed, as far as
// the states read so far show. It lies in the future if nothing can show that.
func (d *Database) RightsSince() invalidation.Moment {
	return invalidation.Moment(d.rights.since.Load())
}
