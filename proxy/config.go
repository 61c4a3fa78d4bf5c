package proxy

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/invalidation"
)

// Config configures a Server. Start from DefaultConfig.
type Config struct {
	// Backend names the server and the monitor login, in URL or ADO form.
	Backend string
	// DataDir holds the settings, the history, the disk tier and the generated certificate. One Server uses it at a time.
	DataDir string

	// TLSCert is a PEM or PFX file. Without it a self-signed certificate is used.
	TLSCert, TLSKey, TLSPassword string
	// RequireTLS refuses clients that do not encrypt the whole connection.
	RequireTLS bool

	// Caching holds for every database that Databases, keyed by name in any case, does not list.
	Caching   Caching
	Databases map[string]Caching
	// Sessions of these logins and applications, in any case, are relayed uncached.
	ExcludedLogins, ExcludedApplications []string

	MemoryBytes int64
	Storage     Storage
	IdleExpiry  time.Duration
	// Observe relays everything, and compares each would-be hit with the live answer.
	Observe bool
	// HitMessage puts "Result set cache was used" before a hit.
	HitMessage bool

	History History

	MaxConnections int
	LoginTimeout   time.Duration

	Logger *slog.Logger
	// Now is the clock for expiry, staleness and history.
	Now func() time.Time
}

// Caching says what is cached in a database, and how fresh it is.
type Caching struct {
	// Policy.Babelfish is ignored: the proxy finds that out.
	Policy  eligibility.Policy
	Changes invalidation.Source
	// TrustVersionTable lets Auto follow a table by tdscache.table_versions, if it is listed there and has
	// no exact source of its own. A write that does not raise its version then goes unnoticed.
	TrustVersionTable bool
	// MaxStaleness is how long a probe vouches for an entry. At zero, every hit waits for one.
	MaxStaleness time.Duration
	// TTL is the longest life of an entry. Zero is no limit.
	TTL time.Duration
}

// History bounds the request history.
type History struct {
	// Node is this proxy's name in the views.
	Node       string
	Retention  time.Duration
	MaxBytes   int64
	NoLiterals bool
}

// DefaultConfig has everything but Backend and DataDir.
func DefaultConfig() Config {
	return Config{
		Caching: Caching{Policy: eligibility.Policy{
			MinTableRows:   100_000,
			MaxResultRows:  10_000,
			MaxResultBytes: 16 << 20,
			MinDuration:    20 * time.Millisecond,
		}},
		MemoryBytes:    256 << 20,
		Storage:        Storage{DiskBytes: 10 << 30},
		IdleExpiry:     24 * time.Hour,
		HitMessage:     true,
		History:        History{Retention: 30 * 24 * time.Hour, MaxBytes: 256 << 20},
		MaxConnections: 10_000,
		LoginTimeout:   30 * time.Second,
		Logger:         slog.Default(),
		Now:            time.Now,
	}
}

// needsLedger reports whether writes that pass the proxy must be followed.
func (c Caching) needsLedger() bool { return c.MaxStaleness > 0 || c.Changes == invalidation.Proxy }

// Storage configures the tiers beneath memory.
type Storage struct {
	// DiskBytes bounds the results in the data folder. If it is zero, DiskShare of the
	// volume, from 0 to 1, does. With both at zero there is no disk tier.
	DiskBytes int64
	DiskShare float64
	// Redis is the URL that makes this proxy one of a fleet.
	Redis string
	// SecretFile holds the secret that results are sealed with. A fleet needs one; a single proxy can make its own.
	SecretFile string
}

func (c *Config) checkFleet() error {
	const unsafe = "--changes proxy sees only the writes that pass one node, so it cannot be used with --redis"
	switch {
	case c.Storage.Redis == "":
		return nil
	case c.Caching.Changes == invalidation.Proxy:
		return errors.New(unsafe)
	}
	for name, caching := range c.Databases {
		if caching.Changes == invalidation.Proxy {
			return fmt.Errorf("database %s: %s", name, unsafe)
		}
	}
	if c.Storage.SecretFile == "" {
		return errors.New("--redis needs --secret-file, with the same secret on every node; make one with: openssl rand -hex 32")
	}
	return nil
}
