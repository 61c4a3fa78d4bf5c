package planner

import (
	"errors"
	"slices"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/storage/fleet"
	"github.com/tdscache/tdscache/invalidation"
	"github.com/tdscache/tdscache/resultcache"
	"github.com/tdscache/tdscache/tds"
)

// purpose is why a reply is captured.
type purpose uint8

const (
	toStore    purpose = iota
	toObserve          // It is compared with the entry that would have been served.
	toAudit            // It is compared with the entry that has been served.
	toEstimate         // It only tells observe mode whether other settings would have stored it.
)

// Fill keeps a copy of the backend's reply, to store or to compare it. Its owner calls Start
// before sending the request, Capture for each packet, and then Finish. Abandon ends it at any point.
type Fill struct {
	planner *Planner
	plan    Plan
	purpose purpose
	login   string
	arrived time.Time

	before tableState         // The entry is stored under this, and never under a later state.
	entry  *resultcache.Entry // what the key held, or nil
	reason eligibility.Rule   // why that could not be served

	// lead is nil while another session has the key's fill, and once this one has ended.
	lead     *resultcache.Fill
	leader   *leader      // set with the first lead
	lease    *fleet.Lease // nil unless the fill is the fleet's too
	want     fleet.Want
	mayWait  bool
	auditing bool // It holds the one place for an audit.

	started time.Time
	cost    time.Duration
	capture
	refusal *eligibility.Verdict

	// counts is set in observe mode, and estimate if other settings would also have looked the request up.
	counts   *whatIf
	estimate *estimate
}

// Claim tries to make this fill the only one in the fleet. It returns fleet.Taken if the caller
// should wait a moment and claim again, and fleet.Stored if it should abandon the fill and decide again.
func (f *Fill) Claim() fleet.Claim {
	claimer := f.planner.options.Claim
	if claimer == nil || f.lead == nil || !f.isPortable() {
		return fleet.Unclaimed
	}
	var claim fleet.Claim
	claim, f.lease = claimer(f.want)
	if !f.mayWait {
		return fleet.Unclaimed
	}
	return claim
}

// isPortable reports whether another process could use the result.
func (f *Fill) isPortable() bool { return f.plan.outlivesProcess() && !f.before.busy }

// Refuse gives up on a result that another session's run would not change. The first reason counts.
func (f *Fill) Refuse(verdict eligibility.Verdict) {
	if f.lead != nil {
		f.lead.Refuse()
		f.lease.Refuse()
	}
	if f.refusal == nil {
		f.refusal = &verdict
	}
	f.lead = nil
	f.giveBack()
}

// Abandon lets a waiting session take over. It does nothing to a fill that has ended.
func (f *Fill) Abandon() {
	if f.lead != nil {
		f.lead.Abandon()
		f.lease.Release()
		f.lead = nil
	}
	if f.leader != nil {
		f.planner.leaders.CompareAndDelete(f.plan.Key, f.leader)
	}
	f.endAudit()
	f.giveBack()
}

// Reply describes the reply that a fill has captured.
type Reply struct {
	Status insights.Status
	Rows   int64
	// Types are the columns' SQL types.
	Types   []string
	Dialect tds.Dialect
}

// Ended notes that the whole reply has been captured. It reports whether Finish will have to ask
// the backend. The caller should then send the reply first: a request for the same result waits for Finish.
func (f *Fill) Ended(reply Reply) (asksBackend bool) {
	f.cost = f.planner.options.Now().Sub(f.started)
	result := eligibility.Result{Rows: reply.Rows, Bytes: int64(len(f.reply)), Duration: f.cost, Types: reply.Types}
	if f.estimate != nil && reply.Status == insights.Succeeded {
		f.estimate.ended(result, f.refusal)
	}
	if f.purpose == toStore && f.refusal == nil && reply.Status == insights.Succeeded {
		policy := f.plan.policy()
		if verdict := policy.Result(f.plan.rules, result); !verdict.Cacheable() {
			f.Refuse(verdict)
		}
	}
	if f.leader != nil {
		f.leader.ended.Store(true)
	}
	return (f.refusal == nil || f.estimate != nil) && reply.Status == insights.Succeeded
}

// Finish follows Ended. It stores or compares a reply that ended whole and clean, and notes the outcome in the history's record.
func (f *Fill) Finish(reply Reply, record *insights.Request) {
	defer f.Abandon() // A panic must not leave the other sessions waiting.
	if reply.Status != insights.Succeeded {
		rule := eligibility.ReplyError
		if reply.Status == insights.Canceled {
			rule = eligibility.ReplyCancelled
		}
		f.Abandon()
		f.Refuse(eligibility.Verdict{Rule: rule})
	}
	if f.estimate != nil && reply.Status == insights.Succeeded {
		defer f.estimate.finish(f)
	}
	switch f.purpose {
	case toEstimate:
	case toObserve:
		f.observe(reply, f.cost, record)
	case toAudit:
		f.audit(reply, record)
	case toStore:
		began := f.planner.options.Now()
		record.Verdict = f.check()
		if f.counts != nil {
			f.counts.configured.pay(f.planner.options.Now().Sub(began))
		}
		if record.Verdict.Cacheable() {
			f.publish(reply.Rows, f.cost, record)
		} else {
			f.Refuse(record.Verdict)
		}
		f.plan.database.waste.noteFill(f, record)
	}
}

// check makes sure that the query ran on the objects that were
// judged. Data may have changed meanwhile, since the entry keeps the stamp that was read first.
// But a new policy or a shadowing table would put one user's rows under everyone's key.
func (f *Fill) check() eligibility.Verdict {
	p, plan := f.planner, &f.plan
	if f.refusal != nil {
		return *f.refusal
	}
	switch changed, err := f.whatChanged(); {
	case err != nil:
		return p.cannotTell(plan.database, eligibility.ProbeFailed, err)
	case changed != "":
		return eligibility.Verdict{Rule: eligibility.ChangedDuringFill, Detail: changed}
	}
	return cacheable
}

// whatChanged names a change during the query's run that keeps its result from being stored.
func (f *Fill) whatChanged() (string, error) {
	plan := &f.plan
	if plan.dependsOnDate() && !plan.date.holds(f.planner.now()) {
		return "the date turned", nil
	}
	for i, other := range plan.others {
		if changed, err := other.changeSince(&f.before.others[i]); changed != "" || err != nil {
			return changed, err
		}
	}
	return plan.changeSince(&f.before)
}

// changeSince is whatChanged for one database.
func (plan *Plan) changeSince(before *tableState) (string, error) {
	judged := plan.definitions()
	after, err := judged.probe()
	if err != nil {
		return "", err
	}
	if plan.needs.DirtyReads {
		unwritten, err := plan.access.Scope.StayedUnwritten(plan.objects, before.versions, after)
		if err != nil || !unwritten {
			return "uncommitted rows may have been read", err
		}
	}
	if !after.SameBackend(plan.reading) {
		return "the backend restarted", nil
	}
	if plan.traits.ReloadsSettings && after.Tokens().Grants != plan.reading.Tokens().Grants {
		return "the server's configuration", nil
	}
	if held, err := plan.rightsHeld(after); !held {
		return "roles or rights", err
	}
	return judged.difference(after)
}

// neverWritten is a moment that no ledger gives. In a stamp it makes every later state look written,
// so that the entry lives for the staleness bound and no probe renews it.
const neverWritten invalidation.Moment = -1

func (f *Fill) publish(rows int64, cost time.Duration, record *insights.Request) {
	p, plan := f.planner, &f.plan
	record.Verdict = eligibility.Verdict{Rule: f.reason}
	if f.lead == nil {
		// The fill that this one ran beside may have stored an older result.
		if stored := p.options.Cache.Peek(plan.Key); stored != nil && stored.Stamp != f.before.stamp && stored.Confirmed() < int64(plan.reading.Started) {
			f.entry = stored
		}
		lead, isLeader := p.options.Cache.Begin(plan.Key, plan.database.Name, f.entry)
		if !isLeader {
			record.Verdict.Detail = "another session stored the result"
			return
		}
		f.lead = lead
	}
	entry := &resultcache.Entry{
		Reply: slices.Clone(f.reply), Stamp: f.before.stamp, Database: plan.database.Name, Tables: plan.tableNames(),
		Command: record.Statement.Command(), Login: f.login, Rows: rows, Cost: cost, Filled: f.arrived,
	}
	if f.before.busy {
		entry.Stamp = f.before.stampFor(plan, neverWritten)
	}
	entry.Confirm(int64(plan.reading.Started))
	// The slower tiers come first, so that the waiters find the entry even if memory has no room.
	inSlowTier := f.storeInSlowTiers(entry)
	lead := f.lead
	f.lead = nil
	switch err := lead.Publish(entry); {
	case errors.Is(err, resultcache.ErrTooLarge) && !inSlowTier:
		record.Verdict = eligibility.Verdict{Rule: eligibility.CacheFull}
	case errors.Is(err, resultcache.ErrRevoked):
		record.Verdict = eligibility.Verdict{Rule: eligibility.ChangedDuringFill, Detail: err.Error()}
	default:
		record.Outcome = insights.Created
		p.fills.Add(1)
		if f.entry != nil {
			p.replaced.Add(1)
		}
	}
}

// storeInSlowTiers hands over the entry with the fill's lease, and reports whether a tier has taken it.
func (f *Fill) storeInSlowTiers(e *resultcache.Entry) bool {
	options, plan := &f.planner.options, &f.plan
	if !f.isPortable() || options.Switches.Database(plan.database.Name).Voided() != plan.switches.Voided() {
		f.lease.Release()
		return false
	}
	return options.Tiers.Store(plan.place(), e, f.lease)
}
