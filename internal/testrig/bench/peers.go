//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"time"
)

// redis stores the bytes, and returns a client that GETs them.
func (l *lab) redis(value []byte) (dialer, error) {
	address := freeAddress()
	_, port, _ := net.SplitHostPort(address)
	if _, err := l.start(address, exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", l.dir)); err != nil {
		return nil, err
	}
	stored := fmt.Appendf(nil, "$%d\r\n%s\r\n", len(value), value)
	return func() (func() error, io.Closer, error) {
		conn, err := dialPeer(address)
		if err != nil {
			return nil, nil, err
		}
		if err := expecting(conn, append([]byte("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n"), stored...), []byte("+OK\r\n"))(); err != nil {
			return nil, nil, err
		}
		return expecting(conn, []byte("*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"), stored), conn, nil
	}, nil
}

func dialPeer(address string) (net.Conn, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(time.Minute + *turn))
}

// expecting reads a reply of known length, and checks how it ends.
func expecting(conn net.Conn, request, reply []byte) func() error {
	buffer, end := make([]byte, len(reply)), reply[max(0, len(reply)-16):]
	return func() error {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, buffer); err != nil {
			return err
		}
		if !bytes.HasSuffix(buffer, end) {
			return errors.New("an unexpected reply")
		}
		return nil
	}
}

func (l *lab) haproxy(backend string) (string, error) {
	address := freeAddress()
	config, err := l.file(fmt.Appendf(nil, `global
  maxconn 256
defaults
  mode tcp
  timeout connect 5s
  timeout client 1m
  timeout server 1m
listen relay
  bind %s
  server backend %s
`, address, backend))
	if err != nil {
		return "", err
	}
	return l.start(address, exec.Command("haproxy", "-f", config))
}
