package drivers

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/testbed"
)

// javaClient is a running clients/Jdbc.java, with one connection.
type javaClient struct {
	t          *testing.T
	command    *exec.Cmd
	input      io.WriteCloser
	output     *bufio.Scanner
	complaints bytes.Buffer
	separator  string
}

// microsoftDriver is the file that a variable names. Debian and conda-forge
// have none of Microsoft's drivers, so .ci/run does not require them.
func microsoftDriver(t *testing.T, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if path == "" {
		t.Skip(variable + " is not set")
	}
	return path
}

// startJDBC connects with Microsoft's driver. A property is such as "packetSize=0".
func startJDBC(t *testing.T, p plan, properties ...string) *javaClient {
	t.Helper()
	url := fmt.Sprintf("jdbc:sqlserver://%s:%d;databaseName=%s;encrypt=%t;trustServerCertificate=true;%s",
		p.Host, p.Port, p.Database, p.Encrypt, strings.Join(properties, ";"))
	return startJava(t, p, microsoftDriver(t, "TDSCACHE_TEST_JDBC"), "com.microsoft.sqlserver.jdbc.SQLServerDriver", url)
}

func startJava(t *testing.T, p plan, jar, class, url string) *javaClient {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*testbed.WaitLimit)
	// Without its second compiler, Java starts in half the time.
	command := exec.CommandContext(ctx, testbed.Tool(t, "java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", jar, "clients/Jdbc.java", class)
	c := &javaClient{t: t, command: command, separator: p.Separator}
	command.Stderr = &c.complaints
	t.Cleanup(cancel)
	var err error
	if c.input, err = command.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	output, err := command.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() }) // the end of the test's context kills it
	c.output = bufio.NewScanner(output)
	fmt.Fprint(c.input, fields(url, p.User, p.Password, p.Separator))
	return c
}

// do runs a step, and returns what it printed.
func (c *javaClient) do(s step) string {
	c.t.Helper()
	fmt.Fprint(c.input, fields(s.SQL, s.Region))
	var printed strings.Builder
	for c.output.Scan() {
		if c.output.Text() == c.separator {
			return printed.String()
		}
		fmt.Fprintln(&printed, c.output.Text())
	}
	c.t.Fatalf("%s: %v\n%s", s.SQL, c.command.Wait(), &c.complaints)
	return ""
}

// finish runs the steps, closes the connection, and returns the output as any client does.
func (c *javaClient) finish(steps ...step) string {
	c.t.Helper()
	var output strings.Builder
	for _, s := range steps {
		fmt.Fprintln(&output, c.do(s)+c.separator)
	}
	c.input.Close()
	if err := c.command.Wait(); err != nil {
		c.t.Fatalf("java: %v\n%s", err, &c.complaints)
	}
	return output.String()
}

func jdbc(properties ...string) client {
	return func(t *testing.T, p plan) string { return startJDBC(t, p, properties...).finish(p.Steps...) }
}

// jtds sends no PRELOGIN, unless it is asked for TLS.
func jtds(t *testing.T, p plan) string {
	const jar = "/usr/share/java/jtds.jar"
	if _, err := os.Stat(jar); err != nil {
		testbed.Missing(t, "jTDS is not installed")
	}
	url := fmt.Sprintf("jdbc:jtds:sqlserver://%s:%d/%s", p.Host, p.Port, p.Database)
	if p.Encrypt {
		url += ";ssl=require"
	}
	return startJava(t, p, jar, "net.sourceforge.jtds.jdbc.Driver", url).finish(p.Steps...)
}

// fields is the input of clients/Jdbc.java.
func fields(values ...string) string { return strings.Join(values, "\x00") + "\x00" }
