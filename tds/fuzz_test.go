package tds

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
)

// eachRecorded visits the recorded payloads of one type.
func eachRecorded(f *testing.F, t PacketType, visit func(payload []byte)) {
	for _, messages := range recordings(f) {
		for _, m := range messages {
			if m.Type == t {
				visit(m.payload)
			}
		}
	}
}

func fuzzedDialect(bits byte) Dialect {
	return Dialect{[]Version{Version74, Version80, Version71, Version70}[bits&3], bits >> 2 & 3, bits >> 4 & 3}
}

func FuzzPackets(f *testing.F) {
	f.Add(AppendMessage(nil, Header{Type: PacketBatch, Status: StatusReset}, 0, make([]byte, 600)), uint16(512))
	f.Fuzz(func(t *testing.T, wire []byte, size uint16) {
		r := NewReader(bytes.NewReader(wire))
		var read []byte
		for p, err := r.Next(); err == nil; p, err = r.Next() {
			read = append(read, p...)
		}
		if !bytes.HasPrefix(wire, read) || len(r.buf) > streamBufferSize {
			t.Fatalf("read %x with a buffer of %d", read, len(r.buf))
		}
		framed := AppendMessage(nil, Header{Type: PacketRPC}, int(size), wire)
		if _, back, err := NewReader(bytes.NewReader(framed)).ReadMessage(nil, len(wire)); err != nil || !bytes.Equal(back, wire) {
			t.Fatalf("came back as %x, %v", back, err)
		}
	})
}

func FuzzPrelogin(f *testing.F) {
	eachRecorded(f, PacketPrelogin, func(payload []byte) { f.Add(payload) })
	f.Fuzz(func(t *testing.T, payload []byte) {
		if p, err := ParsePrelogin(payload); err == nil {
			if again, err := ParsePrelogin(p.Append(nil)); err != nil || !reflect.DeepEqual(p, again) {
				t.Fatalf("%v came back as %v, %v", p, again, err)
			}
		}
	})
}

func FuzzLogin7(f *testing.F) {
	eachRecorded(f, PacketLogin7, func(payload []byte) { f.Add(payload) })
	f.Fuzz(func(t *testing.T, payload []byte) {
		if l, err := ParseLogin7(payload); err == nil {
			checkLoginRoundTrip(t, l)
		}
	})
}

func FuzzRPC(f *testing.F) {
	eachRecorded(f, PacketRPC, func(payload []byte) { f.Add(payload, byte(0)) })
	f.Fuzz(func(t *testing.T, payload []byte, dialect byte) {
		d := fuzzedDialect(dialect)
		r, err := SplitRequest(PacketRPC, payload, d)
		if err != nil {
			return
		}
		calls, err := ParseRPC(r.Body, d)
		if err != nil {
			return
		}
		if back, err := AppendRPC(r.Headers, d, calls...); err != nil || !bytes.Equal(back, payload) {
			t.Fatalf("came back as %x, %v", back, err)
		}
	})
}

func FuzzBulk(f *testing.F) {
	eachRecorded(f, PacketBulk, func(payload []byte) { f.Add(payload, byte(0)) })
	f.Fuzz(func(t *testing.T, payload []byte, dialect byte) {
		table, err := ParseBulk(payload, fuzzedDialect(dialect))
		if cells := len(table.Rows) * len(table.Columns); err == nil && cells > 8*len(payload) {
			t.Fatalf("%d values from %d bytes", cells, len(payload))
		}
	})
}

// FuzzReply holds the scanner's two ways of skipping rows, and the row decoder, to one answer.
func FuzzReply(f *testing.F) {
	eachRecorded(f, PacketReply, func(payload []byte) { f.Add(payload, byte(0), byte(0)) })
	for _, c := range rareReplies {
		f.Add(unhex(c.hex), c.dialect.ColumnEncryption<<2|c.dialect.DataClassification<<4, byte(2))
	}
	f.Fuzz(func(t *testing.T, payload []byte, dialect, pieceSize byte) {
		d := fuzzedDialect(dialect)
		whole := scanPieces(d, payload)
		if cut := scanPieces(d, slices.Collect(slices.Chunk(payload, 1+int(pieceSize)))...); !reflect.DeepEqual(cut, whole) {
			t.Fatalf("in pieces %+v, whole %+v", cut, whole)
		}
		for _, token := range whole.tokens {
			if !bytes.HasPrefix(payload[token.Start:token.End], token.Raw) {
				t.Fatalf("token %+v is not at its offsets", token)
			}
		}
		r, err := DecodeReply(payload, d)
		if err != nil {
			return
		}
		rows := 0
		for _, result := range r.Results {
			rows += len(result.Rows)
			for _, row := range result.Rows {
				checkRowSettles(t, result.Columns, row)
			}
		}
		if int64(rows) != whole.rows || !whole.boundary {
			t.Fatalf("decoded %d rows, scanned %+v", rows, whole)
		}
	})
}

// checkRowSettles allows encoding to refuse or to pad a hostile value, but what it writes must be read whole.
func checkRowSettles(t *testing.T, columns []Column, row []Value) {
	wire, err := AppendRow(nil, columns, row)
	if err != nil {
		return
	}
	c := cursor{rest: wire[1:]}
	if c.row(columns, nil, inReply); c.err != nil || len(c.rest) > 0 {
		t.Fatalf("%v as %v gave %x: %v", row, columns, wire, c.err)
	}
}
