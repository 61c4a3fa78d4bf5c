package tds

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// Kind says what a [Value] holds.
type Kind byte

// The kinds of value, with the column types that give them.
const (
	KindNull    Kind = iota
	KindInt          // bit and the integers
	KindFloat        // real, float
	KindDecimal      // decimal, numeric, money, smallmoney
	KindText         // the character types, xml, json
	KindBytes        // the binary types, UDTs, vector
	KindTime         // the date and time types
	KindGUID         // uniqueidentifier
)

func (k Kind) String() string {
	names := [...]string{"NULL", "integer", "float", "decimal", "text", "bytes", "time", "GUID"}
	if int(k) < len(names) {
		return names[k]
	}
	return "kind " + strconv.Itoa(int(k))
}

// Value is one SQL value. It is immutable, owns its bytes and can be compared
// with ==. The zero Value is NULL. An accessor of another kind than the value's
// returns zero, except where it says otherwise.
type Value struct {
	data   string // text, bytes, a GUID, or a decimal's unscaled digits
	number int64  // an integer, a float's bits, Unix seconds, or a decimal's scale
	nanos  int32
	zone   int16 // minutes east of UTC
	kind   Kind
}

// Null returns NULL.
func Null() Value { return Value{} }

// Int returns an integer; a bit is 0 or 1.
func Int(n int64) Value { return Value{kind: KindInt, number: n} }

// Float returns a floating-point number.
func Float(f float64) Value { return Value{kind: KindFloat, number: int64(math.Float64bits(f))} }

// Decimal returns the number unscaled / 10^scale.
func Decimal(unscaled *big.Int, scale uint8) Value {
	return Value{kind: KindDecimal, data: unscaled.String(), number: int64(scale)}
}

// parseDecimal reads a number such as "-12.50", keeping its scale.
func parseDecimal(s string) (Value, error) {
	whole, fraction, _ := strings.Cut(s, ".")
	unscaled, ok := new(big.Int).SetString(whole+fraction, 10)
	if !ok || len(fraction) > math.MaxUint8 || strings.ContainsAny(fraction, "+-") {
		return Value{}, fmt.Errorf("tds: %q is not a decimal number", s)
	}
	return Decimal(unscaled, uint8(len(fraction))), nil
}

// Text returns a string.
func Text(s string) Value { return Value{kind: KindText, data: s} }

// Bytes returns a copy of b as a binary string. A nil b is empty, not NULL.
func Bytes(b []byte) Value { return Value{kind: KindBytes, data: string(b)} }

// Time returns a date and time. Only datetimeoffset keeps the zone: the other
// types store what t's clock shows and read back as UTC, time on 1900-01-01.
func Time(t time.Time) Value {
	_, offset := t.Zone()
	// Offsets travel in whole minutes; the clock reading is what must survive.
	return Value{kind: KindTime, number: t.Unix() + int64(offset%60), nanos: int32(t.Nanosecond()), zone: int16(offset / 60)}
}

// GUID returns a uniqueidentifier, whose bytes are in the order of its text form.
func GUID(id [16]byte) Value { return Value{kind: KindGUID, data: string(id[:])} }

// Kind says what v holds.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is NULL.
func (v Value) IsNull() bool { return v.kind == KindNull }

// Int returns an integer.
func (v Value) Int() int64 {
	if v.kind != KindInt {
		return 0
	}
	return v.number
}

// Float returns a float, or the float nearest to an integer or a decimal.
func (v Value) Float() float64 {
	switch v.kind {
	case KindFloat:
		return math.Float64frombits(uint64(v.number))
	case KindDecimal:
		f, _ := strconv.ParseFloat(v.String(), 64) // out of range gives an infinity
		return f
	default:
		return float64(v.Int())
	}
}

// Decimal returns a decimal, or an integer with scale 0.
func (v Value) Decimal() (unscaled *big.Int, scale uint8) {
	if v.kind != KindDecimal {
		return big.NewInt(v.Int()), 0
	}
	unscaled, _ = new(big.Int).SetString(v.data, 10)
	return unscaled, uint8(v.number)
}

// Text returns a string. [Value.String] renders every kind.
func (v Value) Text() string {
	if v.kind != KindText {
		return ""
	}
	return v.data
}

// Bytes returns a copy of a binary string.
func (v Value) Bytes() []byte {
	if v.kind != KindBytes {
		return nil
	}
	return []byte(v.data)
}

// Time returns a date and time.
func (v Value) Time() time.Time {
	if v.kind != KindTime {
		return time.Time{}
	}
	t := time.Unix(v.number, int64(v.nanos))
	if v.zone == 0 {
		return t.UTC()
	}
	return t.In(time.FixedZone("", int(v.zone)*60))
}

// GUID returns a uniqueidentifier.
func (v Value) GUID() (id [16]byte) {
	if v.kind == KindGUID {
		copy(id[:], v.data)
	}
	return id
}

// String renders v without quotes: NULL, 12.50, 0x0AFF, 2024-01-05 13:00:00.5.
func (v Value) String() string {
	switch v.kind {
	case KindInt:
		return strconv.FormatInt(v.number, 10)
	case KindFloat:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case KindDecimal:
		return placePoint(v.data, int(v.number))
	case KindText:
		return v.data
	case KindBytes:
		return fmt.Sprintf("0x%X", v.data)
	case KindTime:
		return strings.TrimSuffix(v.Time().Format("2006-01-02 15:04:05.999999999 -07:00"), " +00:00")
	case KindGUID:
		return fmt.Sprintf("%X-%X-%X-%X-%X", v.data[:4], v.data[4:6], v.data[6:8], v.data[8:10], v.data[10:])
	default:
		return "NULL"
	}
}

func placePoint(unscaled string, scale int) string {
	if scale == 0 {
		return unscaled
	}
	digits := strings.TrimPrefix(unscaled, "-")
	sign := unscaled[:len(unscaled)-len(digits)]
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}
