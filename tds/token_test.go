package tds

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
)

func TestEnvChangesOnTheWire(t *testing.T) {
	for wire, want := range map[string]EnvChange{
		"E3 0700 01 016200 016100":                       {Type: EnvDatabase, New: "b", Old: "a"},
		"E3 0500 0D 016D00 00":                           {Type: EnvMirror, New: "m"},
		"E3 0300 12 00 00":                               {Type: EnvResetAck},
		"E3 0B00 08 080700000000000000 00":               {Type: EnvBeginTransaction, Transaction: 7},
		"E3 0B00 0A 00 080700000000000000":               {Type: EnvRollbackTransaction, Transaction: 7},
		"E3 0100 0F 01000000 AA 00":                      {Type: EnvPromoteTransaction, NewBytes: []byte{0xAA}},
		"E3 0C00 14 0700 00 9905 01006800 0000":          {Type: EnvRouting, Route: Route{Host: "h", Port: 1433}},
		"E3 1000 15 0B00 00 9905 01006800 01006400 0000": {Type: EnvEnhancedRouting, Route: Route{"h", 1433, "d"}},
	} {
		got, err := ParseEnvChange(unhex(wire))
		if err != nil || !reflect.DeepEqual(got, want) || !bytes.Equal(want.Append(nil), unhex(wire)) {
			t.Errorf("%s: got %+v, %v; encoded as %X", wire, got, err, want.Append(nil))
		}
	}
}

func TestPacketSizeIsChecked(t *testing.T) {
	for text, want := range map[string]int{"8000": 8000, "511": 0, "32769": 0, "x": 0} {
		if got, err := (EnvChange{New: text}).PacketSize(); got != want || (err == nil) != (want > 0) {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
}

func TestLongTextsAreCutToFitTheirToken(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	b := Message{IsError: true, Text: long, Server: long, Procedure: long, Line: 9}.Append(nil, Dialect{})
	r, err := DecodeReply(b, Dialect{})
	if err != nil || r.Err() == nil || len(r.Messages[0].Text) != maxMessageChars || r.Messages[0].Line != 9 {
		t.Errorf("got %d messages, %v", len(r.Messages), err)
	}
}

func TestProcedureEndingMatchesSQLServer(t *testing.T) {
	handle := ReturnValue{Type: MustType("int"), Value: Int(1)}
	b := must(handle.Append(AppendReturnStatus(unhex("A9 0200 0200"), 0), Dialect{}))
	b = Done{Type: TokenDoneProc, Command: CommandExecute}.Append(b, Dialect{})
	want := unhex("A9 0200 0200 79 00000000 AC 0000 00 01 00000000 0000 2604 04 01000000 FE 0000 E000 0000000000000000")
	if r, err := DecodeReply(want, Dialect{}); err != nil || !bytes.Equal(b, want) || r.ReturnValues[0] != handle {
		t.Errorf("encoded %X, decoded %+v, %v", b, r.ReturnValues, err)
	}
}
