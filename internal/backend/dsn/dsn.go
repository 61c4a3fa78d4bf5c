// Package dsn reads the connection string that names the backend, and connects to it.
package dsn

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/microsoft/go-mssqldb/msdsn"
)

// DefaultPort is where a server listens when neither a port nor an instance is named.
const DefaultPort = 1433

const forms = `write sqlserver://user:password@host:1433 or Server=host,1433;User ID=user;Password=password`

// A Backend is a server and the login that monitors it.
type Backend struct {
	Config msdsn.Config
	// EncryptStated says that the connection string named encrypt itself.
	EncryptStated bool

	answered  *answered
	isPartner bool
}

// Parse reads a connection string in URL or ADO form. Its errors never quote a value, because a
// mistyped string may hold part of the password anywhere. The option tlssha1 takes effect here, for the whole process.
func Parse(text string) (Backend, error) {
	config, err := parse(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
	if err != nil {
		return Backend{}, fmt.Errorf("backend connection string: %w", err)
	}
	_, stated := config.Parameters[msdsn.Encrypt]
	return Backend{Config: config, EncryptStated: stated, answered: new(answered)}, nil
}

// String returns host:port or host\instance.
func (b Backend) String() string {
	if b.needsBrowser() {
		return b.Config.Host + `\` + b.Config.Instance
	}
	return hostPort(b.Config.Host, cmp.Or(b.Config.Port, DefaultPort))
}

// LogValue keeps the password out of structured logs.
func (b Backend) LogValue() slog.Value { return slog.StringValue(b.String()) }

func (b Backend) needsBrowser() bool { return b.Config.Instance != "" && b.Config.Port == 0 }

func hostPort(host string, port uint64) string {
	return net.JoinHostPort(host, strconv.FormatUint(port, 10))
}

var (
	scheme         = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)
	otherDriver    = regexp.MustCompile(`(?i)^(jdbc|odbc):`)
	adoPair        = regexp.MustCompile(`^[^=;"]+=\s*("(?:[^"]|"")*"|[^;"]*)\s*(?:;|$)`)
	spacedPort     = regexp.MustCompile(`(?i)^((?:server|data source|addr|address|network address)\s*=[^,]*),\s+`)
	strayPassword  = regexp.MustCompile(`(?i)\b(password|pwd)\s*=`)
	hostCharacters = regexp.MustCompile(`^[\pL\pN_.-]+$`)
)

func parse(text string) (msdsn.Config, error) {
	text, err := checkForm(text)
	if err != nil {
		return msdsn.Config{}, err
	}
	config, err := msdsn.Parse(text)
	if err != nil {
		return msdsn.Config{}, withoutValues(err)
	}
	config.Host = strings.Trim(config.Host, "[] ")
	if err := cmp.Or(checkValues(config), readPartner(&config)); err != nil {
		return msdsn.Config{}, err
	}
	return config, applySHA1Option(config.Parameters[sha1Option])
}

// checkForm refuses what msdsn would misread without complaint.
func checkForm(text string) (string, error) {
	prefix := scheme.FindStringSubmatch(text)
	switch {
	case text == "":
		return "", errors.New("it is empty; " + forms)
	case otherDriver.MatchString(text):
		return "", errors.New("JDBC and ODBC forms are not supported; " + forms)
	case prefix == nil:
		return tidyADO(text)
	case !strings.EqualFold(prefix[1], "sqlserver"):
		return "", fmt.Errorf("unknown scheme %q; %s", prefix[1], forms)
	}
	text = "sqlserver://" + text[len(prefix[0]):]
	return text, checkURL(text)
}

func checkURL(text string) error {
	const escapes = "in a user name or password write % as %25, # as %23, / as %2F, ? as %3F and ; as %3B"
	u, err := url.Parse(text)
	if err != nil || strings.Contains(text, "#") || strings.Contains(u.Path, "@") {
		return errors.New("not a valid URL: the port must be a number, an instance follows a /, and " + escapes)
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return errors.New("options in a URL are separated by &, and " + escapes)
	}
	for key := range query {
		if strings.Contains(key, "@") {
			return errors.New("not a valid URL: " + escapes)
		}
	}
	return nil
}

// tidyADO checks each key=value, and removes the space in "Server=host, port", which SqlClient allows.
func tidyADO(text string) (tidy string, err error) {
	const quoting = `put a value that holds ; or " in double quotes, and double each " inside them`
	for {
		text = strings.TrimLeft(text, "; \t\r\n")
		if text == "" {
			return tidy, nil
		}
		pair := adoPair.FindStringSubmatch(text)
		switch {
		case pair == nil:
			return "", errors.New("a part is not key=value; " + forms + ", " + quoting)
		case strings.HasPrefix(pair[1], "'"), strings.HasPrefix(pair[1], "{"):
			return "", errors.New("single quotes and braces around a value are not supported; " + quoting)
		}
		tidy += spacedPort.ReplaceAllString(pair[0], "$1,")
		text = text[len(pair[0]):]
	}
}

func checkValues(config msdsn.Config) error {
	for key, value := range config.Parameters {
		if key != msdsn.Password && strayPassword.MatchString(value) {
			return errors.New("a separator is missing before the password")
		}
	}
	switch server := config.Parameters[msdsn.Server]; {
	case server == "" || strings.HasPrefix(server, `\`):
		return errors.New("it names no server; " + forms)
	case cmp.Or(config.Parameters[msdsn.Protocol], "tcp") != "tcp":
		return errors.New("only TCP is supported")
	case !isHost(config.Host):
		return errors.New("the server is not a host name or address (only TCP is supported); " + forms)
	}
	return nil
}

func isHost(text string) bool {
	_, notAddress := netip.ParseAddr(text)
	return notAddress == nil || hostCharacters.MatchString(text)
}

// withoutValues cuts one of msdsn's messages before the first value that it quotes.
func withoutValues(err error) error {
	message := err.Error()
	if end := strings.IndexAny(message, `'"`); end >= 0 {
		message = strings.TrimRight(message[:end], ": ")
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", message, cause.Err)
	}
	return errors.New(message)
}
