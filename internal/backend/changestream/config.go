package changestream

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	applicationName = "tdscache change stream"
	loginTimeout    = 15 * time.Second
)

// pgx's own error quotes the text, and cannot always find the password in it.
var errURL = errors.New("the change stream's address is not understood, or names a file that cannot be read: " +
	"write postgres://USER:PASSWORD@HOST:5432/DATABASE, with any @ : / ? # % in the password percent-encoded")

func parseURL(url string) (*pgconn.Config, error) {
	url = strings.TrimSpace(url)
	config, err := pgconn.ParseConfig(url)
	if err != nil || !wellFormed(url) {
		return nil, errURL
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, loginTimeout)
	delete(config.RuntimeParams, "replication")
	maps.Copy(config.RuntimeParams, map[string]string{
		"application_name":  cmp.Or(config.RuntimeParams["application_name"], applicationName),
		"client_encoding":   "UTF8",
		"search_path":       "pg_catalog",
		"statement_timeout": "0",
		// A flush must reach the disk, and need not reach a standby.
		"synchronous_commit": "local",
	})
	return config, nil
}

// wellFormed refuses what pgx would misread so that its errors name part of the password: another
// product's connection string, or a URL whose password has a bare @, / or ?.
func wellFormed(url string) bool {
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return keywords.MatchString(url)
	}
	credentials, place, found := strings.Cut(rest, "@")
	place, _, _ = strings.Cut(place, "?")
	inParameter := strings.Contains(credentials, "?") && strings.Contains(credentials, "=")
	return !found || inParameter || !strings.ContainsAny(credentials, "/?") && !strings.Contains(place, "@")
}

// keywords matches libpq's other form, "host=h user=u".
var keywords = regexp.MustCompile(`^[a-z_]+\s*=[^;\s]*(\s|$)`)

// forReplication returns the settings of the connection that carries the stream.
func forReplication(config *pgconn.Config) *pgconn.Config {
	config = config.Copy()
	config.RuntimeParams["replication"] = "database"
	// A new slot waits for the write transactions that are open, and meanwhile the server does
	// not notice a client that has died. This bounds how long such a slot outlives its proxy.
	config.RuntimeParams["lock_timeout"] = "5min"
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(newShortener(r), w)
	}
	return config
}
