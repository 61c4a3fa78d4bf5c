package tds

import "fmt"

// Version is a protocol version as LOGIN7 and LOGINACK carry it. The numbers
// are not in order: 8.0 is below 7.4.
type Version uint32

// The protocol versions.
const (
	Version70 Version = 0x70000000
	Version71 Version = 0x71000001
	Version72 Version = 0x72090002
	Version73 Version = 0x730B0003
	Version74 Version = 0x74000004
	Version80 Version = 0x08000000
)

// release returns 0x74 for 7.4, and so on.
func (v Version) release() byte {
	switch top := byte(v >> 24); top {
	case 0x00:
		return 0x74
	case 0x07, 0x08: // a byte each for major and minor
		return top<<4 | byte(v>>16)&0x0F
	default:
		return top
	}
}

// Legacy reports whether v is below 7.2: no ALL_HEADERS, and narrower tokens.
func (v Version) Legacy() bool { return v.release() < 0x72 }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.release()>>4, v.release()&0x0F) }

// Dialect holds the outcomes of a login that change the layout of later
// messages. The zero Dialect is TDS 7.4 with no features.
type Dialect struct {
	Version            Version
	ColumnEncryption   byte // acknowledged version, or 0
	DataClassification byte // acknowledged version, or 0
}

// NewDialect returns the dialect set by a LOGINACK's version and a FEATUREEXTACK.
func NewDialect(v Version, acknowledged Features) Dialect {
	return Dialect{
		Version:            v,
		ColumnEncryption:   acknowledged.version(FeatureColumnEncryption),
		DataClassification: acknowledged.version(FeatureDataClassification),
	}
}

// width picks the size of a field that TDS 7.2 widened.
func (d Dialect) width(legacy, current int) int {
	if d.Version.Legacy() {
		return legacy
	}
	return current
}

func (d Dialect) hasCollations() bool { return d.Version.release() > 0x70 }
func (d Dialect) hasEnclave() bool    { return d.ColumnEncryption >= 2 }
