package planner

import (
	"slices"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
)

// observe checks a would-be hit against the live answer.
func (f *Fill) observe(reply Reply, cost time.Duration, record *insights.Request) {
	plan := &f.plan
	record.Verdict = eligibility.Verdict{Rule: eligibility.ObserveMode}
	if reply.Status == insights.Canceled {
		return
	}
	f.entry.Hit(record.Submitted)
	record.Observed, record.Saved, record.Tables = insights.WouldHaveHit, cost, plan.tableNames()
	if f.counts != nil { // Even an answer that differs would have been served.
		f.counts.configured.hit(cost)
	}
	// A result that reads the clock is meant to differ from run to run.
	if plan.context.Clock || f.refusal == nil && sameAnswer(f.entry.Reply, f.reply, reply.Dialect, plan.query.Ordered()) {
		return
	}
	// A write after the hit would have been sent excuses the difference. One that the
	// staleness bound let through is the operator's to see.
	if plan.bound == 0 {
		current, err := f.entryIsCurrent()
		if err == nil && !current {
			return
		}
	}
	record.Observed, record.Saved = insights.AnswerDiffered, 0
	f.planner.options.Logger.Warn("a hit would have differed from the backend's answer", "database", plan.database.Name,
		"tables", plan.objects.TableNames, "stored_rows", f.entry.Rows, "live_rows", reply.Rows, "command", record.Statement.Command())
}

// entryIsCurrent asks the change sources whether the entry's tables are still as they were at its fill.
func (f *Fill) entryIsCurrent() (bool, error) {
	plan, err := f.plan.probedAgain()
	if err != nil {
		return false, err
	}
	now, err := f.planner.tablesOf(plan)
	return err == nil && !now.busy && now.stamp == f.entry.Stamp && !now.followsWriteOf(f.entry), err
}

// probedAgain returns a copy of the plan with its objects as they are now.
func (plan Plan) probedAgain() (_ *Plan, err error) {
	if plan.reading, err = plan.definitions().probe(); err != nil {
		return nil, err
	}
	if plan.objects, err = plan.access.Scope.At(plan.reading); err != nil {
		return nil, err
	}
	plan.others = slices.Clone(plan.others)
	for i, other := range plan.others {
		if plan.others[i], err = other.probedAgain(); err != nil {
			return nil, err
		}
	}
	return &plan, plan.objects.NoVersions
}
