package tds

import "fmt"

// maxMessageChars leaves room for the other fields within the token's 16-bit length.
const maxMessageChars = 32000

// Message is an INFO or an ERROR token (2.2.7.13, 2.2.7.10).
type Message struct {
	IsError   bool // ERROR, not INFO
	Number    int32
	State     uint8
	Class     uint8 // severity
	Text      string
	Server    string
	Procedure string
	Line      uint32
}

// Error makes a Message usable as an error.
func (m Message) Error() string { return fmt.Sprintf("%s (error %d)", m.Text, m.Number) }

// Append appends the token, cutting texts that it cannot hold.
func (m Message) Append(dst []byte, d Dialect) []byte {
	t := TokenInfo
	if m.IsError {
		t = TokenError
	}
	dst, start := beginSized(dst, t)
	dst = append(le.AppendUint32(dst, uint32(m.Number)), m.State, m.Class)
	dst = appendCountedText(dst, m.Text, 2, maxMessageChars)
	dst = appendName(appendName(dst, m.Server), m.Procedure)
	return endSized(appendLittleEndian(dst, uint64(m.Line), d.width(2, 4)), start)
}

// ParseMessage decodes one whole INFO or ERROR token, of any dialect.
func ParseMessage(raw []byte) (Message, error) {
	c := openToken(raw, TokenInfo, TokenError)
	c.rest = c.bytes(2)
	m := Message{Number: int32(c.u32()), State: c.u8(), Class: c.u8(), Text: c.text(2), Server: c.text(1), Procedure: c.text(1)}
	// The width goes by what is left, because messages precede the LOGINACK that settles it.
	m.Line = uint32(c.uint(min(max(len(c.rest), 2), 4)))
	m.IsError = c.err == nil && TokenType(raw[0]) == TokenError
	return m, c.finish("INFO or ERROR")
}
