package engine

import (
	"strconv"
	"strings"
)

// Kind is a T-SQL base type. Kinds rise in T-SQL's order of precedence.
type Kind uint8

// The kinds. text, ntext and image are read as the max types.
const (
	KindBinary Kind = iota + 1
	KindVarBinary
	KindChar
	KindVarChar
	KindNChar
	KindNVarChar
	KindGUID
	KindBit
	KindTinyInt
	KindSmallInt
	KindInt
	KindBigInt
	KindSmallMoney
	KindMoney
	KindNumeric
	KindDecimal
	KindReal
	KindFloat
	KindTime
	KindDate
	KindSmallDateTime
	KindDateTime
	KindDateTime2
	KindDateTimeOffset
)

// Max is the Length of varchar(max) and its like.
const Max = -1

// Type is a T-SQL data type. Types are comparable.
type Type struct {
	Kind      Kind
	Length    int  // of strings in characters, of binary in bytes, or Max
	Precision int  // decimal and numeric
	Scale     int  // decimal, numeric, money, time, datetime2 and datetimeoffset
	Variant   bool // sent as a sql_variant that holds this type
}

// The types that take no arguments, and some common ones that do.
var (
	Bit              = Type{Kind: KindBit}
	TinyInt          = Type{Kind: KindTinyInt}
	SmallInt         = Type{Kind: KindSmallInt}
	Integer          = Type{Kind: KindInt}
	BigInt           = Type{Kind: KindBigInt}
	Money            = Type{Kind: KindMoney, Scale: 4}
	Double           = Type{Kind: KindFloat}
	Date             = Type{Kind: KindDate}
	DateTime         = Type{Kind: KindDateTime}
	UniqueIdentifier = Type{Kind: KindGUID}
	SysName          = NVarChar(128)
)

// Char is char(n).
func Char(n int) Type { return Type{Kind: KindChar, Length: n} }

// VarChar is varchar(n).
func VarChar(n int) Type { return Type{Kind: KindVarChar, Length: n} }

// NVarChar is nvarchar(n).
func NVarChar(n int) Type { return Type{Kind: KindNVarChar, Length: n} }

// VarBinary is varbinary(n).
func VarBinary(n int) Type { return Type{Kind: KindVarBinary, Length: n} }

// Decimal is decimal(precision, scale).
func Decimal(precision, scale int) Type {
	return Type{Kind: KindDecimal, Precision: precision, Scale: scale}
}

// DateTime2 is datetime2(scale).
func DateTime2(scale int) Type { return Type{Kind: KindDateTime2, Scale: scale} }

// family groups the kinds that convert and compare alike.
type family uint8

const (
	binaries family = iota + 1
	texts
	guids
	integers
	decimals
	floats
	moments
)

var kinds = [...]struct {
	name     string
	family   family
	digits   int   // the precision with which it enters decimal arithmetic
	min, max int64 // of its stored integer
}{
	KindBinary:         {name: "binary", family: binaries},
	KindVarBinary:      {name: "varbinary", family: binaries},
	KindChar:           {name: "char", family: texts},
	KindVarChar:        {name: "varchar", family: texts},
	KindNChar:          {name: "nchar", family: texts},
	KindNVarChar:       {name: "nvarchar", family: texts},
	KindGUID:           {name: "uniqueidentifier", family: guids},
	KindBit:            {"bit", integers, 1, 0, 1},
	KindTinyInt:        {"tinyint", integers, 3, 0, 255},
	KindSmallInt:       {"smallint", integers, 5, -1 << 15, 1<<15 - 1},
	KindInt:            {"int", integers, 10, -1 << 31, 1<<31 - 1},
	KindBigInt:         {"bigint", integers, 19, -1 << 63, 1<<63 - 1},
	KindSmallMoney:     {"smallmoney", decimals, 10, -1 << 31, 1<<31 - 1},
	KindMoney:          {"money", decimals, 19, -1 << 63, 1<<63 - 1},
	KindNumeric:        {name: "numeric", family: decimals},
	KindDecimal:        {name: "decimal", family: decimals},
	KindReal:           {name: "real", family: floats},
	KindFloat:          {name: "float", family: floats},
	KindTime:           {"time", moments, 0, 0, ticksPerDay - 1},
	KindDate:           {"date", moments, 0, 0, lastTick},
	KindSmallDateTime:  {"smalldatetime", moments, 0, epoch1900, epoch1900 + 65536*ticksPerDay - 1},
	KindDateTime:       {"datetime", moments, 0, epoch1753, lastTick},
	KindDateTime2:      {"datetime2", moments, 0, 0, lastTick},
	KindDateTimeOffset: {"datetimeoffset", moments, 0, 0, lastTick},
}

const (
	epoch1753 = 639905 * ticksPerDay
	epoch1900 = 693595 * ticksPerDay
	lastTick  = 3652059*ticksPerDay - 1

	maxPrecision = 38
	maxTimeScale = 7
	maxBytes     = 8000
	// maxNarrowScale is the largest scale stored in 64 bits, which still leaves ten whole digits.
	maxNarrowScale = 8
)

var namedTypes = func() map[string]Type {
	named := map[string]Type{
		"integer": Integer, "dec": {Kind: KindDecimal}, "character": {Kind: KindChar}, "double precision": Double,
		"sysname": SysName, "text": VarChar(Max), "ntext": NVarChar(Max), "image": VarBinary(Max),
		"timestamp": {Kind: KindBinary, Length: 8}, "rowversion": {Kind: KindBinary, Length: 8},
		"money": Money, "smallmoney": {Kind: KindSmallMoney, Scale: 4},
	}
	for kind := KindBinary; kind <= KindDateTimeOffset; kind++ {
		if _, ok := named[kinds[kind].name]; !ok {
			named[kinds[kind].name] = Type{Kind: kind}
		}
	}
	return named
}()

// NamedType returns the type that a declaration spells, such as ("decimal", 10, 2) or ("nvarchar", Max).
func NamedType(name string, args ...int) (Type, error) {
	t, ok := namedTypes[strings.ToLower(name)]
	if !ok {
		return Type{}, Unsupported("the type " + name)
	}
	arg := func(i, otherwise int) int {
		if i < len(args) {
			return args[i]
		}
		return otherwise
	}
	valid := len(args) <= 1
	switch {
	case t.sized() && t.Length == 0:
		t.Length = arg(0, 1)
		valid = valid && (t.Length >= 1 && t.Length <= t.longest() || t.Length == Max && !t.padded())
	case t.isDecimal():
		t.Precision, t.Scale = arg(0, 18), arg(1, 0)
		valid = len(args) <= 2 && t.Precision >= 1 && t.Precision <= maxPrecision && t.Scale >= 0 && t.Scale <= t.Precision
	case t.hasTimeScale():
		t.Scale = arg(0, maxTimeScale)
		valid = valid && t.Scale >= 0 && t.Scale <= maxTimeScale
	case t.Kind == KindFloat && arg(0, 53) <= 24:
		t.Kind = KindReal
	case t.Kind != KindFloat:
		valid = len(args) == 0
	}
	if !valid {
		return Type{}, Errorf(2717, "The size, precision or scale given to the type '%s' is invalid.", name)
	}
	return t, nil
}

// Name is the base type's name, such as "nvarchar".
func (t Type) Name() string { return kinds[t.Kind].name }

// String spells the type as a declaration does.
func (t Type) String() string {
	switch args := t.arguments(); {
	case len(args) == 0:
		return t.Name()
	case t.Length == Max:
		return t.Name() + "(max)"
	default:
		return t.Name() + "(" + strings.Join(mapSlice(args, strconv.Itoa), ",") + ")"
	}
}

func (t Type) arguments() []int {
	switch {
	case t.sized():
		return []int{t.Length}
	case t.isDecimal():
		return []int{t.Precision, t.Scale}
	case t.hasTimeScale():
		return []int{t.Scale}
	}
	return nil
}

// Declaration is the type and collation of a SQLite column that stores t.
func (t Type) Declaration() string {
	switch t.storage() {
	case storedInt:
		return "INTEGER"
	case storedFloat:
		return "REAL"
	case storedText:
		return "TEXT COLLATE " + t.collation()
	}
	return "BLOB"
}

func (t Type) family() family  { return kinds[t.Kind].family }
func (t Type) sized() bool     { return t.family() == texts || t.family() == binaries }
func (t Type) padded() bool    { return t.Kind == KindChar || t.Kind == KindNChar || t.Kind == KindBinary }
func (t Type) national() bool  { return t.Kind == KindNChar || t.Kind == KindNVarChar }
func (t Type) isDecimal() bool { return t.Kind == KindDecimal || t.Kind == KindNumeric }
func (t Type) exact() bool     { return t.family() == integers || t.family() == decimals }
func (t Type) numeric() bool   { return t.exact() || t.family() == floats }
func (t Type) wide() bool      { return t.isDecimal() && t.Scale > maxNarrowScale }

// countsDays is true of the two old types that convert to and from numbers.
func (t Type) countsDays() bool { return t.Kind == KindDateTime || t.Kind == KindSmallDateTime }

func (t Type) hasTimeScale() bool {
	return t.Kind == KindTime || t.Kind == KindDateTime2 || t.Kind == KindDateTimeOffset
}

func (t Type) digits() int {
	if t.isDecimal() {
		return t.Precision
	}
	return kinds[t.Kind].digits
}

// longest is the greatest Length short of Max.
func (t Type) longest() int {
	if t.national() {
		return maxBytes / 2
	}
	return maxBytes
}

// varying returns the varying-length form of a string or binary type, with that length as far as it fits.
func (t Type) varying(length int) Type {
	if t.padded() {
		t.Kind++
	}
	if t.Length != Max {
		t.Length = max(1, min(length, t.longest()))
	}
	return t
}

func (t Type) storage() storage {
	switch {
	case t.family() == binaries:
		return storedBlob
	case t.family() == floats:
		return storedFloat
	case t.collation() != "":
		return storedText
	}
	return storedInt
}

func (t Type) collation() string {
	switch {
	case t.family() == texts:
		return collateIgnoreCase
	case t.Kind == KindGUID:
		return collateGUID
	case t.Kind == KindDateTimeOffset:
		return collateInstant
	case t.wide():
		return collateDigits
	}
	return ""
}

// commonType is the type of a CASE or UNION over a and b.
func commonType(a, b Type) Type {
	if a.Kind < b.Kind {
		a, b = b, a
	}
	a.Variant = a.Variant || b.Variant
	switch {
	case a.sized() && b.Length == Max:
		a = a.varying(0)
		a.Length = Max
	case a.sized() && a.Length != Max:
		if !b.padded() {
			a = a.varying(a.Length)
		}
		a.Length = min(max(a.Length, b.Length), a.longest())
	case a.isDecimal() && b.exact():
		whole := max(a.digits()-a.Scale, b.digits()-b.Scale)
		a.Scale = min(max(a.Scale, b.Scale), maxPrecision-whole)
		a.Precision = whole + a.Scale
	case a.hasTimeScale() && b.Kind == KindDateTime:
		a.Scale = max(a.Scale, 3)
	case a.hasTimeScale() && b.hasTimeScale():
		a.Scale = max(a.Scale, b.Scale)
	}
	return a
}

// Size is the type's greatest size in bytes, as sys.columns.max_length gives it, or Max.
func (t Type) Size() int {
	timeBytes := []int{3, 3, 3, 4, 4, 5, 5, 5}[min(t.Scale, maxTimeScale)]
	switch {
	case t.national() && t.Length != Max:
		return 2 * t.Length
	case t.sized():
		return t.Length
	case t.family() == integers:
		return 1 << max(0, int(t.Kind)-int(KindTinyInt))
	case t.isDecimal():
		return 5 + 4*int(Bool(t.Precision > 9).n+Bool(t.Precision > 19).n+Bool(t.Precision > 28).n)
	}
	return map[Kind]int{
		KindGUID: 16, KindSmallMoney: 4, KindMoney: 8, KindReal: 4, KindFloat: 8, KindDate: 3, KindSmallDateTime: 4, KindDateTime: 8,
		KindTime: timeBytes, KindDateTime2: timeBytes + 3, KindDateTimeOffset: timeBytes + 5,
	}[t.Kind]
}
