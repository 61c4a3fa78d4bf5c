//go:build linux

package main

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"

	"github.com/tdscache/tdscache/tds"
)

// usualRoundTrip is what the link adds to a request and its reply together.
const usualRoundTrip = 2 * time.Millisecond

// The link holds a request that has slowMark in its text for slowLength. That stands for a slow
// query on a server with cores to spare: four real ones would queue for this machine's.
const (
	slowMark   = "held_by_the_link"
	slowLength = 400 * time.Millisecond
)

var slowMarkOnWire = tds.AppendText(nil, slowMark)

// link relays connections to servers as a network would: late, but at full speed.
type link struct {
	roundTrip atomic.Int64
	listeners []net.Listener
}

func newLink() *link {
	k := &link{}
	k.setRoundTrip(usualRoundTrip)
	return k
}

func (k *link) setRoundTrip(d time.Duration) { k.roundTrip.Store(int64(d)) }

func (k *link) close() {
	for _, listener := range k.listeners {
		listener.Close()
	}
}

// to returns an address that leads over the link to a server.
func (k *link) to(server string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	k.listeners = append(k.listeners, listener)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go k.connect(client, server)
		}
	}()
	return listener.Addr().String(), nil
}

func (k *link) connect(client net.Conn, server string) {
	conn, err := net.Dial("tcp", server)
	if err != nil {
		client.Close()
		return
	}
	go k.relay(conn, client, func(request []byte) bool { return bytes.Contains(request, slowMarkOnWire) })
	k.relay(client, conn, func([]byte) bool { return false })
}

// relay goes on reading while earlier bytes wait, so that the delays of a long reply's packets overlap.
func (k *link) relay(to, from net.Conn, isSlow func([]byte) bool) {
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
			delay := time.Duration(k.roundTrip.Load()) / 2
			if isSlow(buffer[:n]) {
				delay += slowLength
			}
			inFlight <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for c := range inFlight {
		time.Sleep(time.Until(c.due))
		_, err := to.Write(c.data)
		if err != nil {
			from.Close() // This ends the reader, and with it the loop.
		}
	}
}
