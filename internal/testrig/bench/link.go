//go:build linux

package main

import (
	"bytes"
	"net"
	"time"
)

// linkRoundTrip is what a link adds to a request and its reply together.
const linkRoundTrip = 2 * time.Millisecond

// startLink relays connections to a server as a network would: late, but at full speed.
func startLink(server string) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server)
			if err != nil {
				near.Close()
				continue
			}
			go relayLate(far, near)
			go relayLate(near, far)
		}
	}()
	return listener, nil
}

// relayLate goes on reading while earlier bytes wait, so that the delays of a long reply's packets overlap.
func relayLate(to, from net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan chunk, 1024)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(linkRoundTrip / 2)}
		}
	}()
	defer to.Close()
	for c := range inFlight {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			from.Close() // This ends the reader, and with it the loop.
		}
	}
}
