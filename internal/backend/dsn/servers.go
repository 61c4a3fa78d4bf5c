package dsn

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/microsoft/go-mssqldb/msdsn"
)

// partnerHeadStart is well within the 1.2 seconds that SqlClient gives a first try under MultiSubnetFailover.
const partnerHeadStart = 500 * time.Millisecond

// answered is what answered last. All copies of a Backend share it, so that the monitor and
// the clients end up on one server, and only one of them waits for a silent address.
type answered struct {
	partner   atomic.Bool
	addresses sync.Map // an IP address as a string, by host
}

// At returns the same login on another server, which has no failover partner. The server is
// a host or host\instance. With an instance, the port may be zero.
func (b Backend) At(server string, port uint64) Backend {
	b = b.alone()
	c := &b.Config
	c.Host, c.Instance, _ = strings.Cut(server, `\`)
	c.Port = port
	if c.TLSConfig != nil && !c.HostInCertificateProvided {
		c.TLSConfig = c.TLSConfig.Clone()
		c.TLSConfig.ServerName = c.Host
	}
	c.Parameters[msdsn.Server] = server
	delete(c.Parameters, msdsn.Port)
	if port != 0 {
		c.Parameters[msdsn.Port] = strconv.FormatUint(port, 10)
	}
	return b
}

// alone leaves out the partner, to which go-mssqldb would otherwise turn by itself.
func (b Backend) alone() Backend {
	b.Config.FailOverPartner = ""
	b.Config.Parameters = maps.Clone(b.Config.Parameters)
	delete(b.Config.Parameters, msdsn.FailoverPartner)
	return b
}

// Servers lists the server and its failover partner, if any. The one that last answered comes first.
func (b Backend) Servers() []Backend {
	c := b.Config
	if c.FailOverPartner == "" {
		return []Backend{b}
	}
	// A bare name is reached as the first server is, which is go-mssqldb's reading.
	name, port := c.FailOverPartner, c.FailOverPort
	if !strings.Contains(name, `\`) && port == 0 {
		port = c.Port
		if c.Instance != "" {
			name += `\` + c.Instance
		}
	}
	partner := b.At(name, port)
	partner.isPartner = true
	if spn := c.FailOverPartnerSPN; spn != "" {
		partner.Config.ServerSPN = spn
	}
	if b.answered.partner.Load() {
		return []Backend{partner, b.alone()}
	}
	return []Backend{b.alone(), partner}
}

// Prefer puts one of b's Servers first from now on.
func (b Backend) Prefer(server Backend) {
	if b.Config.FailOverPartner != "" {
		b.answered.partner.Store(server.isPartner)
	}
}

// Reach connects to whichever of the Servers answers. Connect must give up when its context ends, and
// must not tie its result to that context. A connection that comes too late is discarded.
func Reach[T any](ctx context.Context, b Backend, connect func(context.Context, Backend) (T, error), discard func(T)) (T, error) {
	conn, server, err := first(ctx, b.Servers(), partnerHeadStart, connect, discard)
	if err == nil {
		b.Prefer(server)
	}
	return conn, err
}

// readPartner takes the port out of "Failover Partner=host,1444", which SqlClient allows and msdsn does not read.
func readPartner(config *msdsn.Config) error {
	if config.FailOverPartner == "" {
		return nil
	}
	name, port, hasPort := strings.Cut(strings.TrimPrefix(config.FailOverPartner, "tcp:"), ",")
	host, instance, hasInstance := strings.Cut(strings.TrimSpace(name), `\`)
	host = strings.Trim(host, "[]")
	number, err := strconv.ParseUint(strings.TrimSpace(port), 10, 16)
	if hasPort && err != nil || !isHost(host) {
		return errors.New(`write the failover partner as host, host,1433 or host\instance`)
	}
	config.FailOverPartner, config.FailOverPort = host, cmp.Or(number, config.FailOverPort)
	if hasInstance {
		config.FailOverPartner += `\` + instance
	}
	return nil
}
