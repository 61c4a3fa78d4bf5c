package planner

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/scope"
)

const (
	maxKnownNames = 20_000
	// refusalsToRemember is how many refusals in a row a probe confirms. Someone who is trying
	// things out then sees the effect of each change at once.
	refusalsToRemember = 3

	// The pause between two looks at a remembered refusal doubles from the first to the longest.
	firstLookPause, longestLookPause = 50 * time.Millisecond, 10 * time.Second
)

// knownNames remembers, for all sessions, what sets of names have last led to.
type knownNames struct {
	mu    sync.RWMutex
	known map[string]*knownName
}

type knownName struct {
	scope    *scope.Scope
	refusals atomic.Int32 // in a row, for a cause that lies in the objects
	looks    looks
}

func (k *knownNames) get(nameSet string) *knownName {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.known[nameSet]
}

func (k *knownNames) note(nameSet string, s *scope.Scope) *knownName {
	if known := k.get(nameSet); known != nil && known.scope == s {
		return known
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.known == nil || len(k.known) >= maxKnownNames {
		k.known = map[string]*knownName{}
	}
	k.known[nameSet] = &knownName{scope: s}
	return k.known[nameSet]
}

// dependsOnUser reports whether the query's names may lead elsewhere under another default schema.
func (plan *Plan) dependsOnUser(objects *scope.State) bool {
	return objects.Namesakes && plan.query.Unqualified
}

func (pl *planning) ownNameSet() string {
	return pl.query.NameSet + "\x00" + pl.client.Login + "\x00" + pl.client.RefreshLogin
}

// noteVerdict remembers what a probe has led to: for all sessions if the cause lies in the objects, and else for this one.
func (pl *planning) noteVerdict(verdict eligibility.Verdict) {
	if pl.access != nil && len(pl.shadowedCalls(pl.objects)) == 0 && !pl.crosses(pl.objects) {
		known := pl.database.names.note(pl.query.NameSet, pl.access.Scope)
		if pl.dependsOnUser(pl.objects) {
			known = pl.database.names.note(pl.ownNameSet(), pl.access.Scope)
		}
		if !verdict.Cacheable() && !pl.judgeObjects(pl.objects).Cacheable() {
			known.refusals.Add(1)
			return
		}
		if known.refusals.Load() != 0 && pl.isUsualCase() {
			known.refusals.Store(0)
			known.looks.restart()
		}
	}
	pl.client.State.Judged(pl.query.NameSet, verdict, pl.objects, pl.request.started)
}

// isUsualCase reports that neither a policy nor a comment has had a part in the verdict. Otherwise one
// tolerant reader's hits would make every other reader's refusal cost a probe again.
func (plan *Plan) isUsualCase() bool {
	return plan.terms.number == 0 && !plan.call.Text.Staleness.Given
}

// judgeObjects applies the rules that are the same for every session under one policy.
func (pl *planning) judgeObjects(objects *scope.State) eligibility.Verdict {
	if verdict := pl.settleTerms(objects); !verdict.Cacheable() {
		return verdict
	}
	policy := pl.policy()
	verdict := policy.Objects(pl.query.Statement, objects.Rules)
	if verdict.Cacheable() && objects.NoVersions != nil {
		return eligibility.Verdict{Rule: eligibility.NoChangeSource, Detail: objects.NoVersions.Error()}
	}
	if verdict.Cacheable() {
		return pl.checkReplica(objects)
	}
	return verdict
}

// recallRefusal refuses a request by what is remembered, without asking anything. Forwarding is
// always right, so the memory needs no freshness. It is renewed in the background.
func (pl *planning) recallRefusal() eligibility.Verdict {
	known, objects := pl.recallObjects(pl.query.NameSet)
	if objects != nil && pl.dependsOnUser(objects) {
		known, objects = pl.recallObjects(pl.ownNameSet())
	}
	// After a reset it may be unclear which database the session is in.
	if objects == nil || pl.client.State.OtherDatabase() != "" || pl.request.awaited != nil {
		return cacheable
	}
	if pl.termsOpen {
		pl.adopt(termsFor(pl.database, pl.client, pl.call.Text, objects))
	}
	if pl.crosses(objects) {
		return cacheable
	}
	verdict := cacheable
	if known.refusals.Load() >= refusalsToRemember {
		verdict = pl.judgeObjects(objects)
	}
	// Size is judged last, so a query on small tables has passed every other rule.
	passes := verdict.Rule == eligibility.SmallTables
	if verdict.Cacheable() {
		verdict = pl.recallWaste(known.scope, objects)
		passes = !verdict.Cacheable() && pl.judgeObjects(objects).Cacheable()
	} else if known.looks.due() {
		pl.planner.describeAgain(pl.database, known)
	}
	if !verdict.Cacheable() {
		pl.recalled, pl.objects, pl.passesAsRecalled = known, objects, passes && pl.isPlainRead(objects)
	}
	return verdict
}

func (pl *planning) recallObjects(nameSet string) (*knownName, *scope.State) {
	known := pl.database.names.get(nameSet)
	if known == nil {
		return nil, nil
	}
	return known, known.scope.Last()
}

// isPlainRead reports whether a query that passes the rules leaves the session as it is. Where
// functions can change it, the names must surely mean those objects, and there must be no routine
// among them, since nobody has noted the settings that it is about to be compiled under.
func (pl *planning) isPlainRead(objects *scope.State) bool {
	if !pl.traits.FunctionsWrite {
		return pl.call.Text.Effect.ReadOnly
	}
	return pl.call.Text.Effect.ReadOnly && !objects.Code.HasRoutines && !pl.dependsOnUser(objects) &&
		len(pl.shadowedCalls(objects)) == 0 && !pl.client.State.RanUnexaminedCode()
}

// describeAgain renews what is remembered of some names. After an error nothing is, so the next request asks.
func (p *Planner) describeAgain(d *Database, known *knownName) {
	p.inBackground(&known.looks, func() {
		if reading, err := d.scopes.Tracker.Probe(); err == nil {
			_, _ = known.scope.Described(reading)
		}
	})
}

// looks spaces out the background's looks at one thing.
type looks struct {
	running atomic.Bool
	next    atomic.Int64 // Unix nanoseconds
	pause   atomic.Int64
	// hurried, which belongs to the look under way, makes the next one due at once.
	hurried bool
}

// due reports whether a look should start. If so, the caller must end it.
func (l *looks) due() bool {
	return time.Now().UnixNano() >= l.next.Load() && l.running.CompareAndSwap(false, true)
}

func (l *looks) end() {
	if !l.hurried {
		pause := min(max(2*time.Duration(l.pause.Load()), firstLookPause), longestLookPause)
		l.pause.Store(int64(pause))
		l.next.Store(time.Now().Add(pause).UnixNano())
	}
	l.running.Store(false)
}

func (l *looks) restart() {
	l.pause.Store(0)
	l.next.Store(0)
}

// inBackground runs a look that is due. The monitor's questions in it end with the planner.
func (p *Planner) inBackground(l *looks, look func()) {
	go func() {
		defer l.end()
		defer func() {
			if fault := recover(); fault != nil {
				p.options.Logger.Error("an internal error", "error", fmt.Sprint(fault))
			}
		}()
		look()
	}()
}
