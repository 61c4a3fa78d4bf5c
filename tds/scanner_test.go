package tds

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// scan is all that a Scanner reports of one reply.
type scan struct {
	tokens   []Token
	rows     int64
	boundary bool
	failed   bool
	dialect  Dialect
}

func scanPieces(d Dialect, pieces ...[]byte) (result scan) {
	s := NewScanner(d, func(t Token) {
		t.Raw = slices.Clone(t.Raw)
		result.tokens = append(result.tokens, t)
	})
	for _, piece := range pieces {
		result.failed = s.Feed(piece) != nil
	}
	result.rows, result.boundary, result.dialect = s.Rows(), s.AtBoundary(), s.Dialect()
	return result
}

// checkAnySplit scans a reply cut in two at every byte, and cut into single bytes.
func checkAnySplit(t *testing.T, payload []byte, d Dialect) {
	t.Helper()
	want := scanPieces(d, payload)
	for i := range payload {
		if got := scanPieces(d, payload[:i], payload[i:]); !reflect.DeepEqual(got, want) {
			t.Fatalf("split at %d: got %+v, want %+v", i, got, want)
		}
	}
	if got := scanPieces(d, slices.Collect(slices.Chunk(payload, 1))...); !reflect.DeepEqual(got, want) {
		t.Fatalf("byte by byte: got %+v, want %+v", got, want)
	}
}

const finalDone = "FD 1000 C100 0100000000000000"

// rareReplies are written from the specification's grammar: no capture holds them.
var rareReplies = []struct {
	name    string
	dialect Dialect
	hex     string
	tokens  []TokenType
	value   string // the last of the first row
}{
	{"promotion understates its length", Dialect{},
		"E3 0100 0F 03000000 FDFDFD 00" + finalDone, []TokenType{TokenEnvChange, TokenDone}, ""},
	{"no metadata", Dialect{ColumnEncryption: 1},
		"81 FFFF" + finalDone, []TokenType{TokenColMetadata, TokenDone}, ""},
	{"encrypted column", Dialect{ColumnEncryption: 1},
		"81 0100 0100 01000000 02000000 03000000 0400000000000000 01 0200ABCD 016B00 01007000 016100" +
			"00000000 0908 A5 4100 0000 00000000 2604 00 017800 01 01 016300 D1 0200 BEEF" + finalDone,
		[]TokenType{TokenColMetadata, TokenDone}, "0xBEEF"},
	{"classification with ranks", Dialect{DataClassification: 2},
		"81 0100 00000000 0000 38 00 A3 0100 016C00 00 0100 017400 00 0A000000 0100 0100 0000 0000 0A000000 D1 07000000" + finalDone,
		[]TokenType{TokenColMetadata, TokenDataClassification, TokenDone}, "7"},
	{"classification without ranks", Dialect{DataClassification: 1},
		"81 0100 00000000 0000 38 00 A3 0000 0000 0100 0100 FFFF FFFF D1 07000000" + finalDone,
		[]TokenType{TokenColMetadata, TokenDataClassification, TokenDone}, "7"},
	{"TDS 7.1 widths", Dialect{Version: Version71},
		"81 0100 0000 0100 23 FFFFFF7F 0904D00034 01007400 00 D1 01AA 0000000000000000 02000000 6869 FD 1000 C100 01000000",
		[]TokenType{TokenColMetadata, TokenDone}, "hi"},
	{"TDS 7.0 has no collations", Dialect{Version: Version70},
		"81 0100 0000 0100 A7 0A00 00 D1 0200 6869 FD 1000 C100 01000000", []TokenType{TokenColMetadata, TokenDone}, "hi"},
	{"chunks of unknown total after a bitmap", Dialect{},
		"81 0200 00000000 0100 2604 00 00000000 0100 F4 00 D2 01 FEFFFFFFFFFFFFFF 01000000 5B 02000000 315D 00000000" + finalDone,
		[]TokenType{TokenColMetadata, TokenDone}, "[1]"},
	{"vector", Dialect{},
		"81 0100 00000000 0100 F5 0C00 00 00 D1 0C00 A9010100000000000000803F" + finalDone,
		[]TokenType{TokenColMetadata, TokenDone}, "0xA9010100000000000000803F"},
	{"UDT", Dialect{},
		"81 0100 00000000 0100 F0 7C03 016400 017300 016800 01006100 00 D1 0100000000000000 01000000 58 00000000" + finalDone,
		[]TokenType{TokenColMetadata, TokenDone}, "0x58"},
	{"XML with a schema", Dialect{},
		"81 0100 00000000 0100 F1 01 016400 017300 01006300 00 D1 0200000000000000 02000000 7800 00000000" + finalDone,
		[]TokenType{TokenColMetadata, TokenDone}, "x"},
	{"output parameter in chunks", Dialect{},
		"AC 0000 00 01 00000000 0000 A5 FFFF 0200000000000000 01000000 AA 01000000 BB 00000000" + finalDone,
		[]TokenType{TokenReturnValue, TokenDone}, ""},
	{"login rounds", Dialect{},
		"ED 0200 AABB EE 01000000 CC E4 01000000 DD", []TokenType{TokenSSPI, TokenFedAuthInfo, TokenSessionState}, ""},
}

func TestRareReplies(t *testing.T) {
	for _, c := range rareReplies {
		t.Run(c.name, func(t *testing.T) {
			r, err := DecodeReply(unhex(c.hex), c.dialect)
			if err != nil {
				t.Fatal(err)
			}
			var types []TokenType
			for _, token := range r.Tokens {
				types = append(types, token.Type)
			}
			if !slices.Equal(types, c.tokens) {
				t.Errorf("tokens = %X, want %X", types, c.tokens)
			}
			if c.value != "" {
				if row := r.Results[0].Rows[0]; row[len(row)-1].String() != c.value {
					t.Errorf("row = %v, want it to end in %s", row, c.value)
				}
			}
			checkAnySplit(t, unhex(c.hex), c.dialect)
		})
	}
}

func TestScannerLearnsTheDialectDuringLogin(t *testing.T) {
	for _, want := range []Dialect{{Version: Version71}, {Version80, 2, 2}} {
		b := Done{Type: TokenDoneInProc}.Append(nil, Dialect{})
		b = LoginAck{Version: want.Version}.Append(Message{Text: "hello", Line: 3}.Append(b, want))
		b = AppendFeatureAck(b, Features{{FeatureColumnEncryption, []byte{want.ColumnEncryption}}, {FeatureDataClassification, []byte{want.DataClassification, 1}}})
		b = Done{}.Append(b, want)
		r, err := DecodeReply(b, Dialect{Version: Version74})
		if err != nil || r.Dialect != want || len(r.Dones) != 2 || r.Messages[0].Line != 3 {
			t.Errorf("got %+v, %v; want dialect %+v", r, err, want)
		}
		checkAnySplit(t, b, Dialect{})
	}
}

func TestScannerErrorsStayUntilReset(t *testing.T) {
	for input, want := range map[string]string{
		finalDone + "88":           "unknown token 0x88 at offset 13",
		"81 0100 00000000 0000 99": "unknown data type 0x99",
		"81 FFFF D1 00":            "without column metadata",
	} {
		s := NewScanner(Dialect{}, nil)
		first := s.Feed(unhex(input))
		if err := s.Feed(unhex(finalDone)); !errors.Is(err, first) || err == nil || !strings.Contains(err.Error(), want) || s.AtBoundary() {
			t.Errorf("%s: got %v, then %v; want %q", input, first, err, want)
		}
		if s.Reset(); s.Feed(unhex(finalDone)) != nil || !s.AtBoundary() || s.Offset() != 13 {
			t.Errorf("%s: not usable after Reset", input)
		}
	}
}

func TestScannerKnowsTokenBoundaries(t *testing.T) {
	payload := sampleReply(2)
	r := must(DecodeReply(payload, Dialect{}))
	first := r.Tokens[0].End
	want := []int64{first, first + int64(len(r.Results[0].RawRows[0])), r.Tokens[1].Start, int64(len(payload))}
	var got []int64
	s := NewScanner(Dialect{}, nil)
	for i := range payload {
		if s.Feed(payload[i:i+1]) == nil && s.AtBoundary() {
			got = append(got, s.Offset())
		}
	}
	if !slices.Equal(got, want) || s.Rows() != 2 {
		t.Errorf("boundaries %v and %d rows, want %v and 2", got, s.Rows(), want)
	}
}

func TestScannerKeepsLittleOfHugeValues(t *testing.T) {
	const megabytes = 5000 // past what 32 bits can count
	chunk := appendBytes(nil, make([]byte, 1<<20), 4)
	for _, head := range []string{"81 0100 00000000 0100 A5 FFFF 00 D1", "AC 0000 00 01 00000000 0000 A5 FFFF"} {
		var last Token
		s := NewScanner(Dialect{}, func(t Token) { last = t })
		err := s.Feed(unhex(head + "FEFFFFFFFFFFFFFF"))
		for range megabytes {
			err = errors.Join(err, s.Feed(chunk))
		}
		err = errors.Join(err, s.Feed(unhex("00000000"+finalDone)))
		if err != nil || last.Type != TokenDone || last.Start < megabytes<<20 || cap(s.pending) > 2*maxReturnValueSize {
			t.Errorf("%s: last token %+v, %d bytes held, %v", head, last, cap(s.pending), err)
		}
	}
}

func TestScannerRefusesAnEndlessToken(t *testing.T) {
	s := NewScanner(Dialect{}, nil)
	err := errors.Join(s.Feed(unhex("E4 FFFFFF7F")), s.Feed(make([]byte, 3*maxTokenSize)))
	if !errors.Is(err, ErrTooLarge) || len(s.pending) > 2*maxTokenSize {
		t.Errorf("got %v with %d bytes held", err, len(s.pending))
	}
}

// Bytes that arrive one by one never take the quick way over rows of one shape.
func TestRowsThatLeaveTheFirstOnesShape(t *testing.T) {
	columns := []Column{{Name: "a", Type: MustType("int")}, {Name: "b", Type: TypeInfo{ID: TypeInt}}, {Name: "c", Type: MustType("int")}}
	var payload []byte
	for result := range 2 {
		payload = AppendColumns(payload, Dialect{}, columns[result:])
		for _, row := range [][]Value{
			{Int(4), Int(4), Null()}, {Int(1), Int(2), Null()}, {Null(), Int(0xD1), Int(4)}, {Int(4), Int(4), Int(4)}, {Null(), Int(0), Null()}, {Int(1), Int(2), Null()},
		} {
			payload = must(AppendRow(payload, columns[result:], row[result:]))
		}
		payload = append(payload, unhex(finalDone)...)
	}
	checkAnySplit(t, payload, Dialect{})
	if got := scanPieces(Dialect{}, payload); got.rows != 12 || !got.boundary {
		t.Errorf("got %+v", got)
	}
}

func sampleReply(rows int) []byte {
	columns := []Column{
		{Name: "id", Type: TypeInfo{ID: TypeInt}}, {Name: "n", Type: MustType("bigint")},
		{Name: "amount", Type: MustType("decimal", 18, 2)}, {Name: "region", Type: MustType("nvarchar", 40)},
		{Name: "note", Type: MustType("varchar", Max)},
	}
	row := must(AppendRow(nil, columns, []Value{Int(1), Null(), Float(12.5), Text("North-east"), Text("a short note")}))
	b := append(AppendColumns(nil, Dialect{}, columns), bytes.Repeat(row, rows)...)
	return Done{Status: DoneCount, Count: uint64(rows)}.Append(b, Dialect{})
}

func feedInPackets(s *Scanner, payload []byte) (err error) {
	s.Reset()
	for len(payload) > 0 {
		n := min(len(payload), DefaultPacketSize-HeaderSize)
		err, payload = s.Feed(payload[:n]), payload[n:]
	}
	return err
}

func TestScannerDoesNotAllocate(t *testing.T) {
	payload := EnvChange{Type: EnvResetAck}.Append(Message{Text: "note"}.Append(sampleReply(500), Dialect{}))
	payload = must(ReturnValue{Name: "@handle", Type: MustType("int"), Value: Int(1)}.Append(payload, Dialect{}))
	s := NewScanner(Dialect{}, func(Token) {})
	var err error
	if n := testing.AllocsPerRun(10, func() { err = feedInPackets(s, payload) }); n != 0 || err != nil || s.Rows() != 500 {
		t.Errorf("%v allocations, %d rows, %v", n, s.Rows(), err)
	}
}

func BenchmarkScanner(b *testing.B) {
	for name, rows := range map[string]int{"one row": 1, "10000 rows": 10000} {
		b.Run(name, func(b *testing.B) {
			payload, s := sampleReply(rows), NewScanner(Dialect{}, func(Token) {})
			b.SetBytes(int64(len(payload)))
			for b.Loop() {
				if err := feedInPackets(s, payload); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
