package main

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/tdscache/tdscache/internal/operator/ops"
)

const minToken = 16

type tokenFlags struct {
	HTTPToken     string `placeholder:"TEXT" help:"Needed for everything over HTTP but /healthz. Required unless --http is a loopback address."`
	HTTPTokenFile string `placeholder:"FILE" help:"A file that holds the token."`
}

// read finds the content of --http-token-file in HTTPToken, where readSecrets has put it.
func (f tokenFlags) read() (string, error) {
	token := strings.TrimSpace(f.HTTPToken)
	if f.HTTPToken != "" && len(token) < minToken {
		return "", fmt.Errorf("--http-token needs at least %d characters; make one with: openssl rand -hex 32", minToken)
	}
	if strings.ContainsAny(token, "\r\n") {
		return "", errors.New("the HTTP token must be a single line")
	}
	return token, nil
}

func (f tokenFlags) listen(address string) (listener net.Listener, token string, err error) {
	if token, err = f.read(); err != nil {
		return nil, "", err
	}
	if listener, err = ops.Listen(address, token); errors.Is(err, ops.ErrNeedsToken) {
		return nil, "", fmt.Errorf("--http %w: give --http-token, --http-token-file or TDSCACHE_HTTP_TOKEN", err)
	} else if err != nil {
		return nil, "", fmt.Errorf("--http: %w", err)
	}
	return listener, token, nil
}
