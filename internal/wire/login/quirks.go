package login

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/tdscache/tdscache/tds"
)

// maxEncryptedPacket is the most that SQL Server grants under TLS. Drivers count on that: JDBC
// asks for 32,767 under packetSize=0, and gives up if a packet would not fit one TLS record.
const maxEncryptedPacket = 16383

// packetSize is what the backend is asked for. It cannot know that the client's leg is encrypted when its own is not.
func (a *attempt) packetSize() uint32 {
	switch asked := a.login.PacketSize; {
	case !a.encrypted:
		return asked
	case asked == 0 && a.backendEncryption() != tds.EncryptOn:
		return tds.DefaultPacketSize // the server's own default may be above the limit
	default:
		return min(asked, maxEncryptedPacket)
	}
}

// withPacketSize tells the client of a size that we changed, if the backend has granted that in silence, as Babelfish does.
func (a *attempt) withPacketSize(payload []byte, reply answer) []byte {
	announced := slices.ContainsFunc(reply.EnvChanges, func(e tds.EnvChange) bool { return e.Type == tds.EnvPacketSize })
	if announced || a.packetSize() == a.login.PacketSize {
		return payload
	}
	change := tds.EnvChange{Type: tds.EnvPacketSize, New: strconv.Itoa(int(a.packetSize())), Old: strconv.Itoa(tds.DefaultPacketSize)}
	return append(change.Append(nil), payload...)
}

// phpHost matches the programs that PHP runs in. ODBC names the application after its program.
var phpHost = regexp.MustCompile(`(?i)php|apache|httpd`)

// failsOnMessages recognises PHP's sqlsrv, whose WarningsReturnAsErrors is on by default. It logs in as
// Microsoft's ODBC driver, and under any name that the script gives. Unlike most, it asks for MARS by default.
func (a *attempt) failsOnMessages() bool {
	return a.login.Library == "ODBC" && (a.prelogin.MARS() || phpHost.MatchString(a.login.App))
}
