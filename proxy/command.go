package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/internal/planner/session"
	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/internal/storage/budget"
	"github.com/tdscache/tdscache/tds"
)

// script runs a request that holds our own commands, and builds its reply.
type script struct {
	*userSession
	rpc    bool
	tokens []byte
	memory budget.Claim // for the results of history queries among the tokens
	// last is the DONE of the latest statement, held back until it is known whether more follow.
	last *tds.Done
}

// runCommands returns the reply to a request that is ours to answer, or nil.
func (ch *channel) runCommands(j *job) ([]byte, error) {
	own := slices.ContainsFunc(j.Calls, func(c planner.Call) bool { return c.Text.Own() && c.Kind != request.Prepare })
	tooManyHandles := ch.state.Handles() >= session.MaxHandles && planner.Preparing(j.Calls) > 0
	if !own && !tooManyHandles {
		return nil, nil
	}
	if j.reset != 0 { // it may change the database and end a transaction
		if _, err := ch.ask(j, batchOf(doNothing), discard); err != nil {
			return nil, err
		}
	}
	s := script{userSession: &ch.session, rpc: j.kind == tds.PacketRPC, memory: ch.server.memory.Claim()}
	defer s.memory.Release()
	j.record.Verdict = eligibility.Verdict{Rule: eligibility.NotSelect, Detail: "answered by tdscache"}
	var err error
	switch c := j.Calls[0]; {
	case tooManyHandles:
		err = fmt.Errorf("this session holds %d prepared statements, which is the limit; unprepare some", session.MaxHandles)
	case c.Text.Refusal != nil:
		err = c.Text.Refusal
	case len(j.Calls) > 1 || c.Kind == request.Other:
		err = errors.New("a tdscache command cannot run in a cursor or among other calls; send it alone")
	default:
		err = s.runSteps(c.Text.Steps)
	}
	if endsJob(err) {
		return nil, err
	}
	if err != nil {
		s.fail(err)
	}
	reply := s.end()
	if j.Calls[0].Kind == request.PrepareAndExecute && err == nil {
		withHandle, err := s.withHandle(reply, true)
		if endsJob(err) {
			return nil, err
		}
		if err == nil {
			reply = withHandle
		}
	}
	return reply, nil
}

// runSteps stops at the first error: a command must not act on the wrong database after a USE that failed.
func (s *script) runSteps(steps []commands.Step) error {
	if s.rpc && slices.ContainsFunc(steps, func(step commands.Step) bool { return step.Kind == commands.Forward }) {
		return errors.New("in sp_executesql, a tdscache command cannot be mixed with other statements; send it alone")
	}
	for i := range steps {
		if err := s.step(&steps[i]); err != nil || s.j.record.Status == insights.Failed {
			return atLine(err, steps[i].Line)
		}
	}
	return nil
}

func (s *script) step(step *commands.Step) error {
	switch step.Kind {
	case commands.Forward:
		return s.forward(step)
	case commands.SetDatabase:
		return s.setDatabase(step)
	case commands.SetSession:
		s.ch.state.CachingOff = !step.On
		s.done(nil, tds.Done{})
		return nil
	case commands.DropCache:
		return s.dropCache()
	case commands.ShowSpace:
		return s.showSpace()
	}
	return s.queryInsights(step)
}

// forward runs the backend's statements that stand between our commands.
func (s *script) forward(step *commands.Step) error {
	ch, j := s.ch, s.j
	text, err := s.stepText(step)
	if err != nil {
		return err
	}
	part := &job{kind: tds.PacketBatch}
	statements := batchOf(text)
	part.split.Body = statements.body
	part.Calls, part.Unread = []planner.Call{{Call: j.Calls[0].Call, Text: ch.server.memo.Text(text, "")}}, cacheable
	part.effects = ch.server.planner.Effects(part.Calls, &planner.Plan{})
	if err := ch.restoreStatus(part); err != nil {
		return err
	}
	ch.noteForwarded(part)
	ex, err := ch.ask(part, statements, keepReply)
	reply := &summary{failed: true, unanswered: true}
	if ex != nil {
		reply = &ex.summary
	}
	ch.noteRan(part, reply, err != nil, part.effects.MayWrite)
	doneSize := ch.doneSize()
	if err != nil || len(ex.payload) > keepReply || len(ex.payload) < doneSize {
		j.leading = append(j.leading, part.leading...)
		return cmp.Or(err, errors.New("the statements beside a tdscache command returned more than 16 MiB; send the command alone"))
	}
	last := len(ex.payload) - doneSize
	done, err := tds.ParseDone(ex.payload[last:])
	s.add(ex.payload[:last], done)
	if reply.failed {
		j.record.Status, j.record.Error = insights.Failed, reply.errorNumber
	}
	return err
}

func (s *script) add(tokens []byte, done tds.Done) {
	if s.last != nil {
		s.last.Status |= tds.DoneMore
		s.tokens = s.last.Append(s.tokens, s.ch.login.Dialect)
	}
	if s.rpc {
		done.Type = tds.TokenDoneInProc
	}
	s.tokens, s.last = append(s.tokens, tokens...), &done
}

// done ends one of our commands.
func (s *script) done(tokens []byte, done tds.Done) {
	s.add(tokens, done)
	s.j.record.Rows += int64(done.Count)
	s.ch.noteAnswered(int64(done.Count))
}

func (s *script) rows(tokens []byte, count int64) {
	s.done(tokens, tds.Done{Status: tds.DoneCount, Command: tds.CommandSelect, Count: uint64(count)})
}

func (s *script) fail(err error) {
	message := messageOf(err)
	s.done(message.Append(nil, s.ch.login.Dialect), tds.Done{Status: tds.DoneError})
	s.j.record.Status, s.j.record.Error = insights.Failed, message.Number
}

func (s *script) end() []byte {
	dialect := s.ch.login.Dialect
	if !s.rpc {
		return s.last.Append(s.tokens, dialect)
	}
	failed := s.last.Status & tds.DoneError
	s.add(nil, tds.Done{})
	return tds.Done{Type: tds.TokenDoneProc, Status: failed, Command: tds.CommandExecute}.Append(tds.AppendReturnStatus(s.tokens, 0), dialect)
}
