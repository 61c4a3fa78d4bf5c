package tds

import (
	"fmt"
	"math"
	"strings"
)

const (
	maxShortSize = 8000
	maxPrecision = 38
	maxTimeScale = 7
)

// namedTypes holds each type with the arguments that T-SQL gives it by default.
var namedTypes = map[string]TypeInfo{
	"bit":              {ID: TypeBitN, Size: 1},
	"tinyint":          {ID: TypeIntN, Size: 1},
	"smallint":         {ID: TypeIntN, Size: 2},
	"int":              {ID: TypeIntN, Size: 4},
	"bigint":           {ID: TypeIntN, Size: 8},
	"real":             {ID: TypeFloatN, Size: 4},
	"float":            {ID: TypeFloatN, Size: 8},
	"smallmoney":       {ID: TypeMoneyN, Size: 4},
	"money":            {ID: TypeMoneyN, Size: 8},
	"decimal":          {ID: TypeDecimal, Size: 17, Precision: 18},
	"numeric":          {ID: TypeNumeric, Size: 17, Precision: 18},
	"smalldatetime":    {ID: TypeDateTimeN, Size: 4},
	"datetime":         {ID: TypeDateTimeN, Size: 8},
	"date":             {ID: TypeDate},
	"time":             {ID: TypeTime, Scale: maxTimeScale},
	"datetime2":        {ID: TypeDateTime2, Scale: maxTimeScale},
	"datetimeoffset":   {ID: TypeDateTimeOffset, Scale: maxTimeScale},
	"uniqueidentifier": {ID: TypeGUID, Size: 16},
	"binary":           {ID: TypeBinary, Size: 1},
	"varbinary":        {ID: TypeVarBinary, Size: 1},
	"char":             {ID: TypeChar, Size: 1},
	"varchar":          {ID: TypeVarChar, Size: 1},
	"nchar":            {ID: TypeNChar, Size: 2},
	"nvarchar":         {ID: TypeNVarChar, Size: 2},
	"sysname":          {ID: TypeNVarChar, Size: 256},
	"image":            {ID: TypeImage, Size: math.MaxInt32},
	"text":             {ID: TypeText, Size: math.MaxInt32},
	"ntext":            {ID: TypeNText, Size: math.MaxInt32 - 1},
	"sql_variant":      {ID: TypeVariant, Size: 8009},
	"xml":              {ID: TypeXML},
	"json":             {ID: TypeJSON},
}

// NamedType returns the nullable wire form of a T-SQL type, as in
// NamedType("int"), NamedType("decimal", 18, 2) or NamedType("nvarchar", Max).
// Lengths count characters, and text has the [DefaultCollation].
func NamedType(name string, args ...int) (TypeInfo, error) {
	t, ok := namedTypes[strings.ToLower(name)]
	if !ok {
		return TypeInfo{}, fmt.Errorf("tds: unknown type %q", name)
	}
	if t.collated() {
		t.Collation = DefaultCollation()
	}
	if len(args) > 0 && !t.setArguments(args[0], args[1:]) {
		return TypeInfo{}, fmt.Errorf("tds: type %s cannot take the arguments %v", name, args)
	}
	return t, nil
}

// MustType is [NamedType] for types written in the program. It panics on error.
func MustType(name string, args ...int) TypeInfo {
	t, err := NamedType(name, args...)
	if err != nil {
		panic(err)
	}
	return t
}

func (t *TypeInfo) setArguments(n int, more []int) bool {
	switch {
	case t.class() == classDecimal && len(more) <= 1:
		scale := 0
		if len(more) == 1 {
			scale = more[0]
		}
		t.Precision, t.Scale = uint8(n), uint8(scale)
		return n >= 1 && n <= maxPrecision && scale >= 0 && scale <= n
	case len(more) > 0:
		return false
	case t.hasScale():
		t.Scale = uint8(n)
		return n >= 0 && n <= maxTimeScale
	case t.class() == classFloat:
		if n <= 24 {
			t.Size = 4
		}
		return n >= 1 && n <= 53
	case n == Max:
		t.Size = Max
		return t.ID == TypeVarBinary || t.ID == TypeVarChar || t.ID == TypeNVarChar
	default:
		t.Size = n * t.charSize()
		return traits[t.ID].framing == frameShort && n >= 1 && n <= maxShortSize/t.charSize()
	}
}
