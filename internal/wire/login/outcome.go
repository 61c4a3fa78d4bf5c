package login

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tdscache/tdscache/tds"
)

// conclude gives the client the backend's verdict.
func (a *attempt) conclude(last answer) (*Session, error) {
	if last.LoginAck == nil {
		_ = a.client.send(tds.PacketReply, last.spid, last.payload) // the connection ends either way
		return nil, ErrRejected
	}
	s := &Session{
		Client: a.client, Backend: a.backend.Leg,
		MARS:    a.prelogin.MARS() && a.backend.prelogin.MARS(),
		Dialect: last.Dialect, SPID: last.spid,
		// Babelfish announces the packet size only where it differs from the one asked for.
		PacketSize: int(a.packetSize()),
		User:       a.login.User, App: a.login.App, Host: a.login.Host,
		NamedDatabase: a.login.Database != "", Began: a.began,
		Wire:        a.wire(last),
		Options:     optionsOf(a.login),
		Uncacheable: a.uncacheable(last), FailsOnMessages: a.failsOnMessages(),
	}
	if _, _, federated := a.login.Features.FedAuth(); federated || a.login.Integrated() {
		s.User = ""
	}
	if s.ReadOnlyIntent = a.login.ReadOnlyIntent(); a.routed {
		s.RedirectedTo = new(a.backend.target)
	}
	s.Recovered, _ = a.login.Features.Get(tds.FeatureSessionRecovery)
	if s.PacketSize == 0 {
		s.PacketSize = tds.DefaultPacketSize
	}
	for _, change := range last.EnvChanges {
		if change.Type == tds.EnvDatabase {
			s.Database = change.New
		} else if size, err := change.PacketSize(); change.Type == tds.EnvPacketSize && err == nil {
			s.PacketSize = size
		}
	}
	s.fingerprint = a.fingerprint(s, last)
	a.backend.release()
	return s, a.client.send(tds.PacketReply, last.spid, a.withPacketSize(withoutMirror(last), last))
}

// withoutMirror drops the name of a mirroring partner, to which a client would fail over by itself.
func withoutMirror(reply answer) []byte {
	payload := slices.Clone(reply.payload)
	for _, token := range slices.Backward(reply.Tokens) {
		if token.Type != tds.TokenEnvChange {
			continue
		}
		if change, err := tds.ParseEnvChange(token.Raw); err == nil && change.Type == tds.EnvMirror {
			payload = slices.Delete(payload, int(token.Start), int(token.End))
		}
	}
	return payload
}

// shapesReplies tells, for each feature that we know, whether it changes the bytes of results.
var shapesReplies = map[tds.FeatureID]bool{
	tds.FeatureColumnEncryption:   true,
	tds.FeatureDataClassification: true,
	tds.FeatureUTF8:               true,
	tds.FeatureJSON:               true,
	tds.FeatureVector:             true,
	tds.FeatureSessionRecovery:    false,
	tds.FeatureFedAuth:            false,
	tds.FeatureGlobalTransactions: false,
	tds.FeatureAzureSupport:       false,
	tds.FeatureDNSCaching:         false,
	tds.FeatureEnhancedRouting:    false,
	tds.FeatureUserAgent:          false,
}

// Bits of LOGIN7 that choose how values are sent: byte order, character set and
// float format; ODBC and OLE DB defaults; and the handling of new collations.
const (
	representationFlags = 0x0F
	odbcFlag            = 0x02
	oleDBFlag           = 0x10
	collationFlag       = 0x08
)

func (a *attempt) wire(last answer) []byte {
	l := a.login
	wire := binary.LittleEndian.AppendUint32(nil, uint32(last.Dialect.Version))
	wire = append(wire, l.OptionFlags1&representationFlags, l.OptionFlags2&odbcFlag, l.TypeFlags&oleDBFlag, l.OptionFlags3&collationFlag)
	shaping := slices.DeleteFunc(slices.Clone(last.Features), func(f tds.Feature) bool { return !shapesReplies[f.ID] })
	slices.SortFunc(shaping, func(a, b tds.Feature) int { return int(a.ID) - int(b.ID) })
	return tds.AppendFeatureAck(wire, shaping)
}

func (a *attempt) uncacheable(last answer) string {
	for _, feature := range last.Features {
		if _, known := shapesReplies[feature.ID]; !known {
			return fmt.Sprintf("unknown login feature %#x", byte(feature.ID))
		}
	}
	if last.Dialect.Version.Legacy() {
		return "TDS below 7.2"
	}
	return ""
}
