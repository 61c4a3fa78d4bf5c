package admin

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"slices"

	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/tdscache/tdscache/internal/backend/catalog"
	"github.com/tdscache/tdscache/internal/backend/dsn"
)

// newStreamRole returns the URL of a role that does not exist yet, and the script that makes it.
// A role of the usual name may be another proxy's, whose password must stay as it is.
func newStreamRole(backend dsn.Backend, server catalog.Postgres) (address, script string, err error) {
	role, password := "tdscache_stream", rand.Text()
	for n := 2; slices.Contains(server.Roles, role); n++ {
		role = fmt.Sprint("tdscache_stream_", n)
	}
	verifier, err := scramVerifier(password)
	if server.RDS {
		script = fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s';\nGRANT rds_replication TO %[1]s;\n", role, verifier)
	} else {
		script = fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION PASSWORD '%s';\n", role, verifier)
	}
	switch {
	case server.Logical:
	case server.RDS:
		script += "-- Also set rds.logical_replication to 1 in the parameter group, and restart the server.\n"
	default:
		script += "ALTER SYSTEM SET wal_level = logical;  -- It takes effect when the server is restarted.\n"
	}
	u := url.URL{
		Scheme: "postgres", User: url.UserPassword(role, password), Host: net.JoinHostPort(backend.Config.Host, server.Port),
		Path: "/" + server.Database, RawQuery: "sslmode=" + sslMode(backend.Config),
	}
	return u.String(), script, err
}

// sslMode protects the stream as well as the monitor's connection is.
func sslMode(config msdsn.Config) string {
	switch {
	case !encrypts(config):
		return "prefer"
	case config.TrustServerCertificate:
		return "require"
	}
	return "verify-full"
}

// scramVerifier is a password as PostgreSQL stores it (RFC 5803). A script that holds it lets nobody log in.
func scramVerifier(password string) (string, error) {
	const iterations = 4096
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	sign := func(text string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	stored, encode := sha256.Sum256(sign("Client Key")), base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(stored[:]), encode(sign("Server Key"))), err
}
