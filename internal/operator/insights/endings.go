package insights

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
)

// loss is why requests did not hit. Hits have one with no rule.
type loss struct {
	database, rule, subject string
	databaseWide            bool
	// needs is what the rules would accept the subject under.
	needs settingsNeeded
}

type settingsNeeded struct{ extended, bound bool }

// cause is the rule's name, but for a miss that a table's own version might have spared.
func (l *loss) cause() string {
	if l.databaseWide {
		return "database_wide_token"
	}
	return l.rule
}

func lossOf(k *cause) loss {
	l := loss{database: k.database, rule: k.rule, databaseWide: k.databaseWide}
	if k.outcome == Hit {
		return l
	}
	switch rule := rulesByName[k.rule]; rule {
	case eligibility.TablesChanged, eligibility.WriterInFlight:
		l.subject = cmp.Or(k.tables, k.detail)
	case eligibility.Evicted, eligibility.CacheFull, eligibility.DatabaseOff, eligibility.ObserveMode, eligibility.FirstRun:
		// One cure serves every table.
	default:
		l.subject, l.needs = cutSettings(k.subject())
		l.needs.extended = l.needs.extended || rule.FabricOnly()
	}
	return l
}

// cutSettings parts a verdict's detail from the settings that it ends by naming.
func cutSettings(detail string) (construct string, needs settingsNeeded) {
	for _, start := range [...]string{"--rules extended accepts this", "a staleness bound accepts this"} {
		if at := strings.Index(detail, start); at >= 0 {
			return strings.TrimSuffix(detail[:at], "; "), settingsNeeded{true, strings.Contains(detail[at:], "staleness bound")}
		}
	}
	return detail, needs
}

// tally adds up requests. Times are in microseconds.
type tally struct {
	requests, elapsed int64
	seen              span // of their submit times
	costliest         int64
	example           description // the costliest request's
}

func (t *tally) merge(more *tally) {
	if t.requests == 0 {
		*t = *more
		return
	}
	if more.costliest > t.costliest {
		t.costliest, t.example = more.costliest, more.example
	}
	t.requests, t.elapsed = t.requests+more.requests, t.elapsed+more.elapsed
	t.seen = span{min(t.seen.first, more.seen.first), max(t.seen.last, more.seen.last)}
}

// endingKey holds all that a policy can match on, since each policy may call for another cure.
type endingKey struct {
	loss
	Asker
	// cached says that the requests hit, would have hit, or stored a result.
	cached, failed bool
}

// ending is the runs of one query, by one login and application, that ended in the same way.
type ending struct {
	endingKey
	tally
	tables string // of the last run
}

func (e *ending) add(r storedRequest) {
	e.merge(&tally{1, r.elapsed, span{r.submitted, r.submitted}, r.elapsed, *r.description()})
}

// endings groups the visible requests that are wanted, but for refreshes.
func (r *reader) endings(wanted func(storedRequest) bool) ([]*ending, error) {
	var last *cause // Neighbours mostly share their cause.
	var lost loss
	keyOf := func(request storedRequest) (endingKey, bool) {
		k, d, s := request.ending(), request.description(), request.state()
		if k.refresh || !wanted(request) {
			return endingKey{}, false
		}
		if k != last {
			last, lost = k, lossOf(k)
		}
		return endingKey{
			lost, Asker{Login: s.Login, Application: s.Program, Label: d.label, Hash: d.hash, Policy: k.policy},
			k.outcome != NotApplicable || k.observed != NotObserved, k.status != Succeeded || k.observed == AnswerDiffered,
		}, true
	}
	return summarize(r, keyOf, func(request storedRequest) (*ending, int) {
		key, _ := keyOf(request)
		g := &ending{endingKey: key, tables: request.ending().tables}
		return g, len(g.subject) + len(g.tables) + len(request.description().command)
	})
}

// bearsOnAdvice keeps writes and the like from using up a summary's room.
func bearsOnAdvice(r storedRequest) bool {
	k := r.ending()
	return k.outcome != NotApplicable || !slices.Contains(unavoidable, rulesByName[k.rule])
}
