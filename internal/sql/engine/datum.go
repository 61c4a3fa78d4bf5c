package engine

import (
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"
)

// storage is one of SQLite's storage classes.
type storage uint8

const (
	storedNull storage = iota
	storedInt
	storedFloat
	storedText
	storedBlob
)

// Datum is a value as SQLite stores it; its meaning depends on a Type. The zero Datum is NULL. Datums are comparable.
//
//	bit and the integers            Int
//	decimal, money                  Int, scaled by 10^Scale; above a scale of 8, that integer's digits as Text
//	real, float                     Float
//	strings, uniqueidentifier       Text (a GUID in upper case, with dashes)
//	binary                          Blob
//	date, datetime, datetime2, ...  Int: ticks of 100 ns since 0001-01-01 (see Time); time counts from midnight
//	datetimeoffset                  Text; make it with Value.Convert
type Datum struct {
	class storage
	n     int64
	s     string
}

// Int makes an integer Datum.
func Int(n int64) Datum { return Datum{class: storedInt, n: n} }

// Float makes a floating-point Datum.
func Float(f float64) Datum { return Datum{class: storedFloat, n: int64(math.Float64bits(f))} }

// Text makes a string Datum.
func Text(s string) Datum { return Datum{class: storedText, s: s} }

// Blob makes a binary Datum from a copy of b.
func Blob(b []byte) Datum { return Datum{class: storedBlob, s: string(b)} }

// Bool makes a bit.
func Bool(b bool) Datum {
	if b {
		return Int(1)
	}
	return Int(0)
}

const (
	ticksPerSecond = int64(10_000_000)
	ticksPerMinute = 60 * ticksPerSecond
	ticksPerHour   = 60 * ticksPerMinute
	ticksPerDay    = 24 * ticksPerHour
	unixEpoch      = 62135596800 // seconds from 0001-01-01 to 1970-01-01
)

// Time makes a datetime2(7) from t's wall clock.
func Time(t time.Time) Datum {
	_, offset := t.Zone()
	return Int((t.Unix()+int64(offset)+unixEpoch)*ticksPerSecond + int64(t.Nanosecond()/100))
}

// IsNull reports whether d is NULL.
func (d Datum) IsNull() bool { return d.class == storedNull }

// Int returns an integer Datum's value; 0 for NULL.
func (d Datum) Int() int64 { return d.n }

// Float returns a floating-point or integer Datum's value.
func (d Datum) Float() float64 {
	if d.class == storedFloat {
		return math.Float64frombits(uint64(d.n))
	}
	return float64(d.n)
}

// Text returns a string Datum's value; "" for NULL.
func (d Datum) Text() string { return d.s }

// Bytes returns a copy of a binary Datum's value.
func (d Datum) Bytes() []byte { return []byte(d.s) }

// Time returns a date or time Datum's wall clock, in UTC.
func (d Datum) Time() time.Time {
	return time.Unix(d.n/ticksPerSecond-unixEpoch, d.n%ticksPerSecond*100).UTC()
}

// SQL returns d as a SQLite literal.
func (d Datum) SQL() string {
	switch d.class {
	case storedInt:
		return parenthesizeNegative(strconv.FormatInt(d.n, 10))
	case storedFloat:
		return parenthesizeNegative(strconv.FormatFloat(d.Float(), 'e', -1, 64))
	case storedText:
		if strings.ContainsRune(d.s, 0) { // it would end the statement
			return "CAST(x'" + hex.EncodeToString([]byte(d.s)) + "' AS TEXT)"
		}
		return "'" + strings.ReplaceAll(d.s, "'", "''") + "'"
	case storedBlob:
		return "x'" + hex.EncodeToString([]byte(d.s)) + "'"
	}
	return "NULL"
}

// parenthesizeNegative keeps "a - -1" from becoming a comment.
func parenthesizeNegative(number string) string {
	if number[0] == '-' {
		return "(" + number + ")"
	}
	return number
}

// QuoteName returns name as a SQLite identifier.
func QuoteName(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Value is a Datum with its type.
type Value struct {
	Type Type
	Datum
}
