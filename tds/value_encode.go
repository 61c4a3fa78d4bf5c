package tds

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
)

// ErrOverflow is wrapped by the error for a value that is too large or too long for its type.
var ErrOverflow = errors.New("tds: value out of range")

func (t TypeInfo) overflow() error { return fmt.Errorf("%w for %s", ErrOverflow, t) }

const textPointerSize = 16

// appendValue appends v with its length. On error dst comes back as it was.
func (t TypeInfo) appendValue(dst []byte, v Value, p place) ([]byte, error) {
	f := t.framing(p)
	if v.IsNull() {
		return t.appendNull(dst, f)
	}
	out, width := dst, 4
	switch f {
	case frameFixed:
		width = 0
	case frameByte:
		width = 1
	case frameShort:
		width = 2
	case framePointer:
		var unused [textPointerSize + timestampSize]byte
		out = append(append(out, textPointerSize), unused[:]...)
	case frameChunks:
		out = le.AppendUint64(out, 0)
	}
	start := len(out) + width
	out, err := t.encode(appendLittleEndian(out, 0, width), v)
	if err != nil {
		return dst, err
	}
	n := uint64(len(out) - start)
	appendLittleEndian(out[:start-width], n, width)
	if f == frameChunks && n > 0 {
		le.PutUint64(out[len(dst):], n)
		out = le.AppendUint32(out, 0)
	}
	return out, nil
}

func (t TypeInfo) appendNull(dst []byte, f framing) ([]byte, error) {
	switch f {
	case frameByte, framePointer:
		return append(dst, 0), nil
	case frameShort:
		return le.AppendUint16(dst, nullShort), nil
	case frameVariant:
		return le.AppendUint32(dst, 0), nil
	case frameLong:
		return le.AppendUint32(dst, nullLong), nil
	case frameChunks:
		return le.AppendUint64(dst, nullChunks), nil
	}
	if t.ID == TypeNull {
		return dst, nil
	}
	return dst, fmt.Errorf("tds: the fixed-width form of %s cannot hold NULL", t)
}

// encode appends the bytes of a value that is not NULL.
func (t TypeInfo) encode(dst []byte, v Value) ([]byte, error) {
	number := v.kind == KindInt || v.kind == KindFloat || v.kind == KindDecimal
	switch class := t.class(); {
	case class == classBit && v.kind == KindInt:
		return append(dst, byte(min(uint64(v.number), 1))), nil
	case class == classInt && v.kind == KindInt:
		return t.encodeInt(dst, v.number)
	case class == classFloat && number:
		return t.encodeFloat(dst, v.Float())
	case class == classMoney && number:
		return t.encodeMoney(dst, v)
	case class == classDecimal && number:
		return t.encodeDecimal(dst, v)
	case class == classDateTime && v.kind == KindTime:
		return t.encodeDateTime(dst, v)
	case class == classCalendar && v.kind == KindTime:
		return t.encodeCalendar(dst, v)
	case class == classGUID && v.kind == KindGUID:
		id := swapGUID(v.GUID())
		return append(dst, id[:]...), nil
	case class == classBinary && v.kind == KindBytes, class == classUTF8 && v.kind == KindText:
		return t.fit(append(dst, v.data...), len(dst), "\x00")
	case class == classChar && v.kind == KindText:
		return t.fit(t.Collation.appendText(dst, v.data), len(dst), " ")
	case class == classUnicode && v.kind == KindText:
		return t.fit(AppendText(dst, v.data), len(dst), " \x00")
	case class == classVariant:
		return encodeVariant(dst, v)
	}
	return dst, fmt.Errorf("tds: cannot encode %s as %s", v.kind, t)
}

// fit checks the length of the string at dst[start:], and pads it if the type's length is fixed.
func (t TypeInfo) fit(dst []byte, start int, padding string) ([]byte, error) {
	if f := t.framing(inReply); (f == frameByte || f == frameShort) && len(dst)-start > t.Size {
		return dst, t.overflow()
	}
	if t.ID == TypeChar || t.ID == TypeNChar || t.ID == TypeBinary {
		for len(dst)-start < t.Size {
			dst = append(dst, padding...)
		}
	}
	return dst, nil
}

func (t TypeInfo) encodeInt(dst []byte, n int64) ([]byte, error) {
	width := t.width()
	fits := width == 8 || width == 4 && n == int64(int32(n)) || width == 2 && n == int64(int16(n)) || width == 1 && n == int64(uint8(n))
	if !fits {
		return dst, t.overflow()
	}
	return appendLittleEndian(dst, uint64(n), width), nil
}

func (t TypeInfo) encodeFloat(dst []byte, f float64) ([]byte, error) {
	switch {
	case t.width() == 8:
		return le.AppendUint64(dst, math.Float64bits(f)), nil
	case math.IsInf(float64(float32(f)), 0) && !math.IsInf(f, 0):
		return dst, t.overflow()
	}
	return le.AppendUint32(dst, math.Float32bits(float32(f))), nil
}

func (t TypeInfo) encodeMoney(dst []byte, v Value) ([]byte, error) {
	unscaled, ok := rescale(v, moneyScale)
	if !ok || !unscaled.IsInt64() {
		return dst, t.overflow()
	}
	n := unscaled.Int64()
	if t.width() == 8 {
		return le.AppendUint32(le.AppendUint32(dst, uint32(n>>32)), uint32(n)), nil
	}
	return t.encodeInt(dst, n)
}

func (t TypeInfo) encodeDecimal(dst []byte, v Value) ([]byte, error) {
	unscaled, ok := rescale(v, t.Scale)
	size := min(t.Size-1, decimalSize(t.Precision))
	if !ok || unscaled.CmpAbs(powerOfTen(t.Precision)) >= 0 || unscaled.BitLen() > 8*size {
		return dst, t.overflow()
	}
	sign := byte(1)
	if unscaled.Sign() < 0 {
		sign = 0
	}
	var magnitude [16]byte
	slices.Reverse(unscaled.FillBytes(magnitude[:size]))
	return append(append(dst, sign), magnitude[:size]...), nil
}

func decimalSize(precision uint8) int {
	switch {
	case precision <= 9:
		return 4
	case precision <= 19:
		return 8
	case precision <= 28:
		return 12
	}
	return 16
}

var powersOfTen = func() (powers [maxPrecision + 1]*big.Int) {
	for i := range powers {
		powers[i] = new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(i)), nil)
	}
	return powers
}()

// powerOfTen returns a number that the caller must not modify.
func powerOfTen(n uint8) *big.Int {
	if n <= maxPrecision {
		return powersOfTen[n]
	}
	return new(big.Int).Mul(powersOfTen[maxPrecision], powerOfTen(n-maxPrecision))
}

// rescale returns v * 10^scale, rounded half away from zero. It fails on NaN and the infinities.
func rescale(v Value, scale uint8) (*big.Int, bool) {
	if v.kind == KindFloat {
		f := v.Float()
		if math.Abs(f) < 1e-200 {
			f = 0 // its digits would be more than a scale can count
		}
		var err error
		if v, err = parseDecimal(strconv.FormatFloat(f, 'f', -1, 64)); err != nil {
			return nil, false
		}
	}
	n, from := v.Decimal()
	if from <= scale {
		return n.Mul(n, powerOfTen(scale-from)), true
	}
	divisor := powerOfTen(from - scale)
	half := new(big.Int).Rsh(divisor, 1)
	if n.Sign() < 0 {
		half.Neg(half)
	}
	return n.Quo(n.Add(n, half), divisor), true
}

// encodeVariant gives v the widest base type of its kind, or int where that is enough.
func encodeVariant(dst []byte, v Value) ([]byte, error) {
	var base TypeInfo
	var properties []byte
	switch v.kind {
	case KindInt:
		base.ID = TypeBigInt
		if v.number == int64(int32(v.number)) {
			base.ID = TypeInt
		}
	case KindFloat:
		base.ID = TypeFloat
	case KindGUID:
		base.ID = TypeGUID
	case KindDecimal:
		base = MustType("numeric", maxPrecision, int(min(v.number, maxPrecision)))
		properties = []byte{base.Precision, base.Scale}
	case KindTime:
		base = TypeInfo{ID: TypeDateTime2, Scale: maxTimeScale}
		if v.zone != 0 {
			base.ID = TypeDateTimeOffset
		}
		properties = []byte{base.Scale}
	case KindBytes:
		base = MustType("varbinary", maxShortSize)
		properties = le.AppendUint16(nil, maxShortSize)
	default:
		base = MustType("nvarchar", maxShortSize/2)
		properties = le.AppendUint16(base.Collation[:], maxShortSize)
	}
	return base.encode(appendBytes(append(dst, byte(base.ID)), properties, 1), v)
}
