package tds

import (
	"fmt"
	"strings"
)

// TypeID is a data type's code on the wire (2.2.5.4).
type TypeID byte

// The data types. Those ending in N are nullable and take their width from
// [TypeInfo.Size]; the ones before them have a fixed width and no NULL.
const (
	TypeNull          TypeID = 0x1F
	TypeTinyInt       TypeID = 0x30
	TypeBit           TypeID = 0x32
	TypeSmallInt      TypeID = 0x34
	TypeInt           TypeID = 0x38
	TypeSmallDateTime TypeID = 0x3A
	TypeReal          TypeID = 0x3B
	TypeMoney         TypeID = 0x3C
	TypeDateTime      TypeID = 0x3D
	TypeFloat         TypeID = 0x3E
	TypeSmallMoney    TypeID = 0x7A
	TypeBigInt        TypeID = 0x7F

	TypeIntN      TypeID = 0x26
	TypeBitN      TypeID = 0x68
	TypeFloatN    TypeID = 0x6D
	TypeMoneyN    TypeID = 0x6E
	TypeDateTimeN TypeID = 0x6F

	TypeGUID           TypeID = 0x24
	TypeDecimal        TypeID = 0x6A
	TypeNumeric        TypeID = 0x6C
	TypeDate           TypeID = 0x28
	TypeTime           TypeID = 0x29
	TypeDateTime2      TypeID = 0x2A
	TypeDateTimeOffset TypeID = 0x2B
	TypeVarBinary      TypeID = 0xA5
	TypeVarChar        TypeID = 0xA7
	TypeBinary         TypeID = 0xAD
	TypeChar           TypeID = 0xAF
	TypeNVarChar       TypeID = 0xE7
	TypeNChar          TypeID = 0xEF
	TypeImage          TypeID = 0x22
	TypeText           TypeID = 0x23
	TypeNText          TypeID = 0x63
	TypeVariant        TypeID = 0x62
	TypeUDT            TypeID = 0xF0
	TypeXML            TypeID = 0xF1
	TypeTable          TypeID = 0xF3 // a table-valued parameter
	TypeJSON           TypeID = 0xF4
	TypeVector         TypeID = 0xF5
)

// Max is the Size of varchar(max), nvarchar(max) and varbinary(max).
const Max = -1

// TypeInfo describes a column or a parameter (2.2.5.6).
type TypeInfo struct {
	ID        TypeID
	Size      int // the largest value in bytes, or Max
	Precision uint8
	Scale     uint8 // for a vector, the element type
	Collation Collation
	// Name is the type of a UDT or a table, or the schema collection of XML.
	Name TypeName
}

// TypeName is the name of a user-defined type.
type TypeName struct {
	Database, Schema, Name string
	Assembly               string // for a UDT column
}

// framing is how a value declares its length.
type framing byte

const (
	frameFixed   framing = iota // not at all
	frameByte                   // u8; 0 is NULL
	frameShort                  // u16; FFFF is NULL
	frameVariant                // u32; 0 is NULL
	framePointer                // text pointer, timestamp, u32; no pointer is NULL
	frameLong                   // u32; FFFFFFFF is NULL: framePointer's form in an RPC
	frameChunks                 // PLP (2.2.5.2.3)
)

// class is how the bytes of a value are read.
type class byte

const (
	classUnknown class = iota
	classNull
	classInt
	classBit
	classFloat
	classMoney
	classDecimal
	classDateTime
	classCalendar // date, time, datetime2, datetimeoffset
	classGUID
	classBinary
	classChar
	classUnicode
	classUTF8
	classVariant
	classTable
)

type typeTraits struct {
	name    string // empty where the width decides
	class   class
	framing framing
	width   uint8 // of a frameFixed value
}

var traits = [256]typeTraits{
	TypeNull:           {"null", classNull, frameFixed, 0},
	TypeTinyInt:        {"", classInt, frameFixed, 1},
	TypeSmallInt:       {"", classInt, frameFixed, 2},
	TypeInt:            {"", classInt, frameFixed, 4},
	TypeBigInt:         {"", classInt, frameFixed, 8},
	TypeIntN:           {"", classInt, frameByte, 0},
	TypeBit:            {"bit", classBit, frameFixed, 1},
	TypeBitN:           {"bit", classBit, frameByte, 0},
	TypeReal:           {"", classFloat, frameFixed, 4},
	TypeFloat:          {"", classFloat, frameFixed, 8},
	TypeFloatN:         {"", classFloat, frameByte, 0},
	TypeSmallMoney:     {"", classMoney, frameFixed, 4},
	TypeMoney:          {"", classMoney, frameFixed, 8},
	TypeMoneyN:         {"", classMoney, frameByte, 0},
	TypeSmallDateTime:  {"", classDateTime, frameFixed, 4},
	TypeDateTime:       {"", classDateTime, frameFixed, 8},
	TypeDateTimeN:      {"", classDateTime, frameByte, 0},
	TypeGUID:           {"uniqueidentifier", classGUID, frameByte, 0},
	TypeDecimal:        {"decimal", classDecimal, frameByte, 0},
	TypeNumeric:        {"numeric", classDecimal, frameByte, 0},
	TypeDate:           {"date", classCalendar, frameByte, 0},
	TypeTime:           {"time", classCalendar, frameByte, 0},
	TypeDateTime2:      {"datetime2", classCalendar, frameByte, 0},
	TypeDateTimeOffset: {"datetimeoffset", classCalendar, frameByte, 0},
	TypeVarBinary:      {"varbinary", classBinary, frameShort, 0},
	TypeBinary:         {"binary", classBinary, frameShort, 0},
	TypeVarChar:        {"varchar", classChar, frameShort, 0},
	TypeChar:           {"char", classChar, frameShort, 0},
	TypeNVarChar:       {"nvarchar", classUnicode, frameShort, 0},
	TypeNChar:          {"nchar", classUnicode, frameShort, 0},
	TypeImage:          {"image", classBinary, framePointer, 0},
	TypeText:           {"text", classChar, framePointer, 0},
	TypeNText:          {"ntext", classUnicode, framePointer, 0},
	TypeVariant:        {"sql_variant", classVariant, frameVariant, 0},
	TypeUDT:            {"udt", classBinary, frameChunks, 0},
	TypeXML:            {"xml", classUnicode, frameChunks, 0},
	TypeJSON:           {"json", classUTF8, frameChunks, 0},
	TypeVector:         {"vector", classBinary, frameShort, 0},
	TypeTable:          {"table", classTable, frameFixed, 0},
	// Forms from before TDS 7, which servers still accept.
	0x37: {"decimal", classDecimal, frameByte, 0},
	0x3F: {"numeric", classDecimal, frameByte, 0},
	0x2F: {"char", classChar, frameByte, 0},
	0x27: {"varchar", classChar, frameByte, 0},
	0x2D: {"binary", classBinary, frameByte, 0},
	0x25: {"varbinary", classBinary, frameByte, 0},
}

var namesByWidth = map[class]map[int]string{
	classInt:      {1: "tinyint", 2: "smallint", 4: "int", 8: "bigint"},
	classFloat:    {4: "real", 8: "float"},
	classMoney:    {4: "smallmoney", 8: "money"},
	classDateTime: {4: "smalldatetime", 8: "datetime"},
}

func (t TypeInfo) class() class { return traits[t.ID].class }

func (t TypeInfo) width() int {
	if traits[t.ID].framing == frameFixed {
		return int(traits[t.ID].width)
	}
	return t.Size
}

// place is where a type or a value stands; a few layouts differ by it.
type place byte

const (
	inReply place = iota
	inRPC
	inBulk
)

func (t TypeInfo) framing(p place) framing {
	switch f := traits[t.ID].framing; {
	case f == frameShort && t.Size == Max:
		return frameChunks
	case f == framePointer && p == inRPC:
		return frameLong
	default:
		return f
	}
}

func (t TypeInfo) collated() bool {
	f := traits[t.ID].framing
	return (t.class() == classChar || t.class() == classUnicode) && (f == frameShort || f == framePointer)
}

// SQLName returns the type's name without arguments, such as "nvarchar".
func (t TypeInfo) SQLName() string {
	if name := traits[t.ID].name; name != "" {
		return name
	}
	if name := namesByWidth[t.class()][t.width()]; name != "" {
		return name
	}
	return fmt.Sprintf("type 0x%02X of %d bytes", byte(t.ID), t.Size)
}

// String returns the type as T-SQL declares it, such as "nvarchar(50)".
func (t TypeInfo) String() string {
	name := t.SQLName()
	switch {
	case t.ID == TypeUDT || t.ID == TypeTable:
		return strings.TrimPrefix(t.Name.Schema+"."+t.Name.Name, ".")
	case t.ID == TypeVector && t.Scale == 0:
		return fmt.Sprintf("vector(%d)", (t.Size-8)/4)
	case t.ID == TypeVector:
		return fmt.Sprintf("vector(%d,float16)", (t.Size-8)/2)
	case t.class() == classDecimal:
		return fmt.Sprintf("%s(%d,%d)", name, t.Precision, t.Scale)
	case t.class() == classCalendar && t.ID != TypeDate:
		return fmt.Sprintf("%s(%d)", name, t.Scale)
	case traits[t.ID].framing != frameShort:
		return name
	case t.Size == Max:
		return name + "(max)"
	default:
		return fmt.Sprintf("%s(%d)", name, t.Size/t.charSize())
	}
}

func (t TypeInfo) charSize() int {
	if t.class() == classUnicode {
		return 2
	}
	return 1
}

// sizeWidth is the width of the Size field in TYPE_INFO.
func (t TypeInfo) sizeWidth(p place) int {
	switch f := traits[t.ID].framing; {
	case t.class() == classCalendar:
		return 0
	case f == frameByte:
		return 1
	case f == frameShort, t.ID == TypeUDT && p != inRPC:
		return 2
	case f == frameVariant, f == framePointer:
		return 4
	}
	return 0
}

func (t TypeInfo) hasScale() bool {
	return t.class() == classDecimal || t.ID == TypeVector || t.class() == classCalendar && t.ID != TypeDate
}

func (c *cursor) typeInfo(d Dialect, p place) TypeInfo {
	t := TypeInfo{ID: TypeID(c.u8())}
	if c.err == nil && (t.class() == classUnknown || t.ID == TypeTable && p != inRPC) {
		c.fail(malformed("unknown data type 0x%02X", byte(t.ID)))
	}
	width := t.sizeWidth(p)
	t.Size = int(c.uint(width))
	if width == 2 && t.Size == 0xFFFF {
		t.Size = Max
	}
	t.Size = t.width()
	if t.class() == classDecimal {
		t.Precision = c.u8()
	}
	if t.hasScale() {
		t.Scale = c.u8()
	}
	if t.collated() && d.hasCollations() {
		copy(t.Collation[:], c.take(len(t.Collation)))
	}
	switch {
	case t.ID == TypeXML && c.u8() != 0:
		t.Name = TypeName{Database: c.text(1), Schema: c.text(1), Name: c.text(2)}
	case t.ID == TypeUDT || t.ID == TypeTable:
		t.Name = TypeName{Database: c.text(1), Schema: c.text(1), Name: c.text(1)}
		if p != inRPC {
			t.Name.Assembly = c.text(2)
		}
	}
	return t
}

func (t TypeInfo) append(dst []byte, d Dialect, p place) []byte {
	dst = appendLittleEndian(append(dst, byte(t.ID)), uint64(t.Size), t.sizeWidth(p))
	if t.class() == classDecimal {
		dst = append(dst, t.Precision)
	}
	if t.hasScale() {
		dst = append(dst, t.Scale)
	}
	if t.collated() && d.hasCollations() {
		dst = append(dst, t.Collation[:]...)
	}
	switch {
	case t.ID == TypeXML && t.Name == TypeName{}:
		dst = append(dst, 0)
	case t.ID == TypeXML:
		dst = appendName(appendName(append(dst, 1), t.Name.Database), t.Name.Schema)
		dst = appendCountedText(dst, t.Name.Name, 2, 0xFFFF)
	case t.ID == TypeUDT || t.ID == TypeTable:
		dst = appendName(appendName(appendName(dst, t.Name.Database), t.Name.Schema), t.Name.Name)
		if p != inRPC {
			dst = appendCountedText(dst, t.Name.Assembly, 2, 0xFFFF)
		}
	}
	return dst
}
