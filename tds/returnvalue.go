package tds

// ReturnValue is an output parameter, or the result of a function (2.2.7.19).
type ReturnValue struct {
	Ordinal  uint16
	Name     string
	Function bool // the result of a user-defined function
	Type     TypeInfo
	Value    Value
}

const (
	returnsParameter = 1
	returnsFunction  = 2
)

// Append appends the token. On error, dst comes back as it was.
func (r ReturnValue) Append(dst []byte, d Dialect) ([]byte, error) {
	status := byte(returnsParameter)
	if r.Function {
		status = returnsFunction
	}
	out := appendName(le.AppendUint16(append(dst, byte(TokenReturnValue)), r.Ordinal), r.Name)
	out = Column{Type: r.Type}.appendType(append(out, status), d, inReply)
	out, err := r.Type.appendValue(out, r.Value, inReply)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// ParseReturnValue decodes a RETURNVALUE token.
func ParseReturnValue(raw []byte, d Dialect) (ReturnValue, error) {
	c := openToken(raw, TokenReturnValue)
	r := c.returnValueHead(d)
	r.Value = c.value(r.Type, inReply)
	return r, c.finish("RETURNVALUE")
}

// returnValueHead reads up to the value.
func (c *cursor) returnValueHead(d Dialect) ReturnValue {
	r := ReturnValue{Ordinal: c.u16(), Name: c.text(1), Function: c.u8() == returnsFunction}
	column := c.columnType(d, inReply)
	if column.encrypted(d) {
		c.skipCryptoMetadata(d)
	}
	r.Type = column.Type
	return r
}
