package dsn

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// listenSilently makes 127.0.0.2 drop what is sent to a port, as Linux does once a listener's queue is full.
func listenSilently(t *testing.T, port int) {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(fd) })
	if err := errors.Join(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 2}, Port: port}), syscall.Listen(fd, 0)); err != nil {
		t.Fatal(err)
	}
	for range 8 {
		filler, err := net.DialTimeout("tcp", "127.0.0.2:"+strconv.Itoa(port), 100*time.Millisecond)
		if os.IsTimeout(err) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = filler.Close() })
	}
	t.Fatal("the listener does not fall silent")
}

func TestDialPassesASilentSubnet(t *testing.T) {
	primary, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer primary.Close()
	port := primary.Addr().(*net.TCPAddr).Port
	listenSilently(t, port)
	b := mustParse(t, "Server=listener,"+strconv.Itoa(port))

	// Nothing but a second try beside the first can end this call before its limit.
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	conn, err := b.dialAny(ctx, []string{"127.0.0.2", "127.0.0.1"}, browserPort)
	if err != nil || conn.RemoteAddr().String() != primary.Addr().String() {
		t.Fatalf("got %v, %v", conn, err)
	}
	_ = conn.Close()

	addresses := []string{"127.0.0.2", "127.0.0.1"}
	if conn, err = b.dialAny(ctx, addresses, browserPort); err != nil || addresses[0] != "127.0.0.1" {
		t.Fatalf("the next login tried %v: %v", addresses, err)
	}
	_ = conn.Close()
}
