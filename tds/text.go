package tds

import (
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// DecodeText decodes UTF-16LE, such as the body of a batch. The result is exact
// if b is well formed: of even length, and with no unpaired surrogate.
//
// An unpaired surrogate is kept as the three bytes that UTF-8 would give it
// (WTF-8), which [AppendText] turns back. Such a string is not valid UTF-8, so
// code that goes through runes would make different texts look alike.
func DecodeText(b []byte) (text string, exact bool) {
	var s strings.Builder
	s.Grow(len(b) / 2)
	exact = len(b)%2 == 0
	for ; len(b) >= 2; b = b[2:] {
		r := rune(le.Uint16(b))
		switch {
		case r < utf8.RuneSelf:
			s.WriteByte(byte(r))
		case !utf16.IsSurrogate(r):
			s.WriteRune(r)
		case len(b) >= 4 && utf16.DecodeRune(r, rune(le.Uint16(b[2:]))) != utf8.RuneError:
			b = b[2:]
			s.WriteRune(utf16.DecodeRune(r, rune(le.Uint16(b))))
		default:
			s.Write([]byte{0xED, 0x80 | byte(r>>6)&0x3F, 0x80 | byte(r)&0x3F})
			exact = false
		}
	}
	return s.String(), exact
}

// AppendText appends s as UTF-16LE.
func AppendText(dst []byte, s string) []byte {
	dst = slices.Grow(dst, 2*len(s))
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if n == 1 && len(s) >= 3 && s[0] == 0xED && s[1]&0xE0 == 0xA0 && s[2]&0xC0 == 0x80 {
			r, n = 0xD000|rune(s[1]&0x3F)<<6|rune(s[2]&0x3F), 3
		}
		if r > 0xFFFF {
			var high rune
			high, r = utf16.EncodeRune(r)
			dst = le.AppendUint16(dst, uint16(high))
		}
		dst = le.AppendUint16(dst, uint16(r))
		s = s[n:]
	}
	return dst
}
