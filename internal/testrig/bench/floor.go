//go:build linux

package main

import (
	"net"
	"os"
	"os/exec"

	"github.com/tdscache/tdscache/tds"
)

// floor starts a server that answers every request with the same stored bytes.
func (l *lab) floor(reply []byte) (string, error) {
	path, err := l.file(reply)
	if err != nil {
		return "", err
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	address := freeAddress()
	return l.start(address, exec.Command(self, "-floor", path, "-listen", address))
}

func serveFloor(address, replyFile string) error {
	tokens, err := os.ReadFile(replyFile)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	packets := func(payload []byte) []byte {
		return tds.AppendMessage(nil, tds.Header{Type: tds.PacketReply}, tds.DefaultPacketSize, payload)
	}
	prelogin := packets(tds.Prelogin{}.With(tds.PreloginVersion, 16, 0, 0, 0, 0, 0).With(tds.PreloginEncryption, byte(tds.EncryptNotSupported)).Append(nil))
	welcome := packets(tds.Done{}.Append(tds.LoginAck{Version: tds.Version74}.Append(nil), tds.Dialect{}))
	reply := packets(tokens)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			requests := tds.NewReader(conn)
			for packet, err := requests.Next(); err == nil; packet, err = requests.Next() {
				switch {
				case !packet.EOM():
				case packet.Type() == tds.PacketPrelogin:
					_, _ = conn.Write(prelogin) // a failed write fails the next read
				case packet.Type() == tds.PacketLogin7:
					_, _ = conn.Write(welcome)
				default:
					_, _ = conn.Write(reply)
				}
			}
		}()
	}
}
