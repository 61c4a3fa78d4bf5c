package proxy

import (
	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/tds"
)

var cacheable = eligibility.Verdict{Rule: eligibility.Cacheable}

// qualify finds out whether the request and the session allow caching, and asks
// the backend only for what stands between the request and a yes.
func (p *prober) qualify(l *lookup) eligibility.Verdict {
	ch := p.ch
	for range 4 { // a probe can reveal another database, whose platform is then detected in turn
		if verdict := ch.screen(p.j, l); !verdict.Cacheable() {
			return verdict
		}
		found := l.database.detected.Load()
		facts, trusted := ch.state.Facts()
		var err error
		switch {
		case found == nil:
			err = ch.server.detect(l.database)
		case !trusted:
			err = p.probeSession(found.platform)
		default:
			l.facts, l.detected = facts, found
			return cacheable
		}
		if err != nil {
			return ch.server.cannotTell(l.database, eligibility.ProbeFailed, err)
		}
	}
	return eligibility.Verdict{Rule: eligibility.ProbeFailed, Detail: "the session's state is unclear"}
}

// screen judges by what is known already. It does no I/O.
func (ch *channel) screen(j *job, l *lookup) eligibility.Verdict {
	s, state, c := ch.server, ch.state, &j.calls[0]
	l.database = ch.database()
	if l.settings = s.settings.Database(l.database.name); !l.settings.On() {
		other := state.OtherDatabase()
		if other == "" || !s.settings.Database(other).On() {
			return eligibility.Verdict{Rule: eligibility.DatabaseOff}
		}
		l.database = s.database(other) // until the probe that follows a reset says which it is
	}
	if verdict := ch.screenConnection(j); !verdict.Cacheable() {
		return verdict
	}

	facts, _ := state.Facts()
	l.query = c.text.Query(facts == nil || facts.QuotedIdentifier())
	j.harmless = j.harmless || l.query.Constant
	policy := l.database.policy()
	if verdict := policy.Statement(l.query.Statement, l.database.name); !verdict.Cacheable() {
		return verdict
	}
	if policy.Babelfish && !c.ClockWord.Cacheable() {
		return c.ClockWord
	}
	session := state.ForRules()
	if j.split.Transaction != 0 && j.reset == 0 && j.owed == nil && !state.InTransaction() {
		session.InTransaction, session.OnlyRead = true, false
	}
	// Before the first probe, the usual settings are only a guess at those that a batch's SETs are compared with.
	if verdict := policy.Session(l.query.Statement, session); !verdict.Cacheable() && (facts != nil || verdict.Rule != eligibility.ChangesSession) {
		return verdict
	}
	if facts != nil && facts.Replica {
		return unsupported("a session on a read-only replica")
	}
	// A call that is not looked into would count as a write to everything.
	if verdict, paused := state.Paused(l.query.NameSet, j.record.Submitted); paused && (!j.mayWrite || s.ledger == nil) {
		return verdict
	}
	return cacheable
}

func (ch *channel) screenConnection(j *job) eligibility.Verdict {
	c := &j.calls[0]
	switch {
	case j.unread != nil:
		return *j.unread
	case ch.server.bypass.Load():
		return eligibility.Verdict{Rule: eligibility.BypassSwitch}
	case ch.state.CachingOff:
		return eligibility.Verdict{Rule: eligibility.SessionOff}
	case ch.excluded:
		return eligibility.Verdict{Rule: eligibility.Excluded, Detail: "the login or the application"}
	case len(c.text.Targets) > 0 || j.kind == tds.PacketTransaction:
		return eligibility.Verdict{Rule: eligibility.NotSelect, Detail: c.text.Effect.StatementType}
	case ch.login.Uncacheable != "":
		return unsupported(ch.login.Uncacheable)
	case ch.state.Lost:
		return unsupported("an earlier reply of this session could not be read")
	case c.Unsupported != "":
		return unsupported(c.Unsupported)
	case c.text == ch.server.memo.UnknownHandle:
		return unsupported("a handle whose text was not seen")
	case c.outdated:
		return unsupported("a statement that was prepared in another database or under other settings")
	case j.split.Notification || j.split.Enclave:
		return unsupported("a query notification or an enclave package")
	case j.reset&tds.StatusResetKeepTransaction != 0:
		return unsupported("a reset that keeps a transaction")
	case ch.unsafe > 0 || ch.forwarded > 0 && j.reset != 0:
		return eligibility.Verdict{Rule: eligibility.SessionBusy}
	}
	return cacheable
}

func unsupported(what string) eligibility.Verdict {
	return eligibility.Verdict{Rule: eligibility.UnsupportedRequest, Detail: what}
}
