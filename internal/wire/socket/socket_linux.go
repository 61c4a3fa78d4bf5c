package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxCall bounds the bytes of one call, during which the garbage collector cannot stop the thread.
const maxCall = 512 << 10

// Direct returns a connection that behaves as conn does. Any but a TCP one is returned as it is.
func Direct(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	d := &direct{Conn: conn, raw: raw, in: transfer{trap: unix.SYS_RECVFROM}, out: transfer{trap: unix.SYS_SENDTO}}
	d.in.attempt, d.out.attempt = d.in.try, d.out.try
	return d
}

type direct struct {
	net.Conn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is the call under way in one direction. It lives in the connection so that none allocates.
type transfer struct {
	trap    uintptr
	attempt func(fd uintptr) (finished bool)

	mu    sync.Mutex
	rest  []byte
	errno syscall.Errno
}

func (d *direct) Read(p []byte) (int, error) {
	d.in.mu.Lock()
	d.in.rest, d.in.errno = p, 0
	n, err := d.end(&d.in, "read", p, d.raw.Read(d.in.attempt))
	if n == 0 && err == nil && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

func (d *direct) Write(p []byte) (int, error) {
	d.out.mu.Lock()
	d.out.rest, d.out.errno = p, 0
	return d.end(&d.out, "write", p, d.raw.Write(d.out.attempt))
}

// end unlocks t.
func (d *direct) end(t *transfer, op string, p []byte, err error) (int, error) {
	n, errno := len(p)-len(t.rest), t.errno
	t.rest = nil
	t.mu.Unlock()
	if errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Source: d.LocalAddr(), Addr: d.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
	}
	return n, err
}

// try receives once, or sends all. It returns false if the socket has to become
// ready first. A call that does not wait is never interrupted.
func (t *transfer) try(fd uintptr) bool {
	for len(t.rest) > 0 {
		n, _, errno := syscall.RawSyscall6(t.trap, fd, uintptr(unsafe.Pointer(&t.rest[0])), uintptr(min(len(t.rest), maxCall)),
			unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
		if errno == syscall.EAGAIN {
			return false
		}
		t.errno = errno
		if errno != 0 {
			break
		}
		t.rest = t.rest[n:]
		if t.trap == unix.SYS_RECVFROM {
			break
		}
	}
	return true
}
