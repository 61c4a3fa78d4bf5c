package tds

import "cmp"

// DoneStatus holds the status bits of a DONE token.
type DoneStatus uint16

// The status bits of a DONE token.
const (
	DoneMore        DoneStatus = 0x0001
	DoneError       DoneStatus = 0x0002
	DoneCount       DoneStatus = 0x0010 // Count is valid
	DoneAttention   DoneStatus = 0x0020
	DoneRPCInBatch  DoneStatus = 0x0080
	DoneServerError DoneStatus = 0x0100
)

// Values of Done.Command that drivers act on or servers commonly send.
const (
	CommandSelect  uint16 = 0xC1 // its count is not "rows affected"
	CommandInsert  uint16 = 0xC3
	CommandDelete  uint16 = 0xC4
	CommandUpdate  uint16 = 0xC5
	CommandExecute uint16 = 0xE0
)

// Done is a DONE, DONEPROC or DONEINPROC token (2.2.7.6 to 2.2.7.8).
type Done struct {
	Type    TokenType // zero means TokenDone
	Status  DoneStatus
	Command uint16
	Count   uint64
}

// Append appends the token.
func (done Done) Append(dst []byte, d Dialect) []byte {
	dst = append(dst, byte(cmp.Or(done.Type, TokenDone)))
	dst = le.AppendUint16(le.AppendUint16(dst, uint16(done.Status)), done.Command)
	return appendLittleEndian(dst, done.Count, d.width(4, 8))
}

// ParseDone decodes one whole token of the DONE family, of any dialect.
func ParseDone(raw []byte) (Done, error) {
	if len(raw) != 9 && len(raw) != 13 || !TokenType(raw[0]).IsDone() {
		return Done{}, malformed("not a DONE token")
	}
	return Done{TokenType(raw[0]), DoneStatus(le.Uint16(raw[1:])), le.Uint16(raw[3:]), littleEndian(raw[5:])}, nil
}
