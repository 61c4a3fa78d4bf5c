package engine

import (
	"math/big"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/tdscache/tdscache/tds"
)

// TypeInfo is the type's nullable wire form. It panics on a Type that T-SQL could not declare.
func (t Type) TypeInfo() tds.TypeInfo {
	if t.Variant {
		return tds.MustType("sql_variant")
	}
	return tds.MustType(t.Name(), t.arguments()...)
}

// TDS returns v as a wire value.
func (v Value) TDS() tds.Value {
	if v.IsNull() {
		return tds.Null()
	}
	switch v.Type.family() {
	case binaries:
		return tds.Bytes(v.Bytes())
	case guids:
		id, _ := uuid.Parse(v.s) // only valid ones are stored
		return tds.GUID(id)
	case integers:
		return tds.Int(v.n)
	case decimals:
		if v.class == storedText {
			return tds.Decimal(v.exact().Coefficient(), uint8(v.Type.Scale))
		}
		return tds.Decimal(big.NewInt(v.n), uint8(v.Type.Scale))
	case floats:
		return tds.Float(v.Float())
	case moments:
		m := v.moment()
		return tds.Time(Int(m.utc()).Time().In(time.FixedZone("", int(m.offset)*60)))
	}
	return tds.Text(v.s)
}

// ValueFromTDS reads a parameter or a bulk-loaded value.
func ValueFromTDS(info tds.TypeInfo, v tds.Value) (Value, error) {
	natural, err := naturalValue(v)
	if err != nil {
		return Value{}, err
	}
	t, ok := namedTypes[info.SQLName()]
	switch {
	case !ok: // sql_variant, xml and the like keep the type of what they hold
		return natural, nil
	case t.sized() && t.Length == 0 && info.Size == tds.Max:
		t.Length = Max
	case t.sized() && t.Length == 0:
		t.Length = max(1, min(info.Size*t.longest()/maxBytes, t.longest()))
	case t.isDecimal():
		if t, err = NamedType(t.Name(), int(info.Precision), int(info.Scale)); err != nil {
			return Value{}, err
		}
	case t.hasTimeScale():
		t.Scale = min(int(info.Scale), maxTimeScale)
	}
	return natural.Convert(t)
}

// naturalValue gives v the widest type of its kind.
func naturalValue(v tds.Value) (Value, error) {
	switch v.Kind() {
	case tds.KindInt:
		return Value{BigInt, Int(v.Int())}, nil
	case tds.KindFloat:
		d, err := fromFloat(v.Float(), Double)
		return Value{Double, d}, err
	case tds.KindDecimal:
		unscaled, scale := v.Decimal()
		t := Decimal(maxPrecision, min(int(scale), maxPrecision))
		d, err := exactDatum(decimal.NewFromBigInt(unscaled, -int32(scale)), t)
		return Value{t, d}, err
	case tds.KindText:
		return Value{NVarChar(Max), Text(v.Text())}, nil
	case tds.KindBytes:
		return Value{VarBinary(Max), Blob(v.Bytes())}, nil
	case tds.KindTime:
		t := Type{Kind: KindDateTimeOffset, Scale: maxTimeScale}
		d, err := momentOf(v.Time()).store(t)
		return Value{t, d}, err
	case tds.KindGUID:
		return Value{UniqueIdentifier, GUIDDatum(v.GUID())}, nil
	}
	return Value{Type: NVarChar(Max)}, nil
}

// Encoder writes a result set's tokens.
type Encoder struct {
	columns []Column
	wire    []tds.Column
	values  []tds.Value
}

// fixedForms are the wire types of NOT NULL columns. SqlClient goes by the nullable flag alone, and
// would take the length byte of a nullable form for part of the value.
var fixedForms = map[Kind]tds.TypeID{
	KindBit: tds.TypeBit, KindTinyInt: tds.TypeTinyInt, KindSmallInt: tds.TypeSmallInt, KindInt: tds.TypeInt, KindBigInt: tds.TypeBigInt,
	KindReal: tds.TypeReal, KindFloat: tds.TypeFloat, KindSmallMoney: tds.TypeSmallMoney, KindMoney: tds.TypeMoney,
	KindSmallDateTime: tds.TypeSmallDateTime, KindDateTime: tds.TypeDateTime,
}

// NewEncoder returns an Encoder for rows of those columns.
func NewEncoder(columns []Column) *Encoder {
	return &Encoder{columns: columns, values: make([]tds.Value, len(columns)), wire: mapSlice(columns, func(column Column) tds.Column {
		wire := tds.Column{Name: column.Name, Type: column.Type.TypeInfo()}
		if !column.NotNull {
			wire.Flags = tds.ColumnNullable
		} else if id, ok := fixedForms[column.Type.Kind]; ok && !column.Type.Variant {
			wire.Type.ID = id
		}
		return wire
	})}
}

// Columns describes the result set in the wire's terms.
func (e *Encoder) Columns() []tds.Column { return e.wire }

// AppendMetadata appends the COLMETADATA token.
func (e *Encoder) AppendMetadata(dst []byte, d tds.Dialect) []byte {
	return tds.AppendColumns(dst, d, e.wire)
}

// AppendRow appends a ROW token. On error, dst comes back as it was.
func (e *Encoder) AppendRow(dst []byte, row []Datum) ([]byte, error) {
	for i, d := range row {
		e.values[i] = Value{e.columns[i].Type, d}.TDS()
	}
	return tds.AppendRow(dst, e.wire, e.values)
}
