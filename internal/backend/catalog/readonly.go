package catalog

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/invalidation"
)

// A secondary says READ_ONLY too, while its primary's writes go on arriving. Only the editions that
// are installed on a server are known to mark every secondary by replica_id.
const frozenSQL = `SELECT d.is_in_standby FROM sys.databases AS d
WHERE d.name = DB_NAME() AND d.is_read_only = 1 AND d.replica_id IS NULL AND CAST(SERVERPROPERTY('EngineEdition') AS int) IN (2, 3, 4)`

// A readOnly is why a database takes no writes. It holds for as long as a connection to the database
// lives: setting READ_WRITE and restoring a log need exclusive access, and a failover ends every connection.
type readOnly struct {
	// frozen says that nothing changes the database. Otherwise it is taken for a replica.
	frozen bool
	// restored says that logs are restored to it between connections.
	restored bool
	// life differs for each connection.
	life string
}

const (
	replicaData    = "replica "
	readOnlyServer = " (read-only "
)

// IsReadOnly reports whether the tokens are those of a replica, or of a database that is set to READ_ONLY.
func IsReadOnly(tokens invalidation.Tokens) bool {
	return strings.Contains(tokens.Server, readOnlyServer)
}

// IsReplica reports whether the tokens are those of a replica. Nothing there tells when a replayed
// commit becomes visible, so Data differs in every probe, as in a database that is always being written.
func IsReplica(tokens invalidation.Tokens) bool { return strings.HasPrefix(tokens.Data, replicaData) }

// ReplicaAdvice says why a replica's table has no change source.
const ReplicaAdvice = "nothing tells when a replica's tables change: use --max-staleness, or the version table with --trust-version-table"

// serverAs names a server together with its role, so that a session and the monitor can tell that they are on the same.
func serverAs(name, updateability string) string {
	if updateability == readWrite {
		return name
	}
	return name + readOnlyServer + updateability + ")"
}

// readOnlyTokens turns the tokens that a read-only database has given into ones that hold there.
func (c *conn) readOnlyTokens(ctx context.Context, tokens invalidation.Tokens) (invalidation.Tokens, error) {
	if c.readOnly == nil {
		found := &readOnly{life: rand.Text()}
		if c.platform == SQLServer {
			r := ask(ctx, c, frozenSQL)
			for range r.rows() {
				found.frozen, found.restored = true, r.bool()
			}
			if err := r.end(); err != nil {
				return invalidation.Tokens{}, err
			}
		}
		c.readOnly = found
	}
	switch {
	case tokens.Unavailable != "": // Without master's log, a withdrawn server role would go unseen.
	case !c.readOnly.frozen:
		tokens.Data = replicaData + rand.Text()
	case c.readOnly.restored || tokens.Data == "":
		tokens.Data = c.readOnly.life
	}
	return tokens, nil
}

var errOtherReplica = errors.New("the monitor's connections have reached different replicas; give --backend the address of one")

// onProbedServer reports whether a connection may be asked for definitions and versions. One name
// can lead to several replicas, and a version from one that lags would vouch for another's old rows.
func (d *Database) onProbedServer(c *conn) bool {
	m := d.memory.Load()
	return !m.isReadOnly.Load() || c.anonymous || c.incarnation == m.incarnation
}

// At returns a monitor for another server of the same backend. Its requests count toward m's Cost.
func (m *Monitor) At(server dsn.Backend) *Monitor {
	other := Open(server)
	other.cost = m.cost
	return other
}
