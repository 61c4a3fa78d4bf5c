package tds

import (
	"fmt"
	"math/bits"
	"slices"
)

// Login7 is the login message (2.2.6.4). Printing it shows no credentials.
type Login7 struct {
	Version       Version
	PacketSize    uint32
	ClientVersion uint32
	ClientPID     uint32
	ConnectionID  uint32
	OptionFlags1  byte
	OptionFlags2  byte
	TypeFlags     byte
	OptionFlags3  byte // Append sets the bit that announces Features
	TimeZone      int32
	LCID          uint32
	ClientID      [6]byte

	Host        string
	User        string
	Password    string `json:"-"`
	App         string
	Server      string
	Library     string
	Language    string
	Database    string
	AttachFile  string
	NewPassword string   `json:"-"`
	SSPI        []byte   `json:"-"`
	Features    Features `json:"-"` // may hold an access token
}

// Positions in the fixed part. Each of the named fields is an offset and a length.
const (
	loginOptionFlags3 = 27
	loginExtension    = 56
	loginClientID     = 72
	loginSSPI         = 78
	loginLongSSPI     = 90
	loginLegacySize   = 86
	loginFixedSize    = 94

	loginHasExtension = 0x10 // in OptionFlags3
	// maxLoginChars keeps all ten strings within the reach of 16-bit offsets.
	// Servers stop at 128, or 260 for a file.
	maxLoginChars = 2048
)

type loginString struct {
	position int
	value    *string
	password bool
}

func (l *Login7) strings() []loginString {
	all := []loginString{
		{36, &l.Host, false}, {40, &l.User, false}, {44, &l.Password, true}, {48, &l.App, false},
		{52, &l.Server, false}, {60, &l.Library, false}, {64, &l.Language, false},
		{68, &l.Database, false}, {82, &l.AttachFile, false}, {86, &l.NewPassword, true},
	}
	if l.Version.Legacy() {
		return all[:len(all)-1]
	}
	return all
}

func (l Login7) fixedSize() int {
	return Dialect{Version: l.Version}.width(loginLegacySize, loginFixedSize)
}

// Integrated reports whether the client logs in through SSPI (NTLM or Kerberos).
func (l Login7) Integrated() bool { return l.OptionFlags2&0x80 != 0 }

// ReadOnlyIntent reports whether the client declares ApplicationIntent=ReadOnly.
func (l Login7) ReadOnlyIntent() bool { return l.TypeFlags&0x20 != 0 }

func (l Login7) String() string {
	return fmt.Sprintf("LOGIN7{TDS %s, user %q, database %q, server %q, app %q, host %q}",
		l.Version, l.User, l.Database, l.Server, l.App, l.Host)
}

// GoString keeps credentials out of the %#v format too.
func (l Login7) GoString() string { return l.String() }

// ParseLogin7 decodes a payload. The result owns its bytes.
func ParseLogin7(payload []byte) (Login7, error) {
	c := cursor{rest: payload}
	c.u32() // the length, which the message itself gives
	l := Login7{
		Version: Version(c.u32()), PacketSize: c.u32(), ClientVersion: c.u32(), ClientPID: c.u32(), ConnectionID: c.u32(),
		OptionFlags1: c.u8(), OptionFlags2: c.u8(), TypeFlags: c.u8(), OptionFlags3: c.u8(),
		TimeZone: int32(c.u32()), LCID: c.u32(),
	}
	if len(payload) < l.fixedSize() {
		return Login7{}, fmt.Errorf("%w (in LOGIN7)", ErrTruncated)
	}
	l.ClientID = [6]byte(payload[loginClientID:])
	length := func(position int) int { return int(le.Uint16(payload[position+2:])) }
	field := func(position, n int) []byte {
		if n == 0 {
			return nil // its offset may be anything
		}
		c.rest = payload
		c.take(int(le.Uint16(payload[position:])))
		return slices.Clone(c.take(n))
	}
	for _, s := range l.strings() {
		if length(s.position) > maxLoginChars {
			return Login7{}, fmt.Errorf("%w: a LOGIN7 field of more than %d characters", ErrTooLarge, maxLoginChars)
		}
		b := field(s.position, 2*length(s.position))
		if s.password {
			unscramble(b)
		}
		*s.value, _ = DecodeText(b)
	}
	n := length(loginSSPI)
	if n == 0xFFFF && !l.Version.Legacy() && le.Uint32(payload[loginLongSSPI:]) > 0 {
		n = int(le.Uint32(payload[loginLongSSPI:]))
	}
	l.SSPI = field(loginSSPI, n)
	if l.OptionFlags3&loginHasExtension != 0 && length(loginExtension) >= 4 {
		if offset := littleEndian(field(loginExtension, 4)); offset > 0 {
			c.rest = slices.Clone(payload)
			c.take(int(offset))
			l.Features = c.features()
		}
	}
	return l, c.finish("LOGIN7")
}

func scramble(password []byte) {
	for i, b := range password {
		password[i] = bits.RotateLeft8(b, 4) ^ 0xA5
	}
}

func unscramble(password []byte) {
	for i, b := range password {
		password[i] = bits.RotateLeft8(b^0xA5, 4)
	}
}

// Append appends the payload. The features come last, as Fabric requires.
// A string is cut at 2,048 characters, far past what a server accepts.
func (l Login7) Append(dst []byte) []byte {
	b := l.appendFixed(nil)
	locate := func(position, n int) {
		le.PutUint16(b[position:], uint16(len(b)))
		le.PutUint16(b[position+2:], uint16(n))
	}
	extension := 0
	for _, s := range l.strings() {
		if s.position == loginExtension+4 { // data goes in the order of the fields
			locate(loginExtension, 0)
			if len(l.Features) > 0 {
				locate(loginExtension, 4)
				extension, b = len(b), le.AppendUint32(b, 0)
			}
		}
		text := appendCountedText(nil, *s.value, 0, maxLoginChars)
		if s.password {
			scramble(text)
		}
		locate(s.position, len(text)/2)
		b = append(b, text...)
	}
	locate(loginSSPI, min(len(l.SSPI), 0xFFFF))
	if len(l.SSPI) >= 0xFFFF && !l.Version.Legacy() {
		le.PutUint32(b[loginLongSSPI:], uint32(len(l.SSPI)))
	}
	b = append(b, l.SSPI...)
	b[loginOptionFlags3] &^= loginHasExtension
	if extension > 0 {
		b[loginOptionFlags3] |= loginHasExtension
		le.PutUint32(b[extension:], uint32(len(b)))
		b = l.Features.append(b)
	}
	le.PutUint32(b, uint32(len(b)))
	return append(dst, b...)
}

// appendFixed leaves the lengths and offsets at zero.
func (l Login7) appendFixed(dst []byte) []byte {
	for _, n := range []uint32{0, uint32(l.Version), l.PacketSize, l.ClientVersion, l.ClientPID, l.ConnectionID} {
		dst = le.AppendUint32(dst, n)
	}
	dst = append(dst, l.OptionFlags1, l.OptionFlags2, l.TypeFlags, l.OptionFlags3)
	dst = le.AppendUint32(le.AppendUint32(dst, uint32(l.TimeZone)), l.LCID)
	dst = append(dst, make([]byte, l.fixedSize()-len(dst))...)
	copy(dst[loginClientID:], l.ClientID[:])
	return dst
}
