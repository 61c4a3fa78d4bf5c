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
	d := &direct{Conn: conn, raw: raw}
	d.in.attempt, d.out.attempt = d.in.receive, d.out.send
	return d
}

type direct struct {
	net.Conn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is the call under way in one direction. It lives in the connection so that none allocates.
type transfer struct {
	mu      sync.Mutex
	attempt func(fd uintptr) (finished bool)
	buffer  []byte
	done    int
	errno   syscall.Errno
}

func (d *direct) Read(p []byte) (int, error) {
	n, err := d.run(&d.in, "read", p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (d *direct) Write(p []byte) (int, error) { return d.run(&d.out, "write", p) }

func (d *direct) run(t *transfer, op string, p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buffer, t.done, t.errno = p, 0, 0
	if t == &d.in {
		err = d.raw.Read(t.attempt)
	} else {
		err = d.raw.Write(t.attempt)
	}
	if t.buffer = nil; err == nil && t.errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Source: d.LocalAddr(), Addr: d.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	return t.done, err
}

func (t *transfer) receive(fd uintptr) bool {
	t.call(unix.SYS_RECVFROM, fd, 0)
	return t.finished()
}

func (t *transfer) send(fd uintptr) bool {
	for t.errno == 0 && t.done < len(t.buffer) {
		t.call(unix.SYS_SENDTO, fd, unix.MSG_NOSIGNAL)
	}
	return t.finished()
}

func (t *transfer) call(trap, fd, flags uintptr) {
	rest := t.buffer[t.done:]
	n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(min(len(rest), maxCall)), flags|unix.MSG_DONTWAIT, 0, 0)
	if t.errno = errno; errno == 0 {
		t.done += int(n)
	}
}

// finished is false if the socket has to become ready first. A call that does not wait is never interrupted.
func (t *transfer) finished() bool {
	if t.errno == syscall.EAGAIN {
		t.errno = 0
		return false
	}
	return true
}
