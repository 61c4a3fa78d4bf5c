package insights

import (
	"strings"
	"time"

	"github.com/tdscache/tdscache/eligibility"
)

const (
	// maxHeldBytes bounds the segments that wait for a stalled disk. Past it the inbox fills, and drops.
	maxHeldBytes   = 4 * maxMemoryBytes
	maxDetailBytes = 1000
	maxNameBytes   = 128
)

// collect moves all that sessions have recorded into the open segment. The caller holds st.mu.
func (st *Store) collect() {
	if _, held := st.log.bytes(); held > maxHeldBytes {
		return
	}
	now := st.opts.Now()
	st.log.sealIfOld(now)
	for s := st.inbox.queued.Swap(nil); s != nil; {
		next := s.nextQueued // read before take, after which the session may queue itself again
		st.collectSession(s, now)
		s = next
	}
	st.log.publish()
}

func (st *Store) collectSession(s *Session, now time.Time) {
	state, changed, c := s.take()
	if changed {
		s.slot = slot{}
		st.log.encoder(now).session(s, &state)
		st.sessions[s] = state
		if state.ended != 0 {
			delete(st.sessions, s)
		}
	}
	for c != nil {
		for i := range c.requests[:c.used] {
			st.collectRequest(st.log.encoder(now), s, &state, &c.requests[i])
		}
		done := c
		c = c.next
		st.inbox.recycle(done)
	}
}

func (st *Store) collectRequest(e *encoder, s *Session, state *sessionState, r *Request) {
	stored := row{
		submitted: r.Submitted.UnixMicro(), elapsed: r.Elapsed.Microseconds(), saved: r.Saved.Microseconds(), rowCount: r.Rows,
		statement: e.statement(r.Statement), session: e.session(s, state), age: noAge,
	}
	if r.Outcome == Hit {
		stored.age = max(r.Age.Milliseconds(), 0)
	}
	st.inbox.release(r.Statement)
	k := causeOf(r)
	stored.cause = e.cause(&k)
	e.row(&stored)
	st.meter.add(r)
}

// causeOf needs the request's statement to have been described.
func causeOf(r *Request) cause {
	k := cause{
		database: r.Database, policy: r.Policy, errorNumber: r.Error, status: r.Status, outcome: r.Outcome, observed: r.Observed, refresh: r.Refresh,
	}
	if r.Outcome == Hit {
		return k
	}
	k.rule, k.databaseWide = r.Verdict.Rule.String(), r.DatabaseWide
	k.tables = prefix(strings.Join(r.Tables, ", "), maxDetailBytes)
	// A detail names a construct, but a parser that is lost may name any piece of the text.
	mayQuote := r.Verdict.Rule == eligibility.NotUnderstood || strings.ContainsAny(r.Verdict.Detail, `'"`)
	if withheld := r.Statement.hadSecret || r.Statement.noLiterals && mayQuote; !withheld {
		k.detail = prefix(r.Verdict.Detail, maxDetailBytes)
	}
	return k
}
