package tds

import "slices"

// FeatureID names a login feature extension (2.2.6.4).
type FeatureID byte

// The known feature extensions.
const (
	FeatureSessionRecovery    FeatureID = 0x01
	FeatureFedAuth            FeatureID = 0x02
	FeatureColumnEncryption   FeatureID = 0x04
	FeatureGlobalTransactions FeatureID = 0x05
	FeatureAzureSupport       FeatureID = 0x08
	FeatureDataClassification FeatureID = 0x09
	FeatureUTF8               FeatureID = 0x0A
	FeatureDNSCaching         FeatureID = 0x0B
	FeatureJSON               FeatureID = 0x0D
	FeatureVector             FeatureID = 0x0E
	FeatureEnhancedRouting    FeatureID = 0x0F
	FeatureUserAgent          FeatureID = 0x10
)

const featureTerminator = 0xFF

// Feature is one requested or acknowledged extension.
type Feature struct {
	ID   FeatureID
	Data []byte
}

// Features is the list in a LOGIN7 or a FEATUREEXTACK.
type Features []Feature

// Get returns the data of a feature, and whether it is in the list.
func (fs Features) Get(id FeatureID) ([]byte, bool) {
	for _, f := range fs {
		if f.ID == id {
			return f.Data, true
		}
	}
	return nil, false
}

// Without returns a copy of the list that lacks the given features.
func (fs Features) Without(ids ...FeatureID) Features {
	return slices.DeleteFunc(slices.Clone(fs), func(f Feature) bool { return slices.Contains(ids, f.ID) })
}

func (fs Features) version(id FeatureID) byte {
	if data, _ := fs.Get(id); len(data) > 0 {
		return data[0]
	}
	return 0
}

func (c *cursor) features() (fs Features) {
	for id := c.u8(); id != featureTerminator && c.err == nil; id = c.u8() {
		fs = append(fs, Feature{FeatureID(id), c.bytes(4)})
		if len(fs) > featureTerminator {
			c.fail(malformed("more features than there are ids"))
		}
	}
	return fs
}

func (fs Features) append(dst []byte) []byte {
	for _, f := range fs {
		dst = appendBytes(append(dst, byte(f.ID)), f.Data, 4)
	}
	return append(dst, featureTerminator)
}

// AppendFeatureAck appends a FEATUREEXTACK token (2.2.7.11).
func AppendFeatureAck(dst []byte, fs Features) []byte {
	return fs.append(append(dst, byte(TokenFeatureAck)))
}

// parseFeatureAck decodes a FEATUREEXTACK token.
func parseFeatureAck(raw []byte) (Features, error) {
	c := openToken(raw, TokenFeatureAck)
	fs := c.features()
	return fs, c.finish("FEATUREEXTACK")
}

// FedAuthLibrary says how a federated login delivers its token.
type FedAuthLibrary byte

// The federated authentication libraries.
const (
	FedAuthLiveID        FedAuthLibrary = 0
	FedAuthSecurityToken FedAuthLibrary = 1 // the token is in LOGIN7
	FedAuthADAL          FedAuthLibrary = 2 // FEDAUTHINFO is answered with a PacketFedAuth message
)

// FedAuth reports whether a login's features ask for federated authentication,
// by which library, and whether the client saw FEDAUTHREQUIRED in PRELOGIN.
func (fs Features) FedAuth() (library FedAuthLibrary, echo, ok bool) {
	_, ok = fs.Get(FeatureFedAuth)
	options := fs.version(FeatureFedAuth)
	return FedAuthLibrary(options >> 1), options&1 != 0, ok
}
