package login

import (
	"fmt"
	"net"
)

// maxUnauthenticated is all that a client may send before it has logged in. It has
// room for Windows' largest ticket, of 64 KB. A limit on each message would not do:
// crypto/tls alone collects 256 KB of a certificate that it never asked for.
const maxUnauthenticated = 80 << 10

var errLoginTooLarge = fmt.Errorf("the login is over its size limit of %d KB", maxUnauthenticated>>10)

// allowance is a client's socket, which yields only so many bytes until it is lifted.
type allowance struct {
	net.Conn
	left   int
	lifted bool
}

func (a *allowance) Read(p []byte) (int, error) {
	if a.lifted {
		return a.Conn.Read(p)
	}
	if a.left == 0 {
		return 0, errLoginTooLarge
	}
	n, err := a.Conn.Read(p[:min(len(p), a.left)])
	a.left -= n
	return n, err
}
