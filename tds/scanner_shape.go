package tds

// rowShape is the layout of a result's first row. Where every column is a number or
// a date, most rows have the same, and comparing a few bytes at known places is several
// times faster than following one length to the next.
type rowShape struct {
	size    int // zero until a row has been seen; negative if rows vary too much
	lengths []lengthByte
}

type lengthByte struct {
	offset int32
	value  byte
}

// learn takes a whole ROW token.
func (r *rowShape) learn(row []byte, cells []cell) {
	r.size, r.lengths = len(row), r.lengths[:0]
	at := 1
	for _, c := range cells {
		switch c.framing {
		case frameFixed:
			at += int(c.width)
		case frameByte:
			r.lengths = append(r.lengths, lengthByte{int32(at), row[at]})
			at += 1 + int(row[at])
		default:
			r.size = -1
			return
		}
	}
}

// count returns how many whole rows of this shape start p.
func (r *rowShape) count(p []byte) (rows int) {
	for size, lengths := r.size, r.lengths; len(p) >= size && TokenType(p[0]) == TokenRow; p = p[size:] {
		for _, length := range lengths {
			if p[length.offset] != length.value {
				return rows
			}
		}
		rows++
	}
	return rows
}
