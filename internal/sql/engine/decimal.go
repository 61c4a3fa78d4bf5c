package engine

import (
	"math"
	"math/big"
	"regexp"
	"strings"

	"github.com/shopspring/decimal"
)

// powersOfTen holds those that fit 64 bits.
var powersOfTen = func() (powers [19]int64) {
	for i := range powers {
		powers[i] = int64(math.Pow10(i))
	}
	return powers
}()

// exactValue reads a Datum of an integer, decimal or money type.
func exactValue(d Datum, t Type) decimal.Decimal {
	if d.class == storedText {
		n, _ := new(big.Int).SetString(d.s, 10)
		return decimal.NewFromBigInt(n, -int32(t.Scale))
	}
	return decimal.New(d.n, -int32(t.Scale))
}

// exactDatum rounds v to t's scale, and stores it.
func exactDatum(v decimal.Decimal, t Type) (Datum, error) {
	n := v.Shift(int32(t.Scale)).Round(0).BigInt()
	if !t.wide() && n.IsInt64() {
		return inRange(n.Int64(), t)
	}
	digits := n.String()
	switch {
	case !t.isDecimal() || len(strings.TrimPrefix(digits, "-")) > t.Precision:
		return Datum{}, errOverflow(t)
	case !t.wide():
		return Datum{}, errTooManyDigits(t)
	}
	return Text(digits), nil
}

func errTooManyDigits(t Type) error {
	return Errorf(8115, "Arithmetic overflow error: values of %s are limited to 18 digits here.", t)
}

// inRange checks a stored integer against its type.
func inRange(n int64, t Type) (Datum, error) {
	low, high := kinds[t.Kind].min, kinds[t.Kind].max
	if t.isDecimal() {
		if t.Precision >= len(powersOfTen) {
			return Int(n), nil
		}
		high = powersOfTen[t.Precision] - 1
		low = -high
	}
	if n < low || n > high {
		return Datum{}, errOverflow(t)
	}
	return Int(n), nil
}

// checkOverflow catches what SQLite's own arithmetic lets through: it works in 64 bits, and goes on in floating point.
func checkOverflow(d Datum, t Type) (err error) {
	switch {
	case d.class == storedInt && t.exact():
		_, err = inRange(d.n, t)
	case d.class != storedFloat:
	case t.isDecimal():
		err = errTooManyDigits(t)
	case t.exact() || math.IsInf(d.Float(), 0):
		err = errOverflow(t)
	}
	return err
}

// rescale converts between exact types. Only decimals are cut off on their way to an integer; all else rounds.
func rescale(d Datum, from, to Type) (Datum, error) {
	truncate := from.isDecimal() && to.family() == integers
	if shift := to.Scale - from.Scale; !from.wide() && !to.wide() {
		if shift < 0 {
			unit := powersOfTen[-shift]
			n := d.n / unit
			if !truncate {
				n += d.n % unit * 2 / unit
			}
			return inRange(n, to)
		}
		if n := d.n * powersOfTen[shift]; n/powersOfTen[shift] == d.n {
			return inRange(n, to)
		}
	}
	v := exactValue(d, from)
	if truncate {
		v = v.Truncate(0)
	}
	return exactDatum(v, to)
}

var plainNumber = regexp.MustCompile(`^[-+]?(\d{1,100}\.?\d{0,100}|\.\d{1,100})$`)

func parseExact(s string) (decimal.Decimal, bool) {
	if !plainNumber.MatchString(s) {
		return decimal.Zero, false
	}
	v, err := decimal.NewFromString(s)
	return v, err == nil
}

// decimalResult is the type of a op b for exact operands of which one is a decimal.
func decimalResult(op string, a, b Type) Type {
	p1, s1, p2, s2 := a.digits(), a.Scale, b.digits(), b.Scale
	whole, scale := max(p1-s1, p2-s2), max(s1, s2)
	switch op {
	case "+", "-":
		scale = min(scale, maxPrecision-whole)
		whole++
	case "%":
		whole = min(p1-s1, p2-s2)
	case "*":
		whole, scale = p1-s1+p2-s2+1, s1+s2
	case "/":
		whole, scale = p1-s1+s2, max(6, s1+p2+1)
	}
	if op == "*" || op == "/" {
		scale = min(scale, max(6, maxPrecision-whole))
	}
	return Type{Kind: max(a.Kind, b.Kind), Precision: min(whole+scale, maxPrecision), Scale: scale}
}

// exactArithmetic computes a op b in arbitrary precision. Division cuts off, as SQL Server's does.
func exactArithmetic(op string, a, b decimal.Decimal, result Type) (Datum, error) {
	switch {
	case op == "+":
		return exactDatum(a.Add(b), result)
	case op == "-":
		return exactDatum(a.Sub(b), result)
	case op == "*":
		return exactDatum(a.Mul(b), result)
	case b.IsZero():
		return Datum{}, errDivideByZero()
	case op == "%":
		return exactDatum(a.Mod(b), result)
	}
	quotient, _ := a.QuoRem(b, int32(result.Scale))
	return exactDatum(quotient, result)
}

func (v Value) exact() decimal.Decimal { return exactValue(v.Datum, v.Type) }
