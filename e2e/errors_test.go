package e2e

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

const secret = "s3cr3t-Pw"

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func serve(listener net.Listener, handle func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func loginError(t *testing.T, b *testbed.Backend, options ...testbed.Option) string {
	t.Helper()
	_, err := b.TryConnect(t, options...)
	if err == nil {
		t.Fatal("the login succeeded")
	}
	return err.Error()
}

func keepsSecret(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(text, secret) {
			t.Errorf("the password was printed: %s", text)
		}
	}
}

func TestCommandLineMistakes(t *testing.T) {
	taken := listen(t).Addr().String()
	dsn := "sqlserver://sa:" + secret + "@" + taken
	command := func(name string, flags ...string) []string {
		return append([]string{name, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data-dir", t.TempDir()}, flags...)
	}
	for name, c := range map[string]struct{ args, say []string }{
		"taken port":           {command("serve", "--backend", dsn, "--listen", taken), []string{"--listen", taken}},
		"taken HTTP port":      {command("serve", "--backend", dsn, "--http", taken), []string{"--http", taken}},
		"taken warehouse port": {command("demo", "--backend-listen", taken), []string{"--backend-listen", taken}},
		"no backend":           {command("serve"), []string{"--backend"}},
		"DSN without its flag": {command("serve", dsn), []string{"unexpected argument"}},
		"port is no number":    {command("serve", "--backend", "sqlserver://sa:"+secret+"@127.0.0.1:port"), []string{"port"}},
		"wrong ADO value":      {command("serve", "--backend", "server=127.0.0.1;user id=sa;password="+secret+";encrypt=perhaps"), []string{"encrypt"}},
		"unknown source":       {command("serve", "--backend", dsn, "--changes", "magic"), []string{"magic", "change-tracking"}},
		"missing certificate":  {command("serve", "--backend", dsn, "--tls-cert", "nowhere.pem"), []string{"nowhere.pem"}},
		"misspelt config key":  {command("serve", "--config", writeFile(t, "c.yaml", "backend: "+dsn+"\nrulez: fabric\n")), []string{"rulez", "line 2"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := testbed.Launch(t, c.args...)
			equal(t, "the exit code", p.ExitCode(t), 1)
			contains(t, p.Log(), c.say...)
			keepsSecret(t, p.Log())
		})
	}
}

func TestDeadBackend(t *testing.T) {
	b := testbed.NewBackend(t)
	user := testbed.As(testbed.Login{Name: "someone", Password: secret})
	closed, stranger, silent := listen(t), listen(t), listen(t)
	go serve(stranger, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	go serve(silent, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	for name, c := range map[string]struct {
		backend net.Listener
		say     string
	}{"closed": {closed, "refused"}, "not TDS": {stranger, "TDS"}, "silent": {silent, "time"}} {
		t.Run(name, func(t *testing.T) {
			at := func(target *testbed.Target) { target.Addr = c.backend.Addr().String() }
			p := b.Serve(t, testbed.All(at, user), "--login-timeout", "1s", "--log-level", "debug")
			if c.backend == closed {
				closed.Close() // only now, or the proxy might be given the same port
			}
			message := loginError(t, b, p.Through, user)
			contains(t, message, "backend", c.say)
			keepsSecret(t, message, p.Log())
			equal(t, "the proxy has ended", p.Exited(), false)
		})
	}
}

func TestBackendDiesInASession(t *testing.T) {
	bed := testbed.New(t)
	s := bed.Session(t)
	s.Warm(total)
	bed.Shim.Close()
	if got := s.Run(total); got.Err == nil || got.Hit {
		t.Errorf("got %v, want an error", got)
	}
	equal(t, "the proxy has ended", bed.Exited(), false)
}

func TestWrongPasswordGetsTheServersError(t *testing.T) {
	bed := testbed.New(t, "--log-level", "debug")
	wrong := testbed.As(testbed.Login{Name: bed.NewLogin(t, "ann").Name, Password: secret})
	equal(t, "the error", loginError(t, bed.Backend, wrong, bed.Through), loginError(t, bed.Backend, wrong))
	keepsSecret(t, bed.Log())
}

func TestWrongMonitorPasswordFailsNoQuery(t *testing.T) {
	b := testbed.NewBackend(t)
	b.Sample(t)
	monitor := testbed.Login{Name: b.NewLogin(t, "monitor").Name, Password: secret}
	p := b.Serve(t, testbed.As(monitor), "--min-table-rows", "0", "--log-level", "debug")
	p.Await(t, monitor.Name)
	s := p.Session(t)
	s.Miss(total)
	s.Miss(total)
	keepsSecret(t, p.Log(), s.Recorded(testbed.NotApplicable).Reason)
}

func TestMalformedPackets(t *testing.T) {
	bed := testbed.New(t, "--log-level", "debug")
	s := bed.Session(t)
	s.Warm(total)
	for name, c := range map[string]struct{ bytes, say string }{
		"another protocol":    {"GET / HTTP/1.1\r\n\r\n", "packet type"},
		"impossible length":   {"\x12\x01\x00\x03\x00\x00\x00\x00", "packet length"},
		"option out of range": {"\x12\x01\x00\x0e\x00\x00\x00\x00" + "\x00\x7f\xff\x00\x06\xff", "PRELOGIN"},
		"batch before login":  {"\x01\x01\x00\x0a\x00\x00\x00\x00x\x00", "batch"},
	} {
		t.Run(name, func(t *testing.T) {
			conn, err := net.Dial("tcp", bed.Listen)
			must(t, err)
			defer conn.Close()
			_, err = io.WriteString(conn, c.bytes)
			must(t, err)
			must(t, conn.SetDeadline(time.Now().Add(20*time.Second))) // less than --login-timeout
			if _, err := io.ReadAll(conn); os.IsTimeout(err) {
				t.Fatal("the connection was kept open")
			}
			bed.Await(t, c.say)
		})
	}
	s.Hit(total)
}
