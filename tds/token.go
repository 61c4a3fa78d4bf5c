package tds

import "slices"

// TokenType is the first byte of a token in a reply (2.2.7).
type TokenType byte

// The tokens of TDS 7 and 8, without those of COMPUTE, which servers dropped in 2012.
const (
	TokenReturnStatus       TokenType = 0x79
	TokenColMetadata        TokenType = 0x81
	TokenDataClassification TokenType = 0xA3
	TokenTabName            TokenType = 0xA4
	TokenColInfo            TokenType = 0xA5
	TokenOrder              TokenType = 0xA9
	TokenError              TokenType = 0xAA
	TokenInfo               TokenType = 0xAB
	TokenReturnValue        TokenType = 0xAC
	TokenLoginAck           TokenType = 0xAD
	TokenFeatureAck         TokenType = 0xAE
	TokenRow                TokenType = 0xD1
	TokenNBCRow             TokenType = 0xD2
	TokenEnvChange          TokenType = 0xE3
	TokenSessionState       TokenType = 0xE4
	TokenSSPI               TokenType = 0xED
	TokenFedAuthInfo        TokenType = 0xEE
	TokenDone               TokenType = 0xFD
	TokenDoneProc           TokenType = 0xFE
	TokenDoneInProc         TokenType = 0xFF
)

// IsDone reports whether t is DONE, DONEPROC or DONEINPROC.
func (t TokenType) IsDone() bool { return t >= TokenDone }

// openToken returns a cursor placed after the type byte, which must be one of want.
func openToken(raw []byte, want ...TokenType) cursor {
	c := cursor{rest: raw}
	if t := TokenType(c.u8()); !slices.Contains(want, t) {
		c.fail(malformed("unexpected token 0x%02X", byte(t)))
	}
	return c
}

// beginSized starts a token with a 16-bit length, which endSized fills in.
func beginSized(dst []byte, t TokenType) (out []byte, start int) {
	dst = append(dst, byte(t), 0, 0)
	return dst, len(dst)
}

func endSized(dst []byte, start int) []byte {
	le.PutUint16(dst[start-2:], uint16(len(dst)-start))
	return dst
}

// AppendReturnStatus appends a RETURNSTATUS token (2.2.7.18).
func AppendReturnStatus(dst []byte, status int32) []byte {
	return le.AppendUint32(append(dst, byte(TokenReturnStatus)), uint32(status))
}

// parseReturnStatus decodes a RETURNSTATUS token.
func parseReturnStatus(raw []byte) (int32, error) {
	c := openToken(raw, TokenReturnStatus)
	status := int32(c.u32())
	return status, c.finish("RETURNSTATUS")
}
