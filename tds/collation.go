package tds

import (
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
)

// Collation is a collation as it travels (2.2.5.1.2): locale, flags and sort order.
type Collation [5]byte

// DefaultCollation returns SQL_Latin1_General_CP1_CI_AS.
func DefaultCollation() Collation { return Collation{0x09, 0x04, 0xD0, 0x00, 0x34} }

// codePages lists what is not Windows-1252. A SQL collation is known by its
// sort order, a Windows collation by its locale or else its language.
var codePages = []struct {
	encoding   encoding.Encoding
	sortOrders [][2]byte // inclusive ranges
	locales    []uint16
}{
	{charmap.CodePage437, [][2]byte{{30, 35}}, nil},
	{charmap.CodePage850, [][2]byte{{40, 45}, {49, 49}, {55, 61}}, nil},
	{charmap.Windows874, [][2]byte{{204, 206}}, []uint16{0x1E}},
	{japanese.ShiftJIS, [][2]byte{{192, 193}, {200, 200}}, []uint16{0x11}},
	{korean.EUCKR, [][2]byte{{194, 195}, {201, 201}}, []uint16{0x12}},
	{traditionalchinese.Big5, [][2]byte{{196, 197}, {202, 202}}, []uint16{0x0404, 0x0C04, 0x1404}},
	{simplifiedchinese.GBK, [][2]byte{{198, 199}, {203, 203}}, []uint16{0x0804, 0x1004}},
	{charmap.Windows1250, [][2]byte{{80, 98}}, []uint16{0x05, 0x0E, 0x15, 0x18, 0x1B, 0x1C, 0x24, 0x42, 0x041A, 0x081A, 0x101A, 0x141A, 0x181A}},
	{charmap.Windows1251, [][2]byte{{104, 108}}, []uint16{0x02, 0x19, 0x22, 0x23, 0x2F, 0x3F, 0x40, 0x44, 0x50, 0x6D, 0x85, 0x082C, 0x0843, 0x0C1A, 0x1C1A, 0x201A}},
	{charmap.Windows1253, [][2]byte{{112, 114}, {120, 124}}, []uint16{0x08}},
	{charmap.Windows1254, [][2]byte{{128, 130}}, []uint16{0x1F, 0x042C, 0x0443}},
	{charmap.Windows1255, [][2]byte{{136, 138}}, []uint16{0x0D}},
	{charmap.Windows1256, [][2]byte{{144, 146}}, []uint16{0x01, 0x20, 0x29, 0x80, 0x8C}},
	{charmap.Windows1257, [][2]byte{{152, 160}}, []uint16{0x25, 0x26, 0x27}},
	{charmap.Windows1258, nil, []uint16{0x2A}},
}

// codePage returns the encoding of char, varchar and text values.
func (c Collation) codePage() encoding.Encoding {
	const utf8Flag, languageMask = 0x04, 0x03FF
	if c[3]&utf8Flag != 0 {
		return encoding.Nop
	}
	locale, order := le.Uint16(c[:]), c[4]
	for _, page := range codePages {
		if order == 0 && (slices.Contains(page.locales, locale) || slices.Contains(page.locales, locale&languageMask)) {
			return page.encoding
		}
		for _, span := range page.sortOrders {
			if span[0] <= order && order <= span[1] {
				return page.encoding
			}
		}
	}
	return charmap.Windows1252
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= 0x80 {
			return false
		}
	}
	return true
}

func (c Collation) decode(b []byte) (string, error) {
	s := string(b)
	if isASCII(s) {
		return s, nil
	}
	return c.codePage().NewDecoder().String(s)
}

// appendText encodes s. A character that the code page lacks becomes "?", as on the server.
func (c Collation) appendText(dst []byte, s string) []byte {
	if isASCII(s) {
		return append(dst, s...)
	}
	encoder := c.codePage().NewEncoder()
	if encoded, err := encoder.String(s); err == nil {
		return append(dst, encoded...)
	}
	for _, r := range s {
		encoded, err := encoder.String(string(r))
		if err != nil {
			encoded = "?"
		}
		dst = append(dst, encoded...)
	}
	return dst
}
