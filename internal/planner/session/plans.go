package session

import "crypto/rand"

// keptPlans follows the plans that a Babelfish session keeps until its next reset. A function that
// was first called under ANSI_NULLS OFF goes on comparing that way after ANSI_NULLS ON. The
// session's settings then no longer tell what it answers, so its answers must not be shared.
type keptPlans struct {
	// settings are those under which every routine so far has run, if known is set.
	settings [32]byte
	known    bool
	// mixed says that routines may have run under several settings, or under unknown ones.
	mixed bool
	// unexamined counts the requests that may have run any code.
	unexamined int
	// partition stands for this session in the keys of the entries that it cannot share.
	partition string
}

func (p *keptPlans) noteUnexaminedCode() {
	p.mixed = true
	p.unexamined++
}

// noteOtherSettings ends the sharing of what routines that have already run will answer.
func (p *keptPlans) noteOtherSettings() {
	if p.known {
		p.noteUnexaminedCode()
	}
}

// NoteRoutines notes that routines may be about to run under the facts' settings. It reports
// whether every routine of this session has run under those, so that it means what it does elsewhere.
func (s *State) NoteRoutines(facts *Facts) (shareable bool) {
	p := &s.plans
	p.mixed = p.mixed || p.known && p.settings != facts.Settings
	p.settings, p.known = facts.Settings, true
	return !p.mixed
}

// RanUnexaminedCode reports whether a request since the last reset may have run any code.
func (s *State) RanUnexaminedCode() bool { return s.plans.unexamined > 0 }

// NoteSessionBoundRoutine notes a routine that may leave plans made under settings of its own.
func (s *State) NoteSessionBoundRoutine() { s.plans.mixed = true }

// Partition returns a value that no other session has, and that this one loses with its plans.
func (s *State) Partition() string {
	if s.plans.partition == "" {
		s.plans.partition = rand.Text()
	}
	return s.plans.partition
}
