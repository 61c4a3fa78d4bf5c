package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

func pair(t *testing.T) (near, far net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = net.Dial("tcp", listener.Addr().String()); err == nil {
		far, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return Direct(near), Direct(far)
}

func TestMoreThanTheBuffersHoldArrivesWhole(t *testing.T) {
	near, far := pair(t)
	sent := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		defer near.Close()
		if n, err := near.Write(sent); n != len(sent) || err != nil {
			t.Errorf("Write = %d, %v", n, err)
		}
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("read %d bytes, %v", len(got), err)
	}
}

func TestErrorsAreThoseOfAnyConnection(t *testing.T) {
	near, far := pair(t)
	buffer := make([]byte, 32<<20)
	_ = near.SetDeadline(time.Now().Add(10 * time.Millisecond))
	if _, err := near.Read(buffer); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past its deadline: %v", err)
	}
	_ = near.SetDeadline(time.Now().Add(100 * time.Millisecond))
	if n, err := near.Write(buffer); n == len(buffer) || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a write that nobody reads: %d, %v", n, err)
	}

	_ = near.SetDeadline(time.Time{})
	go far.Close() // with bytes unread, which resets the connection
	if _, err := near.Read(buffer); !errors.As(err, new(*net.OpError)) {
		t.Errorf("a read after a reset: %v", err)
	}
	if _, err := near.Write(buffer); !errors.As(err, new(*net.OpError)) {
		t.Errorf("a write after a reset: %v", err)
	}
}

func TestCloseEndsARead(t *testing.T) {
	near, _ := pair(t)
	go near.Close()
	if _, err := near.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Read = %v", err)
	}
}
