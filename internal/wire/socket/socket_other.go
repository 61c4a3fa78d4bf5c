//go:build !linux

package socket

import "net"

// Direct returns conn: only on Linux can a program make the calls itself.
func Direct(conn net.Conn) net.Conn { return conn }
