package tds

import "math/bits"

// LoginAck is the token that says that a login succeeded (2.2.7.14).
type LoginAck struct {
	Version        Version
	Program        string
	ProgramVersion [4]byte // major, minor, and the build's high and low bytes
}

// Append appends the token.
func (a LoginAck) Append(dst []byte) []byte {
	const interfaceTSQL = 1
	dst, start := beginSized(dst, TokenLoginAck)
	dst = be.AppendUint32(append(dst, interfaceTSQL), uint32(a.Version))
	return endSized(append(appendName(dst, a.Program), a.ProgramVersion[:]...), start)
}

// parseLoginAck decodes a LOGINACK token.
func parseLoginAck(raw []byte) (LoginAck, error) {
	c := openToken(raw, TokenLoginAck)
	c.rest = c.bytes(2)
	c.u8() // interface
	a := LoginAck{Version: Version(bits.ReverseBytes32(c.u32())), Program: c.text(1)}
	copy(a.ProgramVersion[:], c.take(len(a.ProgramVersion)))
	return a, c.finish("LOGINACK")
}
