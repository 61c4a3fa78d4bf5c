package planner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/scope"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// errProbeWouldShow means that a probe was not sent, because the request might have noticed it.
var errProbeWouldShow = errors.New("a probe would clear the @@ERROR of the request before, which code in this database reads")

// refusalOf returns the verdict for a step that failed. Plan logs the error if it is passed on.
func refusalOf(err error) (eligibility.Verdict, error) {
	verdict := eligibility.Verdict{Rule: eligibility.ProbeFailed, Detail: err.Error()}
	if errors.Is(err, errProbeWouldShow) || errors.Is(err, errMidnight) {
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

// learnFacts reads the session's settings and identity.
func (pl *planning) learnFacts(platform catalog.Platform) error {
	if err := pl.mayProbe(); err != nil {
		return err
	}
	answer, err := pl.session.Probe(pl.ctx, platform, nil, true)
	if err == nil {
		pl.client.State.Learn(*answer.Session, pl.client.Wire)
	}
	return err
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

func notConfirmed(what string) eligibility.Verdict {
	return eligibility.Verdict{Rule: eligibility.PermissionNotConfirmed, Detail: what}
}

// confirmAccess finds the objects and the user's access to them, both as fresh as the reading.
//
// A call such as product(id) looks like a built-in function, and its name is not among the query's.
// If the database turns out to have a function of that name, the name is confirmed like the others.
// The entry then depends on that function and on the right to call it, whichever one the server runs.
func (pl *planning) confirmAccess() (eligibility.Verdict, error) {
	verdict, err := pl.confirmNames(nil)
	if err != nil || !verdict.Cacheable() {
		return verdict, err
	}
	shadowed := pl.shadowedCalls(pl.objects)
	if len(shadowed) == 0 {
		return cacheable, nil
	}
	pl.access, pl.objects = nil, nil
	verdict, err = pl.confirmNames(shadowed)
	if err != nil || !verdict.Cacheable() {
		return verdict, err
	}
	// With several objects of one name, the server may call another than the one that it has resolved.
	repeated := len(slices.Compact(slices.Clone(shadowed))) < len(shadowed)
	if repeated || pl.objects.Namesakes || !slices.Equal(shadowed, pl.shadowedCalls(pl.objects)) {
		pl.access, pl.objects = nil, nil
		return eligibility.Verdict{Rule: eligibility.UnresolvedName, Detail: strings.Join(shadowed, ", ")}, nil
	}
	return cacheable, nil
}

// shadowedCalls lists the built-in functions that the text calls and whose names users' functions have too.
func (plan *Plan) shadowedCalls(objects *scope.State) []string {
	return plan.call.Text.Usage().Calls(objects.Code.ShadowedBuiltIns)
}

// confirmNames confirms the query's names and some functions'. The user's session is asked again only if the database has changed.
func (pl *planning) confirmNames(functions []string) (eligibility.Verdict, error) {
	state, now := pl.client.State, pl.request.started
	nameSet := pl.query.NameSet
	if len(functions) > 0 {
		nameSet += " " + strings.Join(functions, " ")
	}
	access := state.Access(nameSet, now)
	known := access != nil && pl.reading.Covers(access.AsOf)
	if !known {
		state.Confirm(nameSet, nil)
		names, answers, err := pl.resolveNames(functions)
		if err != nil {
			return refusalOf(err)
		}
		var verdict eligibility.Verdict
		access, verdict = pl.accessFrom(names, answers)
		if !verdict.Cacheable() {
			return verdict, nil
		}
	}
	objects, err := access.Scope.At(pl.reading)
	if err != nil {
		return refusalOf(err)
	}
	if !known {
		verdict, err := pl.confirmUnchained(objects.CallerChecked)
		if err != nil || !verdict.Cacheable() {
			return verdict, err
		}
		access.Confirmed = now
		state.Confirm(nameSet, access)
	}
	access.AsOf = max(access.AsOf, pl.reading.Started)
	pl.access, pl.objects = access, objects
	return cacheable, nil
}

// resolveNames asks what the query's names mean to this user. It leaves out those that the database takes for a CTE's.
func (pl *planning) resolveNames(functions []string) (names []string, answers []catalog.Access, err error) {
	for _, name := range pl.query.Names() {
		isCTE, err := pl.isCTE(name)
		if err != nil {
			return nil, nil, err
		}
		if !isCTE {
			names = append(names, name)
		}
	}
	for _, function := range functions {
		names = append(names, tsql.QuoteName(function))
	}
	answers, err = pl.askAbout(names)
	return names, answers, err
}

func (pl *planning) isCTE(quoted string) (bool, error) {
	cte := pl.call.Text.MaybeCTE(quoted)
	if cte == "" {
		return false, nil
	}
	name, err := tsql.ParseName(quoted)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(pl.ctx, monitorTimeout)
	defer cancel()
	return pl.planner.options.Monitor.Database(pl.database.Name).SameName(ctx, name.Object, cte)
}

// askAbout returns one answer for each name.
func (pl *planning) askAbout(names []string) ([]catalog.Access, error) {
	if len(names) == 0 {
		return nil, nil
	}
	if err := pl.mayProbe(); err != nil {
		return nil, err
	}
	platform, _ := pl.planner.options.Monitor.KnownPlatform()
	answer, err := pl.session.Probe(pl.ctx, platform, names, false)
	if err == nil && len(answer.Access) != len(names) {
		err = fmt.Errorf("%d answers for %d names", len(answer.Access), len(names))
	}
	return answer.Access, err
}

func (pl *planning) accessFrom(names []string, answers []catalog.Access) (*session.Access, eligibility.Verdict) {
	if len(names) == 0 {
		return nil, eligibility.Verdict{Rule: eligibility.NoTable}
	}
	access, ids := &session.Access{}, make([]int64, len(names))
	for i, object := range answers {
		// The backend hides what a user has no right to, so an unknown name and a forbidden one look alike.
		if object.ID == 0 || !object.Allowed && (!object.Partial || len(object.DeniedColumns) == 0) {
			return nil, notConfirmed(names[i])
		}
		ids[i] = object.ID
		access.DeniedColumns = append(access.DeniedColumns, object.DeniedColumns...)
	}
	access.Scope, access.Objects = pl.database.scopes.Scope(ids), sha256.Sum256(fmt.Append(nil, ids))
	return access, cacheable
}

// confirmUnchained asks about the objects inside a view or a procedure that no ownership chain covers.
func (pl *planning) confirmUnchained(refs []catalog.Ref) (eligibility.Verdict, error) {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.String()
	}
	answers, err := pl.askAbout(names)
	if err != nil {
		return refusalOf(err)
	}
	for i, ref := range refs {
		if answers[i].ID != ref.ID || !answers[i].Allowed {
			return notConfirmed("an object that a view or a routine uses, and that has another owner"), nil
		}
	}
	return cacheable, nil
}
