package tds

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"testing"
	"time"
)

func instant(s string) Value { return Time(must(time.Parse(time.RFC3339Nano, s))) }
func decimal(s string) Value { return must(parseDecimal(s)) }

func collatedAs(c Collation) TypeInfo { return TypeInfo{ID: TypeVarChar, Size: 10, Collation: c} }

func TestValuesOnTheWire(t *testing.T) {
	guid := GUID([16]byte(unhex("00112233445566778899AABBCCDDEEFF")))
	for _, c := range []struct {
		t          TypeInfo
		v          Value
		wire, text string
	}{
		{MustType("bit"), Int(-5), "01 01", "1"},
		{MustType("tinyint"), Int(255), "01 FF", "255"},
		{MustType("smallint"), Int(-2), "02 FEFF", "-2"},
		{TypeInfo{ID: TypeBigInt}, Int(math.MinInt64), "0000000000000080", "-9223372036854775808"},
		{MustType("float", 24), Float(1.5), "04 0000C03F", "1.5"},
		{MustType("float"), decimal("-2.0"), "08 00000000000000C0", "-2"},
		{MustType("money"), decimal("-1.00005"), "08 FFFFFFFF EFD8FFFF", "-1.0001"},
		{MustType("smallmoney"), Int(1), "04 10270000", "1.0000"},
		{MustType("decimal", 5, 2), Float(1.005), "05 01 65000000", "1.01"},
		{MustType("numeric", 12, 3), decimal("-.05"), "09 00 3200000000000000", "-0.050"},
		{MustType("decimal", 38), decimal(strings.Repeat("9", 38)), "11 01 FFFFFFFF3F228A097AC4865AA84C3B4B", strings.Repeat("9", 38)},
		{MustType("date"), instant("0001-01-02T23:59:59.99999999+05:00"), "03 010000", "0001-01-02 00:00:00"},
		{MustType("time", 2), instant("2024-01-05T00:00:01.235Z"), "03 7C0000", "1900-01-01 00:00:01.24"},
		{MustType("datetime2", 0), instant("0001-01-01T23:59:59.5Z"), "06 000000 010000", "0001-01-02 00:00:00"},
		{MustType("datetimeoffset", 0), instant("0001-01-02T01:00:00+01:00"), "08 000000 010000 3C00", "0001-01-02 01:00:00 +01:00"},
		{MustType("datetime"), instant("1899-12-31T00:00:00.006Z"), "08 FFFFFFFF 02000000", "1899-12-31 00:00:00.007"},
		{MustType("datetime"), instant("1900-01-01T23:59:59.999Z"), "08 01000000 00000000", "1900-01-02 00:00:00"},
		{MustType("smalldatetime"), instant("1900-01-02T00:01:30Z"), "04 0100 0200", "1900-01-02 00:02:00"},
		{MustType("uniqueidentifier"), guid, "10 33221100 5544 7766 8899AABBCCDDEEFF", "00112233-4455-6677-8899-AABBCCDDEEFF"},
		{MustType("binary", 2), Bytes([]byte{1}), "0200 0100", "0x0100"},
		{MustType("nchar", 3), Text("😀"), "0600 3DD800DE 2000", "😀 "},
		{MustType("varchar", 5), Text("€é漢"), "0300 80E93F", "€é?"},
		{collatedAs(Collation{0x19, 0x04, 0xD0}), Text("Я"), "0100 DF", "Я"},
		{collatedAs(Collation{0x11, 0x04, 0xD0}), Text("漢"), "0200 8ABF", "漢"},
		{collatedAs(Collation{0x09, 0x04, 0xD0, 0x24}), Text("é"), "0200 C3A9", "é"},
		{MustType("nvarchar", Max), Text(""), "0000000000000000 00000000", ""},
		{MustType("varbinary", Max), Bytes([]byte{7}), "0100000000000000 01000000 07 00000000", "0x07"},
		{MustType("xml"), Null(), "FFFFFFFFFFFFFFFF", "NULL"},
		{MustType("sql_variant"), Int(7), "06000000 3800 07000000", "7"},
		{MustType("sql_variant"), Text("a"), "0B000000 E707 0904D00034 401F 6100", "a"},
	} {
		wire, err := c.t.appendValue(nil, c.v, inReply)
		if err != nil || !bytes.Equal(wire, unhex(c.wire)) {
			t.Errorf("%v as %s = %X, %v; want %s", c.v, c.t, wire, err, c.wire)
		}
		in := cursor{rest: unhex(c.wire)}
		if got := in.value(c.t, inReply); got.String() != c.text || in.err != nil || len(in.rest) > 0 {
			t.Errorf("%s as %s = %v, %v; want %s", c.wire, c.t, got, in.err, c.text)
		}
	}
}

func TestValuesThatDoNotFitAreRefused(t *testing.T) {
	for _, c := range []struct {
		t        TypeInfo
		v        Value
		overflow bool
	}{
		{MustType("tinyint"), Int(-1), true},
		{MustType("int"), Int(1 << 31), true},
		{MustType("real"), Float(1e300), true},
		{MustType("smallmoney"), Int(300_000), true},
		{MustType("decimal", 3, 1), decimal("99.95"), true},
		{MustType("decimal"), Float(math.NaN()), true},
		{MustType("nvarchar", 1), Text("😀"), true},
		{MustType("datetime"), instant("1752-12-31T00:00:00Z"), true},
		{MustType("smalldatetime"), instant("2080-01-01T00:00:00Z"), true},
		{MustType("datetime2", 0), instant("9999-12-31T23:59:59.9Z"), true},
		{MustType("int"), Text("1"), false},
		{TypeInfo{ID: TypeInt}, Null(), false},
	} {
		out, err := AppendRow([]byte{1}, []Column{{Type: c.t}}, []Value{c.v})
		if err == nil || errors.Is(err, ErrOverflow) != c.overflow || len(out) != 1 {
			t.Errorf("%v as %s = %X, %v", c.v, c.t, out, err)
		}
	}
}

func TestNamedTypesKeepTheirNamesOnTheWire(t *testing.T) {
	for name := range namedTypes {
		want := MustType(strings.ToUpper(name))
		got := must(ParseColumns(AppendColumns(nil, Dialect{}, []Column{{Type: want}}), Dialect{}))[0].Type
		if got != want || got.SQLName() != name && name != "sysname" {
			t.Errorf("%s came back as %+v", name, got)
		}
	}
	for name, args := range map[string][]int{
		"integer8": nil, "int": {4}, "nvarchar": {4001}, "char": {Max}, "decimal": {5, 6}, "numeric": {39}, "time": {8}, "varchar": {1, 1},
	} {
		if got, err := NamedType(name, args...); err == nil {
			t.Errorf("%s%v = %v, want an error", name, args, got)
		}
	}
}

func TestParseDecimalRefusesOtherText(t *testing.T) {
	for _, s := range []string{"", ".", "-", ".-5", "1.2.3", "1e5", "1_0", "0x10"} {
		if v, err := parseDecimal(s); err == nil {
			t.Errorf("%q = %v, want an error", s, v)
		}
	}
}

func TestUnpairedSurrogatesSurviveAndAreFlagged(t *testing.T) {
	for wire, want := range map[string]bool{"6100 3DD800DE FDFF": true, "00D8": false, "01D8 6100": false, "00DC 00D8": false} {
		text, exact := DecodeText(unhex(wire))
		if back := AppendText(nil, text); exact != want || !bytes.Equal(back, unhex(wire)) {
			t.Errorf("%s: exact = %v, came back as %X", wire, exact, back)
		}
	}
	if _, exact := DecodeText([]byte{0x61}); exact {
		t.Error("half a character passed for exact")
	}
}
