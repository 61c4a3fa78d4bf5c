//go:build linux

package main

import (
	"fmt"
	"io"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/tds"
)

func batchPackets(text string) []byte {
	return tds.AppendMessage(nil, tds.Header{Type: tds.PacketBatch}, tds.DefaultPacketSize, tds.AppendBatch(nil, tds.Dialect{}, 0, text))
}

// pooledPackets is what a driver sends first on a connection that it takes from its pool.
func pooledPackets(call tds.Call) ([]byte, error) {
	payload, err := tds.AppendRPC(tds.AppendHeaders(nil, tds.PacketRPC, tds.Dialect{}, 0), tds.Dialect{}, call)
	return tds.AppendMessage(nil, tds.Header{Type: tds.PacketRPC, Status: tds.StatusReset}, tds.DefaultPacketSize, payload), err
}

// roundTrip returns the size of the reply.
func roundTrip(conn *tdstest.Conn, request []byte) (size int, err error) {
	if _, err := conn.Write(request); err != nil {
		return 0, err
	}
	for {
		packet, err := conn.NextPacket()
		if err != nil {
			return 0, err
		}
		size += len(packet.Payload())
		if packet.EOM() {
			return size, nil
		}
	}
}

// repeating sends one request over and over. A hit is longer than a miss or an
// error, by its message, so a reply of at least the given size is the one meant.
func repeating(address string, options tdstest.Options, request []byte, size int) dialer {
	return func() (func() error, io.Closer, error) {
		conn, err := tdstest.Connect(address, options)
		if err != nil {
			return nil, nil, err
		}
		// The first request may be the fill, and pays for the session's probes.
		if _, err := roundTrip(conn, request); err != nil {
			return nil, nil, err
		}
		return func() error {
			got, err := roundTrip(conn, request)
			if err == nil && got < size {
				err = fmt.Errorf("a reply of %d bytes, where %d were expected", got, size)
			}
			return err
		}, conn, nil
	}
}

// varying sends whatever next gives it.
func varying(address string, next func() []byte) dialer {
	return func() (func() error, io.Closer, error) {
		conn, err := tdstest.Connect(address, login)
		if err != nil {
			return nil, nil, err
		}
		exchange := func() error {
			_, err := roundTrip(conn, next())
			return err
		}
		return exchange, conn, exchange()
	}
}
