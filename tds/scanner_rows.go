package tds

// cell is all that skipping needs to know of a column.
type cell struct {
	framing framing
	width   uint8 // of a frameFixed value
}

func cellOf(t TypeInfo) cell { return cell{t.framing(inReply), traits[t.ID].width} }

// skipWholeRows passes over the rows that start p and lie wholly inside it.
// This loop sees nearly every byte of a large result.
func skipWholeRows(p []byte, cells []cell, usual *rowShape) (n int, rows int64) {
	for n < len(p) {
		if usual.size > 0 {
			alike := usual.count(p[n:])
			n, rows = n+alike*usual.size, rows+int64(alike)
			if n == len(p) {
				break
			}
		}
		at := n + 1
		var nulls []byte
		if t := TokenType(p[n]); t == TokenNBCRow && at+bitmapSize(len(cells)) <= len(p) {
			nulls = p[at : at+bitmapSize(len(cells))]
			at += len(nulls)
		} else if t != TokenRow {
			break
		}
		for i, c := range cells {
			switch {
			case isNull(nulls, i):
			case c.framing == frameFixed:
				at += int(c.width)
			case c.framing == frameByte && at < len(p):
				at += 1 + int(p[at])
			case c.framing == frameShort && at+2 <= len(p):
				if size := le.Uint16(p[at:]); size != nullShort {
					at += int(size)
				}
				at += 2
			case c.framing == frameChunks && at+8 <= len(p):
				at = skipChunks(p, at)
			default: // cut, or a rare type: valueSkipper takes this row
				return n, rows
			}
		}
		if at > len(p) {
			break
		}
		if usual.size == 0 && nulls == nil {
			usual.learn(p[n:at], cells)
		}
		n, rows = at, rows+1
	}
	return n, rows
}

// skipChunks returns the end of the PLP value at p[at:], or a position past the end of p.
func skipChunks(p []byte, at int) int {
	if le.Uint64(p[at:]) == nullChunks {
		return at + 8
	}
	for at += 8; at+4 <= len(p); {
		size := le.Uint32(p[at:])
		at += 4
		if size == 0 {
			return at
		}
		at += int(min(uint64(size), uint64(len(p))))
	}
	return len(p) + 1
}

// lengthField is a length that precedes part of a value.
type lengthField byte

const (
	noField lengthField = iota
	byteLength
	shortLength
	longLength
	pointerLength
	totalLength
	chunkLength
)

var (
	fieldWidths = [...]int{byteLength: 1, shortLength: 2, longLength: 4, pointerLength: 1, totalLength: 8, chunkLength: 4}
	firstFields = [...]lengthField{
		frameFixed: noField, frameByte: byteLength, frameShort: shortLength,
		frameVariant: longLength, framePointer: pointerLength, frameChunks: totalLength,
	}
)

// valueSkipper passes over the values of one row, and can stop at any byte.
type valueSkipper struct {
	cells      []cell // nil between rows
	next       int    // the first cell not yet begun
	nulls      []byte // the bitmap of an NBCROW
	nullsWidth int

	data   uint64      // bytes to pass before field
	field  lengthField // the length due next
	length uint64      // what has been read of it
	have   int
}

func (v *valueSkipper) active() bool { return v.cells != nil }

func (v *valueSkipper) begin(cells []cell, bitmap bool) {
	*v = valueSkipper{cells: cells, nulls: v.nulls[:0]}
	if bitmap {
		v.nullsWidth = bitmapSize(len(cells))
	}
}

// skip returns how much of p belongs to the row.
func (v *valueSkipper) skip(p []byte) int {
	at := min(len(p), v.nullsWidth-len(v.nulls))
	v.nulls = append(v.nulls, p[:at]...)
	if len(v.nulls) < v.nullsWidth {
		return at
	}
	for {
		passed := min(v.data, uint64(len(p)-at))
		at, v.data = at+int(passed), v.data-passed
		switch {
		case v.data > 0, v.field != noField && at == len(p):
			return at
		case v.field != noField:
			v.length |= uint64(p[at]) << (8 * v.have)
			at++
			if v.have++; v.have == fieldWidths[v.field] {
				v.data, v.field = afterField(v.field, v.length)
				v.length, v.have = 0, 0
			}
		case v.next == len(v.cells):
			v.cells = nil
			return at
		default:
			if c := v.cells[v.next]; !isNull(v.nulls, v.next) {
				v.data, v.field = uint64(c.width), firstFields[c.framing]
			}
			v.next++
		}
	}
}

// afterField says what follows a length: so many bytes, then perhaps another length.
func afterField(f lengthField, length uint64) (data uint64, next lengthField) {
	switch {
	case f == shortLength && length == nullShort, f == longLength && length == nullLong, f == totalLength && length == nullChunks:
		return 0, noField
	case f == totalLength:
		return 0, chunkLength
	case f == pointerLength && length > 0:
		return length + timestampSize, longLength
	case f == chunkLength && length > 0:
		return length, chunkLength
	default:
		return length, noField
	}
}
