package tds

import (
	"fmt"
	"strings"
)

// ColumnFlags holds the properties of a column.
type ColumnFlags uint16

// The column flags.
const (
	ColumnNullable  ColumnFlags = 0x0001
	ColumnIdentity  ColumnFlags = 0x0010
	ColumnComputed  ColumnFlags = 0x0020
	ColumnDefault   ColumnFlags = 0x0200 // in a table-valued parameter: rows hold no value for it
	ColumnEncrypted ColumnFlags = 0x0800 // Type is that of the ciphertext
	ColumnHidden    ColumnFlags = 0x2000
)

// noMetadata, as a column count, means that the client already knows the columns.
const noMetadata = 0xFFFF

// Column describes one column of a result set.
type Column struct {
	Name     string
	Type     TypeInfo
	Flags    ColumnFlags
	UserType uint32
	Table    []string // the parts of its table's name, for a text, ntext or image column
}

// AppendColumns appends a COLMETADATA token (2.2.7.4). It cannot describe
// encrypted columns, and drops that flag.
func AppendColumns(dst []byte, d Dialect, columns []Column) []byte {
	dst = le.AppendUint16(append(dst, byte(TokenColMetadata)), uint16(len(columns)))
	if d.ColumnEncryption > 0 {
		dst = le.AppendUint16(dst, 0) // no keys
	}
	for _, column := range columns {
		dst = column.appendType(dst, d, inReply)
		if column.Type.framing(inReply) == framePointer {
			dst = appendTableName(dst, d, column.Table)
		}
		dst = appendName(dst, column.Name)
	}
	return dst
}

func appendTableName(dst []byte, d Dialect, parts []string) []byte {
	if d.Version.Legacy() {
		return appendCountedText(dst, strings.Join(parts, "."), 2, 0xFFFF)
	}
	if len(parts) == 0 {
		parts = []string{""} // the grammar wants at least one
	}
	dst = append(dst, byte(len(parts)))
	for _, part := range parts {
		dst = appendCountedText(dst, part, 2, 0xFFFF)
	}
	return dst
}

func (column Column) appendType(dst []byte, d Dialect, p place) []byte {
	dst = appendLittleEndian(dst, uint64(column.UserType), d.width(2, 4))
	dst = le.AppendUint16(dst, uint16(column.Flags&^ColumnEncrypted))
	return column.Type.append(dst, d, p)
}

// ParseColumns decodes a COLMETADATA token. The result is nil if the server
// left the metadata out (a count of FFFF).
func ParseColumns(raw []byte, d Dialect) ([]Column, error) {
	c := openToken(raw, TokenColMetadata)
	columns := c.columns(d, inReply)
	return columns, c.finish("COLMETADATA")
}

func (c *cursor) columns(d Dialect, p place) (columns []Column) {
	c.repeat(c.columnCount(d), func() { columns = append(columns, c.column(d, p)) })
	return columns
}

// columnCount reads up to the first column.
func (c *cursor) columnCount(d Dialect) int {
	n := c.u16()
	if n == noMetadata {
		return 0
	}
	if d.ColumnEncryption > 0 {
		c.repeat(int(c.u16()), c.skipEncryptionKey)
	}
	return int(n)
}

// keyIdentitySize covers a key's database, id, version and metadata version.
const keyIdentitySize = 4 + 4 + 4 + 8

// skipEncryptionKey passes over an EK_INFO (2.2.5.7).
func (c *cursor) skipEncryptionKey() {
	c.take(keyIdentitySize)
	c.repeat(int(c.u8()), func() {
		c.bytes(2) // the encrypted key
		c.text(1)  // its store
		c.text(2)  // its path
		c.text(1)  // its algorithm
	})
}

func (c *cursor) columnType(d Dialect, p place) Column {
	return Column{UserType: uint32(c.uint(d.width(2, 4))), Flags: ColumnFlags(c.u16()), Type: c.typeInfo(d, p)}
}

func (c *cursor) column(d Dialect, p place) Column {
	column := c.columnType(d, p)
	if column.Type.framing(p) == framePointer {
		column.Table = c.tableName(d, p)
	}
	if column.encrypted(d) {
		c.u16() // which key
		c.skipCryptoMetadata(d)
	}
	column.Name = c.text(1)
	return column
}

func (column Column) encrypted(d Dialect) bool {
	return d.ColumnEncryption > 0 && column.Flags&ColumnEncrypted != 0
}

func (c *cursor) tableName(d Dialect, p place) (parts []string) {
	n := 1
	if p != inBulk && !d.Version.Legacy() {
		n = int(c.u8())
	}
	c.repeat(n, func() {
		if part := c.text(2); !c.skim {
			parts = append(parts, part)
		}
	})
	return parts
}

func (c *cursor) skipCryptoMetadata(d Dialect) {
	c.u32() // user type
	c.skipCipher(d, inReply)
	c.u8() // normalization version
}

// skipCipher passes over the plaintext's type, the algorithm and the kind of encryption.
func (c *cursor) skipCipher(d Dialect, p place) {
	const customAlgorithm = 0
	c.typeInfo(d, p)
	if c.u8() == customAlgorithm {
		c.text(1)
	}
	c.u8()
}

// AppendRow appends a ROW token (2.2.7.20). Any number goes into a float,
// decimal or money column, rounded to its scale; otherwise a value must be of
// its column's [Kind]. On error, dst comes back as it was.
func AppendRow(dst []byte, columns []Column, values []Value) ([]byte, error) {
	return appendRow(dst, byte(TokenRow), columns, values, inReply)
}

func appendRow(dst []byte, token byte, columns []Column, values []Value, p place) ([]byte, error) {
	if len(values) != len(columns) {
		return dst, fmt.Errorf("tds: a row of %d values for %d columns", len(values), len(columns))
	}
	out := append(dst, token)
	for i := range columns {
		if columns[i].omitted(p) {
			continue
		}
		var err error
		if out, err = columns[i].Type.appendValue(out, values[i], p); err != nil {
			return dst, fmt.Errorf("column %d %q: %w", i+1, columns[i].Name, err)
		}
	}
	return out, nil
}

func (column *Column) omitted(p place) bool { return p == inRPC && column.Flags&ColumnDefault != 0 }

// row reads the values of a row; nulls is the bitmap of an NBCROW, or nil.
func (c *cursor) row(columns []Column, nulls []byte, p place) []Value {
	values := make([]Value, len(columns))
	for i := range columns {
		if !isNull(nulls, i) && !columns[i].omitted(p) {
			values[i] = c.value(columns[i].Type, p)
		}
	}
	return values
}

func bitmapSize(columns int) int { return (columns + 7) / 8 }

func isNull(bitmap []byte, column int) bool {
	return column>>3 < len(bitmap) && bitmap[column>>3]&(1<<(column&7)) != 0
}
