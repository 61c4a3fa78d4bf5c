package request

import (
	"crypto/sha256"
	"sync/atomic"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// Request is a batch, or the calls of an RPC message. There is at least one.
type Request struct {
	Calls     []Call
	reweighed atomic.Bool
}

// Kind is the way in which a call gives its text.
type Kind uint8

// The kinds of call.
const (
	Other Kind = iota
	Batch
	ExecuteSQL
	Procedure
	Prepare
	PrepareAndExecute
	Execute
	Unprepare
)

// Call is a batch or one procedure call.
type Call struct {
	Kind Kind
	// Serial counts the requests analyzed, and wraps.
	Serial uint8
	Cursor CursorOp
	// Text is nil for Execute, whose text only the session knows.
	Text *Text
	// Handle is the one that the client passed, or zero.
	Handle int32
	// Values covers the kind of reply and the parameters with their names and types.
	// It is equal for sp_executesql, sp_prepexec and sp_execute, which so share entries.
	Values [32]byte
	// ClockWord is Babelfish's verdict on the text values.
	ClockWord eligibility.Verdict
	HasOutput bool
	// Unsupported says why the call is never cached, if so.
	Unsupported string
}

// Layout gives the positions of a well-known procedure's arguments. A missing one is negative.
type Layout struct {
	Kind                       Kind
	Text, Declarations, Values int
}

// LayoutOf returns the layout of a procedure that carries or runs SQL text.
func LayoutOf(id tds.ProcID) (Layout, bool) {
	layout, ok := layouts[id]
	return layout, ok
}

var layouts = map[tds.ProcID]Layout{
	tds.ProcExecuteSQL:     {ExecuteSQL, 0, 1, 2},
	tds.ProcPrepare:        {Prepare, 2, 1, 4},
	tds.ProcPrepExec:       {PrepareAndExecute, 2, 1, 3},
	tds.ProcExecute:        {Execute, -1, -1, 1},
	tds.ProcCursorOpen:     {Other, 1, -1, 5},
	tds.ProcCursorPrepExec: {Other, 3, 2, 7},
}

// writesNothing lists the cursor procedures that only move through rows or tidy up.
var writesNothing = map[tds.ProcID]bool{
	tds.ProcCursorPrepare: true, tds.ProcCursorUnprepare: true, tds.ProcCursorFetch: true, tds.ProcCursorOption: true, tds.ProcCursorClose: true,
}

func single(call Call) *Request { return &Request{Calls: []Call{call}} }

func (m *Memo) readBatch(body []byte) *Request {
	sql, exact := tds.DecodeText(body)
	call := Call{Kind: Batch, Text: m.analyze(sql, ""), ClockWord: cacheable}
	if !exact {
		call.Unsupported = "text that is not valid UTF-16"
	}
	return single(call)
}

var cacheable = eligibility.Verdict{Rule: eligibility.Cacheable}

func (m *Memo) readRPC(body []byte, dialect tds.Dialect) *Request {
	calls, err := tds.ParseRPC(body, dialect)
	if err != nil {
		return single(Call{Text: m.Unread, Unsupported: "an RPC that could not be read"})
	}
	r := &Request{Calls: make([]Call, len(calls))}
	for i, call := range calls {
		r.Calls[i] = m.readCall(call)
		r.Calls[i].readCursor(call)
		if len(calls) > 1 {
			r.Calls[i].Unsupported = "batched RPC"
		}
	}
	return r
}

func (m *Memo) readCall(rpc tds.Call) Call {
	layout, carriesSQL := layouts[rpc.ID]
	var call Call
	switch {
	case carriesSQL:
		call = m.readText(rpc, layout)
	case rpc.ID == tds.ProcUnprepare:
		call = Call{Kind: Unprepare, Unsupported: "sp_unprepare", Text: m.described("sp_unprepare", tsql.Effect{ReadOnly: true, StatementType: "EXECUTE"})}
	case rpc.ID != 0:
		effect := tsql.Effect{Opaque: !writesNothing[rpc.ID], ChangesSession: true, StatementType: "EXECUTE"}
		return Call{Unsupported: rpc.ID.String(), Text: m.described(rpc.ID.String(), effect)}
	default:
		call = Call{Kind: Procedure, Text: m.analyzeCall(rpc.Name)}
	}
	if call.Kind >= Prepare && len(rpc.Params) > 0 {
		call.Handle = int32(rpc.Params[0].Value.Int())
	}
	call.readValues(rpc, rpc.Params[min(layout.Values, len(rpc.Params)):])
	return call
}

func (m *Memo) readText(rpc tds.Call, layout Layout) Call {
	call := Call{Kind: layout.Kind}
	if layout.Text < 0 {
		return call
	}
	if layout.Text >= len(rpc.Params) || rpc.Params[layout.Text].Value.Kind() != tds.KindText {
		return Call{Text: m.Unread, Unsupported: rpc.ID.String() + " without a statement"}
	}
	text, declarations := rpc.Params[layout.Text], tds.Param{}
	if layout.Declarations >= 0 && layout.Declarations < len(rpc.Params) {
		declarations = rpc.Params[layout.Declarations]
	}
	call.Text = m.Text(text.Value.Text(), declarations.Value.Text())
	switch {
	case call.Kind == Other || call.Kind == Prepare:
		call.Unsupported = rpc.ID.String()
	case text.Lossy || declarations.Lossy:
		call.Unsupported = "text that is not well formed"
	}
	return call
}

func (c *Call) readValues(rpc tds.Call, values []tds.Param) {
	babelfish := eligibility.Policy{Babelfish: true}
	c.ClockWord = cacheable
	// SqlClient asks for no metadata on every call, and servers send it all the same.
	parts := []byte{byte(rpc.Flags &^ (tds.CallNoMetadata | tds.CallRecompile))}
	for _, value := range values {
		parts = appendPart(parts, value.Raw)
		c.HasOutput = c.HasOutput || value.Status&tds.ParamOutput != 0
		if c.ClockWord.Cacheable() && value.Value.Kind() == tds.KindText {
			c.ClockWord = babelfish.Value(value.Value.Text())
		}
		switch {
		case value.Type.ID == tds.TypeTable:
			c.Unsupported = "table-valued parameter"
		case value.Status&tds.ParamEncrypted != 0:
			c.Unsupported = "encrypted parameter"
		}
	}
	switch {
	case rpc.NoExec || len(rpc.Enclave) > 0:
		c.Unsupported = "a call that is skipped or has an enclave package"
	case c.HasOutput && c.Kind == PrepareAndExecute:
		c.Unsupported = "sp_prepexec with output parameters"
	case c.HasOutput || c.Kind == Procedure: // the ordinals of output values count the leading arguments
		parts = append(parts, byte(c.Kind))
	}
	c.Values = sha256.Sum256(parts)
}
