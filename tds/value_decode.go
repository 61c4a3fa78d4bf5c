package tds

import (
	"math"
	"math/big"
	"slices"
)

const (
	nullShort     = 0xFFFF
	nullLong      = 0xFFFFFFFF
	nullChunks    = math.MaxUint64
	timestampSize = 8 // follows a text pointer
	moneyScale    = 4
)

// value reads a value with its length (2.2.5.2).
func (c *cursor) value(t TypeInfo, p place) Value {
	b, null := c.unframe(t, p)
	if null || c.err != nil {
		return Value{}
	}
	v, err := t.decode(b)
	if err != nil {
		c.fail(err)
	}
	return v
}

func (c *cursor) unframe(t TypeInfo, p place) (b []byte, null bool) {
	switch t.framing(p) {
	case frameFixed:
		return c.take(t.width()), t.ID == TypeNull
	case frameByte:
		return c.nullable(1, 0)
	case frameShort:
		return c.nullable(2, nullShort)
	case frameVariant:
		return c.nullable(4, 0)
	case frameLong:
		return c.nullable(4, nullLong)
	case framePointer:
		if len(c.bytes(1)) == 0 {
			return nil, true
		}
		c.take(timestampSize)
		return c.nullable(4, nullLong)
	default:
		return c.chunks()
	}
}

func (c *cursor) nullable(width int, null uint64) ([]byte, bool) {
	n := c.uint(width)
	if n == null {
		return nil, true
	}
	return c.take(int(n)), false
}

// chunks joins a PLP value. The declared total is only a hint, and is not trusted.
func (c *cursor) chunks() (b []byte, null bool) {
	if c.u64() == nullChunks {
		return nil, true
	}
	b = c.bytes(4)
	for chunk := b; len(chunk) > 0; {
		chunk = c.bytes(4)
		b = append(b, chunk...) // copies b first, because take clips its capacity
	}
	return b, false
}

// decode reads the bytes of a value that is not NULL.
func (t TypeInfo) decode(b []byte) (Value, error) {
	n := len(b)
	switch class := t.class(); {
	case class == classBit && n == 1:
		return Int(int64(min(b[0], 1))), nil
	case class == classInt && n == 1:
		return Int(int64(b[0])), nil
	case class == classInt && (n == 2 || n == 4 || n == 8):
		return Int(signed(b)), nil
	case class == classFloat && n == 4:
		return Float(float64(math.Float32frombits(le.Uint32(b)))), nil
	case class == classFloat && n == 8:
		return Float(math.Float64frombits(le.Uint64(b))), nil
	case class == classMoney && n == 4:
		return Decimal(big.NewInt(signed(b)), moneyScale), nil
	case class == classMoney && n == 8:
		return Decimal(big.NewInt(signed(b[:4])<<32|int64(le.Uint32(b[4:]))), moneyScale), nil
	case class == classDecimal && n >= 1:
		return decodeDecimal(b, t.Scale), nil
	case class == classDateTime && (n == 4 || n == 8):
		return decodeDateTime(b), nil
	case class == classCalendar && t.Scale <= maxTimeScale && n == t.calendarSize():
		return t.decodeCalendar(b), nil
	case class == classGUID && n == 16:
		return GUID(swapGUID([16]byte(b))), nil
	case class == classBinary, t.ID == TypeXML && n%2 == 1:
		return Bytes(b), nil
	case class == classChar:
		s, err := t.Collation.decode(b)
		return Text(s), err
	case class == classUnicode && n%2 == 0:
		s, _ := DecodeText(b)
		return Text(s), nil
	case class == classUTF8:
		return Text(string(b)), nil
	case class == classVariant:
		return decodeVariant(b)
	}
	return Value{}, malformed("a %s value of %d bytes", t.SQLName(), n)
}

func signed(b []byte) int64 {
	unused := 64 - 8*len(b)
	return int64(littleEndian(b)) << unused >> unused
}

func decodeDecimal(b []byte, scale uint8) Value {
	magnitude := slices.Clone(b[1:])
	slices.Reverse(magnitude)
	unscaled := new(big.Int).SetBytes(magnitude)
	if b[0] == 0 {
		unscaled.Neg(unscaled)
	}
	return Decimal(unscaled, scale)
}

// swapGUID converts between text order and wire order, whose first three groups are little-endian.
func swapGUID(id [16]byte) [16]byte {
	slices.Reverse(id[:4])
	slices.Reverse(id[4:6])
	slices.Reverse(id[6:8])
	return id
}

// decodeVariant reads a sql_variant (2.2.5.5.4) as a value of its base type.
func decodeVariant(b []byte) (Value, error) {
	c := cursor{rest: b}
	base := TypeInfo{ID: TypeID(c.u8())}
	properties := cursor{rest: c.bytes(1)}
	switch {
	case c.err != nil || base.ID == TypeVariant:
		return Value{}, malformed("a sql_variant without a base type")
	case base.class() == classDecimal:
		base.Precision, base.Scale = properties.u8(), properties.u8()
	case base.hasScale():
		base.Scale = properties.u8()
	case base.collated():
		copy(base.Collation[:], properties.rest)
	}
	return base.decode(c.rest)
}
