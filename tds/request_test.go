package tds

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
)

func TestSplitRequest(t *testing.T) {
	const transaction = "12000000 0200 0700000000000000 01000000"
	for _, c := range []struct {
		t       PacketType
		d       Dialect
		headers string
		want    Request
	}{
		{PacketBatch, Dialect{Version: Version71}, "", Request{}},
		{PacketBatch, Dialect{Version: Version80}, "16000000" + transaction, Request{Transaction: 7}},
		{PacketBatch, Dialect{}, "1E000000 08000000 0100 0000" + transaction, Request{Transaction: 7, Notification: true}},
		{PacketBatch, Dialect{ColumnEncryption: 2}, "04000000 0000", Request{}},
		{PacketBatch, Dialect{ColumnEncryption: 3}, "04000000 0100 AA", Request{Enclave: true}},
		{PacketRPC, Dialect{ColumnEncryption: 2}, "04000000", Request{}},
	} {
		c.want.Headers, c.want.Body = unhex(c.headers), unhex("3100")
		if got, err := SplitRequest(c.t, unhex(c.headers+"3100"), c.d); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %v; want %+v", c.headers, got, err, c.want)
		}
	}
	for _, bad := range []string{"", "03000000", "FF000000 00", "08000000 00000000", "0A000000 06000000 0200"} {
		if _, err := SplitRequest(PacketBatch, unhex(bad), Dialect{}); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func TestWellKnownProceduresAreRecognizedByName(t *testing.T) {
	for name, want := range map[string]ProcID{
		"sp_executesql": ProcExecuteSQL, "SP_PrepExec": ProcPrepExec, "[sys].[sp_unprepare]": ProcUnprepare,
		"other.sys.sp_executesql": 0, "other..sp_executesql": 0, "app.sp_execute": 0, "sp_executesql2": 0,
	} {
		call := must(ParseRPC(must(AppendRPC(nil, Dialect{}, Call{Name: name})), Dialect{}))[0]
		if call.ID != want || call.Name != name {
			t.Errorf("%s: got %+v, want id %d", name, call, want)
		}
	}
}

func TestReplacingOneParameterLeavesTheOthersAlone(t *testing.T) {
	const (
		head      = "FFFF 0A00 0200 0000" // with an empty enclave package
		chunked   = "00 00 A5 FFFF FEFFFFFFFFFFFFFF 01000000 AA 01000000 BB 00000000"
		encrypted = "00 08 A5 0800 0100 CC 2604 02 01 01000000 02000000 03000000 0400000000000000 01"
		rest      = chunked + encrypted + "FE FFFF 0F00 0000 0000 FF"
	)
	d := Dialect{ColumnEncryption: 2}
	calls := must(ParseRPC(unhex(head+"00 00 63 FEFFFF7F 0904D00034 02000000 6100"+rest), d))
	if len(calls) != 2 || !calls[0].NoExec || calls[0].Params[1].Value != Bytes([]byte{0xAA, 0xBB}) {
		t.Fatalf("got %+v", calls)
	}
	calls[0].Params[0].Value, calls[0].Params[0].Raw = Text("bc"), nil
	want := unhex(head + "00 00 63 FEFFFF7F 0904D00034 04000000 62006300" + rest)
	if got := must(AppendRPC(nil, d, calls...)); !bytes.Equal(got, want) {
		t.Errorf("got %X, want %X", got, want)
	}
}

func TestIllFormedTextParametersAreLossy(t *testing.T) {
	for param, want := range map[string]bool{
		"E7 0200 0904D00034 0200 00D8": true, "E7 0200 0904D00034 0200 FDFF": false,
		"A7 0200 0904D00034 0100 81": true, "A7 0200 0904D00034 0100 E9": false, "A7 0200 0904D02400 0100 FF": true,
	} {
		if got := must(ParseRPC(unhex("FFFF 0A00 0000 00 00"+param), Dialect{}))[0].Params[0]; got.Lossy != want {
			t.Errorf("%s: Lossy = %v", param, got.Lossy)
		}
	}
}

func TestSmallRequestsCannotClaimMuchMemory(t *testing.T) {
	const columns = 1000
	emptyRows := slices.Concat(unhex("0000 F3 000000 E803"), bytes.Repeat(unhex("00000000 0000 1F 00"), columns),
		[]byte{tableEnd}, bytes.Repeat([]byte{tableRow}, 10_000), []byte{tableEnd})
	for name, params := range map[string][]byte{"rows": emptyRows, "parameters": bytes.Repeat(unhex("00001F"), maxParams+1)} {
		if _, err := ParseRPC(append(unhex("FFFF 0A00 0000"), params...), Dialect{}); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTransactionRequests(t *testing.T) {
	for wire, want := range map[string]TransactionRequest{
		"0500 05 02 6100":       {Op: TransactionBegin, Isolation: 5, Name: "a"},
		"0700 00 01 02 02 6200": {Op: TransactionCommit, Chain: true, Isolation: 2, NextName: "b"},
		"0800 02 6100 00":       {Op: TransactionRollback, Name: "a"},
		"0900 02 6100":          {Op: TransactionSave, Name: "a"},
		"0100 0100 AA":          {Op: TransactionPropagate, Data: []byte{0xAA}},
	} {
		got, err := ParseTransactionRequest(unhex(wire))
		if err != nil || !reflect.DeepEqual(got, want) || !bytes.Equal(want.Append(nil), unhex(wire)) {
			t.Errorf("%s: got %+v, %v; encoded as %X", wire, got, err, want.Append(nil))
		}
	}
}
