package tds

import "fmt"

// Table holds the rows of a table-valued parameter or of a bulk load.
type Table struct {
	Columns []Column
	Rows    [][]Value
}

// The tokens inside a table-valued parameter (2.2.5.5.5).
const (
	tableEnd         = 0x00
	tableRow         = 0x01
	tableOrderUnique = 0x10
	tableOrdering    = 0x11
)

// cellBudget bounds how many values may be decoded from some input. Values that
// take no bytes would otherwise let a small message claim gigabytes.
type cellBudget int

func newCellBudget(input []byte) cellBudget {
	const cellsPerByte = 8 // as in the bitmap of an NBCROW
	return cellBudget(cellsPerByte * len(input))
}

func (b *cellBudget) spend(c *cursor, cells int) bool {
	if *b -= cellBudget(cells); *b < 0 {
		c.fail(fmt.Errorf("%w: rows made of values that take no bytes", ErrTooLarge))
	}
	return c.err == nil
}

func (c *cursor) tableParam(d Dialect) *Table {
	mark := c.rest
	var t Table
	n := c.u16()
	if n != noMetadata {
		c.repeat(int(n), func() { t.Columns = append(t.Columns, c.column(d, inRPC)) })
	}
	for token := c.u8(); token != tableEnd; token = c.u8() {
		switch token {
		case tableOrderUnique:
			c.take(3 * int(c.u16()))
		case tableOrdering:
			c.take(2 * int(c.u16()))
		default:
			c.fail(malformed("unknown token 0x%02X in a table's metadata", token))
		}
	}
	for token := c.u8(); token != tableEnd; token = c.u8() {
		if token != tableRow {
			c.fail(malformed("unknown token 0x%02X among a table's rows", token))
		}
		// The budget is of this table's own bytes, since a message can hold many tables.
		if budget := newCellBudget(c.since(mark)); budget.spend(c, (len(t.Rows)+1)*len(t.Columns)) {
			t.Rows = append(t.Rows, c.row(t.Columns, nil, inRPC))
		}
	}
	if n == noMetadata {
		return nil
	}
	return &t
}

func (t *Table) appendParam(dst []byte, d Dialect) ([]byte, error) {
	if t == nil {
		return append(le.AppendUint16(dst, noMetadata), tableEnd, tableEnd), nil
	}
	dst = le.AppendUint16(dst, uint16(len(t.Columns)))
	for _, column := range t.Columns {
		dst = appendName(column.appendType(dst, d, inRPC), "") // names are forbidden here
	}
	dst = append(dst, tableEnd)
	for _, row := range t.Rows {
		var err error
		if dst, err = appendRow(dst, tableRow, t.Columns, row, inRPC); err != nil {
			return dst, err
		}
	}
	return append(dst, tableEnd), nil
}

// ParseBulk decodes the payload of a PacketBulk message (2.2.6.1).
func ParseBulk(payload []byte, d Dialect) (Table, error) {
	c := openToken(payload, TokenColMetadata)
	t := Table{Columns: c.columns(d, inBulk)}
	budget := newCellBudget(payload)
	// Clients end with a DONE of either width, or with none.
	for len(c.rest) > 0 && TokenType(c.rest[0]) != TokenDone {
		t.Rows = append(t.Rows, c.rowToken(t.Columns, &budget, inBulk))
	}
	return t, c.finish("a bulk load")
}

// rowToken reads a ROW or an NBCROW, type byte included.
func (c *cursor) rowToken(columns []Column, budget *cellBudget, p place) []Value {
	var nulls []byte
	switch token := TokenType(c.u8()); token {
	case TokenRow:
	case TokenNBCRow:
		nulls = c.take(bitmapSize(len(columns)))
	default:
		c.fail(malformed("token 0x%02X where a row was due", byte(token)))
	}
	if !budget.spend(c, len(columns)) {
		return nil
	}
	return c.row(columns, nulls, p)
}
