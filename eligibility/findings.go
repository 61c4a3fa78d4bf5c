package eligibility

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// findingsPerRule bounds what a statement keeps, however often it trips a rule.
	findingsPerRule = 16
	maxDetail       = 300
)

// A waiver says which policies accept a construct although its rule refuses others of its kind.
type waiver uint8

const (
	never      waiver = iota
	ifExtended        // The construct is deterministic, but not on Fabric's list.
	ifFollowed        // The cache must also follow the request's Context.
	ifBounded         // The construct reads the clock, so its result must also expire.
)

// A finding is a rule that fails under some policy.
type finding struct {
	Verdict
	waiver waiver
}

type findings []finding

// add copies the detail, so that a finding does not keep the whole text alive. Findings with
// different waivers are counted apart, so that many waived ones cannot crowd out one that holds.
func (f *findings) add(rule Rule, w waiver, detail string, offset int) {
	count := 0
	for _, v := range *f {
		if v.Rule == rule && v.waiver == w {
			count++
		}
	}
	if rule != Cacheable && count < findingsPerRule {
		detail = strings.ToValidUTF8(detail[:min(len(detail), maxDetail)], "")
		*f = append(*f, finding{Verdict{rule, strings.Clone(detail), offset}, w})
	}
}

func (f findings) sort() {
	slices.SortStableFunc(f, func(a, b finding) int { return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.waiver, b.waiver)) })
}

func (f findings) readClock() bool {
	return slices.ContainsFunc(f, func(v finding) bool { return v.waiver == ifBounded })
}

func (p *Policy) grants(w waiver) bool {
	return p.Rules == Extended && (w == ifExtended || p.FollowsContext && (w == ifFollowed || w == ifBounded && p.Bounded))
}

// weigh records a finding that the policy does not waive, with the setting that would.
func (j *judgement) weigh(f finding) {
	p := j.policy
	if p.grants(f.waiver) || !j.wants(f.Rule) {
		return
	}
	switch {
	case f.waiver == never || !p.FollowsContext:
	case f.waiver != ifBounded:
		f.Detail += "; --rules extended accepts this"
	case p.Rules == Extended:
		f.Detail += "; a staleness bound accepts this: max-staleness, or /* tdscache:max-staleness=1m */ in the query"
	default:
		f.Detail += "; --rules extended accepts this under a staleness bound"
	}
	f.Detail = strings.TrimPrefix(f.Detail, "; ")
	j.fail(f.Verdict)
}
