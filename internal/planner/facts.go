package planner

import (
	"context"
	"errors"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/invalidation"
)

// errFactsInDoubt means that a probe has shown that the session must be asked for its facts after all.
var errFactsInDoubt = errors.New("the session's state is unclear")

// errProbeWouldShow means that a probe was not sent, because the request might have noticed it.
var errProbeWouldShow = errors.New("a probe would clear the @@ERROR of the request before, which code in this database reads")

// refusalOf returns the verdict for a step that failed. Plan logs the error if it is passed on.
func refusalOf(err error) (eligibility.Verdict, error) {
	verdict := eligibility.Verdict{Rule: eligibility.ProbeFailed, Detail: err.Error()}
	if errors.Is(err, errProbeWouldShow) || errors.Is(err, errMidnight) || errors.Is(err, errNoClientSession) {
		return verdict, nil
	}
	return verdict, err
}

// learnPlatform goes through the tracker first, which bounds the wait for a monitor that is down.
func (pl *planning) learnPlatform() error {
	if _, err := pl.database.scopes.Tracker.Probe(); err != nil {
		return err
	}
	_, err := pl.planner.options.Monitor.Platform(pl.ctx)
	return err
}

// learnFacts finds the session's settings and identity. It borrows those of a session with the same
// set-up, or else asks for them together with the query's names, which would be the next question.
func (pl *planning) learnFacts() error {
	state, d := pl.client.State, pl.database
	borrowed := state.Borrow(d.profiles.Get(state.SetUp().Digest), d.scopes.RightsSince())
	if borrowed {
		return nil
	}
	var err error
	pl.early, err = pl.resolveNames(nil, true)
	return err
}

// ask probes the user's session, and takes in its facts if they were asked for.
func (pl *planning) ask(names []string, withFacts bool) (catalog.Answer, error) {
	if err := pl.mayProbe(); err != nil {
		return catalog.Answer{}, err
	}
	state, d := pl.client.State, pl.database
	platform, _ := pl.planner.options.Monitor.KnownPlatform()
	setUp, asked := state.SetUp(), invalidation.Now()
	answer, err := pl.session.Probe(pl.ctx, platform, names, withFacts)
	if err != nil || !withFacts {
		return answer, err
	}
	state.Learn(*answer.Session, pl.client.Wire, asked)
	if state.Database != d.Name {
		return answer, nil
	}
	own := state.Share(setUp, d.profiles.Get(setUp.Digest), d.scopes.RightsSince())
	if own != nil {
		d.profiles.Set(setUp.Digest, own)
	}
	return answer, nil
}

// checkFacts returns errFactsInDoubt unless what the session has borrowed or assumed holds at the plan's reading.
func (pl *planning) checkFacts() error {
	state := pl.client.State
	if pl.traits.ReloadsSettings && state.DoubtFactsBefore(pl.database.scopes.GrantsSince()) {
		return errFactsInDoubt
	}
	factsStand := state.CheckProfile(pl.database.scopes.RightsSince())
	if !factsStand {
		return errFactsInDoubt
	}
	for _, assumed := range state.Assumptions() {
		now, err := assumed.Scope.At(pl.reading)
		if err != nil || now.Stable != assumed.Objects.Stable {
			state.DoubtAssumptions()
			return errFactsInDoubt
		}
	}
	state.ConfirmAssumptions()
	return nil
}

// mayProbe guards the one value that a probe changes and that cannot be put back. A view or a
// routine that reads @@ERROR would see zero after it, where the client's last request had failed.
func (pl *planning) mayProbe() error {
	if !pl.client.State.LastFailed() {
		return nil
	}
	ctx, cancel := context.WithTimeout(pl.ctx, monitorTimeout)
	defer cancel()
	reads, err := pl.planner.options.Monitor.Database(pl.database.Name).CodeReadsError(ctx)
	if err == nil && reads {
		return errProbeWouldShow
	}
	if err == nil {
		pl.client.State.ForgetFailure()
	}
	return err
}
