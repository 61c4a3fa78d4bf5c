package dsn

import (
	"cmp"
	"context"
	"database/sql/driver"
	"maps"
	"net"
	"strconv"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"
)

// ConnectorOver returns a connector that logs in once, in the clear, over a connection within
// this process. Whatever is at its other end reaches the backend, and encrypts as b says.
func (b Backend) ConnectorOver(conn net.Conn, database, application string) (driver.Connector, error) {
	config := &b.Config
	// With a port, the driver does not ask SQL Server Browser.
	config.Port, config.AppName = cmp.Or(config.Port, DefaultPort), application
	config.Encryption, config.TLSConfig, config.FailOverPartner = msdsn.EncryptionDisabled, nil, ""
	config.Parameters = maps.Clone(config.Parameters)
	maps.Copy(config.Parameters, map[string]string{
		msdsn.Port: strconv.FormatUint(config.Port, 10), msdsn.AppName: application, msdsn.Encrypt: "disable",
	})
	connector, err := b.Connector(database)
	if err != nil {
		return nil, err
	}
	connector.(*mssql.Connector).Dialer = dialed{conn, config.Host}
	return connector, nil
}

// dialed is an mssql.HostDialer, which keeps the driver from looking the host up.
type dialed struct {
	conn net.Conn
	host string
}

func (d dialed) DialContext(context.Context, string, string) (net.Conn, error) { return d.conn, nil }

func (d dialed) HostName() string { return d.host }
