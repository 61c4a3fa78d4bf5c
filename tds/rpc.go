package tds

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// ProcID is the number of a well-known procedure.
type ProcID uint16

// The well-known procedures.
const (
	ProcCursor ProcID = iota + 1
	ProcCursorOpen
	ProcCursorPrepare
	ProcCursorExecute
	ProcCursorPrepExec
	ProcCursorUnprepare
	ProcCursorFetch
	ProcCursorOption
	ProcCursorClose
	ProcExecuteSQL
	ProcPrepare
	ProcExecute
	ProcPrepExec
	ProcPrepExecRPC
	ProcUnprepare
)

// procNames starts at ProcCursor.
var procNames = []string{
	"sp_cursor", "sp_cursoropen", "sp_cursorprepare", "sp_cursorexecute", "sp_cursorprepexec",
	"sp_cursorunprepare", "sp_cursorfetch", "sp_cursoroption", "sp_cursorclose",
	"sp_executesql", "sp_prepare", "sp_execute", "sp_prepexec", "sp_prepexecrpc", "sp_unprepare",
}

func (id ProcID) String() string {
	if id >= ProcCursor && id <= ProcUnprepare {
		return procNames[id-ProcCursor]
	}
	return fmt.Sprintf("procedure %d", uint16(id))
}

// procByName recognizes a well-known procedure, bare or in the sys schema. A
// name with a database is not recognized: that call runs in the other database.
func procByName(name string) ProcID {
	name = strings.ToLower(name)
	if schema, rest, ok := strings.Cut(name, "."); ok && unquote(schema) == "sys" {
		name = rest
	}
	return ProcID(slices.Index(procNames, unquote(name)) + 1)
}

func unquote(name string) string {
	if n := len(name); n >= 2 && (name[0] == '[' && name[n-1] == ']' || name[0] == '"' && name[n-1] == '"') {
		return name[1 : n-1]
	}
	return name
}

// CallFlags holds the options of a call.
type CallFlags uint16

// The options of a call.
const (
	CallRecompile     CallFlags = 0x01
	CallNoMetadata    CallFlags = 0x02
	CallReuseMetadata CallFlags = 0x04
)

// ParamStatus holds the status bits of a parameter.
type ParamStatus byte

// The status bits of a parameter.
const (
	ParamOutput    ParamStatus = 0x01
	ParamDefault   ParamStatus = 0x02
	ParamEncrypted ParamStatus = 0x08
)

const (
	callByID        = 0xFFFF
	legacySeparator = 0x80
	callSeparator   = 0xFF
	noExecSeparator = 0xFE
	// maxParams is well above the 2,100 that a server accepts. With maxCalls it
	// bounds the memory that a message of tiny parameters can claim.
	maxParams = 1 << 16
	maxCalls  = 1 << 16
)

// Call is one procedure call in an RPC message (2.2.6.6).
type Call struct {
	ID      ProcID // set for a well-known procedure, also one called by name
	Name    string // as sent; empty for a call by ID
	Flags   CallFlags
	Params  []Param
	Enclave []byte // the enclave package, if any
	NoExec  bool   // the client asks that this call be skipped

	separated bool // a separator follows, even if no call does
}

// Param is one parameter of a call.
type Param struct {
	Name   string // with its @; empty if passed by position
	Status ParamStatus
	Type   TypeInfo
	Value  Value
	Table  *Table // for TypeTable, unless it is NULL
	// Lossy marks a text that was not well formed, so that Value may not tell
	// it from another. Raw always does.
	Lossy bool
	// Raw is the whole parameter as it arrived. If set, AppendRPC writes it and
	// ignores the other fields: clear it to make a change count.
	Raw []byte
}

// ParseRPC decodes the Body of a [Request]. It returns at least one call, or an error.
func ParseRPC(body []byte, d Dialect) ([]Call, error) {
	c := cursor{rest: body}
	var calls []Call
	for params := 0; len(calls) == 0 || len(c.rest) > 0; {
		call := c.call(d, maxParams-params)
		params += len(call.Params)
		calls = append(calls, call)
		if len(calls) > maxCalls {
			c.fail(fmt.Errorf("%w: more than %d calls", ErrTooLarge, maxCalls))
		}
	}
	if c.err != nil {
		return nil, c.finish("an RPC")
	}
	return calls, nil
}

func (d Dialect) separator() byte { return byte(d.width(legacySeparator, callSeparator)) }

func (c *cursor) call(d Dialect, paramLimit int) Call {
	var call Call
	if n := c.u16(); n == callByID {
		call.ID = ProcID(c.u16())
	} else if call.Name = c.chars(int(n)); n > 0 {
		call.ID = procByName(call.Name)
	} else {
		c.fail(malformed("a call without a name"))
	}
	call.Flags = CallFlags(c.u16())
	if d.hasEnclave() {
		call.Enclave = c.bytes(2)
	}
	for len(c.rest) > 0 {
		if next := c.rest[0]; next == d.separator() || next == noExecSeparator {
			call.separated, call.NoExec = true, c.u8() == noExecSeparator
			break
		}
		call.Params = append(call.Params, c.param(d))
		if len(call.Params) > paramLimit {
			c.fail(fmt.Errorf("%w: more than %d parameters", ErrTooLarge, maxParams))
		}
	}
	return call
}

func (c *cursor) param(d Dialect) Param {
	mark := c.rest
	p := Param{Name: c.text(1), Status: ParamStatus(c.u8()), Type: c.typeInfo(d, inRPC)}
	if p.Type.ID == TypeTable {
		p.Table = c.tableParam(d)
	} else {
		p.Value = c.value(p.Type, inRPC)
	}
	if p.Status&ParamEncrypted != 0 {
		c.skipCipher(d, inRPC)
		c.take(keyIdentitySize + 1) // and the normalization version
	}
	text := p.Value.Text()
	p.Lossy = !utf8.ValidString(text) || p.Type.class() != classUnicode && strings.Contains(text, string(utf8.RuneError))
	p.Raw = c.since(mark)
	return p
}

// AppendRPC appends the calls, to follow [AppendHeaders]. A call goes by Name
// if it has one. On error, dst comes back as it was.
func AppendRPC(dst []byte, d Dialect, calls ...Call) ([]byte, error) {
	out := dst
	for i, call := range calls {
		if call.Name == "" {
			out = le.AppendUint16(le.AppendUint16(out, callByID), uint16(call.ID))
		} else {
			out = appendCountedText(out, call.Name, 2, callByID-1)
		}
		out = le.AppendUint16(out, uint16(call.Flags))
		if d.hasEnclave() {
			out = appendBytes(out, call.Enclave, 2)
		}
		for j, p := range call.Params {
			var err error
			if out, err = p.append(out, d); err != nil {
				return dst, fmt.Errorf("parameter %d %q: %w", j+1, p.Name, err)
			}
		}
		if call.NoExec {
			out = append(out, noExecSeparator)
		} else if call.separated || i < len(calls)-1 {
			out = append(out, d.separator())
		}
	}
	return out, nil
}

func (p Param) append(dst []byte, d Dialect) ([]byte, error) {
	if p.Raw != nil {
		return append(dst, p.Raw...), nil
	}
	dst = p.Type.append(append(appendName(dst, p.Name), byte(p.Status)), d, inRPC)
	if p.Type.ID == TypeTable {
		return p.Table.appendParam(dst, d)
	}
	return p.Type.appendValue(dst, p.Value, inRPC)
}
