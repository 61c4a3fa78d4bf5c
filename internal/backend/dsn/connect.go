package dsn

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/azuread"
	"github.com/microsoft/go-mssqldb/msdsn"
)

const (
	browserPort    = 1434
	browserTimeout = 3 * time.Second
	// addressHeadStart is the least that RFC 8305 recommends between two addresses of a host.
	addressHeadStart = 100 * time.Millisecond
	// askForInstance is CLNT_UCAST_INST in [MC-SQLR] 2.2.3.
	askForInstance = "\x04"
)

var browserTCPPort = regexp.MustCompile(`;tcp;(\d+);`)

// Dial opens a TCP connection to whichever of the host's addresses answers. The listener of an
// availability group has one in each subnet, and all but the primary's are silent.
func (b Backend) Dial(ctx context.Context) (net.Conn, error) {
	addresses, err := net.DefaultResolver.LookupIPAddr(ctx, b.Config.Host)
	if err != nil {
		return nil, err
	}
	hosts := make([]string, len(addresses))
	for i, address := range addresses {
		hosts[i] = address.String()
	}
	return b.dialAny(ctx, hosts, browserPort)
}

func (b Backend) dialAny(ctx context.Context, addresses []string, browser uint64) (net.Conn, error) {
	if last, known := b.answered.addresses.Load(b.Config.Host); known {
		if i := slices.Index(addresses, last.(string)); i > 0 {
			addresses[0], addresses[i] = addresses[i], addresses[0]
		}
	}
	dial := func(ctx context.Context, address string) (net.Conn, error) { return b.dial(ctx, address, browser) }
	conn, address, err := first(ctx, addresses, addressHeadStart, dial, func(late net.Conn) { late.Close() })
	if err == nil && len(addresses) > 1 {
		b.answered.addresses.Store(b.Config.Host, address)
	}
	return conn, err
}

// dial asks SQL Server Browser for a named instance's port each time, because it may change when the instance restarts.
func (b Backend) dial(ctx context.Context, address string, browser uint64) (net.Conn, error) {
	port := cmp.Or(b.Config.Port, DefaultPort)
	if b.needsBrowser() {
		var err error
		if port, err = b.instancePort(ctx, hostPort(address, browser)); err != nil {
			return nil, fmt.Errorf("SQL Server Browser gave no port (name the port instead): %w", err)
		}
	}
	dialer := net.Dialer{Timeout: max(b.Config.DialTimeout, 0), KeepAlive: b.Config.KeepAlive}
	return dialer.DialContext(ctx, "tcp", hostPort(address, port))
}

func (b Backend) instancePort(ctx context.Context, browser string) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, browserTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "udp", browser)
	if err != nil {
		return 0, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err := conn.Write([]byte(askForInstance + b.Config.Instance + "\x00")); err != nil {
		return 0, err
	}
	reply := make([]byte, 2048)
	n, err := conn.Read(reply)
	if err != nil {
		return 0, cmp.Or(ctx.Err(), err)
	}
	port := browserTCPPort.FindSubmatch(reply[:n])
	if port == nil {
		return 0, errors.New("the instance does not listen on TCP")
	}
	return strconv.ParseUint(string(port[1]), 10, 16)
}

// Connector returns a new connector that logs in to a database as the monitor. An empty
// database is the one that the connection string names.
func (b Backend) Connector(database string) (driver.Connector, error) {
	config := b.Config
	config.Database = cmp.Or(database, config.Database)
	if _, named := config.Parameters[msdsn.AppName]; !named {
		config.AppName = "tdscache"
	}
	if config.Parameters["fedauth"] == "" {
		return mssql.NewConnectorConfig(config), nil
	}
	connector, err := azuread.NewConnector(adoForm(config))
	if err != nil {
		return nil, fmt.Errorf("backend connection string: %w", err)
	}
	return connector, nil
}

// adoForm writes a configuration out again, because azuread accepts only text.
func adoForm(config msdsn.Config) string {
	parameters := maps.Clone(config.Parameters)
	parameters[msdsn.Database] = config.Database
	parameters[msdsn.AppName] = config.AppName
	var text strings.Builder
	for key, value := range parameters {
		text.WriteString(key + `="` + strings.ReplaceAll(value, `"`, `""`) + `";`)
	}
	return text.String()
}
