package dsn

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// sha1Option is our own option in the connection string, beside go-mssqldb's tlsmin.
const sha1Option = "tlssha1"

// applySHA1Option lets TLS 1.2 handshakes be signed with SHA-1. Go has no such setting
// for one connection, only a switch for the process, which it reads again when it changes.
func applySHA1Option(value string) error {
	allowed, err := strconv.ParseBool(value)
	switch word := strings.ToLower(value); {
	case word == "yes":
		allowed = true
	case err != nil && word != "" && word != "no":
		return errors.New(sha1Option + " must be true or false")
	}
	if !allowed || allowsSHA1() {
		return nil
	}
	return os.Setenv("GODEBUG", strings.TrimPrefix(os.Getenv("GODEBUG")+",tlssha1=1", ","))
}

func allowsSHA1() bool { return strings.Contains(os.Getenv("GODEBUG"), "tlssha1=1") }

// ExplainTLS adds the likely cause and its remedy to the error of a handshake with an old server.
// Windows sends no alert when it shares no signature or version with a client: it hangs up.
// Any other error is returned as it is. go-mssqldb keeps only the text of these errors.
func ExplainTLS(err error) error {
	text := err.Error()
	says := func(part string) bool { return strings.Contains(text, part) }
	hungUp := says(io.EOF.Error()) || says(syscall.ECONNRESET.Error()) || says("forcibly closed") || says("tls: handshake failure")
	switch {
	case !strings.Contains(strings.ToLower(text), "tls handshake"):
		return err
	case says("insecure algorithm") && says("SHA1"):
		return fmt.Errorf("%w (a certificate signed with SHA-1 cannot be verified: replace it, or name it in --backend with servercertificate=FILE)", err)
	case says("protocol version"), hungUp && allowsSHA1():
		return fmt.Errorf("%w (the server may lack TLS 1.2: update it, or add tlsmin=1.0 to --backend)", err)
	case hungUp, says("invalid signature algorithm"):
		return fmt.Errorf("%w (the server's certificate probably uses SHA-1, as the one that SQL Server 2016 and older make for themselves does: "+
			"replace it, or add tlssha1=true to --backend)", err)
	}
	return err
}
