package proxy

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/resultcache"
	"github.com/tdscache/tdscache/tds"
)

// fill keeps a copy of a reply on its way to the client, to store it or, in observe mode, to compare it.
type fill struct {
	lookup
	server *Server
	// judged is taken at the start, since under MARS another request may renew the session's access.
	judged voucher
	// lead is nil while another session has the key's fill, and once ours has ended.
	lead      *resultcache.Fill
	lease     *fleet.Lease // nil unless the fill is the fleet's too
	mayWait   bool         // for another node's
	observing bool

	dialect tds.Dialect
	login   string
	started time.Time

	reply    []byte // lasts until finish
	borrowed *[]byte
	refused  bool
	verdict  eligibility.Verdict // why
}

// captures spares a fill the growing of its buffer, which would take three times the reply's size.
var captures = sync.Pool{New: func() any { return new([]byte) }}

const keptCapture = 1 << 20

func (f *fill) start(c *connection) {
	f.borrowed = captures.Get().(*[]byte)
	f.reply = *f.borrowed
	f.dialect, f.login, f.judged = c.login.Dialect, c.user, f.voucher()
	f.started = f.server.config.Now()
}

// capture reports whether the fill goes on.
func (f *fill) capture(payload []byte, so *summary) bool {
	if f.refused {
		return false
	}
	if verdict := f.detected.policy.Size(so.rows, int64(len(f.reply)+len(payload))); !verdict.Cacheable() {
		f.refuse(verdict)
		return false
	}
	if size := len(f.reply) + len(payload); size > cap(f.reply) {
		// append grows by a quarter, and would leave five times a large reply's size as garbage.
		room := max(size, 2*cap(f.reply))
		if limit := f.detected.policy.MaxResultBytes; limit > 0 && int64(room) > limit/2 {
			room = int(limit)
		}
		f.reply = append(make([]byte, 0, room), f.reply...)
	}
	f.reply = append(f.reply, payload...)
	return true
}

// refuse gives up on a result that another session's run would not change.
func (f *fill) refuse(verdict eligibility.Verdict) {
	if f.lead != nil {
		f.lead.Refuse()
		f.lease.Refuse()
	}
	if !f.refused {
		f.verdict = verdict
	}
	f.lead, f.reply, f.refused = nil, nil, true
}

// abandon lets a waiting session take over.
func (f *fill) abandon() {
	if f.lead != nil {
		f.lead.Abandon()
		f.lease.Release()
		f.lead = nil
	}
}

// finish stores a reply that ended whole and clean, and sets the job's outcome.
func (f *fill) finish(j *job, reply *summary) {
	defer f.giveBack()
	cost := f.server.config.Now().Sub(f.started)
	switch j.record.Status {
	case insights.Canceled:
		f.abandon()
		f.refuse(eligibility.Verdict{Rule: eligibility.ReplyCancelled})
	case insights.Failed:
		f.abandon()
		f.refuse(eligibility.Verdict{Rule: eligibility.ReplyError})
	}
	if !f.refused {
		if verdict := f.judge(j, reply, cost); !verdict.Cacheable() {
			f.refuse(verdict)
		}
	}
	if f.observing {
		f.compare(j, cost)
		return
	}
	if !f.refused {
		if verdict := f.verify(); !verdict.Cacheable() {
			f.refuse(verdict)
		}
	}
	if !f.refused {
		f.publish(j, reply.rows, cost)
	}
	j.record.Verdict = f.verdict
}

func (f *fill) giveBack() {
	if cap(f.reply) > cap(*f.borrowed) && cap(f.reply) <= keptCapture {
		*f.borrowed = f.reply[:0]
	}
	captures.Put(f.borrowed)
	f.reply, f.borrowed = nil, nil
}

// judge applies the rules on results, and takes this session's handle out of the reply.
func (f *fill) judge(j *job, reply *summary, cost time.Duration) eligibility.Verdict {
	if reply.tainted {
		return eligibility.Verdict{Rule: reply.unreplayable}
	}
	result := eligibility.Result{Rows: reply.rows, Bytes: int64(len(f.reply)), Duration: cost}
	for _, at := range reply.metadata {
		columns, err := tds.ParseColumns(f.reply[at[0]:at[1]], f.dialect)
		if err != nil || columns == nil {
			return eligibility.Verdict{Rule: eligibility.ReplyUnknownToken, Detail: "no column metadata"}
		}
		for _, column := range columns {
			if column.Flags&tds.ColumnEncrypted != 0 {
				return eligibility.Verdict{Rule: eligibility.EncryptedColumn}
			}
			result.Types = append(result.Types, column.Type.SQLName())
		}
	}
	switch c := j.calls[0]; {
	case c.Kind == request.PrepareAndExecute && len(reply.returned) == 1:
		f.reply = slices.Delete(f.reply, int(reply.firstReturn[0]), int(reply.firstReturn[1]))
	case len(reply.returned) > 0 && !c.HasOutput:
		return eligibility.Verdict{Rule: eligibility.ReplySessionState, Detail: "an output value that was not asked for"}
	}
	if f.observing {
		return cacheable
	}
	return f.detected.policy.Result(f.state.Rules, result)
}

// verify makes sure that the query ran on the objects that were judged. Data may
// have changed meanwhile, since the entry keeps the stamp that was read first. But
// a new policy or a shadowing table would put one user's rows under everyone's key.
func (f *fill) verify() eligibility.Verdict {
	changed := func(what string) eligibility.Verdict {
		return eligibility.Verdict{Rule: eligibility.ChangedDuringFill, Detail: what}
	}
	if (f.needs.LocalDate || f.needs.UTCDate) && !f.date.holds(f.server.config.Now()) {
		return changed("the date turned")
	}
	after, err := f.database.Tracker.Probe()
	if err != nil {
		return f.server.cannotTell(f.database, eligibility.ProbeFailed, err)
	}
	if f.needs.DirtyReads {
		unwritten, err := f.judged.scope.StayedUnwritten(f.state, f.versions, after)
		if err != nil {
			return f.server.cannotTell(f.database, eligibility.ProbeFailed, err)
		}
		if !unwritten {
			return changed("uncommitted rows may have been read")
		}
	}
	switch {
	case after.Covers(f.reading.Started):
		return cacheable
	case !after.SameBackend(f.reading):
		return changed("the backend restarted")
	}
	switch what, err := f.judged.difference(after); {
	case err != nil:
		return f.server.cannotTell(f.database, eligibility.ProbeFailed, err)
	case what != "":
		return changed(what)
	}
	return cacheable
}

func (f *fill) publish(j *job, rows int64, cost time.Duration) {
	s := f.server
	f.verdict = eligibility.Verdict{Rule: f.miss}
	if f.lead == nil {
		lead, leader := s.cache.Begin(f.key, f.database.name, f.entry)
		if !leader {
			f.verdict.Detail = "another session stored the result"
			return
		}
		f.lead = lead
	}
	entry := &resultcache.Entry{
		Reply: slices.Clone(f.reply), Stamp: f.stamp, Database: f.database.name, Tables: f.state.TableNames,
		Command: j.record.Statement.Command(), Login: f.login, Rows: rows, Cost: cost, Filled: j.record.Submitted,
	}
	entry.Confirm(int64(f.reading.Started))
	beneath := f.storeBeneath(entry) // first, so that the waiters find it even if memory has no room
	err := f.lead.Publish(entry)
	switch f.lead = nil; {
	case errors.Is(err, resultcache.ErrTooLarge) && !beneath:
		f.verdict = eligibility.Verdict{Rule: eligibility.CacheFull}
	case errors.Is(err, resultcache.ErrRevoked):
		f.verdict = eligibility.Verdict{Rule: eligibility.ChangedDuringFill, Detail: err.Error()}
	default:
		j.record.Outcome = insights.Created
		s.fills.Add(1)
		if f.entry != nil {
			s.voidings.Add(1)
		}
	}
}
