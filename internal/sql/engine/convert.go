package engine

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// noStyle is a conversion without CONVERT's third argument.
const noStyle = -1

// conversion turns Datums of one type into another.
type conversion struct {
	from, to Type
	style    int
	dayFirst bool // DATEFORMAT dmy
}

// Convert is CAST(v AS to).
func (v Value) Convert(to Type) (Value, error) {
	d, err := conversion{from: v.Type, to: to, style: noStyle}.apply(v.Datum)
	return Value{to, d}, err
}

// String is v as PRINT shows it, or "NULL".
func (v Value) String() string {
	if v.IsNull() {
		return "NULL"
	}
	c := conversion{from: v.Type, style: noStyle}
	if v.Type.family() == binaries {
		c.style = 1
	}
	s, _ := c.format(v.Datum) // only a style can fail
	return s
}

// allowed reports whether T-SQL has this conversion at all.
func (c conversion) allowed() bool {
	from, to := c.from.family(), c.to.family()
	switch {
	case from == texts || to == texts:
		return true
	case from == moments && to == moments:
		return min(c.from.Kind, c.to.Kind) != KindTime || max(c.from.Kind, c.to.Kind) != KindDate
	case from == binaries || to == binaries:
		other := max(from, to)
		return other == binaries || other == guids || other == integers
	}
	return from == to || (c.from.numeric() || c.from.countsDays()) && (c.to.numeric() || c.to.countsDays())
}

func (c conversion) refusal() *Error {
	return Errorf(529, "Explicit conversion from data type %s to %s is not allowed.", c.from.Name(), c.to.Name())
}

// keepsStorage reports whether every Datum of c.from already is the right Datum of c.to.
func (c conversion) keepsStorage() bool {
	from, to := c.from, c.to
	from.Variant = to.Variant
	switch {
	case from == to:
		return true
	case from.exact() && to.exact():
		return from.Scale == to.Scale && (from.digits() < to.digits() || to.isDecimal() && from.digits() == to.digits())
	case from.family() != to.family():
		return false
	case from.sized():
		fits := to.Length == Max || from.Length != Max && from.Length <= to.Length
		return fits && !to.padded() && (to.national() || !from.national())
	case from.Kind == KindDate:
		return to.Kind == KindDateTime2
	}
	return to.Kind == KindFloat || from.Kind == to.Kind && from.Scale <= to.Scale
}

func (c conversion) apply(d Datum) (Datum, error) {
	if d.IsNull() {
		return d, nil
	}
	if !c.allowed() {
		return Datum{}, c.refusal()
	}
	if err := checkOverflow(d, c.from); err != nil {
		return Datum{}, err
	}
	switch c.to.family() {
	case texts:
		return c.toText(d)
	case binaries:
		return c.toBinary(d)
	case guids:
		return c.toGUID(d)
	case moments:
		return c.toMoment(d)
	}
	return c.toNumber(d)
}

func (c conversion) toNumber(d Datum) (Datum, error) {
	switch c.from.family() {
	case texts:
		return c.parseNumber(strings.TrimSpace(d.s))
	case binaries:
		padded := append(make([]byte, 8), d.s...)
		n := int64(binary.BigEndian.Uint64(padded[len(padded)-8:]))
		if unused := 64 - 8*c.to.Size(); c.to.Kind > KindTinyInt {
			return Int(n << unused >> unused), nil
		}
		return fromFloat(float64(n&0xff), c.to)
	case moments:
		days := float64(d.n-epoch1900) / float64(ticksPerDay)
		if c.to.family() == integers {
			days = math.Round(days)
		}
		return fromFloat(days, c.to)
	}
	if c.from.exact() && c.to.exact() && c.to.Kind != KindBit {
		return rescale(d, c.from, c.to)
	}
	return fromFloat(floatValue(d, c.from), c.to)
}

func floatValue(d Datum, t Type) float64 {
	if t.wide() {
		return exactValue(d, t).InexactFloat64()
	}
	return d.Float() / float64(powersOfTen[t.Scale])
}

func fromFloat(f float64, to Type) (Datum, error) {
	if to.Kind == KindReal {
		f = float64(float32(f))
	}
	switch {
	case math.IsNaN(f):
		return Datum{}, Errorf(3623, "An invalid floating point operation occurred.")
	case math.IsInf(f, 0):
		return Datum{}, errOverflow(to)
	case to.family() == floats:
		return Float(f), nil
	case to.Kind == KindBit:
		return Bool(f != 0), nil
	case to.family() == integers:
		f = math.Trunc(f)
	}
	return exactDatum(decimal.NewFromFloat(f), to)
}

func (c conversion) parseNumber(s string) (Datum, error) {
	if s == "" && !c.to.isDecimal() {
		s = "0"
	}
	switch c.to.family() {
	case integers:
		if isTrue := strings.EqualFold(s, "true"); c.to.Kind == KindBit && (isTrue || strings.EqualFold(s, "false")) {
			return Bool(isTrue), nil
		}
		n, err := strconv.ParseInt(s, 10, 64)
		if err == nil {
			return conversion{from: BigInt, to: c.to}.toNumber(Int(n))
		}
		if errors.Is(err, strconv.ErrRange) {
			return Datum{}, errOverflow(c.to)
		}
		if c.to.Kind != KindBigInt {
			return Datum{}, Errorf(245, "Conversion failed when converting the %s value '%s' to data type %s.", c.from.Name(), s, c.to.Name())
		}
	case floats:
		if f, err := strconv.ParseFloat(s, 64); err == nil && strings.Trim(s, "0123456789+-.eE") == "" {
			return fromFloat(f, c.to)
		}
	default:
		if !c.to.isDecimal() {
			s = strings.ReplaceAll(strings.TrimPrefix(s, "$"), ",", "")
		}
		if v, ok := parseExact(s); ok {
			return exactDatum(v, c.to)
		}
	}
	return Datum{}, Errorf(8114, "Error converting data type %s to %s.", c.from.Name(), c.to.Name())
}

func (c conversion) toText(d Datum) (Datum, error) {
	s, err := c.format(d)
	if err != nil {
		return Datum{}, err
	}
	if c.to.Length != Max && len(s) > c.to.Length && (c.from.numeric() || c.from.Kind == KindGUID) {
		if c.from.family() != integers || c.from.Kind == KindBigInt || c.to.national() {
			return Datum{}, errOverflow(c.to)
		}
		s = "*"
	}
	if c.from.national() && !c.to.national() {
		s = strings.Map(inCodePage, s)
	}
	return Text(fitText(s, c.to)), nil
}

func inCodePage(r rune) rune {
	if _, ok := charmap.Windows1252.EncodeRune(r); !ok {
		return '?'
	}
	return r
}

// textLength counts UTF-16 units, as SQL Server does.
func textLength(s string) (units int) {
	for _, r := range s {
		units += utf16.RuneLen(r)
	}
	return units
}

// fitText cuts or pads s to t's length.
func fitText(s string, t Type) string {
	if t.Length == Max || len(s) <= t.Length && !t.padded() {
		return s
	}
	room := t.Length
	for i, r := range s {
		if utf16.RuneLen(r) > room {
			s = s[:i]
			break
		}
		room -= utf16.RuneLen(r)
	}
	if t.padded() {
		s += strings.Repeat(" ", room)
	}
	return s
}

var utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)

func (c conversion) format(d Datum) (string, error) {
	switch c.from.family() {
	case binaries:
		switch digits := strings.ToUpper(hex.EncodeToString(d.Bytes())); {
		case c.style == 1:
			return "0x" + digits, nil
		case c.style == 2:
			return digits, nil
		case c.to.national():
			return utf16LE.NewDecoder().String(d.s)
		}
		return charmap.Windows1252.NewDecoder().String(d.s)
	case integers:
		return strconv.FormatInt(d.n, 10), nil
	case decimals:
		return c.formatExact(exactValue(d, c.from)), nil
	case floats:
		return formatFloat(d.Float(), c.style), nil
	case moments:
		return formatMoment(readMoment(d), c.from, c.style)
	}
	return d.s, nil
}

func (c conversion) formatExact(v decimal.Decimal) string {
	if c.from.isDecimal() || c.style == 2 || c.style == 126 {
		return v.StringFixed(int32(c.from.Scale))
	}
	s := v.StringFixed(2)
	for i := len(s) - len("000.00"); c.style == 1 && i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func formatFloat(f float64, style int) string {
	s := strconv.FormatFloat(f, 'g', 6, 64)
	if digits, ok := map[int]int{1: 7, 2: 15, 3: 16, 126: 15}[style]; ok {
		s = strconv.FormatFloat(f, 'e', digits, 64)
	}
	if e := strings.IndexByte(s, 'e'); e == len(s)-len("e+00") && e > 0 { // exponents have three digits
		s = s[:e+2] + "0" + s[e+2:]
	}
	return s
}

func (c conversion) toBinary(d Datum) (Datum, error) {
	b, err := c.bytesOf(d)
	if err != nil || c.to.Length == Max {
		return Blob(b), err
	}
	if c.from.family() == integers { // numbers are cut and padded on the left
		if c.to.padded() {
			b = append(make([]byte, c.to.Length), b...)
		}
		return Blob(b[max(0, len(b)-c.to.Length):]), nil
	}
	if c.to.padded() {
		b = append(b, make([]byte, c.to.Length)...)
	}
	return Blob(b[:min(len(b), c.to.Length)]), nil
}

func (c conversion) bytesOf(d Datum) ([]byte, error) {
	switch {
	case c.from.family() == binaries:
		return d.Bytes(), nil
	case c.from.family() == integers:
		return binary.BigEndian.AppendUint64(nil, uint64(d.n))[8-c.from.Size():], nil
	case c.from.Kind == KindGUID:
		id, err := uuid.Parse(d.s)
		return swapGUID(id[:]), err
	case c.style == 1 || c.style == 2:
		b, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(d.s), "0x"))
		if err != nil {
			return nil, Errorf(8114, "Error converting data type %s to %s.", c.from.Name(), c.to.Name())
		}
		return b, nil
	case c.from.national():
		return utf16LE.NewEncoder().Bytes(d.Bytes())
	}
	return charmap.Windows1252.NewEncoder().Bytes([]byte(strings.Map(inCodePage, d.s)))
}

// swapGUID turns a GUID's bytes from the written order to the stored order, or back.
func swapGUID(b []byte) []byte {
	slices.Reverse(b[:4])
	slices.Reverse(b[4:6])
	slices.Reverse(b[6:8])
	return b
}

// GUIDDatum returns a uniqueidentifier.
func GUIDDatum(id uuid.UUID) Datum { return Text(strings.ToUpper(id.String())) }

func (c conversion) toGUID(d Datum) (Datum, error) {
	if c.from.family() == binaries {
		return GUIDDatum(uuid.UUID(swapGUID(append(d.Bytes(), make([]byte, 16)...)))), nil
	}
	id, err := uuid.Parse(strings.TrimRight(d.s, " "))
	if err != nil {
		return Datum{}, Errorf(8169, "Conversion failed when converting from a character string to uniqueidentifier.")
	}
	return GUIDDatum(id), nil
}
