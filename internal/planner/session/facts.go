package session

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/invalidation"
)

// Facts is a session probe's answer.
type Facts struct {
	catalog.SessionFacts
	// Settings covers everything about the session that can change a result, but not who runs it.
	Settings [32]byte
	// Principal covers who runs it.
	Principal [32]byte
}

// QuotedIdentifier reports the setting of that name.
func (f *Facts) QuotedIdentifier() bool { return f.Options&tsql.QuotedIdentifierBit != 0 }

// Learn takes the answer of a session probe that was sent after a moment. wire describes the backend and the login's outcome.
func (s *State) Learn(answer catalog.SessionFacts, wire []byte, asked invalidation.Moment) {
	options := answer.Options &^ (tsql.ImplicitTransactionsBit | tsql.CursorCloseOnCommitBit | tsql.XactAbortBit)
	facts := &Facts{
		SessionFacts: answer,
		Settings: sha256.Sum256(s.restored.describe(fmt.Appendf(nil, "%q %q %d %q %q %d %d %d %d %q", wire, cmp.Or(answer.Database, s.Database), options,
			answer.Language, answer.DateFormat, answer.DateFirst, answer.Isolation, answer.TextSize, s.tracked.rowCount, answer.Extra))),
		Principal: sha256.Sum256(fmt.Appendf(nil, "%q %q", answer.Login, answer.User)),
	}
	if !s.Borrowed() || *facts != *s.facts {
		s.take(facts)
		s.profile, s.sharedSince = &Profile{facts: facts, read: asked}, 0
	}
	s.borrowed, s.unconfirmed, s.beforeFirstQuery, s.factsRead = false, false, false, asked
	s.startSetUp(asked)
}

func (s *State) take(facts *Facts) {
	if facts.Database != "" {
		s.Database, s.resetUnseen, s.databaseUnknown = facts.Database, false, false
	}
	s.wroteUnseen = s.wroteUnseen && facts.TranCount > 0 && !facts.Unwritten
	s.holdsLocks = s.holdsLocks && facts.TranCount > 0
	s.facts, s.trusted, s.tracked.implicit = facts, true, facts.implicit()
}

// DoubtFactsBefore forgets the facts if they were read before the server last changed its
// sessions' settings. It reports whether it did.
func (s *State) DoubtFactsBefore(reloaded invalidation.Moment) (doubted bool) {
	if s.factsRead > reloaded {
		return false
	}
	s.forget()
	s.loseSetUp()
	s.plans.noteOtherSettings()
	return true
}

// Facts returns the last probe's answer, or nil. Unless trusted, it may refuse a query and not admit one.
func (s *State) Facts() (facts *Facts, trusted bool) { return s.facts, s.trusted }

// ForRules describes the session to eligibility. What no probe has told yet is
// given its usual value, so that a session can be refused without one.
func (s *State) ForRules() eligibility.Session {
	session := eligibility.Session{
		Options: usualOptions, Language: "us_english", DateFormat: "mdy", DateFirst: 7, Isolation: eligibility.ReadCommitted,
		RowCount: s.tracked.rowCount, Modes: s.tracked.modes,
		InTransaction: s.transaction.open, OnlyRead: !s.transaction.wrote && !s.transaction.distributed,
	}
	if s.tracked.implicit {
		session.Options |= tsql.ImplicitTransactionsBit
	}
	if f := s.facts; f != nil {
		session.Options, session.Language, session.DateFormat, session.DateFirst = f.Options, f.Language, f.DateFormat, f.DateFirst
		session.Isolation, session.TextSize, session.Impersonated = eligibility.Isolation(f.Isolation), int(f.TextSize), f.Impersonated
		if f.TranCount > 0 { // It may have begun unannounced.
			// A write since a probe that found none leaves the facts untrusted, so the next probe decides.
			session.InTransaction, session.OnlyRead = true, session.OnlyRead && (!s.wroteUnseen || f.Unwritten)
		}
	}
	return session
}

// usualOptions is @@OPTIONS after an ODBC or .NET login.
const usualOptions = 5432
