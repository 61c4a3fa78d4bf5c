package tds

import (
	"errors"
	"slices"
)

// PreloginID names a PRELOGIN option.
type PreloginID byte

// The known PRELOGIN options.
const (
	PreloginVersion PreloginID = iota
	PreloginEncryption
	PreloginInstance
	PreloginThreadID
	PreloginMARS
	PreloginTraceID
	PreloginFedAuthRequired
	PreloginNonce
)

const (
	preloginTerminator = 0xFF
	preloginEntrySize  = 5
)

// PreloginOption is one option, known or not.
type PreloginOption struct {
	ID   PreloginID
	Data []byte
}

// Prelogin is a PRELOGIN message or its reply (2.2.6.5). PreloginVersion must come first.
type Prelogin []PreloginOption

// ParsePrelogin decodes a payload. The result owns its bytes.
func ParsePrelogin(payload []byte) (Prelogin, error) {
	payload = slices.Clone(payload)
	c := cursor{rest: payload}
	var p Prelogin
	size := 1
	for id := c.u8(); id != preloginTerminator; id = c.u8() {
		entry := c.take(preloginEntrySize - 1)
		if c.err != nil {
			return nil, c.finish("PRELOGIN")
		}
		if len(p) == preloginTerminator {
			return nil, malformed("more PRELOGIN options than there are ids")
		}
		start, n := int(be.Uint16(entry)), int(be.Uint16(entry[2:]))
		if n == 0 {
			start = 0
		}
		// Options that overlap could add up to more than Append's offsets can reach.
		size += preloginEntrySize + n
		if start+n > len(payload) || size > 0xFFFF {
			return nil, malformed("PRELOGIN option %d lies outside the message", id)
		}
		p = append(p, PreloginOption{PreloginID(id), payload[start : start+n : start+n]})
	}
	return p, nil
}

// Append appends the payload.
func (p Prelogin) Append(dst []byte) []byte {
	offset := preloginEntrySize*len(p) + 1
	for _, option := range p {
		dst = be.AppendUint16(append(dst, byte(option.ID)), uint16(offset))
		dst = be.AppendUint16(dst, uint16(len(option.Data)))
		offset += len(option.Data)
	}
	dst = append(dst, preloginTerminator)
	for _, option := range p {
		dst = append(dst, option.Data...)
	}
	return dst
}

func (p Prelogin) index(id PreloginID) int {
	return slices.IndexFunc(p, func(option PreloginOption) bool { return option.ID == id })
}

// Get returns the data of an option, and whether it is there.
func (p Prelogin) Get(id PreloginID) ([]byte, bool) {
	if i := p.index(id); i >= 0 {
		return p[i].Data, true
	}
	return nil, false
}

// With returns a copy of p in which an option is replaced, or added at the end.
func (p Prelogin) With(id PreloginID, data ...byte) Prelogin {
	p = slices.Clone(p)
	if i := p.index(id); i >= 0 {
		p[i].Data = data
		return p
	}
	return append(p, PreloginOption{id, data})
}

// Encryption returns the ENCRYPTION option, or EncryptNotSupported if there is none.
func (p Prelogin) Encryption() Encryption {
	if data, _ := p.Get(PreloginEncryption); len(data) > 0 {
		return Encryption(data[0])
	}
	return EncryptNotSupported
}

// MARS reports whether the MARS option is on.
func (p Prelogin) MARS() bool {
	data, _ := p.Get(PreloginMARS)
	return len(data) > 0 && data[0] == 1
}

// Encryption is the value of the ENCRYPTION option.
type Encryption byte

// The values of the ENCRYPTION option.
const (
	EncryptOff          Encryption = 0x00 // TLS for the login only
	EncryptOn           Encryption = 0x01
	EncryptNotSupported Encryption = 0x02
	EncryptRequired     Encryption = 0x03
	// EncryptClientCertificate is a bit: the client logs in with a certificate.
	EncryptClientCertificate Encryption = 0x80
)

func (e Encryption) level() Encryption { return e & 0x03 }
func (e Encryption) demanded() bool    { return e.level() == EncryptOn || e.level() == EncryptRequired }

// TLSMode says how much of a TDS 7 connection is encrypted.
type TLSMode byte

// The outcomes of PRELOGIN.
const (
	TLSNone      TLSMode = iota
	TLSLoginOnly         // the first packet of LOGIN7
	TLSFull
)

func (m TLSMode) String() string {
	switch m {
	case TLSLoginOnly:
		return "login-only"
	case TLSFull:
		return "full"
	default:
		return "none"
	}
}

// AnswerEncryption is the server's half of the negotiation. The policy is
// EncryptOff (the client chooses), EncryptRequired or EncryptNotSupported.
// On error the server still sends the answer, then closes the connection.
func AnswerEncryption(client, policy Encryption) (answer Encryption, mode TLSMode, err error) {
	switch {
	case policy.level() == EncryptNotSupported:
		answer = EncryptNotSupported
	case client.demanded():
		answer = EncryptOn
	case policy.demanded():
		answer = EncryptRequired
	default:
		answer = client.level()
	}
	mode, err = AgreedEncryption(client, answer)
	return answer, mode, err
}

// AgreedEncryption is the client's half: what follows from the option that it sent and the answer.
func AgreedEncryption(client, answer Encryption) (TLSMode, error) {
	clientCan, serverCan := client.level() != EncryptNotSupported, answer.level() != EncryptNotSupported
	switch {
	case client.demanded() && !serverCan:
		return TLSNone, errors.New("tds: the client requires encryption, which the server does not offer")
	case answer.demanded() && !clientCan:
		return TLSNone, errors.New("tds: the server requires encryption, which the client does not offer")
	case !clientCan || !serverCan:
		return TLSNone, nil
	case client.demanded() || answer.demanded():
		return TLSFull, nil
	default:
		return TLSLoginOnly, nil
	}
}
