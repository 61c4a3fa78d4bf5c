package proxy

import (
	"slices"
	"sync/atomic"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/tds"
)

// doneInTransaction is a DONE bit that SQL Server never sets, and another server might.
const doneInTransaction tds.DoneStatus = 0x04

// summary is what the proxy needs to know of a reply.
type summary struct {
	rows        int64 // returned, or else affected
	failed      bool
	errorNumber int32
	changes     []tds.EnvChange
	// returned holds the integer output values, one of which may be a handle; firstReturn is where the first lies.
	returned    []int32
	firstReturn [2]int64
	// metadata holds where the COLMETADATA tokens lie.
	metadata [][2]int64
	// cursorColumns describe the cursor that the request has opened.
	cursorColumns []tds.Column
	// resetAckEnd is the length of the acknowledgement of a reset, if the reply starts with one.
	resetAckEnd int64
	// labelled says that a result has sensitivity labels.
	labelled bool
	// openingEnd is where the tokens end that tell of a transaction's start, if they lead the reply.
	openingEnd int64
	// sessionState is the SESSIONSTATE token, if there is one.
	sessionState   []byte
	sessionStateAt int64
	// unreplayable says why the reply must not be sent to another session, if so.
	unreplayable eligibility.Rule
	tainted      bool
	// lost: part of the reply could not be read, so that the session's state is unknown.
	lost bool
	// unanswered: the connection ended first.
	unanswered bool
}

func (s *summary) taint(rule eligibility.Rule) {
	if !s.tainted {
		s.tainted, s.unreplayable = true, rule
	}
}

func (s *summary) wasReset() bool {
	return slices.ContainsFunc(s.changes, func(change tds.EnvChange) bool { return change.Type == tds.EnvResetAck })
}

// replyReader builds the summary of one reply after another.
type replyReader struct {
	summary
	scanner *tds.Scanner
	// cursor is set by the client's goroutine, for each request that it forwards.
	cursor   atomic.Pointer[cursorUse]
	affected int64
	attended bool
	// tail holds the last bytes seen, in which an acknowledgement can be found when the scanner is lost.
	tail [13]byte
}

const maxReturned = 1024

func (r *replyReader) feed(packet tds.Packet) {
	payload := packet.Payload()
	kept := max(0, len(r.tail)-len(payload))
	copy(r.tail[:], r.tail[len(r.tail)-kept:])
	copy(r.tail[kept:], payload[len(payload)-(len(r.tail)-kept):])

	if r.scanner.Feed(payload) != nil || packet.EOM() && !r.scanner.AtBoundary() {
		r.lost = true
		r.taint(eligibility.ReplyUnknownToken)
	}
	r.rows = r.scanner.Rows()
	if r.rows == 0 {
		r.rows = r.affected
	}
}

func (r *replyReader) acknowledged() bool {
	if !r.lost {
		return r.attended
	}
	done, err := tds.ParseDone(r.tail[:])
	return err == nil && done.Status&tds.DoneAttention != 0
}

func (r *replyReader) note(token tds.Token) {
	switch token.Type {
	case tds.TokenDone, tds.TokenDoneProc, tds.TokenDoneInProc:
		r.noteDone(token)
		r.noteOpening(token, false)
	case tds.TokenColMetadata:
		r.noteCursorMetadata(token)
		if len(r.metadata) < maxReturned {
			r.metadata = append(r.metadata, [2]int64{token.Start, token.End})
		} else {
			r.taint(eligibility.TooManyBytes)
		}
	case tds.TokenError:
		r.failed = true
		r.taint(eligibility.ReplyError)
		if message, err := tds.ParseMessage(token.Raw); err == nil && r.errorNumber == 0 {
			r.errorNumber = message.Number
		}
	case tds.TokenEnvChange:
		r.noteChange(token)
	case tds.TokenReturnValue:
		if len(r.returned) == 0 {
			r.firstReturn = [2]int64{token.Start, token.End}
		}
		if value, _ := tds.ParseReturnValue(token.Raw, r.scanner.Dialect()); len(r.returned) < maxReturned {
			r.returned = append(r.returned, int32(value.Value.Int()))
		}
	case tds.TokenSessionState:
		r.noteSessionState(token)
	case tds.TokenDataClassification:
		r.labelled = true
	case tds.TokenInfo:
		if isStatistics(token) {
			r.taint(eligibility.SessionMode)
		}
	case tds.TokenOrder, tds.TokenReturnStatus, tds.TokenTabName, tds.TokenColInfo:
	default:
		r.taint(eligibility.ReplyUnknownToken)
	}
}

// isStatistics reports a message of SET STATISTICS TIME or IO, which a recovered session may have on unseen.
func isStatistics(token tds.Token) bool {
	const executionTimes, compileTime, tableReads = 3612, 3613, 3615
	message, _ := tds.ParseMessage(token.Raw)
	return message.Number == executionTimes || message.Number == compileTime || message.Number == tableReads
}

func (r *replyReader) noteDone(token tds.Token) {
	done, _ := tds.ParseDone(token.Raw) // the scanner has measured it
	if done.Status&tds.DoneCount != 0 && done.Command != tds.CommandSelect {
		r.affected += int64(done.Count)
	}
	switch {
	case done.Status&tds.DoneAttention != 0:
		r.attended = true
		r.taint(eligibility.ReplyCancelled)
	case done.Status&(tds.DoneError|tds.DoneServerError) != 0:
		r.failed = true
		r.taint(eligibility.ReplyError)
	case done.Status&doneInTransaction != 0:
		r.taint(eligibility.ReplySessionState)
	}
}

func (r *replyReader) noteChange(token tds.Token) {
	change, err := tds.ParseEnvChange(slices.Clone(token.Raw))
	if err == nil && change.Type == tds.EnvResetAck && token.Start == 0 {
		r.resetAckEnd = token.End
	} else if change.Type != tds.EnvBeginTransaction || !r.noteOpening(token, true) {
		r.taint(eligibility.ReplySessionState)
	}
	r.lost = r.lost || err != nil
	// A loop can commit without end. Of a run of transactions, only the last matters.
	if n := len(r.changes); n >= 2 && change.Type.OpensTransaction() && r.changes[n-1].Type.ClosesTransaction() && r.changes[n-2].Type == change.Type {
		r.changes = r.changes[:n-2]
	}
	r.changes = append(r.changes, change)
}

// take hands the summary over, and restarts.
func (r *replyReader) take() summary {
	taken := r.summary
	r.summary = summary{}
	r.restart()
	return taken
}

func (r *replyReader) restart() {
	r.summary = summary{returned: r.returned[:0], metadata: r.metadata[:0]}
	r.affected, r.attended = 0, false
	r.scanner.Reset()
}
