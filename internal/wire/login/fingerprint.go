package login

import (
	"crypto/sha256"
	"fmt"

	"github.com/tdscache/tdscache/tds"
)

// changePasswordFlag is fChangePassword, in LOGIN7's OptionFlags3.
const changePasswordFlag = 0x01

// Fingerprint digests all in the login and its outcome that can decide a new session's identity and
// settings, and nothing that differs for each connection. It is not ok where the login does not show
// those: under SSPI or Entra ID, for a recovered session, and with a change of password.
//
// It holds no SID, so a login that is dropped and made again keeps its fingerprint.
func (s *Session) Fingerprint() (digest [32]byte, ok bool) {
	return s.fingerprint, s.fingerprint != [32]byte{}
}

// fingerprint is zero for a login that has none.
func (a *attempt) fingerprint(s *Session, last answer) [32]byte {
	l := a.login
	recovered, _ := l.Features.Get(tds.FeatureSessionRecovery)
	if s.User == "" || len(recovered) > 0 || l.NewPassword != "" || l.OptionFlags3&changePasswordFlag != 0 {
		return [32]byte{}
	}
	// Quoting keeps one field's end from passing for the next one's start.
	text := fmt.Appendf(nil, "%q", []string{
		l.User, l.Database, l.Language, l.App, l.Host, l.Library, l.AttachFile,
		a.backend.target.String(), a.backend.Conn.RemoteAddr().String(), string(s.Wire),
	})
	text = fmt.Appendln(text, uint32(l.Version), l.ClientVersion, l.OptionFlags1, l.OptionFlags2, l.TypeFlags, l.OptionFlags3,
		l.TimeZone, l.LCID, s.PacketSize, s.MARS, a.backendEncryption())
	for _, feature := range l.Features {
		text = fmt.Appendf(text, "%d %q", feature.ID, feature.Data)
	}
	// These hold the database, language and collation that the backend chose.
	for _, change := range last.EnvChanges {
		text = change.Append(text)
	}
	return sha256.Sum256(text)
}
