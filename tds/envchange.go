package tds

import "strconv"

// EnvType says what an ENVCHANGE token changes.
type EnvType byte

// The kinds of ENVCHANGE, grouped by the fields of [EnvChange] that they use.
const (
	// New and Old.
	EnvDatabase        EnvType = 1
	EnvLanguage        EnvType = 2
	EnvCharset         EnvType = 3
	EnvPacketSize      EnvType = 4
	EnvSortLocale      EnvType = 5
	EnvComparisonFlags EnvType = 6
	EnvMirror          EnvType = 13
	EnvUserInstance    EnvType = 19

	// NewBytes and OldBytes.
	EnvCollation          EnvType = 7
	EnvPromoteTransaction EnvType = 15
	EnvTransactionManager EnvType = 16
	EnvResetAck           EnvType = 18

	// Transaction.
	EnvBeginTransaction    EnvType = 8
	EnvCommitTransaction   EnvType = 9
	EnvRollbackTransaction EnvType = 10
	EnvEnlistTransaction   EnvType = 11
	EnvDefectTransaction   EnvType = 12
	EnvTransactionEnded    EnvType = 17

	// Route.
	EnvRouting         EnvType = 20
	EnvEnhancedRouting EnvType = 21
)

// OpensTransaction reports whether the session is in a transaction after this change.
func (t EnvType) OpensTransaction() bool {
	return t == EnvBeginTransaction || t == EnvEnlistTransaction
}

// ClosesTransaction reports whether this change ends the session's transaction.
func (t EnvType) ClosesTransaction() bool {
	return t == EnvCommitTransaction || t == EnvRollbackTransaction || t == EnvDefectTransaction || t == EnvTransactionEnded
}

// Routes reports whether this change sends the client to another server.
func (t EnvType) Routes() bool { return t == EnvRouting || t == EnvEnhancedRouting }

func (t EnvType) holdsText() bool {
	return t >= EnvDatabase && t <= EnvComparisonFlags || t == EnvMirror || t == EnvUserInstance
}

// EnvChange is an ENVCHANGE token (2.2.7.9).
type EnvChange struct {
	Type               EnvType
	New, Old           string
	NewBytes, OldBytes []byte
	Transaction        uint64 // the descriptor of the transaction opened or closed
	Route              Route
}

// Route is where a server sends a client instead.
type Route struct {
	Host     string // may be host\instance
	Port     uint16
	Database string // only with EnvEnhancedRouting
}

// PacketSize returns the size set by an EnvPacketSize change.
func (e EnvChange) PacketSize() (int, error) {
	n, err := strconv.Atoi(e.New)
	if err != nil || n < MinPacketSize || n > MaxPacketSize {
		return 0, malformed("packet size %q is outside %d to %d", e.New, MinPacketSize, MaxPacketSize)
	}
	return n, nil
}

// Append appends the token.
func (e EnvChange) Append(dst []byte) []byte {
	dst, start := beginSized(dst, TokenEnvChange)
	dst = append(dst, byte(e.Type))
	switch {
	case e.Type.holdsText():
		dst = appendName(appendName(dst, e.New), e.Old)
	case e.Type.Routes():
		dst = e.appendRoute(dst)
	case e.Type == EnvPromoteTransaction:
		// Its declared length covers only the type byte.
		return append(appendBytes(endSized(dst, start), e.NewBytes, 4), 0)
	case e.Type == EnvBeginTransaction || e.Type == EnvDefectTransaction:
		dst = append(le.AppendUint64(append(dst, 8), e.Transaction), 0)
	case e.Type.OpensTransaction() || e.Type.ClosesTransaction():
		dst = le.AppendUint64(append(dst, 0, 8), e.Transaction)
	default:
		dst = appendBytes(appendBytes(dst, e.NewBytes, 1), e.OldBytes, 1)
	}
	return endSized(dst, start)
}

func (e EnvChange) appendRoute(dst []byte) []byte {
	const protocolTCP, maxChars = 0, 1024
	start := len(dst) + 2
	dst = le.AppendUint16(append(dst, 0, 0, protocolTCP), e.Route.Port)
	dst = appendCountedText(dst, e.Route.Host, 2, maxChars)
	if e.Type == EnvEnhancedRouting {
		dst = appendCountedText(dst, e.Route.Database, 2, maxChars)
	}
	return append(endSized(dst, start), 0, 0)
}

// ParseEnvChange decodes one whole ENVCHANGE token. Of an unknown kind, only Type is set.
func ParseEnvChange(raw []byte) (EnvChange, error) {
	c := openToken(raw, TokenEnvChange)
	c.u16() // the length, which EnvPromoteTransaction understates
	e := EnvChange{Type: EnvType(c.u8())}
	switch {
	case e.Type.holdsText():
		e.New, e.Old = c.text(1), c.text(1)
	case e.Type.Routes():
		c.rest = c.bytes(2)
		if protocol := c.u8(); protocol != 0 {
			c.fail(malformed("a route by protocol %d, which is not TCP", protocol))
		}
		e.Route = Route{Port: c.u16(), Host: c.text(2)}
		if e.Type == EnvEnhancedRouting {
			e.Route.Database = c.text(2)
		}
	case e.Type == EnvPromoteTransaction:
		e.NewBytes = c.bytes(4)
	case e.Type.OpensTransaction() || e.Type.ClosesTransaction():
		descriptor := c.bytes(1)
		if len(descriptor) == 0 {
			descriptor = c.bytes(1)
		}
		e.Transaction = littleEndian(descriptor)
	case e.Type == EnvCollation || e.Type == EnvTransactionManager:
		e.NewBytes, e.OldBytes = c.bytes(1), c.bytes(1)
	}
	return e, c.finish("ENVCHANGE")
}
